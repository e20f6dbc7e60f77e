"""The web application: the routes, how refusals are answered, and the headers on every answer."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from samehand.console import comparing, pages
from samehand.console.api import access, alerts, erasure, lookups, operations, watching, watchlist
from samehand.console.context import AppContext
from samehand.console.errors import STATUSES
from samehand.console.rendering import render
from samehand.console.responses import Problem
from samehand.console.routing import Routes, describe, json_response, mount
from samehand.models.errors import UserError
from samehand.streams.sqlite import Damaged

MAX_BODY_BYTES = 256 << 10

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",  # a deleted post must not live on in a browser's cache
}

_MODULES = alerts, watchlist, watching, operations, erasure, lookups, access, comparing, pages
ROUTES = Routes(route for module in _MODULES for route in module.routes)


@ROUTES.route("GET", "/api/openapi.json", "viewer")
async def get_openapi(request: Request) -> dict[str, Any]:
    """This document. Each operation's `x-role` is the least role that may call it."""
    return describe(request.app, ROUTES)


def create_app(app: AppContext) -> FastAPI:
    """Build the web application that serves the pages and the API."""
    web = FastAPI(
        title="samehand",
        version=version("samehand"),
        description="Alerts, verdicts, the watchlist and the audit log.",
        openapi_url=None,  # which also turns off the documentation pages, and their CDN
        max_body_size=MAX_BODY_BYTES,
        redirect_slashes=False,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        exception_handlers=dict.fromkeys(
            (UserError, RequestValidationError, HTTPException), _refuse
        ),
    )
    web.state.app = app
    mount(web, ROUTES)
    web.mount("/static", StaticFiles(packages=[("samehand.console", "static")]))
    return web


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case Damaged():
            status, detail = 500, str(error)
        case UserError():
            status, detail = STATUSES.get(type(error), 400), str(error)
        case RequestValidationError(body=bytes()):
            status, detail = 415, "Send the body as JSON, with Content-Type: application/json."
        case RequestValidationError():
            status, detail = 422, _explain(error.errors())
        case HTTPException():
            status = error.status_code
            detail = "There is nothing at this address." if status == 404 else f"{error.detail}."
        case _:
            raise error
    path, query = request.url.path, request.url.query
    if path.startswith("/api/"):
        response = json_response(Problem(detail), status)
        if status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response
    if status == 401:
        wanted = f"{path}?{query}" if query else path
        return RedirectResponse(f"/sign-in?next={quote(wanted, safe='')}", 303)
    return render("problem.html", status, detail=detail)


def _explain(errors: Sequence[Any]) -> str:
    """Names each field at fault, but does not repeat its value, which may be a secret."""
    faults = []
    for error in errors[:5]:
        field = next((str(part) for part in error["loc"][1:] if isinstance(part, str)), "request")
        faults.append(f"{ascii(field)[1:-1]:.60}: {error['msg'].removeprefix('Value error, ')}")
    return "; ".join(faults) + "."
