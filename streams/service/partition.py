"""Runs one monitor live. Alerts go out at once; evidence is committed every second or so."""

import asyncio
import random
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import msgspec

from samehand.connectors.kafka.envelopes import Envelope
from samehand.models.detection.detector import Detector
from samehand.models.schema.alerts import Alert, Notice, Redaction
from samehand.models.schema.ledger import Change
from samehand.streams.backends.base import Backend
from samehand.streams.monitor import Monitor
from samehand.streams.service import metrics
from samehand.streams.service.daily_cap import NewAccounts
from samehand.streams.service.tasks import background, nap
from samehand.streams.settings import DAY
from samehand.streams.state.store import Row, State

COMMIT_SECONDS = 1.0
_EXTRA_SECONDS = 5.0  # under a flood: fewer commits rewrite each account fewer times
_FLOOD = 0.6  # the share of the time that is spent scoring
_SWEEP_SECONDS = 3_600.0

_WAIT, _SCORE, _PUBLISH, _COMMIT = map(metrics.STAGE.labels, ("wait", "score", "publish", "commit"))


class Partition(ABC):
    def __init__(self, number: int, backend: Backend, state: State, monitor: Monitor) -> None:
        self.number = number
        self.state = state
        self.monitor = monitor
        self.newcomers = msgspec.convert(state.get("newcomers", {}), NewAccounts, str_keys=True)
        self.last_arrival = 0.0
        self.lag_seconds = 0.0
        self.waiting = 0  # batches
        self._backend = backend
        self._marks: dict[str, Any] = {}
        self._unsent: list[Notice] = []
        self._to_repeat: list[Notice] = []
        self._when_committed: list[Callable[[], None]] = []
        self._turn = asyncio.Lock()
        self._hurry = asyncio.Event()
        self._new_model = asyncio.Event()
        self._half_changed = False
        self._busy = 0.0  # seconds of scoring since the last commit

    @property
    def rate(self) -> float:
        return self.monitor.rate

    @rate.setter
    def rate(self, rate: float) -> None:
        self.monitor.rate = rate

    @property
    def state_bytes(self) -> int:
        return self.state.size()

    def get(self, key: str, default: Any = None) -> Any:
        return self.state.get(key, default)

    def set(self, key: str, value: object) -> None:
        self.state.set(key, value)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with background(self._keep_committing(), self._keep_seeking(), self._keep_sweeping()):
            yield

    async def take(self, envelope: Envelope, marks: Mapping[str, Any]) -> None:
        """`marks` say where the input stands, and are committed with the evidence."""
        async with self._turn:
            _WAIT.observe(max(time.time() - envelope.arrived, 0))
            with self._changing(), _SCORE.time():
                notices = self._observe(envelope)
                self._marks.update(marks)
            await self._send(notices)
        latency = max(time.time() - envelope.arrived, 0)
        metrics.LATENCY.observe(latency)
        for notice in notices:
            if isinstance(notice, Alert):
                metrics.ALERT_LATENCY.observe(latency)

    def use(self, detector: Detector | None) -> None:
        self.monitor.use(detector)
        self._new_model.set()

    def hurry(self) -> None:
        self._hurry.set()

    def when_committed(self, callback: Callable[[], None]) -> None:
        self._when_committed.append(callback)

    async def commit(self) -> None:
        """Waits until all that was taken so far is durable."""
        done = asyncio.Event()
        self.when_committed(done.set)
        self.hurry()
        await done.wait()

    def take_counts(self) -> tuple[Counter[str], Counter[str]]:
        """Records by kind and skipped posts by reason, since the last call."""
        counts = self.monitor.counts.copy(), self.monitor.skipped.copy()
        self.monitor.counts.clear()
        self.monitor.skipped.clear()
        return counts

    @abstractmethod
    async def _keep(self, samples: Sequence[Change], rows: Sequence[Row]) -> None:
        """Makes the state and samples durable together, and returns once the roster shows them.

        It must commit the local state before it first waits, since more posts then come in.
        """

    def _observe(self, envelope: Envelope) -> list[Notice]:
        before, began = self.monitor.counts["new accounts"], time.monotonic()
        notices = self.monitor.observe(envelope.records, envelope.arrived)
        if new := self.monitor.counts["new accounts"] - before:
            self.newcomers.add(new, envelope.arrived)
            self._marks["newcomers"] = self.newcomers
        self._busy += time.monotonic() - began
        if envelope.records:
            self.last_arrival = envelope.arrived
        watched, samples = self._backend.ledger.author_of, self._backend.ledger.samples
        if any(one.account in watched and one.account not in samples for one in envelope.records):
            self.hurry()  # a new author is learned only from what is committed
        # Until its sample is renewed, a new alert may still quote a watched author's removed post.
        self._to_repeat += [n for n in notices if isinstance(n, Redaction) and n.account in watched]
        return notices

    async def _send(self, notices: Sequence[Notice] = ()) -> None:
        """If it is cancelled, the notices wait for the next call."""
        self._unsent += notices
        if self._unsent:
            with _PUBLISH.time():
                await self._backend.announce(self._unsent)
            metrics.count_alerts(self._unsent)
            self._unsent = []

    async def _commit(self) -> None:
        """The order that loses nothing: alerts; then samples, state and input position as one."""
        async with self._turn:
            await self._send()
            waiting, self._when_committed = self._when_committed, []
            repeats, self._to_repeat = self._to_repeat, []
            with self._changing():
                samples = self.monitor.share()
                rows = self.monitor.flush()
                while self._marks:
                    self.state.set(*self._marks.popitem())
        await self._keep(samples, rows)
        await self._backend.announce(repeats)
        for callback in waiting:
            callback()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """After a failure midway, the state must be neither used nor committed."""
        if self._half_changed:
            raise RuntimeError(f"partition {self.number} was left half changed")
        self._half_changed = True
        yield
        self._half_changed = False

    async def _keep_committing(self) -> None:
        while True:
            self._busy, began = 0.0, time.monotonic()
            # At random, so that partitions do not all hold up scoring at the same moment.
            hurried = await nap(self._hurry, COMMIT_SECONDS * random.uniform(0.7, 1.3))
            flooded = self._busy > _FLOOD * (time.monotonic() - began)
            if not hurried and (flooded or self.lag_seconds > COMMIT_SECONDS):
                await nap(self._hurry, _EXTRA_SECONDS)
            with _COMMIT.time():
                await self._commit()

    async def _keep_seeking(self) -> None:
        while True:
            await nap(self._new_model, None)
            await self._in_steps(self.monitor.seek())

    async def _keep_sweeping(self) -> None:
        retention = self._backend.settings.retention_days * DAY
        while True:
            await self._in_steps(self.monitor.expire(time.time() - retention))
            await asyncio.sleep(min(_SWEEP_SECONDS, retention / 10))

    async def _in_steps(self, steps: Iterator[list[Notice] | None]) -> None:
        """Rests as long as it works, which leaves half of the time for new posts."""
        more = True
        while more:
            await self._backend.give_way()
            async with self._backend.long_job:
                async with self._turn:
                    began = time.monotonic()
                    with self._changing():
                        try:
                            notices = next(steps) or []
                        except StopIteration:
                            notices, more = [], False
                    spent = time.monotonic() - began
                    await self._send(notices)
                await asyncio.sleep(spent)
