"""The engine: one shard of users, a step at a time. It knows nothing of Kafka, HTTP or files."""
