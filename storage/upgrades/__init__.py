"""The one place that knows old formats. What comes in from a disk or a topic passes through here first."""
