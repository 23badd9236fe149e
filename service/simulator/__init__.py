"""A simulated game with known strategies and a skin shop."""

from .log import json_lines, json_records, write
from .simulation import Scenario, Simulation
from .truth import truth_paths

__all__ = ["Scenario", "Simulation", "json_lines", "json_records", "truth_paths", "write"]
