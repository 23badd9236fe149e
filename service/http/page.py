"""The page, its files, and the documents that it shows."""

import asyncio
from functools import lru_cache

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from ..runtime import Runtime
from ..web.page import live_page, media_type, static_files
from ..web.player import PlayerDetails, player_details
from ..web.status import ServiceStatus, service_status
from ..web.strategies import History, StrategyOverview, history, strategy_overview
from .bodies import JSON, ApiError, describe, json_response
from .routing import route, started

_PRIVATE = {"Cache-Control": "no-store"}
_ID = {"parameters": [{"name": "id", "in": "query", "required": True, "schema": {"type": "string"}}]}


def add_routes(router: APIRouter, runtime: Runtime) -> None:
    @route(router, "GET", "/", {"response_class": HTMLResponse})
    async def page(request: Request) -> Response:
        """The web page. It holds no data, and asks for a token if the service needs one."""
        return HTMLResponse(live_page(), headers={"Cache-Control": "no-cache"})

    @route(router, "GET", "/static/{path:path}", {"include_in_schema": False})
    async def static(request: Request) -> Response:
        path = request.path_params["path"]
        if path not in static_files():
            raise ApiError(404, "There is no such file.")
        headers = {"Cache-Control": "max-age=31536000, immutable"}
        return Response(static_files()[path], headers=headers, media_type=media_type(path))

    @route(router, "GET", "/v1/insights/activity", describe(ServiceStatus))
    async def get_activity(request: Request) -> Response:
        """For the web page: this process's state, rates, latest rejects and latest assignments."""
        return json_response(await asyncio.to_thread(service_status, runtime), headers=_PRIVATE)

    @lru_cache(maxsize=1)
    def encoded_overview(stamp: float) -> bytes:
        return msgspec.json.encode(strategy_overview(runtime.models))

    @route(router, "GET", "/v1/insights/strategies", describe(StrategyOverview))
    async def get_strategy_overview(request: Request) -> Response:
        """For the web page: each family's and strategy's picture and figures, and trends."""
        body = await asyncio.to_thread(lambda: encoded_overview(runtime.models.entries.stamp()))
        return Response(body, headers=_PRIVATE, media_type=JSON)

    @route(router, "GET", "/v1/insights/models", describe(History))
    async def get_history(request: Request) -> Response:
        """For the web page: the latest refits, with their held-out losses."""
        return json_response(await asyncio.to_thread(history, runtime.models), headers=_PRIVATE)

    @route(router, "GET", "/v1/insights/user", describe(PlayerDetails, errors={422: "No id."}, extra=_ID))
    async def get_player_details(request: Request) -> Response:
        """For the web page: a user's recent sessions, the reasons for their strategy, and preferences."""
        if (user_id := request.query_params.get("id")) is None:
            raise ApiError(422, "Name the user with ?id=.")
        await started(runtime)
        found = await asyncio.to_thread(
            lambda: player_details(runtime.transport.player(user_id), runtime.model)
        )
        return json_response(found, headers=_PRIVATE)
