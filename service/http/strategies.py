"""`/v1/strategies` and `/v1/families`: those of the serving model, and their names."""

import asyncio
from functools import lru_cache

import msgspec
from fastapi import APIRouter, Request, Response

from ...online.model import Model
from ...storage.model_entries import UnconfirmedError
from ...storage.models import NAME_LENGTH, ModelError, names_in_use
from ..families import Family, list_families
from ..runtime import Runtime
from ..strategies import Strategy, list_strategies
from .bodies import JSON, ApiError, describe, json_response, read_json
from .routing import route, started

_ID = {"parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]}


class Strategies(msgspec.Struct):
    """Version 0, with no strategies, serves until the first refit."""

    model_version: int
    strategies: list[Strategy]


class FamilyList(msgspec.Struct):
    """Empty before the first model, and for one from a release without families."""

    model_version: int
    families: list[Family]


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

    @route(router, "GET", "/v1/families", describe(FamilyList))
    async def get_families(request: Request) -> Response:
        """The families of the serving model, commonest first."""
        await started(runtime)
        model = runtime.model
        return json_response(FamilyList(model.version, list_families(model)))


def add_naming_routes(router: APIRouter, runtime: Runtime) -> None:
    errors = {
        404: "The serving model has no such id.",
        422: f"The body is not valid, or the name has over {NAME_LENGTH} characters.",
    }

    @route(router, "PATCH", "/v1/strategies/{id}", describe(Name, Name, errors, _ID))
    async def rename_strategy(request: Request) -> Response:
        """Name a strategy of the serving model. The name lasts across refits. Gives the name now in use."""
        return await rename(request, "strategy")

    @route(router, "PATCH", "/v1/families/{id}", describe(Name, Name, errors, _ID))
    async def rename_family(request: Request) -> Response:
        """Name a family of the serving model. The name lasts across refits. Gives the name now in use."""
        return await rename(request, "family")

    async def rename(request: Request, kind: str) -> Response:
        wanted, id_ = await read_json(request, Name), request.path_params["id"]
        if id_.startswith("f" if kind == "strategy" else "s"):
            raise ApiError(404, f"There is no {kind} {id_!r}.")
        return json_response(await asyncio.to_thread(_rename, runtime, id_, wanted.name))


def _rename(runtime: Runtime, id_: str, name: str | None) -> Name:
    try:
        runtime.rename(id_, name)
    except UnconfirmedError as error:
        raise ApiError(503, str(error)) from None
    except ModelError as error:
        raise ApiError(422 if id_ in names_in_use(runtime.models.serving()) else 404, str(error)) from None
    return Name(names_in_use(runtime.models.serving()).get(id_))
