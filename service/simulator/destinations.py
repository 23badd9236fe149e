"""Where events can be sent: a running service, or a Kafka topic."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...consumers.kafka.settings import KafkaSettings
from ...online.counts import Counts

BODY_BYTES = 2 << 20
PATIENCE_SECONDS = 60

# Takes JSON records, each ending with a newline, and returns once they are durable. A topic gives no counts.
Deliver = Callable[[pa.Array], Counts | None]


class DeliveryError(Exception):
    """The events did not get there. The message is for users."""


@contextmanager
def service_at(url: str, token: str | None) -> Iterator[Deliver]:
    address = url.rstrip("/").removesuffix("/v1/events") + "/v1/events"
    headers = {"Content-Type": "application/x-ndjson"} | (
        {"Authorization": f"Bearer {token}"} if token else {}
    )

    def deliver(records: pa.Array) -> Counts:
        counts = Counts()
        for body in _bodies(records):
            counts += _post(client, address, body)
        return counts

    with httpx.Client(headers=headers, timeout=PATIENCE_SECONDS) as client:
        yield deliver


def _bodies(records: Any) -> Iterator[bytes]:
    filled = np.cumsum(pc.binary_length(records).to_numpy()) // BODY_BYTES
    cuts = [0, *(np.flatnonzero(np.diff(filled)) + 1), len(records)] if len(records) else [0]
    groups = pa.ListArray.from_arrays(cuts, records.cast(pa.binary()))
    yield from pc.binary_join(groups, b"").to_pylist()


def _post(client: httpx.Client, address: str, body: bytes) -> Counts:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            response = client.post(address, content=body)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise DeliveryError(f"Cannot send to {address}: {error}") from None
        if response.status_code not in (429, 503) or time.monotonic() > deadline:
            break
        time.sleep(1)
    # Without a token, 403 is about the name by which the service was addressed, and its answer says so.
    if response.status_code == 401 or (response.status_code == 403 and "Authorization" in client.headers):
        raise DeliveryError(f"{address} needs its write token. Set PLAYSTYLE_HTTP_WRITE_TOKEN.")
    try:
        if response.is_success:
            return msgspec.json.decode(response.content, type=Counts)
    except msgspec.DecodeError:
        raise DeliveryError(f"{address} did not answer as a Playstyle service does.") from None
    raise DeliveryError(f"{address} answered {response.status_code}: {response.text[:300]}")


@contextmanager
def topic_at(settings: KafkaSettings) -> Iterator[Deliver]:
    from kafka.errors import KafkaError

    from ...consumers.kafka.client.clients import SetupError
    from ...consumers.kafka.client.writer import Records, Writer
    from ...consumers.kafka.topics import ensure_topics

    def deliver(records: Any) -> None:
        # The service takes any keys. These keep each user's events in order, which decides ties of time.
        keys = pc.extract_regex(records, r'"user_id"\s*:\s*"?(?P<id>[^",}]*)').flatten()[0]
        writer.write([Records(settings.topic, keys, records)])

    try:
        ensure_topics(settings)
        with Writer(settings) as writer:
            yield deliver
    except (KafkaError, SetupError) as error:
        raise DeliveryError(f"Cannot send to the topic {settings.topic}: {error}") from None
