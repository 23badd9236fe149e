"""`/v1/strategies`: the serving model's strategies, and their names."""

import asyncio
from functools import lru_cache

import msgspec
from fastapi import APIRouter, Request, Response

from ...online.model import Model
from ...storage.model_entries import UnconfirmedError
from ...storage.models import NAME_LENGTH, ModelError
from ..runtime import Runtime
from ..strategies import Strategy, list_strategies
from .bodies import JSON, ApiError, describe, json_response, read_json
from .routing import route, started

_ID = {"parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]}


class Strategies(msgspec.Struct):
    """Version 0, with no strategies, serves until the first refit."""

    model_version: int
    strategies: list[Strategy]


class Name(msgspec.Struct, forbid_unknown_fields=True):
    """Null or empty restores the automatic name."""

    name: str | None


@lru_cache(maxsize=1)
def _encoded(model: Model) -> bytes:
    """Kept, since 50 strategies over 200 actions are two million numbers."""
    return msgspec.json.encode(Strategies(model.version, list_strategies(model)))


def add_routes(router: APIRouter, runtime: Runtime) -> None:
    @route(router, "GET", "/v1/strategies", describe(Strategies))
    async def get_strategies(request: Request) -> Response:
        """The strategies of the serving model, commonest first."""
        await started(runtime)
        return Response(await asyncio.to_thread(_encoded, runtime.model), media_type=JSON)


def add_naming_route(router: APIRouter, runtime: Runtime) -> None:
    errors = {
        404: "No such strategy.",
        422: f"The body is not valid, or the name has over {NAME_LENGTH} characters.",
    }

    @route(router, "PATCH", "/v1/strategies/{id}", describe(Name, Name, errors, _ID))
    async def rename_strategy(request: Request) -> Response:
        """Name a strategy of the serving model. The name lasts across refits. Gives the name now in use."""
        wanted = await read_json(request, Name)
        return json_response(
            await asyncio.to_thread(_rename, runtime, request.path_params["id"], wanted.name)
        )


def _rename(runtime: Runtime, strategy_id: str, name: str | None) -> Name:
    def names() -> dict[str, str]:
        strategies = runtime.models.serving().strategies
        return dict(zip(strategies.ids, strategies.names, strict=True)) if strategies else {}

    try:
        runtime.rename(strategy_id, name)
    except UnconfirmedError as error:
        raise ApiError(503, str(error)) from None
    except ModelError as error:
        raise ApiError(422 if strategy_id in names() else 404, str(error)) from None
    return Name(names().get(strategy_id))
