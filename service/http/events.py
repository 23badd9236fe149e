"""`POST /v1/events`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, get_args, get_type_hints

import msgspec
from fastapi import APIRouter, Request, Response

from ...consumers.decode.settings import BASKET_FIELDS
from ...consumers.transport import UnavailableError
from ...online.schema import OPTIONAL_FIELDS, Basket, Form
from ..runtime import Runtime
from .bodies import JSON, describe, json_response, read_body
from .decoding import Decoding
from .routing import route, settled, started

_SHOWN_REJECTS = 10
_REQUEST_BYTES = 16 << 10  # What a waiting request costs, apart from its body.

Id = str | int
_FORMS = {
    Form.ID: Id,
    Form.INTEGER: int,
    Form.NAMED_TEXTS: dict[str, str | float | bool | None],
    Form.NAMED_NUMBERS: dict[str, float | bool | None],
}
# Where an event may say more than a basket holds.
_WIDER = {"item": Id | list[Id], "offered": list[Id], "amount": float | list[float], "order_id": Id}


def _field(name: str, kind: Any, meaning: str) -> tuple[str, Any]:
    return name, Annotated[kind, msgspec.Meta(description=meaning)]


def _basket_field(name: str) -> tuple[str, Any]:
    kind, meta = get_args(get_type_hints(Basket, include_extras=True)[name])
    return _field(name, _WIDER.get(name, kind) | None, meta.description)


Event: Any = msgspec.defstruct(
    "Event",
    [
        ("user_id", Id),
        _field("timestamp", str | float, "ISO 8601, or Unix time in s, ms, µs or ns."),
        _field("event", str, "An action, session_start, session_end, offer or purchase."),
        *((*_field(each.name, _FORMS[each.form] | None, each.meaning), None) for each in OPTIONAL_FIELDS),
        *((*_basket_field(name), None) for name in BASKET_FIELDS),
    ],
    namespace={
        "__doc__": "An event in the native format. With `intake.format` or a mapping, events have that shape."
    },
)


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
    trimmed: Annotated[int, msgspec.Meta(description="Events that were kept without some part.")]
    trims: Annotated[dict[str, int], msgspec.Meta(description="Those events, counted by cause.")]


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
        outcomes = counts.accepted, counts.duplicate, counts.filtered, counts.rejected
        return json_response(Receipt(*outcomes, rejects, decoded.trimmed.total(), dict(decoded.trimmed)))
