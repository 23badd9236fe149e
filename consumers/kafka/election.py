"""Which of a cluster's refit roles leads."""

from collections.abc import Iterator

from .background import RestartingThread
from .client import clients
from .settings import KafkaSettings
from .topics import Topics, ensure_topics


class Election(RestartingThread):
    """The member to which a consumer group gives the layout topic's one partition is elected."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__("refit election", self._stand)
        self.elected = False
        self._settings = settings

    def _stand(self) -> Iterator[None]:
        ensure_topics(self._settings)
        topics = Topics(self._settings)
        consumer = clients.consumer(self._settings, group_id=topics.refit_group, auto_offset_reset="latest")
        try:
            consumer.subscribe([topics.layout])
            while not self.stopping.is_set():
                consumer.poll(timeout_ms=500)
                self.elected = bool(consumer.assignment())
                yield
        finally:
            self.elected = False
            consumer.close(autocommit=False, timeout_ms=2000)
