"""Fills numba's cache by doing, on small simulated games, what a service does.

A kernel that this misses is compiled when it is first needed.
"""

import subprocess
import tempfile

import numpy as np
import pyarrow as pa

from playstyle.consumers.kafka.client import wire
from playstyle.models import choice
from playstyle.online.engine.warm import warm_up

# A fit on very few sessions, a fit on more, and a warm start each reach kernels of their own.
COMMANDS = (
    "simulate --users 10 --days 3 --out few.jsonl",
    "analyze few.jsonl --data few",
    "simulate --users 200 --days 10 --out more.jsonl",
    "analyze more.jsonl --data more",
    "refit --data more",
)


def write_and_read_a_record() -> None:
    keys = pa.array(["key"])
    ((_, count, body),) = wire.join_records(keys, keys, wire.murmur2_partitions(keys, 1), 1000)
    wire.split_records(bytes(body), np.array([[len(body), count, 0, 0, 1]], np.int64), 0)


if __name__ == "__main__":
    warm_up()
    choice.warm_up()
    write_and_read_a_record()
    with tempfile.TemporaryDirectory() as folder:
        for command in COMMANDS:
            subprocess.run(["playstyle", *command.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
