"""`POST /v1/events`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Request, Response

from ...consumers.transport import UnavailableError
from ..runtime import Runtime
from .bodies import JSON, describe, json_response, read_body
from .decoding import Decoding
from .routing import route, settled, started

_SHOWN_REJECTS = 10
_REQUEST_BYTES = 16 << 10  # What a waiting request costs, apart from its body.

Id = str | int


class Event(msgspec.Struct):
    """An event in the native format. With `intake.format` or a mapping, events have that shape instead."""

    user_id: Id
    timestamp: Annotated[str | float, msgspec.Meta(description="ISO 8601, or Unix time in s, ms, µs or ns.")]
    event: Annotated[
        str, msgspec.Meta(description="An action, session_start, session_end, offer or purchase.")
    ]
    session_id: Id | None = None
    event_id: Annotated[Id | None, msgspec.Meta(description="Makes a retry safe: a repeat is dropped.")] = (
        None
    )
    sequence: int | None = None
    item: Annotated[Id | None, msgspec.Meta(description="What was bought; null for a decline.")] = None
    offered: list[Id] | None = None
    category: str | None = None
    prices: list[float] | None = None
    features: dict[str, list[float]] | None = None


class Refused(msgspec.Struct):
    """Why a record was rejected."""

    reason: str
    detail: str
    source: str | None


class Receipt(msgspec.Struct):
    """What became of a body's records. On Kafka, duplicates are found later and count as accepted here."""

    accepted: int
    duplicate: int
    filtered: int
    rejected: int
    rejects: Annotated[list[Refused], msgspec.Meta(description=f"The first {_SHOWN_REJECTS}.")]


class Backlog:
    """The bytes of the requests in hand. It lives on the event loop, so it needs no lock."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._bytes = 0

    @contextmanager
    def admit(self) -> Iterator[Callable[[int], None]]:
        own = 0

        def charge(size: int) -> None:
            nonlocal own
            if self._bytes + size > self._limit and self._bytes > own:  # One alone always fits.
                raise UnavailableError("Too many events are waiting. None of these was stored; try again.")
            own += size
            self._bytes += size

        try:
            charge(_REQUEST_BYTES)
            yield charge
        finally:
            self._bytes -= own


def _description() -> dict[str, Any]:
    # Anything else is answered too, with rejects, so the schema leaves the body open.
    description = describe(Receipt, Event | list[Event])
    del description["responses"][422]
    content = description["openapi_extra"]["requestBody"]["content"]
    content[JSON]["schema"]["anyOf"].append({"description": "A vendor's shape, or a record to reject."})
    content["application/x-ndjson"] = {"schema": {"type": "string"}}
    description["openapi_extra"]["requestBody"]["required"] = False
    return description


def add_routes(router: APIRouter, runtime: Runtime) -> None:
    seconds = runtime.settings.http.timeout_seconds
    limit = runtime.settings.intake.limits.body_bytes
    backlog = Backlog(runtime.settings.http.max_pending_bytes)
    decode = Decoding(runtime.decoder)

    @route(router, "POST", "/v1/events", _description())
    async def post_events(request: Request) -> Response:
        """Store one event, an array of them or JSON Lines, gzipped or not.

        The answer comes once they are durable. A bad record is rejected alone, with its reason.
        """
        with backlog.admit() as charge:
            body = await read_body(request, limit, seconds, charge)
            await started(runtime)
            decoded = await decode(body)
            charge(max(0, decoded.events.nbytes - len(body)))  # A small gzipped body can hold many events.
            counts = await settled(
                runtime.transport.submit(decoded),
                seconds,
                f"No commit within {seconds:g} seconds. The events may yet be stored; "
                "those with an event_id can safely be sent again.",
            )
        rejects = [Refused(r.reason, r.detail, r.source) for r in decoded.rejects[:_SHOWN_REJECTS]]
        return json_response(
            Receipt(counts.accepted, counts.duplicate, counts.filtered, counts.rejected, rejects)
        )
