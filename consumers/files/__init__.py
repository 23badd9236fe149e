"""Files and folders as batches of records, each of which is read once."""
