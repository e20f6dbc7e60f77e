"""The item that the agents pass to one another."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar, cast

from samehand.streams.faust_app import AbandonedError
from samehand.streams.runner import Output, Runner
from samehand.streams.service import metrics
from samehand.streams.service.partition import Partition
from samehand.streams.stages.batching import MicroBatch
from samehand.streams.stages.ingest import Ingested

_Value = TypeVar("_Value")
_Next = TypeVar("_Next")


@dataclass(frozen=True)
class Job(Generic[_Value]):
    """Some records of one partition, in the form in which the last stage left them."""

    partition: Partition
    value: _Value
    arrived: float
    offsets: Mapping[str, Any] = field(default_factory=dict)  # where the input then stands
    on_published: Callable[[], None] = lambda: None
    holds_lock: bool = False

    @property
    def runner(self) -> Runner:
        """The partition's runner."""
        return self.partition.runner

    def next(self, value: _Next) -> "Job[_Next]":
        """Returns the job for the next stage."""
        return cast("Job[_Next]", replace(self, value=cast(Any, value)))

    def split(self, batches: Sequence[MicroBatch]) -> Iterator["Job[MicroBatch]"]:
        """Yields a job for each batch. The last one moves the input's offsets."""
        *earlier, last = batches or [MicroBatch()]
        self.partition.throughput.note_input(jobs=len(earlier))
        yield from (Job(self.partition, batch, self.arrived) for batch in earlier)
        yield self.next(last)

    async def locked(self) -> "Job[_Value]":
        """Returns the job once it has the partition's lock, which it keeps until published."""
        await self.partition.lock.acquire()
        metrics.STAGE.labels("wait").observe(max(time.time() - self.arrived, 0))
        return replace(self, holds_lock=True)

    async def run(self, stage: str, work: Callable[..., _Next], *arguments: Any) -> _Next:
        """Runs a stage on the engine thread, unless the partition has been given up."""
        if self.partition.closed:
            if self.holds_lock:
                self.partition.lock.release()
            raise AbandonedError
        with metrics.STAGE.labels(stage).time():
            return await self.partition.thread.call(work, *arguments)

    async def publish(self, output: Output, ingested: Ingested) -> None:
        """Sends the output, moves the offsets, and gives up the lock."""
        partition = self.partition
        with metrics.STAGE.labels("publish").time():
            await partition.publish(output, self.arrived)
        partition.note_done(ingested, self.arrived, self.offsets)
        metrics.LATENCY.observe(max(time.time() - self.arrived, 0))
        self.on_published()
        partition.lock.release()
