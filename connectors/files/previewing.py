"""What was read from a file, to show before it is used."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from samehand.connectors.files.feed import Feed
from samehand.connectors.formats.common import Chunk, describe
from samehand.models.records import Record, Skipped

_FAULTS_PER_REASON = 10


@dataclass
class Preview:
    """How a file was read: its first records, and totals for all of it."""

    name: str
    format: str = ""  # such as "twitter, table"
    columns: dict[str, str] = field(default_factory=dict)  # a field -> its column or path
    records: list[Record] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # of post, edit, delete and erase
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    faults: list[Skipped] = field(default_factory=list)  # the first few for each reason
    notices: list[str] = field(default_factory=list)

    def summary(self) -> Iterator[str]:
        """Say what was read, and from which columns."""
        counts = [f"{n:,} {kind}{'s' * (n != 1)}" for kind, n in self.counts.items()]
        yield f"{self.name} ({self.format}): {', '.join(counts) or 'no posts'}."
        if self.columns:
            yield f"Columns: {', '.join(map('='.join, self.columns.items()))}."

    def remarks(self) -> Iterator[str]:
        """Say what was skipped and why, and whatever else its user should know."""
        if self.skipped:
            reasons = ", ".join(f"{n:,} {reason}" for reason, n in self.skipped.most_common())
            yield f"Skipped {self.skipped.total():,}: {reasons}."
        yield from (*map(describe, self.faults), *self.notices)


def preview(feed: Feed, rows: int = 20, use: Callable[[Chunk], object] | None = None) -> Preview:
    """Read a feed to its end in bounded memory, and describe it. `use` is given each chunk."""
    found = Preview(feed.name)
    for chunk in feed:
        found.records += chunk.records[: rows - len(found.records)]
        for kind, count in Counter(map(type, chunk.records)).items():
            found.counts[kind.__name__.lower()] += count
        for skipped in chunk.skipped:
            found.skipped[skipped.reason] += 1
            if skipped.faulty and found.skipped[skipped.reason] <= _FAULTS_PER_REASON:
                found.faults.append(skipped)
        if use:
            use(chunk)
    found.format, found.columns, found.notices = feed.format, feed.columns, feed.notices
    return found
