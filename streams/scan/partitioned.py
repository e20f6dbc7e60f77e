"""A scan's backend that shares the live posts of a long feed among a partition on each core.

Only work that needs no other account goes to them. The backend's own runner does the rest, such as
learning, history and deletes, once they have caught up. So the output is that of one runner.
"""

import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from typing_extensions import override

from samehand.models.schema.alerts import Alert
from samehand.streams.scan.backend import THREAD_NAME, BatchBackend
from samehand.streams.scan.partition_pool import PartitionPool, Result, merged
from samehand.streams.stages.batching import MicroBatch
from samehand.streams.stages.featurise import PostBatch

_PARTITIONED_FROM = (
    1 << 18
)  # records: a shorter feed is over before the processes repay their start
_MOST_PARTITIONS = 6  # one reader can feed no more
_MOST_BATCHES = 3  # under way at once, so that a partition with a slow one holds up no other


class PartitionedBackend(BatchBackend):
    """Partitions start only if `cores` is raised above 1, which needs Linux."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.cores, self._is_long = 1, False
        self._pool: PartitionPool | None = None
        self._under_way: deque[list[Future[Result]]] = deque()

    @override
    def close(self) -> None:
        self._end_partitions()
        super().close()

    @override
    def take(self, batches: Iterable[MicroBatch]) -> None:
        for batch in batches:
            self._is_long |= (batch.update_point or 0) >= _PARTITIONED_FROM
            posts = batch.posts if self._is_long and self.cores > 1 else None
            if posts is None or posts.unhashed.history.any():
                self._take_here(batch)
                continue
            if batch.update_point is not None:
                self._take_here(MicroBatch(update_point=batch.update_point))
            super()._drain()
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
        if not (has_model and (pool := self._pool or self._start_partitions())):
            self._take_here(MicroBatch(posts))
            return
        with self.runner.guarded():
            self._under_way.append(pool.run(posts.unhashed, self._clock()))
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
                self._publish(decisions.after(ingested))

    def _start_partitions(self) -> PartitionPool | None:
        if _is_safe_to_fork():
            with suppress(OSError):
                self._pool = PartitionPool(self.runner, min(self.cores, _MOST_PARTITIONS))
        self.cores = self.cores if self._pool else 1
        return self._pool

    def _end_partitions(self) -> None:
        pool, self._pool, self._is_long = self._pool, None, False
        if pool:
            pool.close()


def _is_safe_to_fork() -> bool:
    """A lock that another thread holds, such as Numba's, would never be released in the child."""
    others = (one for one in threading.enumerate() if one is not threading.current_thread())
    return all(one.daemon or one.name.startswith(THREAD_NAME) for one in others)
