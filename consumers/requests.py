"""Input that waits for a transport's thread, which takes all of it at once."""

import threading
import time
from concurrent.futures import Future
from typing import NamedTuple

from ..online.counts import Counts
from .decoded import Decoded
from .transport import UnavailableError

MAX_QUEUED_EVENTS = 500_000  # Past this, requests are refused until the thread has caught up.


class Request(NamedTuple):
    decoded: Decoded
    arrived: float  # By the monotonic clock.
    future: Future[Counts]


class RequestQueue:
    def __init__(self) -> None:
        self.events = 0
        self.closed = False
        self._requests: list[Request] = []
        self._wakeup = threading.Condition()

    def put(self, decoded: Decoded) -> Future[Counts]:
        request = Request(decoded, time.monotonic(), Future())
        request.future.set_running_or_notify_cancel()  # Once queued it is stored, whoever still waits.
        with self._wakeup:
            if self.closed:
                raise UnavailableError("The service is shutting down.")
            if self.events >= MAX_QUEUED_EVENTS:
                raise UnavailableError("Too many events are waiting to be stored.")
            self._requests.append(request)
            self.events += decoded.events.num_rows + len(decoded.rejects)
            self._wakeup.notify()
        return request.future

    def take(self, seconds: float | None = None) -> list[Request] | None:
        """What waits, after up to `seconds` if that is nothing. None once it is closed and empty."""
        with self._wakeup:
            self._wakeup.wait_for(lambda: self._requests or self.closed, seconds)
            requests, self._requests, self.events = self._requests, [], 0
            return None if self.closed and not requests else requests

    def close(self) -> None:
        with self._wakeup:
            self.closed = True
            self._wakeup.notify()
