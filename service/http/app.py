"""The routes of one role, put together."""

from functools import cache
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from ...consumers.transport import UnavailableError
from ..runtime import Runtime
from . import events, health, openapi, page, strategies, users
from .access import Access
from .bodies import ApiError, error_response
from .gate import Gate


def create_app(runtime: Runtime) -> ASGIApp:
    app = FastAPI(
        docs_url=None,  # Both of FastAPI's viewers load scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    access = Access(runtime.settings.http)
    if runtime.answers_users:
        users.add_routes(app.router, runtime)  # First, because routes are tried in order.
        events.add_routes(app.router, runtime)
        strategies.add_naming_routes(app.router, runtime)
        page.add_routes(app.router, runtime)
    strategies.add_routes(app.router, runtime)
    health.add_routes(app.router, runtime, access)
    for kind in (ApiError, UnavailableError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)

    @cache
    def document() -> dict[str, Any]:
        return openapi.document(app, with_tokens=bool(runtime.settings.http.tokens()))

    app.openapi = document
    return Gate(app, access, runtime.metrics)


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case ApiError():
            return error_response(error.status, str(error))
        case UnavailableError():
            return error_response(503, str(error))
        case HTTPException():
            return error_response(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            causes = (f"{'.'.join(map(str, cause['loc']))}: {cause['msg']}" for cause in error.errors())
            return error_response(422, "; ".join(causes))
        case _:
            return error_response(500, "An internal error. The service's log has the cause.")
