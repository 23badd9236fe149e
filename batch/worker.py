"""The process of one scheduled refit. It reads its job from standard input, and ends if that closes."""

import enum
import logging
import os
import signal
import sys
import threading
from typing import cast

from ..storage.model_entries import SupersededError
from ..storage.reports import Trigger
from .job import Job, NothingToFitError, RefitError

log = logging.getLogger("playstyle.batch.worker")


class Exit(enum.IntEnum):
    """Any other status is a failure that is not in the history yet."""

    DONE = 0
    SKIPPED = 3
    FAILED = 4


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(Exit.SKIPPED)


def main() -> Exit:
    for stop in signal.SIGINT, signal.SIGTERM:  # These may reach the whole group, and the parent decides.
        signal.signal(stop, signal.SIG_IGN)
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    os.nice(5)  # Live events come first.
    job = Job.decode(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()

    from .refit import refit

    try:
        refit(job, trigger=cast(Trigger, sys.argv[1]))
    except (NothingToFitError, SupersededError):
        return Exit.SKIPPED
    except Exception as error:
        log.error("The refit failed: %s", error, exc_info=not isinstance(error, RefitError | OSError))
        return Exit.FAILED
    return Exit.DONE


if __name__ == "__main__":
    sys.exit(main())
