"""Keeps a second core busy: work that touches no state runs in threads, a batch ahead or behind.

State still changes in one thread, in the order of the input, so the results are the same.
"""

from collections.abc import Sequence

from samehand.models.records import Record
from samehand.models.schema.alerts import Notice
from samehand.models.spreading import Start
from samehand.streams.monitor import Finish, Monitor
from samehand.streams.stages.featurise import Batch, Batcher


class Pipeline:
    """Call `catch_up` before any other use of the monitor."""

    def __init__(self, monitor: Monitor, start: Start) -> None:
        self._monitor = monitor
        self._batcher = Batcher(None, start)
        self._waiting: Batch | None = None
        self._finish: Finish = list

    def push(self, work: Sequence[Record] | Batch, now: float) -> list[Notice]:
        """Returns the notices of earlier batches. Whole batches must wait for a `catch_up`."""
        if isinstance(work, Batch):
            return self._observe(work, now)
        self._batcher.detector = self._monitor.detector
        return [one for batch in self._batcher.add(work) for one in self._advance(batch, now)]

    def catch_up(self, now: float) -> list[Notice]:
        batches = self._batcher.cut(), None, None
        return [notice for batch in batches for notice in self._advance(batch, now)]

    def _advance(self, latest: Batch | None, now: float) -> list[Notice]:
        waiting, self._waiting = self._waiting, latest
        return self._observe(waiting, now)

    def _observe(self, batch: Batch | None, now: float) -> list[Notice]:
        finish, self._finish = self._finish, list
        notices = finish()
        if batch:
            self._finish = self._monitor.begin(batch, now)
        return notices
