"""Reads one file of a scan into batches."""

import time
from collections.abc import Generator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from samehand.connectors.files import Feed
from samehand.connectors.sources.platform import label
from samehand.models.errors import UserError
from samehand.models.records import Edit, Post, Record, Skipped
from samehand.streams.stages.batching import Batcher, MicroBatch

_MOST_SKIPPED = 10_000  # held while no batch fills
_PAUSE_SECONDS = 0.05
_HELD_SECONDS = 0.25  # at most, while a slow pipe fills a batch


class Part(NamedTuple):
    """What has been read since the last part."""

    batches: list[MicroBatch]
    skipped: list[Skipped]
    platform: str
    position: int  # live records that the scan has had, with these
    batch_limit: int  # so that the next file is cut alike, whichever process read this one
    bytes_read: int
    paused: bool = False  # the input is an empty pipe, or its reading has failed
    notices: Sequence[str] = ()  # about the whole file, in its last part


def read_parts(
    feed: Feed, batcher: Batcher, home: str | None, *, history: bool
) -> Generator[Part, None, None]:
    """Yields the feed's parts. If the reading fails, what was read comes before the error.

    Accounts on any platform but `home` get a prefix.
    """
    skipped: list[Skipped] = []

    def part(batches: list[MicroBatch], paused: bool = False) -> Part:
        found, skipped[:] = skipped.copy(), []
        place = batcher.position, batcher.limit, feed.position
        return Part(batches, found, feed.platform, *place, paused)

    chunks, flushed = iter(feed), time.monotonic()
    while True:
        try:
            chunk = next(chunks, None)
        except (UserError, KeyboardInterrupt):
            yield part(batcher.flush(), paused=True)
            raise
        if chunk is None:
            break
        skipped += chunk.skipped
        records = as_history(chunk.records) if history else chunk.records
        if feed.platform and home not in (None, feed.platform):
            records = [label(record, feed.platform) for record in records]
        batches = [*batcher.add(records)]
        is_empty = feed.pauses(0)
        paused = is_empty and feed.pauses(_PAUSE_SECONDS)
        if paused or (is_empty and time.monotonic() > flushed + _HELD_SECONDS):
            yield part(batches + batcher.flush(), paused)
            flushed = time.monotonic()
        elif batches or len(skipped) > _MOST_SKIPPED:
            yield part(batches)
    yield part(batcher.flush())._replace(notices=feed.notices)


def as_history(records: Sequence[Record]) -> list[Record]:
    """Returns copies of the records in which every post is marked as history."""
    return [*map(_as_history, records)]


def _as_history(record: Record) -> Record:
    if isinstance(record, Edit):
        return replace(record, post=replace(record.post, history=True))
    return replace(record, history=True) if isinstance(record, Post) else record
