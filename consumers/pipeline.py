"""One part of a pipeline, on a thread of its own."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class PipelineThread(ThreadPoolExecutor):
    """One piece of work at a time, so a slow part holds back the one before it and memory stays bounded."""

    def __init__(self, name: str) -> None:
        super().__init__(1, name)
        self._last: Future[None] | None = None

    def run(self, work: Callable[[], None]) -> None:
        self.wait()
        self._last = self.submit(work)

    def wait(self) -> None:
        if self._last:
            self._last.result()
