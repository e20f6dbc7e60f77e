"""A scan's backend that shares a long feed among a partition on each core.

Only work that needs no other account goes to them. The backend's own runner does the rest, such as
learning, history and edits, once they have caught up. So the output is that of one runner.
"""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property

from typing_extensions import override

from samehand.models.records import Edit
from samehand.models.schema.alerts import Alert
from samehand.streams.scan.backend import BatchBackend
from samehand.streams.scan.partition_pool import PartitionPool, Result, merged
from samehand.streams.stages.batching import MicroBatch

_PARTITIONED_FROM = 1 << 19  # records: their start takes up to a second, which short feeds feel
_MOST_PARTITIONS = 6  # one reader can feed no more
# Partitions copy each new model, and keep the learners that they were forked with. With eight
# shards, that doubled a scan's memory.
_MOST_SHARDS = 2
# All partitions wait for a batch that they cannot take, so with more, one runner is quicker.
_MOST_UNDISTRIBUTED = 4  # between two update points
_MOST_BATCHES = 8  # under way at once, so that a partition with a slow one holds up no other


class PartitionedBackend(BatchBackend):
    """Has no partitions unless a subclass allows them, in `_usable_cores`."""

    _should_start = False
    _undistributed = 0  # batches since the last update point
    _pool: PartitionPool | None = None

    @cached_property
    def _under_way(self) -> deque[list[Future[Result]]]:
        """For each batch that the partitions have been given, oldest first, their results."""
        return deque()

    @override
    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.close()
        super().close()

    @override
    def take(self, batches: Iterable[MicroBatch]) -> None:
        for batch in batches:
            if batch.update_point is not None:
                self._start_or_stop_at(batch.update_point)
            if not self._may_distribute(batch):
                self._undistributed += 1
                self._take_here(batch)
            elif self._pool or self._should_start:
                self._distribute(batch)
            else:
                self._take_here(batch)

    @override
    def finish(self) -> None:
        super().finish()
        self._stop_partitions()

    @override
    def _drain(self) -> None:
        self._collect(0)
        super()._drain()

    @override
    def _finalise(self) -> Iterable[Alert]:
        if self._pool and self._has_small_model:
            return self._pool.finalise()
        return super()._finalise()

    def _take_here(self, batch: MicroBatch) -> None:
        self._collect(0)
        super().take([batch])

    def _start_or_stop_at(self, position: int) -> None:
        """Decides whether the records up to the next update point get partitions."""
        self._should_start = (
            position >= _PARTITIONED_FROM and self._undistributed <= _MOST_UNDISTRIBUTED
        )
        self._undistributed = 0
        if not self._should_start:
            self._stop_partitions()

    def _may_distribute(self, batch: MicroBatch) -> bool:
        """Whether it has only live posts, or only removals that name unwatched accounts."""
        if batch.posts:
            return not batch.posts.unhashed.history.any()
        watched = self.ledger.author_of
        return all(
            one.account and one.account not in watched and not isinstance(one, Edit)
            for one in batch.amendments
        )

    def _distribute(self, batch: MicroBatch) -> None:
        """Runs any update here, and then gives the batch to the partitions, if there can be any."""
        if batch.update_point is not None:
            self._take_here(MicroBatch(update_point=batch.update_point))
            batch.update_point = None
        super()._drain()  # only this runner: the partitions go on
        if not self._has_small_model:
            self._stop_partitions()
        has_model = self._has_small_model and not self.engine.update_due
        if has_model and self._should_start:
            self._start_partitions()
        # The update may have changed who is watched.
        if not (has_model and self._pool and self._may_distribute(batch)):
            self._take_here(batch)
            return
        with self.runner.guarded():
            self._under_way.append(self._pool.run(batch, self._clock()))
        self._collect(_MOST_BATCHES)

    def _collect(self, most: int) -> None:
        """Publishes the batches that are done, and waits until so many at most are not."""
        batches = self._under_way
        while batches and (len(batches) > most or all(one.done() for one in batches[0])):
            ingested, decisions = merged([one.result() for one in batches[0]])
            with self.runner.guarded():
                batches.popleft()
                self.runner.release([*ingested.changed])  # it may still have their windows
                self.runner.note(ingested, self._clock())
                self._count(ingested)
                self._emit(decisions.after(ingested))

    def _usable_cores(self) -> int:
        """Returns how many processes may be forked now, or 1 if none may."""
        return 1

    @property
    def _has_small_model(self) -> bool:
        detector = self.engine.detector
        return detector is not None and len(detector.shards) <= _MOST_SHARDS

    def _start_partitions(self) -> None:
        self._should_start = False
        if not self._pool and (count := min(self._usable_cores(), _MOST_PARTITIONS)) > 1:
            with self.runner.guarded(), suppress(OSError):  # there may be no room for them
                self._pool = PartitionPool(self.runner, count)

    def _stop_partitions(self) -> None:
        if pool := self._pool:
            self._drain()
            with self.runner.guarded():
                pool.flush()
                self._pool = None
                pool.close()
