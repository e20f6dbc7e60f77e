"""Answers a request that failed: as JSON for a program, and as a page for a person."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from samehand.console.errors import STATUSES, Unconfirmed
from samehand.console.flags import without_flags
from samehand.console.rendering import render
from samehand.console.responses import Refusal
from samehand.console.routing import from_browser, json_response
from samehand.models.errors import UserError
from samehand.streams.sqlite import Damaged

_MOST_FAULTS = 5
_JARGON = re.compile(r"^(Value error,|Input|String|List|Value) | after validation")


async def _refuse(request: Request, error: Exception) -> Response:
    status, refusal = _refusal(error)
    is_api = request.url.path.startswith("/api/")
    is_download = request.headers.get("accept", "").startswith("text/html")  # a browser's form
    if from_browser(request):
        refusal.detail = without_flags(refusal.detail)
    if (is_api and not is_download) or "x-part" in request.headers:
        response = json_response(refusal, status)
        response.headers.update(getattr(error, "headers", None) or {})
        if status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response
    if status == 401:
        page = urlsplit(request.headers.get("referer", "/") if is_api else str(request.url))
        wanted = f"{page.path}?{page.query}" if page.query else page.path
        return RedirectResponse(f"/sign-in?next={quote(wanted, safe='')}", 303)
    if refusal.fields:
        refusal.detail = f"Something in the search or address {min(refusal.fields.values())}."
    return render("problem.html", status, detail=refusal.detail)


def _refusal(error: Exception) -> tuple[int, Refusal]:
    match error:
        case Damaged():
            return 500, Refusal(str(error))
        case UserError():
            can_force = isinstance(error, Unconfirmed)
            return STATUSES.get(type(error), 400), Refusal(str(error), can_force=can_force)
        case RequestValidationError(body=bytes()):
            return 415, Refusal("Send the body as JSON, with Content-Type: application/json.")
        case RequestValidationError():
            fields = _faults(error.errors())
            return 422, Refusal("; ".join(map(": ".join, fields.items())) + ".", fields)
        case HTTPException(status_code=404):
            return 404, Refusal("There is nothing at this address.")
        case HTTPException():
            return error.status_code, Refusal(f"{error.detail}.")
    raise error


def _faults(errors: Sequence[Any]) -> dict[str, str]:
    """Says what is wrong with each field, but does not repeat its value, which may be a secret."""
    wordings = {"missing": "is required", "extra_forbidden": "is not known"}
    faults = {}
    for error in errors[:_MOST_FAULTS]:
        field = next((part for part in error["loc"][1:] if isinstance(part, str)), "request")
        faults[ascii(field)[1:-1][:60]] = wordings.get(error["type"], _JARGON.sub("", error["msg"]))
    return faults


HANDLERS: dict[Any, Any] = dict.fromkeys(
    (UserError, RequestValidationError, HTTPException), _refuse
)
