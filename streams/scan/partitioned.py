"""A scan's backend that shares the live posts of a long feed among a partition on each core.

Only work that needs no other account goes to them. The backend's own runner does the rest, such as
learning, history and deletes, once they have caught up. So the output is that of one runner.
"""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property

from typing_extensions import override

from samehand.models.schema.alerts import Alert
from samehand.streams.scan.backend import BatchBackend
from samehand.streams.scan.partition_pool import PartitionPool, Result, merged
from samehand.streams.stages.batching import MicroBatch
from samehand.streams.stages.featurise import PostBatch

# A shorter feed is over before the processes have repaid their start.
_PARTITIONED_FROM = 1 << 18  # records
_MOST_PARTITIONS = 6  # one reader can feed no more
_MOST_BATCHES = 3  # under way at once, so that a partition with a slow one holds up no other


class PartitionedBackend(BatchBackend):
    """Has no partitions unless a subclass allows them, in `_usable_cores`."""

    _is_due = False  # the feed has become long, and no start has been tried
    _pool: PartitionPool | None = None

    @cached_property
    def _under_way(self) -> deque[list[Future[Result]]]:
        """For each batch that the partitions have been given, oldest first, their results."""
        return deque()

    @override
    def close(self) -> None:
        self._end_partitions()
        super().close()

    @override
    def take(self, batches: Iterable[MicroBatch]) -> None:
        for batch in batches:
            self._is_due |= (batch.update_point or 0) >= _PARTITIONED_FROM
            posts = batch.posts if self._pool or self._is_due else None
            if posts is None or posts.unhashed.history.any():
                self._take_here(batch)
                continue
            if batch.update_point is not None:
                self._take_here(MicroBatch(update_point=batch.update_point))
            super()._drain()  # only this runner: the partitions go on
            self._share(posts)

    @override
    def finish(self) -> None:
        super().finish()
        if self._pool:
            self._pool.flush()  # without a folder, no checkpoint has done so
        self._end_partitions()

    @override
    def _drain(self) -> None:
        self._collect(0)
        super()._drain()

    @override
    def _finalise(self) -> Iterable[Alert]:
        return self._pool.finalise() if self._pool and self.engine.detector else super()._finalise()

    def _take_here(self, batch: MicroBatch) -> None:
        self._collect(0)
        super().take([batch])

    def _share(self, posts: PostBatch) -> None:
        has_model = self.engine.detector and not self.engine.update_due
        if has_model and self._is_due:
            self._start_partitions()
        if not (has_model and self._pool):
            self._take_here(MicroBatch(posts))
            return
        with self.runner.guarded():
            self._under_way.append(self._pool.run(posts.unhashed, self._clock()))
        self._collect(_MOST_BATCHES)

    def _collect(self, most: int) -> None:
        """Publishes the batches that are done, and waits until so many at most are not."""
        batches = self._under_way
        while batches and (len(batches) > most or all(one.done() for one in batches[0])):
            ingested, decisions = merged([one.result() for one in batches[0]])
            with self.runner.guarded():
                batches.popleft()
                self.runner.note(ingested, self._clock())
                self._count(ingested)
                self._emit(decisions.after(ingested))

    def _usable_cores(self) -> int:
        """Returns how many processes may be forked now, or 1 if none may."""
        return 1

    def _start_partitions(self) -> None:
        self._is_due = False
        if not self._pool and (count := min(self._usable_cores(), _MOST_PARTITIONS)) > 1:
            with self.runner.guarded(), suppress(OSError):  # there may be no room for them
                self._pool = PartitionPool(self.runner, count)

    def _end_partitions(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.close()
