"""The backend of a scan: one runner, which goes to the end of its input in the caller's thread."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from operator import attrgetter
from pathlib import Path

import joblib

from samehand.models.ledger_view import LedgerView
from samehand.models.records import Record
from samehand.models.schema.alerts import Alert, Notice
from samehand.streams.backends.event_log import EventLog
from samehand.streams.engine import Engine
from samehand.streams.model_manager import ModelManager
from samehand.streams.runner import Output, Runner, Scored
from samehand.streams.schedule import OPTIONAL_POINTS
from samehand.streams.stages.batching import Batcher, MicroBatch
from samehand.streams.stages.ingest import Ingested
from samehand.streams.stages.maintenance import Steps
from samehand.streams.state.store import State

_CHECKPOINT_POSTS = 200_000  # at least


class BatchBackend:
    """Runs the stages on the records that it is given, and passes their output to `on_output`."""

    def __init__(
        self,
        folder: Path | None,
        on_output: Callable[[Output], None],
        rate: float,
        half_life: float,
        score_threshold: float | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.counts: Counter[str] = Counter()  # records by kind
        self.skipped: Counter[str] = Counter()  # posts, by reason
        self.state = state = State(folder)
        self.ledger = LedgerView(state.erasure_key())
        self.ledger.apply(state.ledger())
        self._thread_name = f"scan {id(self)}"
        # They hash, verify and learn, and results do not depend on how many there are.
        self._threads = threads = ThreadPoolExecutor(joblib.cpu_count(), self._thread_name)
        # It leads an update, while the caller's thread writes.
        self._learning = ThreadPoolExecutor(1, self._thread_name)
        models = ModelManager(half_life, folder and folder / "model.npz", threads, live=False)
        self.engine = Engine(self.ledger, models)
        self.engine.update_due = False  # history waits for the first update point
        self.runner = Runner(
            state, self.engine, rate, score_threshold=score_threshold, live=False, executor=threads
        )
        self.batcher = Batcher()
        self._on_output, self._clock = on_output, clock
        self._event_log = EventLog(folder) if folder else None  # for the service to take over
        self._unlogged: list[Notice] = []
        self._featurising: MicroBatch | None = None
        self._verifying: Scored | None = None
        self._checkpointed = 0

    def close(self) -> None:
        """Drops whatever came after the last checkpoint."""
        self._threads.shutdown(cancel_futures=True)
        self._learning.shutdown()
        self.state.close()
        if self._event_log:
            self._event_log.close()

    def feed(self, records: Sequence[Record]) -> None:
        """Takes records. Their output comes some thousands of records later, or at `catch_up`."""
        self.take(self.batcher.add(records))

    def take(self, batches: Iterable[MicroBatch]) -> None:
        """Takes batches. Threads featurise one and verify another while a third is ingested."""
        for batch in batches:
            if batch.posts:
                batch.posts.featurise(self.engine.detector, self._threads)
            self._ingest_last()
            self._featurising = batch

    def catch_up(self) -> None:
        """Publishes the output of all the records given so far."""
        self.engine.finish_update()  # an interrupt may have left one running
        self.take(self.batcher.flush())
        self._drain()

    def run(self, steps: Steps) -> None:
        """Catches up, and then runs a maintenance job to its end."""
        self.catch_up()
        while (output := self.runner.step(steps)) is not None:
            self._publish(output)
        self.runner.published()

    def learn(self) -> None:
        """Catches up, updates the model, and searches the stored accounts for new authors."""
        self.catch_up()
        self._before_update()
        self.engine.update_model()
        self.run(self.runner.maintenance.backfill())

    def finish(self) -> None:
        """Ends the input: learns from all of it, tests all that is untested, and commits."""
        self.catch_up()
        self._before_update()
        self.engine.start_update(self._learning)
        if self._event_log:
            self._log_notices(self._event_log)
        self.runner.write_settled(with_ledger=bool(self._event_log))
        self.engine.finish_update()
        self.run(self.runner.search())
        with self.runner.guarded():
            # They come in the order of the caches, which depends on the number of cores.
            self._emit(Output(sorted(self._finalise(), key=attrgetter("account"))))
        self.batcher.position = 0
        self.commit()

    def commit(self) -> None:
        """Catches up, checkpoints, and saves the model."""
        self.catch_up()
        self._checkpoint()
        self.engine.models.save()

    def _before_update(self) -> None:
        """Lets a subclass change the ledger before the model learns."""

    def _finalise(self) -> Iterable[Alert]:
        return chain.from_iterable(self.runner.maintenance.finalise())

    def _checkpoint(self) -> None:
        self._checkpointed = self.counts["posts"]
        if self._event_log:
            self._log_notices(self._event_log)
            self.runner.checkpoint({}, lambda changes, rows: self.state.record(changes))

    def _log_notices(self, log: EventLog) -> None:
        """Comes before a checkpoint, so that a crash may repeat an alert but never lose one."""
        log.add_notices(self._unlogged, self.ledger.is_erased, scanned=True)
        self._unlogged.clear()

    def _drain(self) -> None:
        """Publishes the output of all the batches taken so far."""
        self._ingest_last()
        self._publish_last()

    def _ingest_last(self) -> None:
        batch, self._featurising = self._featurising, None
        if batch is None:
            return
        if self._verifying and not self.runner.may_overlap(batch, self._verifying):
            self._publish_last()
        if batch.update_point is not None:
            self._before_update()
            # Only here, so that a resumed scan has the model that this one would.
            is_due = self.counts["posts"] > self._checkpointed + _CHECKPOINT_POSTS
            if is_due and batch.update_point not in OPTIONAL_POINTS:
                self.engine.start_update(self._learning)
                self._checkpoint()
        ingested = self.runner.ingest(batch, self._clock(), overlapping=bool(self._verifying))
        self._count(ingested)
        scored = self.runner.score(ingested)
        self._publish_last()
        self._verifying = scored

    def _publish_last(self) -> None:
        scored, self._verifying = self._verifying, None
        if scored:
            self._publish(self.runner.alert(scored))

    def _count(self, ingested: Ingested) -> None:
        self.counts += ingested.counts
        self.skipped += ingested.skipped

    def _publish(self, output: Output) -> None:
        self._emit(output)
        self.runner.published()

    def _emit(self, output: Output) -> None:
        self._on_output(output)
        if self._event_log:
            self._unlogged += dict.fromkeys(n for n in chain(*output) if isinstance(n, Notice))
