"""The parts that a process can play in a cluster. The command line's help imports this."""

from typing import Literal

Role = Literal["all", "worker", "refit", "api"]
