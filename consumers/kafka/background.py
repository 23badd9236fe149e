"""Background work that outlives failures of Kafka and of the disk."""

import logging
import random
import threading
from collections.abc import Callable, Iterator

from kafka.errors import KafkaError

from .client.clients import SetupError

log = logging.getLogger(__name__)


class RestartingThread:
    """A thread that runs `work`, and starts it afresh whenever it ends or fails.

    `work` yields each time that all is well, and must end soon after `stopping` is set.
    """

    def __init__(self, name: str, work: Callable[[], Iterator[None]]) -> None:
        self.problem = ""  # From a failure until the next yield.
        self.stopping = threading.Event()
        self._name, self._work = name, work
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self.stopping.set()
        if self._thread.is_alive():
            self._thread.join(5)

    def _run(self) -> None:
        while not self.stopping.is_set():
            try:
                for _ in self._work():
                    self.problem = ""
            except Exception as error:
                if not self.problem:
                    expected = isinstance(error, KafkaError | SetupError)
                    log.warning("The %s is failing: %s", self._name, error, exc_info=not expected)
                self.problem = f"{self._name}: {error}"
                # At random, so that writers that fenced each other fall out of step.
                self.stopping.wait(random.uniform(0.2, 2))
