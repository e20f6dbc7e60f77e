"""Measures one partition's input: how much has come, how much waits, and for how long."""

import math
import time
from collections import Counter, deque
from collections.abc import Sequence

from samehand.models.records import Post, Record
from samehand.streams.stages.ingest import Ingested

_BACKLOG_RECORDS = 500  # at once: a source that has caught up gives fewer
_BACKLOG_GAP_SECONDS = 0.5
_BACKLOG_LAG = 2.0  # seconds
_LIVE_SECONDS = 30.0  # from a post's date to now, which allows for a site's clock and its queues


def is_live(records: Sequence[Record]) -> bool:
    """Says whether the last of the posts was just written, so that somebody may be waiting."""
    last = next((one for one in reversed(records) if type(one) is Post), None)
    return last is not None and abs(time.time() - last.time) < _LIVE_SECONDS


class Throughput:
    """What the status reports of a partition, and what checkpoints and learning are timed by."""

    def __init__(self) -> None:
        self.last_arrival = self.lag_seconds = 0.0
        self.waiting = 0  # batches, in Kafka
        self.pending: deque[float] = deque()  # when each job that is yet to finish was queued
        # By the monotonic clock. A partition that has just opened may hold untested posts.
        self.active_at, self.imported_at = time.monotonic(), -math.inf
        self.skipped: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._catching_up = False

    @property
    def in_backlog(self) -> bool:
        """Whether records are coming as fast as they can be taken."""
        busy = bool(self.pending) or time.monotonic() - self.active_at < _BACKLOG_GAP_SECONDS
        return busy and (self._catching_up or self.lag_seconds > _BACKLOG_LAG)

    @property
    def longest_wait(self) -> float:
        """The seconds that the oldest record has waited, for the agents or among them."""
        return max(self.lag_seconds, time.monotonic() - self.pending[0] if self.pending else 0)

    def note_round(self, records: Sequence[Record], size: int) -> None:
        """Notes that the agents have taken these records, among `size` of all partitions."""
        if records:
            self._catching_up = size >= _BACKLOG_RECORDS and not is_live(records)

    def note_done(self, ingested: Ingested, arrived: float) -> None:
        """Counts a batch that has been published."""
        self._counts.update(ingested.counts)
        self.skipped.update(ingested.skipped)
        if ingested.counts:
            self.last_arrival, self.active_at = arrived, time.monotonic()
        if ingested.imported:
            self.imported_at = time.monotonic()

    def take_counts(self) -> tuple[Counter[str], Counter[str]]:
        """Returns the records by kind, and the skipped posts by reason, since the last call."""
        counts = self._counts, self.skipped
        self._counts, self.skipped = Counter(), Counter()
        return counts
