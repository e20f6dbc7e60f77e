"""Makes operations into routes. Each states the least role that may call it."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from typing_extensions import override

from samehand.console.context import RequestContext
from samehand.console.guard import authenticate
from samehand.console.responses import Refusal, Role

_Operation = TypeVar("_Operation", bound=Callable[..., Awaitable[Any]])
_JSON = "application/json"


async def _context(request: Request) -> RequestContext:
    ctx: RequestContext = request.state.ctx
    return ctx


Context = Annotated[RequestContext, Depends(_context)]


@dataclass(frozen=True)
class Route:
    """An operation, its address, and the least role that may call it."""

    method: str
    path: str
    role: Role | None
    operation: Callable[..., Awaitable[Any]]
    options: dict[str, Any]


class Routes(list[Route]):
    """The routes of one module."""

    def route(
        self, method: str, path: str, role: Role | None, **options: Any
    ) -> Callable[[_Operation], _Operation]:
        """Register an operation. It is left unwrapped, so that pages can call it too."""

        def add(operation: _Operation) -> _Operation:
            self.append(Route(method, path, role, operation, options))
            return operation

        return add


class _Guarded(APIRoute):
    """A route that authenticates before the body is read, which a dependency could not do."""

    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            ctx = await authenticate(request, (self.openapi_extra or {})["x-role"])
            request.state.ctx = ctx and replace(ctx, in_browser=from_browser(request))
            return await handle(request)

        return guarded


def mount(web: FastAPI, routes: Sequence[Route]) -> None:
    """Add the routes to the web application, each behind its role check."""
    for route in routes:
        web.router.add_api_route(
            route.path,
            _endpoint(route.operation),
            methods=[route.method],
            response_model=None,
            route_class_override=_Guarded,
            operation_id=route.operation.__name__,
            include_in_schema=route.path.startswith("/api/"),
            openapi_extra={"x-role": route.role},
            **route.options,
        )


def json_response(value: object, status: int = 200) -> Response:
    """Encode a value as a JSON response."""
    return Response(msgspec.json.encode(value), status, media_type=_JSON)


def from_browser(request: Request) -> bool:
    """Say whether a request comes from a page, which sends a cookie where a program has a token."""
    return "authorization" not in request.headers


def attachment(name: str) -> dict[str, str]:
    """Return the headers that have a browser save a response as a file."""
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _endpoint(operation: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Response]]:
    @functools.wraps(operation)
    async def endpoint(**arguments: Any) -> Response:
        answer = await operation(**arguments)
        if answer is None:
            return Response(status_code=204)
        return answer if isinstance(answer, Response) else json_response(answer)

    return endpoint


def describe(web: FastAPI, routes: Sequence[Route]) -> dict[str, Any]:
    """Build the OpenAPI document. FastAPI describes the requests, and msgspec the answers."""
    document = get_openapi(
        title=web.title, version=web.version, description=web.description, routes=web.routes
    )
    listed = [route for route in routes if route.path in document["paths"]]
    answers = [inspect.signature(route.operation).return_annotation for route in listed]
    (problem, *schemas), components = msgspec.json.schema_components(
        [Refusal, *(Any if answer is Response else answer for answer in answers)],
        ref_template="#/components/schemas/{name}",
    )
    for route, answer, schema in zip(listed, answers, schemas, strict=True):
        operation = document["paths"][route.path][route.method.lower()]
        operation["security"] = [{"token": []}] if route.role else []
        operation["responses"] = _success(answer, schema) | {
            "default": {"description": "Refused", "content": {_JSON: {"schema": problem}}}
        }
    known = document["components"]["schemas"] | components
    document["components"] = {
        "schemas": {name: one for name, one in known.items() if "ValidationError" not in name},
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    return document


def _success(answer: object, schema: dict[str, Any]) -> dict[str, Any]:
    if answer is None:
        return {"204": {"description": "Done"}}
    media = "*/*" if answer is Response else _JSON
    return {"200": {"description": "Done", "content": {media: {"schema": schema}}}}
