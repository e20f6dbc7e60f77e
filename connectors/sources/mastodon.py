"""A Mastodon server's public timeline: streamed, with gaps filled over REST."""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from typing_extensions import override

from samehand.connectors.backoff import Backoff
from samehand.connectors.formats.common import Outcome, gather, unused
from samehand.connectors.formats.mastodon import outcome_of, read_deleted_id, read_status
from samehand.connectors.sources.base import Batch, HostError, Position
from samehand.connectors.sources.client import Refused, printable
from samehand.connectors.sources.mastodon_api import PAGE, MastodonApi, Statuses, id_order, ids_of
from samehand.connectors.sources.stream import StreamSource, parse_frame
from samehand.connectors.sources.websocket import Socket
from samehand.models.errors import UserError
from samehand.models.records import Delete

_GAP = "posts missed while away"


class MastodonSource(StreamSource):
    """Streams a timeline, and after each connection fetches the posts since its position."""

    def __init__(self, name: str, api: MastodonApi, local: bool, position: Position) -> None:
        super().__init__(name, api.timeout)
        self._api = api
        self._feed = "local" if local else ""
        self._resume_after: str | None = position
        self._latest: deque[str] = deque(maxlen=2 * PAGE)  # ids with no gap before them
        self._was_let_in = False
        self._feeds_off: set[str] = set()
        self._filling = False
        self._filled_to: str | None = None
        self._gap_end: list[str] = []  # the first ids that this connection streamed
        self._fill_backoff = Backoff(self._stall / 30, 2 * self._stall)

    @override
    async def close(self) -> None:
        await self._disconnect()
        await self._api.close()

    @override
    async def _connect(self) -> Socket:
        """The socket opens before the gap is filled, so that no post falls between the two."""
        try:
            await self._api.describe()
            await self._find_feeds_off()
            stream = {"stream": "public:local" if self._feed else "public"}
            socket = await self._api.client.connect(self._api.streaming, stream)
        except Refused as refusal:
            # A token that is revoked later must not stop the other sources.
            if refusal.status == 401 and not self._was_let_in:
                raise UserError(
                    f"{refusal}. Streaming needs a user's token with the scope read:statuses."
                ) from None
            raise
        self._was_let_in = self._filling = True
        self._filled_to, self._gap_end = self._resume_after, []
        return socket

    async def _find_feeds_off(self) -> None:
        """A feed that the server calls disabled is still open to a role that may view feeds."""
        off = self._api.feeds_off - ({"remote"} if self._feed else set())
        for feed in sorted(off):
            with suppress(Refused):
                if await self._api.newest(feed):
                    off.remove(feed)
        self._set_feeds_off(off)

    def _set_feeds_off(self, off: set[str]) -> None:
        self._feeds_off = off
        if feeds := " and ".join(sorted(off)):
            self._health.warn("feed", f"the server has switched off its feed of {feeds} posts")
        else:
            self._health.clear("feed")

    @override
    async def _read(self, socket: Socket) -> Batch | None:
        """The gap goes first, to keep posts in order, but live events never wait long for it."""
        wait = self._stall / 2
        if self._filling:
            if not (self._api.pager.wait or socket.needs_reading):
                return self._batch(await self._fill(), self._from_status)
            wait = min(wait, self._api.pager.wait)
        return self._batch(await socket.frames(wait), self._from_frame)

    async def _fill(self) -> Statuses:
        """Fetch the next page of the gap, oldest first. On the first start, the newest page."""
        after = self._filled_to
        try:
            page = await self._api.page_after(self._feed, after)
        except HostError as fault:
            self._filling = not (isinstance(fault, Refused) and fault.lasting)
            self._api.pager.hold(self._fill_backoff.next_delay())
            self._health.warn("gap", f"{_GAP} cannot be fetched{' yet' * self._filling}: {fault}")
            return []
        self._fill_backoff.reset()
        if len(ids := ids_of(page)) == PAGE:
            self._backoff.reset()
        self._latest.extend([one for one in ids if one not in self._latest])
        # A short page is not the end, since a server may filter a page after cutting it.
        self._filled_to = ids[-1] if ids else None
        self._filling = bool(after and ids and self._is_in_gap(after, ids[-1]))
        if self._filling and self._api.pager.wait:
            self._health.warn("gap", f"{_GAP} are waiting for the server's rate limit")
        else:
            self._health.clear("gap")
        return page[::-1]

    def _is_in_gap(self, after: str, last: str) -> bool:
        """A busy timeline grows faster than it may be paged, so the gap ends at streamed posts."""
        has_met = len(self._gap_end) == PAGE and id_order(last) >= id_order(_median(self._gap_end))
        return id_order(last) > id_order(after) and not has_met

    def _batch(self, items: Sequence[Any], convert: Callable[[Any], list[Outcome]]) -> Batch | None:
        if not items:
            return None
        chunk = gather(items, convert, lambda _: self._api.server.host)
        if self._latest:
            self._resume_after = _median(self._latest)
        return Batch(chunk.records, chunk.skipped, self._resume_after)

    def _from_frame(self, frame: bytes) -> list[Outcome]:
        match parse_frame(frame):
            case {"event": "update" | "status.update" as event, "payload": payload}:
                return self._from_status(payload, streamed=event == "update")
            case {"event": "delete", "payload": payload}:
                status_id = read_deleted_id(payload)
                self._versions.remember(status_id, "deleted")
                return [Delete(self._api.server.post_id(status_id))]
            case {"error": error}:
                self._fault = f"{self._api.server.host} refused the stream: {printable(str(error))}"
                return []
        return [unused("not a post")]

    def _from_status(self, payload: Any, streamed: bool = False) -> list[Outcome]:
        status = read_status(payload)
        status_id, version = str(status.id), str(status.edited_at or "")
        known = self._versions.get(status_id)
        if self._feeds_off:
            feed = "remote" if "@" in status.account.acct else "local"
            self._set_feeds_off(self._feeds_off - {feed})
        if known is None:
            self._saw_post()
        if known is None and streamed:
            self._backoff.reset()
            if not self._filling:
                self._latest.append(status_id)
            elif len(self._gap_end) < PAGE:
                self._gap_end.append(status_id)
        # A delete can overtake its post, and "deleted" sorts after every date.
        if known is not None and version <= known:
            return []
        self._versions.remember(status_id, version)
        return [outcome_of(status, self._api.server, seen=time.time())]

    @override
    async def _has_missed_posts(self) -> bool:
        ids = [] if self._filling else ids_of(await self._api.newest(self._feed))
        return bool(ids) and ids[-1] != self._resume_after and ids[-1] not in self._versions


def _median(ids: Collection[str]) -> str:
    """Ids come a little out of order, and a few are far off. The median is proof against both."""
    return sorted(ids, key=id_order)[(len(ids) - 1) // 2]
