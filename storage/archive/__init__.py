"""Sessions, purchases and rejects, in Parquet files."""
