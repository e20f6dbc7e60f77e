"""What the Bluesky and Mastodon sources share: reconnection and the stall check."""

import time
from abc import abstractmethod
from collections import OrderedDict
from typing import Any

import msgspec
from typing_extensions import override

from samehand.connectors.backoff import Backoff
from samehand.connectors.formats.common import Unreadable
from samehand.connectors.sources.base import Batch, HostError, Source, SourceState
from samehand.connectors.sources.health import SourceHealth
from samehand.connectors.sources.websocket import Socket

_REMEMBERED = 50_000

# In units of the `stall_seconds` setting, which is 30 unless set.
_FIRST_RETRY, _LAST_RETRY = 1 / 30, 2
_FIRST_CHECK, _LAST_CHECK = 2, 30


class Versions(OrderedDict[str, str]):
    """The latest version of each recent post, by which repeats are dropped."""

    def remember(self, key: str, version: str) -> None:
        """Set the key's version, and forget the oldest key if there are too many."""
        self[key] = version
        if len(self) > _REMEMBERED:
            self.popitem(last=False)


class StreamSource(Source):
    """Keeps a socket open for as long as it is read. Only time spent waiting counts as silence."""

    def __init__(self, name: str, stall_seconds: float) -> None:
        self._health = SourceHealth(name)
        self._stall = stall_seconds
        self._backoff = Backoff(_FIRST_RETRY * stall_seconds, _LAST_RETRY * stall_seconds)
        self._versions = Versions()
        self._socket: Socket | None = None
        self._fault = ""  # set by a frame that ends the connection, after the batch that holds it
        self._silence = 0.0  # since the last post, in units of stall_seconds
        self._check_at = float(_FIRST_CHECK)
        self._connected_at = 0.0

    @abstractmethod
    async def _connect(self) -> Socket:
        """Open a socket that resumes from the current position."""

    @abstractmethod
    async def _read(self, socket: Socket) -> Batch | None:
        """Return what has come. Call `_saw_post` for a new post; reset `_backoff` on progress."""

    @abstractmethod
    async def _has_missed_posts(self) -> bool:
        """Say whether there are posts to be had that the socket has not brought."""

    @property
    @override
    def status(self) -> SourceState:
        return self._health.status

    @override
    async def next_batch(self) -> Batch:
        while True:
            try:
                if batch := await self._step():
                    self._health.heard()
                    return batch
            except HostError as fault:
                self._health.warn("connection", f"{fault}; trying again")
                await self._disconnect()
                await self._backoff.wait()

    def _saw_post(self) -> None:
        self._silence, self._check_at = 0.0, _FIRST_CHECK

    async def _step(self) -> Batch | None:
        if self._socket is None:
            self._fault = ""
            self._socket = await self._connect()
            self._connected_at = time.monotonic()
            self._health.connected = True
            self._health.clear("connection")
        if self._fault:
            raise HostError(self._fault)
        if self._silence >= self._check_at:
            await self._check_for_stall()
        started = time.monotonic()
        batch = await self._read(self._socket)
        self._silence += (time.monotonic() - started) / self._stall
        if started - self._connected_at > _LAST_RETRY * self._stall:  # quiet, but it has lasted
            self._backoff.reset()
        return batch

    async def _check_for_stall(self) -> None:
        """A server may answer pings and yet send nothing. The socket stays open unless it has."""
        self._check_at = self._silence + min(2 * self._silence, _LAST_CHECK)
        try:
            missed = await self._has_missed_posts()
        except HostError:
            return
        if missed:
            raise HostError("the stream has stalled")

    async def _disconnect(self) -> None:
        socket, self._socket = self._socket, None
        self._health.connected = False
        if socket is not None:
            await socket.close()


def parse_frame(frame: bytes) -> dict[str, Any]:
    """Decode a frame that should hold one JSON object."""
    try:
        return msgspec.json.decode(frame, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreadable("malformed JSON", str(error)) from None
