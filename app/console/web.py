"""The web application: the routes, and the headers on every answer."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.staticfiles import StaticFiles

from samehand.console import accounts, comparing, crews, history, pages, refusals, similar
from samehand.console.api import (
    access,
    alerts,
    erasure,
    lookups,
    operations,
    posts,
    watching,
    watchlist,
)
from samehand.console.context import AppContext
from samehand.console.routing import Routes, describe, mount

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

_MODULES = (
    *(alerts, watchlist, watching, operations, erasure, lookups, access, posts),
    *(pages, accounts, similar, crews, comparing, history),
)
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
        exception_handlers=refusals.HANDLERS,
    )
    web.state.app = app
    mount(web, ROUTES)
    web.mount("/static", StaticFiles(packages=[("samehand.console", "static")]))
    return web
