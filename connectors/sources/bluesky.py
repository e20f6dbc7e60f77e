"""Every public post on Bluesky, through Jetstream."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from typing_extensions import override
from yarl import URL

from samehand.connectors.formats.common import FAULTS, Outcome, gather
from samehand.connectors.formats.jetstream import (
    POSTS,
    RESYNCED,
    Event,
    Resyncs,
    outcome_of,
    read_event,
)
from samehand.connectors.sources.addresses import address
from samehand.connectors.sources.base import Batch, HostError, Position
from samehand.connectors.sources.client import (
    MAX_FRAME_BYTES,
    HttpClient,
    Query,
    Refused,
    printable,
)
from samehand.connectors.sources.stream import StreamSource, parse_frame
from samehand.connectors.sources.websocket import Socket

_REWIND_SECONDS = 60  # hosts see an event at different times
_SEGMENT_SECONDS = 3_600  # v2 starts a time cursor at its segment's first event, up to this early
_CLOCK_SKEW_SECONDS = 3_600
_REPLAY_HOURS = 36

_V1_PATH = "subscribe"
_V2_PATH = "xrpc/network.bsky.jetstream.subscribeEvents"
# v1 always sends account events, and never a resync.
_V2_FILTER: Query = {"collections": POSTS, "kinds": ["commit", "account", "sync"]}
_V1_FILTER: Query = {"wantedCollections": POSTS}


class _Cursor(msgspec.Struct):
    time: float = 0.0  # when the newest event was seen, which every host understands
    host: str = ""
    seq: int | None = None  # exact, but only on that host
    seq_time: float = 0.0  # tells that event from another that has been given its number
    resyncs: Resyncs = msgspec.field(default_factory=Resyncs)


class _Reached(msgspec.Struct):
    """How far one host has been read."""

    seq: int | None = None
    last: float = 0.0  # the time of the last event
    first: float = 0.0  # of the first event on that connection


class BlueskySource(StreamSource):
    """Reads Jetstream, and moves to the next of its hosts when a connection fails."""

    def __init__(
        self, name: str, hosts: Sequence[str], stall_seconds: float, position: Position
    ) -> None:
        super().__init__(name, stall_seconds)
        self._client = HttpClient(stall_seconds)
        self._cursor = cursor = msgspec.convert(position or {}, _Cursor)
        self._started = time.time()
        self._hosts = deque(map(address, hosts))  # in the order in which to try them next
        with suppress(ValueError):
            self._hosts.rotate(-list(map(str, self._hosts)).index(cursor.host))
        self._reached = {cursor.host: _Reached(cursor.seq, cursor.seq_time)}
        self._host = ""
        self._awaited_seq: int | None = None
        self._first = 0.0  # the time of this connection's first event
        self._is_early = False  # this connection has yet to reach the time that was asked for

    @override
    async def close(self) -> None:
        await self._disconnect()
        await self._client.close()

    @property
    def _since(self) -> float:
        """The time before which every event has been read, or is older than the first start."""
        return (self._cursor.time or self._started) - _REWIND_SECONDS

    @override
    async def _connect(self) -> Socket:
        self._hosts.append(host := self._hosts.popleft())
        self._host, self._first, self._is_early = str(host), 0.0, True
        if self._cursor.time and time.time() - self._cursor.time > _REPLAY_HOURS * 3_600:
            self._health.lost(f"posts and deletes over {_REPLAY_HOURS} hours old are past replay")
        socket, self._awaited_seq = await self._resume(host)
        return socket

    async def _resume(self, host: URL) -> tuple[Socket, int | None]:
        """Subscribe where this host was left if that is near, else by time. Also give any seq."""
        reached = self._reached.get(str(host), _Reached())
        if reached.seq and reached.last > self._since - _SEGMENT_SECONDS:
            try:
                return await self._subscribe(host, reached.seq), reached.seq
            except Refused as refusal:
                if not refusal.lasting:  # CursorTooOld, or the host no longer speaks v2
                    raise
        # A host that cuts connections short must not spend each on the same repeats.
        overlap = abs(reached.last - reached.first) / 10
        since = max(self._since, min(reached.last, self._cursor.time) - overlap)
        return await self._subscribe(host, int(since * 1e6)), None

    async def _subscribe(self, host: URL, cursor: int) -> Socket:
        query = {"cursor": cursor, "maxMessageSizeBytes": MAX_FRAME_BYTES}
        if host.name != _V1_PATH:
            url = host if host.path.endswith(_V2_PATH) else host / _V2_PATH
            try:
                return await self._client.connect(url, {**_V2_FILTER, **query})
            except Refused as refusal:
                if refusal.status != 404 or cursor < 1e15 or url == host:  # a seq, not a time
                    raise
            host /= _V1_PATH
        return await self._client.connect(host, {**_V1_FILTER, **query})

    @override
    async def _read(self, socket: Socket) -> Batch | None:
        if not (frames := await socket.frames(self._stall / 2)):
            return None
        chunk = gather(frames, self._from_frame, lambda _: self._host)
        return Batch(chunk.records, chunk.skipped, msgspec.to_builtins(self._cursor))

    def _from_frame(self, frame: bytes) -> list[Outcome]:
        if self._fault:
            return []
        if (event := read_event(value := parse_frame(frame))) is None:
            if "error" in value:
                self._fault = f"Jetstream ended the stream: {printable(str(value['error']))}"
            elif self._cursor.time:  # OutdatedCursor, the only notice that there is
                self._health.lost("the host's replay does not reach back to the last post seen")
            return []
        if not self._advance(event):
            return []
        if self._cursor.resyncs.covers(event):
            return [RESYNCED]
        if not self._is_new(event):
            return []
        if version := event.version:
            self._versions.remember(event.subject, version)
        if event.operation == "create":
            self._saw_post()
        return [outcome_of(event)]

    def _advance(self, event: Event) -> bool:
        """Move the cursor past the event, and say whether the event is one that was asked for."""
        cursor, seen, host = self._cursor, event.seen, self._host
        reached = self._reached.get(host) or _Reached()
        awaited, self._awaited_seq = self._awaited_seq, None
        # A seq is inclusive. If its event does not come first, the host numbers events anew.
        if awaited and (event.seq, seen) != (awaited, reached.last):
            reached.seq = cursor.seq = None
            self._fault = "the host does not resume at the saved event, so time will be the cursor"
            return False
        if seen > reached.last:
            self._backoff.reset()
        self._first = self._first or seen
        self._reached[host] = _Reached(event.seq, seen, self._first)
        cursor.host, cursor.seq, cursor.seq_time = host, event.seq, seen
        self._is_early = self._is_early and seen < self._since
        if self._is_early:
            self._saw_post()  # reading through an early start is no stall
        elif cursor.time < seen < time.time() + _CLOCK_SKEW_SECONDS:  # or posts would be passed
            cursor.time = seen
        return not self._is_early

    def _is_new(self, event: Event) -> bool:
        """False for a repeat, and for a post that comes after its own edit or delete."""
        latest = self._versions.get(event.subject)
        return not latest or not event.version or event.version > latest

    @override
    async def _has_missed_posts(self) -> bool:
        for host in self._hosts:
            with suppress(HostError, TimeoutError):
                socket, _ = await self._resume(host)
                try:
                    async with asyncio.timeout(10 * self._stall):  # time to pass an early start
                        while frames := await socket.frames(self._stall / 3):
                            if any(map(self._was_missed, frames)):
                                return True
                    return False
                finally:
                    await socket.close()
        return False

    def _was_missed(self, frame: bytes) -> bool:
        with suppress(*FAULTS):
            if event := read_event(parse_frame(frame)):
                return event.seen > max(self._cursor.time, self._since) and self._is_new(event)
        return False
