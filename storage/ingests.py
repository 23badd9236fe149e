"""The tables that say which input may have been given to a data folder, and not read to its end."""

TABLES = """
CREATE TABLE IF NOT EXISTS unfinished_ingests (source TEXT PRIMARY KEY, began_ms INTEGER NOT NULL);
-- In an upgraded folder: no ingest before this time left a note.
CREATE TABLE IF NOT EXISTS unnoted_ingests (until_ms INTEGER NOT NULL);
"""
UNKNOWN_SOURCE = ""  # The next ingest that finishes is taken for the rerun of this one.
