"""From a record of telemetry, in any mapped format, to the engine's columns."""
