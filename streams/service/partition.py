"""One partition in the service: publishes its runner's output, and checkpoints it."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Protocol

import msgspec

from samehand.models.schema.alerts import Alert, Notice, Redaction
from samehand.models.schema.ledger import Change
from samehand.streams.backends.base import Backend
from samehand.streams.runner import Output, Runner
from samehand.streams.service import metrics
from samehand.streams.service.daily_cap import NewAccounts
from samehand.streams.service.tasks import EngineThread, nap
from samehand.streams.service.throughput import Throughput
from samehand.streams.stages.ingest import Ingested
from samehand.streams.stages.maintenance import Steps
from samehand.streams.state.store import Row

_COMMIT_SECONDS = 1.0
# Fewer commits rewrite each account fewer times. With two waits they took a quarter of the engine.
_BUSY_COMMIT_WAITS, _MOST_COMMIT_WAITS = 4, 6
_WRITE_ROWS, _MOST_WRITES = 1024, 16  # each takes about 5 ms


class Replica(Protocol):
    """Where a backend keeps what a checkpoint adds to the ledger and the state."""

    def prepare(self, samples: Sequence[Change], rows: Sequence[Row]) -> Any:
        """Does the part that must be in the local commit. Returns what is left to do, if any."""

    async def ship(self, transaction: Any) -> None:
        """Does the rest, and returns once the ledger view shows the changes."""


async def announce(backend: Backend, outputs: Sequence[Output]) -> None:
    """Sends alerts, redactions and scores."""
    await backend.announce([notice for output in outputs for notice in output.notices])
    await backend.announce_scores([score for output in outputs for score in output.scores])


class Partition:
    """Drives a runner from the event loop."""

    def __init__(
        self, number: int, runner: Runner, replica: Replica, backend: Backend, thread: EngineThread
    ) -> None:
        self.number, self.runner, self.thread = number, runner, thread
        self._stored = {k: msgspec.json.decode(v) for k, v in runner.state.metadata().items()}
        self.new_accounts = msgspec.convert(self.get("newcomers", {}), NewAccounts, str_keys=True)
        self.state_bytes = runner.state.size()
        self.throughput = Throughput()
        self.closed = False  # once it is, the agents drop its jobs
        self._replica, self._backend = replica, backend
        self._unsaved: dict[str, Any] = {}
        self._to_repeat: list[Notice] = []
        self._when_committed: list[Callable[[], None]] = []
        self._hurry, self._has_job = asyncio.Event(), asyncio.Event()
        self._silent_since: float | None = None

    def get(self, key: str, default: Any = None) -> Any:
        """Returns a value that was `set`, in this run or an earlier one."""
        return self._stored.get(key, default)

    def set(self, key: str, value: object) -> None:
        """Stores a value with the next checkpoint."""
        self._stored[key] = self._unsaved[key] = value

    def note_done(self, ingested: Ingested, arrived: float, offsets: Mapping[str, Any]) -> None:
        """Counts a batch that has been published, and moves the input's offsets past it."""
        self.throughput.note_done(ingested, arrived)
        for key, value in offsets.items():
            self.set(key, value)
        if ingested.risk:
            self.new_accounts.add(ingested.risk, arrived)
            self.set("newcomers", self.new_accounts)

    async def recover(self, holds: Callable[[str], bool]) -> None:
        """Gives the runner all that went out since the last call, for the accounts it `holds`."""
        logs: dict[str, Callable[[int], Any]] = {"notices read": self._backend.notices}
        if self._backend.settings.score_threshold is not None:
            logs["scores read"] = self._backend.scores
        for key, follow in logs.items():
            published = []
            async with aclosing(follow(self.get(key, 0))) as pages:
                async for page in pages:
                    published += [notice for notice in page.items if holds(notice.account)]
                    if page.caught_up:
                        break
            await self.thread.call(self.runner.recover, published, time.time())
            self.set(key, page.position)

    async def run(self, steps: Steps) -> None:
        """Runs a maintenance job in steps, between which batches take their turns."""
        while True:
            async with self.thread.step_turn():
                try:
                    output = await self.thread.call(self.runner.step, steps)
                    await announce(self._backend, [output or Output()])
                    self.note_published(output or Output())
                except BaseException:
                    self.closed = True  # now, or a waiting batch would follow the unfinished step
                    raise
            if output is None:
                return

    def note_published(self, output: Output, arrived: float | None = None) -> None:
        """Counts output that `announce` has sent, which lets the next batch or checkpoint begin."""
        self.runner.published()
        metrics.count_alerts(output.notices)
        for notice in output.notices:
            if isinstance(notice, Alert) and arrived:
                metrics.ALERT_LATENCY.observe(max(time.time() - arrived, 0))
            # Until its sample reaches them, other workers may still quote an author's removed post.
            if isinstance(notice, Redaction) and notice.account in self._backend.ledger.author_of:
                self._to_repeat.append(notice)

    async def share_samples(self) -> None:
        """Passes its new samples to the engine, unless it has been given up."""
        async with self.thread.turn():
            if not self.closed:
                await self.thread.call(self.runner.share_samples)

    def finish(self, silent_since: float) -> None:
        """Starts testing the accounts that have been silent since this time."""
        self._silent_since = silent_since
        self._has_job.set()

    def hurry(self) -> None:
        """Brings the next checkpoint and any backfill forward."""
        self._hurry.set()
        self._has_job.set()

    def when_committed(self, callback: Callable[[], None]) -> None:
        """Calls back once all that was published so far is in a checkpoint."""
        self._when_committed.append(callback)

    async def commit(self) -> None:
        """Waits until all that was published so far is in a checkpoint."""
        done = asyncio.Event()
        self.when_committed(done.set)
        self._hurry.set()
        await done.wait()

    async def keep_testing(self) -> None:
        """Runs backfills and `finish`, for ever."""
        while True:
            await nap(self._has_job, _COMMIT_SECONDS)  # the rate may have loosened
            since, self._silent_since = self._silent_since, None
            runner = self.runner
            await self.run(runner.finish(since) if since else runner.maintenance.backfill())

    async def keep_committing(self) -> None:
        """Checkpoints about once a second, or less often while the worker is short of time."""
        while True:
            await self._wait_for_checkpoint()
            with metrics.STAGE.labels("commit").time():
                await self._write_ahead()
                await self._commit()

    async def _wait_for_checkpoint(self) -> None:
        """Partitions are staggered evenly, since posts would wait long behind several at once."""
        offset = self.number / self._backend.partitions
        for _ in range(_MOST_COMMIT_WAITS):
            tick, elapsed = divmod(time.monotonic() / _COMMIT_SECONDS - offset, 1)
            hurried = await nap(self._hurry, (1 - elapsed) * _COMMIT_SECONDS)
            if hurried or (tick - self.number) % self._waits_between_commits() == 0:
                return

    def _waits_between_commits(self) -> int:
        if self.throughput.in_backlog or self.thread.is_contended:
            return _MOST_COMMIT_WAITS
        return _BUSY_COMMIT_WAITS if self.thread.is_busy else 1

    async def _write_ahead(self) -> None:
        """Does most of a checkpoint's work in short turns, since posts must wait for each."""
        thread = self.thread
        if thread.is_busy and not self.throughput.in_backlog:
            await self.share_samples()
            for _ in range(_MOST_WRITES):
                if await thread.call_in_turn(self.runner.accounts.flush, _WRITE_ROWS) < _WRITE_ROWS:
                    break

    async def _commit(self) -> None:
        async with self.thread.turn():
            waiting, repeats, values = self._when_committed, self._to_repeat, self._unsaved
            self._when_committed, self._to_repeat, self._unsaved = [], [], {}
            transaction = await self.thread.call(self._checkpoint, values)
        if transaction:
            await self._replica.ship(transaction)
        await self._backend.announce(repeats)
        for callback in waiting:
            callback()

    def _checkpoint(self, values: Mapping[str, object]) -> Any:
        transaction = self.runner.checkpoint(values, self._replica.prepare)
        self.state_bytes = self.runner.state.size()
        return transaction
