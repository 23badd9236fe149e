"""Liveness, readiness and metrics, which every role serves."""

import asyncio
import logging
import time
from typing import Literal

import msgspec
from fastapi import APIRouter, Request, Response
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from ..runtime import Runtime
from .access import Access
from .bodies import describe, error_response, json_response
from .routing import route

log = logging.getLogger(__name__)

_LOG_SECONDS = 60  # Probes come every few seconds.


class Health(msgspec.Struct):
    status: Literal["ok"]


def add_routes(router: APIRouter, runtime: Runtime, access: Access) -> None:
    next_log = 0.0

    def problem(request: Request) -> str | None:
        """Anyone may ask, and a cause can name a broker, a bucket or a folder."""
        nonlocal next_log
        if not (cause := runtime.problem()) or access.trusts(dict(request.headers.raw)):
            return cause
        if time.monotonic() >= next_log:
            next_log = time.monotonic() + _LOG_SECONDS
            log.warning("A health check failed: %s", cause)
        return "The service cannot do its work. Its log has the cause."

    why = "`error` says why, to a caller that may use the API."

    @route(router, "GET", "/healthz", describe(Health, errors={503: f"It cannot work; {why}"}))
    async def check_health(request: Request) -> Response:
        """Fails while the service cannot do its work, as with a full disk or no broker."""
        return _verdict(problem(request))

    @route(router, "GET", "/readyz", describe(Health, errors={503: f"Not ready; {why}"}))
    async def check_readiness(request: Request) -> Response:
        """Fails while the service starts, restores or stops, and while it is unhealthy. It needs no model."""
        return _verdict(problem(request) or runtime.awaiting())

    text = {"description": "Success.", "content": {"text/plain": {"schema": {"type": "string"}}}}

    @route(router, "GET", "/metrics", {"response_class": Response, "responses": {200: text}})
    async def get_metrics(request: Request) -> Response:
        """Metrics in Prometheus' text format."""
        return Response(await asyncio.to_thread(runtime.metrics.render), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _verdict(problem: str | None) -> Response:
    return error_response(503, problem) if problem else json_response(Health("ok"))
