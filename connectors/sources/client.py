"""HTTP and WebSocket requests to the hosts that a source's settings name, and to no others."""

import asyncio
import time
import urllib.request
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from typing import Any, TypeVar

import aiohttp
import msgspec
from yarl import URL

from samehand.connectors.sources.base import HostError, Secret
from samehand.connectors.sources.websocket import Socket

MAX_FRAME_BYTES = 4 << 20
_MAX_BODY_BYTES = 64 << 20
_MAX_RATE_WAIT = 900.0  # the longest period: Mastodon counts paged requests over 15 minutes

_BAD_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_T = TypeVar("_T")
Query = Mapping[str, str | int | Sequence[str]]


class Refused(HostError):
    """A host answered with an error status."""

    def __init__(self, url: URL, status: int, error: str) -> None:
        super().__init__(f"{url.authority} answered {status} {error}".strip())
        self.status = status
        self.error = error

    @property
    def lasting(self) -> bool:
        """Whether the same request would be refused again."""
        return 400 <= self.status < 500 and self.status not in (408, 429)


class HttpClient:
    """Makes requests within a host's rate limit. It follows no redirect."""

    def __init__(self, timeout: float, token: Secret | None = None, reserve: float = 0.0) -> None:
        self._timeout = timeout
        self._token = token.reveal() if token else ""
        self._reserve = reserve  # the share of a rate limit to leave for other clients
        self._session: aiohttp.ClientSession | None = None
        self._not_before = 0.0

    @property
    def wait(self) -> float:
        """The seconds until the next request may be sent."""
        return max(self._not_before - time.monotonic(), 0.0)

    def hold(self, seconds: float) -> None:
        """Send no request for at least this long."""
        self._not_before = time.monotonic() + max(self.wait, seconds)

    async def get(self, url: URL, query: Query, shape: type[_T], retries: int = 3) -> _T:
        """Return the answer's JSON. A rate limit is waited out, up to `retries` times."""
        await asyncio.sleep(self.wait)
        try:
            async with self._open().get(url.with_query(query), proxy=proxy_for(url)) as response:
                return msgspec.json.decode(await _body(response), type=shape)
        except (aiohttp.ClientError, OSError) as error:
            raise _unreachable(url, error) from None
        except _BAD_JSON as error:
            raise HostError(f"{url.authority} sent an unreadable answer: {error}") from None
        except Refused as refusal:
            if refusal.status != 429 or not retries:
                raise
        return await self.get(url, query, shape, retries - 1)

    async def connect(self, url: URL, query: Query) -> Socket:
        """Open a WebSocket, which closes itself if the host is silent for the timeout."""
        await asyncio.sleep(self.wait)
        try:
            socket = await self._open().ws_connect(
                url.with_query(query),
                proxy=proxy_for(url),
                timeout=aiohttp.ClientWSTimeout(ws_close=1.0),
                max_msg_size=MAX_FRAME_BYTES + 1,
                heartbeat=self._timeout / 1.5,  # aiohttp waits half as long again for the pong
                decode_text=False,  # one frame of bad UTF-8 would otherwise close the socket
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _unreachable(url, error) from None
        return Socket(socket, url.authority)

    async def close(self) -> None:
        """Close every connection."""
        if self._session is not None:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            authorization = self._token and f"Bearer {self._token}"
            self._session = new_session(self._timeout, authorization, middlewares=[self._check])
        return self._session

    async def _check(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """As middleware it sees the body of a refused handshake, which `ws_connect` hides."""
        response = await send(request)
        if response.status == 429 or _share_left(response.headers) <= self._reserve:
            self.hold(_rate_wait(response.headers))
        if response.status < 300:
            return response
        async with response:
            if response.status < 400:
                error = f"with a redirect to {response.headers.get('Location')}, not followed"
            else:
                error = _error_in(await _body(response))
        error = error.replace(self._token, "<secret>") if self._token else error
        raise Refused(request.url, response.status, printable(error))


def new_session(timeout: float, authorization: str, **options: Any) -> aiohttp.ClientSession:
    """Return an HTTP session that names this product and keeps no cookies."""
    headers = {"User-Agent": f"samehand/{version('samehand')}"}
    return aiohttp.ClientSession(
        headers=headers | ({"Authorization": authorization} if authorization else {}),
        timeout=aiohttp.ClientTimeout(total=timeout),
        cookie_jar=aiohttp.DummyCookieJar(),
        **options,
    )


def printable(text: str) -> str:
    """Make a server's words fit for a log line or a terminal."""
    return "".join(char if char.isprintable() else " " for char in text[:200])


def proxy_for(url: URL) -> str | None:
    """Return the proxy that HTTPS_PROXY and NO_PROXY name for this address."""
    # Not aiohttp's trust_env, which would also send the passwords in ~/.netrc.
    if url.scheme != "https" or urllib.request.proxy_bypass(url.authority):
        return None
    return urllib.request.getproxies().get("https")


def _unreachable(url: URL, error: Exception) -> HostError:
    # A response error's text can hold the proxy's address, with its password.
    cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
    return HostError(f"cannot reach {url.authority}: {printable(cause) or 'no answer in time'}")


async def _body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            raise HostError(f"{response.url.authority} sent over {_MAX_BODY_BYTES >> 20} MiB")
    return bytes(body)


def _error_in(body: bytes) -> str:
    with suppress(*_BAD_JSON):
        found = msgspec.json.decode(body, type=dict[str, Any])
        return ": ".join(str(found[key]) for key in ("error", "message") if found.get(key))
    return ""


def _share_left(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError, ArithmeticError):
        return int(headers["X-RateLimit-Remaining"]) / int(headers.get("X-RateLimit-Limit", 1))
    return 1.0


def _rate_wait(headers: Mapping[str, str]) -> float:
    wait = 5.0
    with suppress(ValueError):
        if "Retry-After" in headers:
            wait = int(headers["Retry-After"])
        elif "RateLimit-Reset" in headers:  # Bluesky: seconds since 1970
            wait = int(headers["RateLimit-Reset"]) - time.time()
        elif "X-RateLimit-Reset" in headers:  # Mastodon: a date
            wait = datetime.fromisoformat(headers["X-RateLimit-Reset"]).timestamp() - time.time()
    return min(max(wait, 0.1), _MAX_RATE_WAIT)
