"""`playstyle`, with traps between the steps of a commit. The fault test runs its workers through this.

Writing "STEP SIGNAL" to the file that TRAP_FILE names makes the process delete the file and send itself the
signal when it next reaches that step. WITHOUT=fencing or WITHOUT=offsets breaks the transaction on purpose.
"""

import os
import signal
import threading
from pathlib import Path

from playstyle.consumers.kafka.client import private
from playstyle.consumers.kafka.client.writer import Writer
from playstyle.consumers.kafka.replica import Replica
from playstyle.service.cli import main

trap_file = Path(os.environ["TRAP_FILE"])
commit = threading.local()  # Its `has_events` is true from the first delta with events until the next write.


def reach(step):
    if trap_file.exists():
        wanted, name = trap_file.read_text().split()
        if wanted == step:
            trap_file.unlink()
            signal.raise_signal(signal.Signals[name])


def trap(owner, name, before=None, after=None, only_with_events=True):
    original = getattr(owner, name)

    def trapped(*arguments):
        armed = getattr(commit, "has_events", False) or not only_with_events
        if armed and before:
            reach(before)
        result = original(*arguments)
        if armed and after:
            reach(after)
        return result

    setattr(owner, name, trapped)


def install(without):
    delta_records, write, send_offsets = Replica.delta_records, Writer.write, private.send_offsets

    def noting_delta_records(replica, delta):
        commit.has_events = getattr(commit, "has_events", False) or delta.events.num_rows > 0
        return delta_records(replica, delta)

    def noting_write(writer, records, offsets=None, member=None):
        try:
            if without == "offsets" and offsets:
                ends = write(writer, records)
                commit.has_events = False
                write(writer, [], offsets, member)
                return ends
            return write(writer, records, offsets, member)
        finally:
            commit.has_events = False

    def send_offsets_unfenced(producer, offsets, member, seconds):
        send_offsets(producer, offsets, member.group_id, seconds)

    Replica.delta_records, Writer.write = noting_delta_records, noting_write
    if without == "fencing":
        private.send_offsets = send_offsets_unfenced
    trap(Writer, "write", before="planned")
    trap(private, "send_offsets", before="records-sent", after="offsets-sent")
    trap(private, "commit", after="committed")
    trap(Replica, "committed", after="applied", only_with_events=False)
    trap(Replica, "checkpointed", "checkpoint-committed", "checkpoint-stored", only_with_events=False)


if __name__ == "__main__":
    install(os.environ.get("WITHOUT"))
    main()
