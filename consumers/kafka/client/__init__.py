"""Reading, writing and group membership, on kafka-python. It knows nothing of what the records hold."""
