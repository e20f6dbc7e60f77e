"""A WebSocket that is read in the background, so that pings are answered while its user is busy."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Literal

import aiohttp

from samehand.connectors.sources.base import HostError

MAX_BATCH = 1_000
_MAX_BUFFERED_BYTES = 32 << 20


class Socket:
    """Buffers frames up to a limit. Past it, reading pauses and the host has to wait."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse[Literal[False]], host: str) -> None:
        self._socket = socket
        self._host = host
        self._frames: deque[bytes] = deque()
        self._bytes = 0
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()
        self._reader = asyncio.create_task(self._read())

    @property
    def needs_reading(self) -> bool:
        """Whether a full batch is waiting, or the connection has ended."""
        return len(self._frames) >= MAX_BATCH or self._reader.done()

    async def frames(self, wait: float) -> list[bytes]:
        """Take the frames that have arrived, waiting at most `wait` seconds for the first."""
        if not (self._frames or self._reader.done()):
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._arrived.wait()
        if not self._frames and self._reader.done():
            is_silent = isinstance(self._socket.exception(), TimeoutError)
            raise HostError(
                f"{self._host} {'went silent' if is_silent else 'closed the connection'}"
            )
        frames = [self._frames.popleft() for _ in range(min(len(self._frames), MAX_BATCH))]
        self._bytes -= sum(map(len, frames))
        self._taken.set()
        return frames

    async def close(self) -> None:
        """Close the connection, and drop what is buffered."""
        self._reader.cancel()
        await asyncio.wait([self._reader])
        await self._socket.close()

    async def _read(self) -> None:
        with suppress(aiohttp.ClientError, OSError):  # from answering a ping too late
            async for message in self._socket:
                if message.type is aiohttp.WSMsgType.ERROR:
                    break
                self._frames.append(message.data)
                self._bytes += len(message.data)
                self._arrived.set()
                while self._bytes > _MAX_BUFFERED_BYTES:
                    self._taken.clear()
                    await self._taken.wait()
        self._arrived.set()
