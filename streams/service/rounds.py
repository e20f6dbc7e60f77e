"""Gathers the partitions' input into rounds, which the agents pass to one another.

Each pass through the agents has a fixed cost. One round is under way at a time, and the next takes
all that has come meanwhile, so rounds are small when the worker is idle and grow with its load.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import Any, Generic, TypeVar

from samehand.models.records import Record
from samehand.streams.backends.base import Backend
from samehand.streams.runner import Output, Runner
from samehand.streams.service import metrics
from samehand.streams.service.partition import Partition, announce
from samehand.streams.service.tasks import EngineThread
from samehand.streams.stages.batching import MicroBatch
from samehand.streams.stages.ingest import Ingested

# Once this much waits, so does the source. Records are counted since a round holds up queries,
# and jobs since a record may be long.
_MOST_RECORDS, _MOST_JOBS = 16_384, 256

_Value = TypeVar("_Value")
_Next = TypeVar("_Next")
_Agent = Callable[[Any], Awaitable[None]]


@dataclass(frozen=True)
class Job(Generic[_Value]):
    """Some records of one partition, in the form in which the last stage left them."""

    partition: Partition
    value: _Value
    arrived: float
    offsets: Mapping[str, Any] = field(default_factory=dict)  # where the input then stands
    on_published: Sequence[Callable[[], None]] = ()

    @property
    def runner(self) -> Runner:
        """The partition's runner."""
        return self.partition.runner

    def next(self, value: _Next) -> "Job[_Next]":
        """Returns the job for the next stage."""
        return Job(self.partition, value, self.arrived, self.offsets, self.on_published)


@dataclass(frozen=True)
class Round(Generic[_Value]):
    """Jobs that go through each stage in one call on the engine thread."""

    jobs: Sequence[Job[_Value]]
    thread: EngineThread
    done: asyncio.Event = field(default_factory=asyncio.Event)

    async def send(self, agent: _Agent) -> None:
        """Hands the round to an agent, and waits until it is published."""
        await agent(self)
        await self.done.wait()

    async def run(self, stage: str, work: Callable[[Job[_Value]], _Next]) -> "Round[_Next]":
        """Runs a stage on each job, but drops those of partitions that have been given up."""
        held = [job for job in self.jobs if not job.partition.closed]
        with metrics.STAGE.labels(stage).time():
            jobs = await self.thread.call(lambda: [job.next(work(job)) for job in held])
        return Round(jobs, self.thread, self.done)

    def split(self: "Round[list[MicroBatch]]") -> Iterator["Round[MicroBatch]"]:
        """Yields rounds with one batch of each partition. A job's last batch moves its offsets."""
        queues: defaultdict[Partition, list[Job[MicroBatch]]] = defaultdict(list)
        for job in self.jobs:
            *earlier, last = job.value or [MicroBatch()]
            queues[job.partition] += [Job(job.partition, one, job.arrived) for one in earlier]
            queues[job.partition].append(job.next(last))
        for jobs in zip_longest(*queues.values()):
            yield Round([job for job in jobs if job], self.thread)

    async def publish(self: "Round[tuple[Ingested, Output]]", backend: Backend) -> None:
        """Sends all the jobs' output at once, and moves their offsets."""
        with metrics.STAGE.labels("publish").time():
            await announce(backend, [job.value[1] for job in self.jobs])
        for job in self.jobs:
            ingested, output = job.value
            job.partition.note_published(output, job.arrived)
            job.partition.note_done(ingested, job.arrived, job.offsets)
            metrics.LATENCY.observe(max(time.time() - job.arrived, 0))
            for callback in job.on_published:
                callback()
        self.done.set()


class JobQueue:
    """Holds jobs until the agents are free."""

    first_stage: _Agent  # set by `add_agents`

    def __init__(self, thread: EngineThread) -> None:
        self._thread = thread
        self._jobs: list[Job[Sequence[Record]]] = []
        self._records = 0
        self._in_order = asyncio.Lock()
        self._has_jobs, self._taken = asyncio.Event(), asyncio.Event()

    async def put(self, job: Job[Sequence[Record]]) -> None:
        """Adds a job, once there is room."""
        async with self._in_order:
            if self._records >= _MOST_RECORDS or len(self._jobs) >= _MOST_JOBS:
                await self._taken.wait()
            self._jobs.append(job)
            self._records += len(job.value)
            job.partition.throughput.pending.append(time.monotonic())
            self._taken.clear()
            self._has_jobs.set()

    async def keep_sending(self) -> None:
        """Sends one round after another to the first agent, for ever."""
        while True:
            await self._has_jobs.wait()
            async with self._thread.turn(is_round=True):
                jobs, size, self._jobs, self._records = self._jobs, self._records, [], 0
                self._has_jobs.clear()
                self._taken.set()
                for job in jobs:
                    job.partition.throughput.note_round(job.value, size)
                    metrics.STAGE.labels("wait").observe(max(time.time() - job.arrived, 0))
                await Round([*_joined(jobs)], self._thread).send(self.first_stage)
                for job in jobs:
                    job.partition.throughput.pending.popleft()


def _joined(jobs: Sequence[Job[_Value]]) -> Iterator[Job[list[_Value]]]:
    """Joins a partition's jobs of the same second: retention counts in whole ones from arrival."""
    in_order = sorted(jobs, key=lambda job: job.partition.number)
    for (partition, _), same in groupby(in_order, lambda job: (job.partition, int(job.arrived))):
        run = list(same)
        offsets = {key: value for job in run for key, value in job.offsets.items()}
        callbacks = [callback for job in run for callback in job.on_published]
        yield Job(partition, [job.value for job in run], run[0].arrived, offsets, callbacks)
