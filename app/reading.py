"""Reads one file of a scan into featurised batches."""

from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from samehand.connectors.files import ReadOptions, read_feed
from samehand.connectors.sources.platform import label
from samehand.models.detection.detector import Detector
from samehand.models.errors import UserError
from samehand.models.records import Edit, Post, Record, Skipped
from samehand.streams.stages.featurise import Featuriser, MicroBatch

_MOST_SKIPPED = 10_000  # held while no batch fills
_PAUSE_SECONDS = 0.05


class Task(NamedTuple):
    """A file to read, and what its reader must know of the scan."""

    source: Path | str
    name: str
    options: ReadOptions
    history: bool
    position: int  # live records that the scan has had
    home: str | None  # the platform whose accounts keep their names


class Part(NamedTuple):
    """What has been read since the last part."""

    batches: list[MicroBatch]
    skipped: list[Skipped]
    platform: str
    position: int  # live records that the scan has had, with these
    bytes_read: int
    paused: bool = False  # the input is an empty pipe, or its reading has failed
    notices: Sequence[str] = ()  # about the whole file, in its last part


def read_parts(
    task: Task, featuriser: Featuriser, detector: Callable[[], Detector | None]
) -> Generator[Part, None, None]:
    """Yields the file's parts. If the reading fails, what was read comes before the error."""
    skipped: list[Skipped] = []

    def part(batches: list[MicroBatch], paused: bool = False) -> Part:
        found, skipped[:] = skipped.copy(), []
        return Part(batches, found, feed.platform, featuriser.position, feed.position, paused)

    with read_feed(task.source, task.options, task.name) as feed:
        chunks = iter(feed)
        while True:
            try:
                chunk = next(chunks, None)
            except (UserError, KeyboardInterrupt):
                yield part(featuriser.flush(), paused=True)
                raise
            if chunk is None:
                break
            skipped += chunk.skipped
            records = as_history(chunk.records) if task.history else chunk.records
            if feed.platform and task.home not in (None, feed.platform):
                records = [label(record, feed.platform) for record in records]
            batches = [*featuriser.add(records, detector())]
            if feed.pauses(0):
                yield part(batches + featuriser.flush(), feed.pauses(_PAUSE_SECONDS))
            elif batches or len(skipped) > _MOST_SKIPPED:
                yield part(batches)
        yield part(featuriser.flush())._replace(notices=feed.notices)


def as_history(records: Sequence[Record]) -> list[Record]:
    """Returns copies of the records in which every post is marked as history."""
    return [*map(_as_history, records)]


def _as_history(record: Record) -> Record:
    if isinstance(record, Edit):
        return replace(record, post=replace(record.post, history=True))
    return replace(record, history=True) if isinstance(record, Post) else record
