"""How commands call the API."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import httpx
import msgspec

from samehand.console.errors import Unavailable
from samehand.console.local import read_local
from samehand.console.responses import Refusal
from samehand.display import printable
from samehand.models.errors import UserError

_Answer = TypeVar("_Answer")


class Client:
    """Calls the API with one token. A refusal raises `UserError`."""

    def __init__(self, url: str, token: str) -> None:
        self._url = url
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(600, connect=10),
            trust_env=url.startswith("https:"),  # a proxy could read the token in plain HTTP
        )

    def ask(self, answer: type[_Answer], method: str, path: str, **request: Any) -> _Answer:
        """Make a request, and decode its answer as the given type."""
        with self.stream(method, path, **request) as response:
            try:
                return msgspec.json.decode(response.read(), type=answer)
            except msgspec.DecodeError as error:
                raise UserError(f"{self._url} does not answer as this samehand expects.") from error

    def send(self, method: str, path: str, **request: Any) -> None:
        """Make a request, and ignore its answer."""
        with self.stream(method, path, **request):
            pass

    @contextmanager
    def stream(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        """Make a request from httpx's arguments, leaving out fields that are None."""
        for part in request.keys() & {"params", "json", "data"}:
            request[part] = {key: one for key, one in request[part].items() if one is not None}
        try:
            with self._http.stream(method, f"/api{path}", **request) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            cause = printable(str(error) or type(error).__name__)
            raise Unavailable(f"Cannot reach the service at {self._url}: {cause}") from error
        except UnicodeEncodeError:
            raise UserError("An argument is not valid UTF-8.") from None

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def _refusal(self, response: httpx.Response) -> UserError:
        try:
            refusal = msgspec.json.decode(response.read(), type=Refusal)
            detail = printable(refusal.detail) + " To go ahead, add --force." * refusal.can_force
        except msgspec.DecodeError:
            phrase = httpx.codes.get_reason_phrase(response.status_code)
            detail = f"{self._url} answered {response.status_code} {phrase}."
        return Unavailable(detail) if response.status_code in (502, 503, 504) else UserError(detail)


def connect(state: Path) -> Client:
    """Return a client of SAMEHAND_URL, or else of the state folder's console."""
    url, token = (os.environ.get(f"SAMEHAND_{name}", "").strip() for name in ("URL", "TOKEN"))
    if not (token.isascii() and token.isprintable()):
        raise UserError("SAMEHAND_TOKEN does not hold a token.")
    if url and not token:
        raise UserError("SAMEHAND_URL is set, so SAMEHAND_TOKEN must be too.")
    if url:
        return Client(_checked(url), token)
    local = read_local(state)
    if local is None or not local.url:
        raise Unavailable(
            f"No service is running on the state folder {state}. Start `samehand run`, name its"
            " folder with --state, or set SAMEHAND_URL and SAMEHAND_TOKEN."
        )
    return Client(local.url, token or local.token)


def _checked(url: str) -> str:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo:
        raise UserError("SAMEHAND_URL must look like https://samehand.example.org.")
    return str(parsed).rstrip("/")
