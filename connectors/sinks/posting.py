"""The base of the sinks that post JSON to one address, which may be a secret."""

import os
import socket
import ssl
from collections.abc import Mapping

import aiohttp
from typing_extensions import override
from yarl import URL

from samehand.connectors.sinks.base import Rejected, Sink, Undelivered
from samehand.connectors.sources.base import Secret
from samehand.connectors.sources.client import new_session, proxy_for

TIMEOUT_SECONDS = 15.0
_ABOUT_THE_MESSAGE = (400, 413, 422)
_MAX_WAIT_SECONDS = 3_600


class HttpSink(Sink):
    """Posts JSON. It follows no redirect, and reads only an answer's status and `Retry-After`."""

    def __init__(self, url: URL, authorization: Secret) -> None:
        self._url = url
        self._session = new_session(TIMEOUT_SECONDS, authorization.reveal())
        self._session.headers["Content-Type"] = "application/json"

    async def _post(self, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        try:
            async with self._session.post(
                self._url,
                data=body,
                headers=headers,
                allow_redirects=False,
                proxy=proxy_for(self._url),
            ) as response:
                _check(response)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Undelivered(cause_of(error)) from None

    @override
    async def aclose(self) -> None:
        await self._session.close()


def _check(response: aiohttp.ClientResponse) -> None:
    status = response.status
    if status in _ABOUT_THE_MESSAGE:
        raise Rejected(f"it refused a message with status {status}")
    if 300 <= status < 400:
        raise Undelivered(f"it redirects (status {status}): give the final address as `url`")
    if not 200 <= status < 300:
        asked = response.headers.get("Retry-After", "")
        wait = min(float(asked), _MAX_WAIT_SECONDS) if asked.isdecimal() else 0.0
        raise Undelivered(f"it answered with status {status}", wait)


def cause_of(error: Exception) -> str:
    """Describe a failed request without the library's message, which may quote the address."""
    match error:
        case TimeoutError():
            return "no answer in time"
        case ssl.SSLCertVerificationError():
            return "its TLS certificate is not trusted"
        case ssl.SSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientConnectorDNSError() | socket.gaierror():
            return "its host name does not resolve"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
    return f"the request failed ({type(error).__name__})"
