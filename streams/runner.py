"""The partition runner: takes one partition's batches through the stages, and checkpoints it.

It is synchronous and does no network I/O. A scan calls it directly; in the service, the agents do.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from samehand.models.records import Erase
from samehand.models.schema.alerts import Alert, Notice, Redaction
from samehand.models.schema.ledger import Change
from samehand.models.schema.scores import PostScore, ScoreNotice
from samehand.streams.engine import Engine
from samehand.streams.executor import INLINE
from samehand.streams.schedule import OPTIONAL_POINTS
from samehand.streams.stages.alert import Alerter
from samehand.streams.stages.batching import MicroBatch
from samehand.streams.stages.ingest import Ingested, Ingester
from samehand.streams.stages.maintenance import Maintenance, Steps
from samehand.streams.stages.post_scores import score_posts
from samehand.streams.stages.sample import Sampler
from samehand.streams.stages.score import Candidates, Cascade
from samehand.streams.state.accounts import CACHE_BYTES, Accounts
from samehand.streams.state.alert_state import AlertState
from samehand.streams.state.store import Row, State

_BACKFILL_STEPS = 200  # at an update point, of 256 accounts each; the rest runs between batches
_Prepared = TypeVar("_Prepared")


class Scored(NamedTuple):
    """A batch that awaits its alerts."""

    ingested: Ingested
    candidates: Candidates | None


class Output(NamedTuple):
    """What must be published before the next checkpoint."""

    notices: Sequence[Notice] = ()
    scores: Sequence[ScoreNotice] = ()


class Decisions(NamedTuple):
    """What a batch's posts gave, in order, each with its post's row."""

    alerts: list[tuple[int, Alert]]
    scores: list[tuple[int, PostScore]]

    def after(self, ingested: Ingested) -> Output:
        """Returns them as output, after the notices of the batch's ingest."""
        return Output(
            [*ingested.notices, *(alert for _, alert in self.alerts)],
            [*ingested.removed_scores, *(score for _, score in self.scores)],
        )


class Runner:
    """Runs one partition. Each batch goes through `ingest`, `score`, `alert` and `published`."""

    def __init__(
        self,
        state: State,
        engine: Engine,
        rate: float,
        *,
        score_threshold: float | None = None,
        live: bool = True,
        journal: bool = False,
        cache_bytes: int = CACHE_BYTES,
        executor: Executor = INLINE,
    ) -> None:
        self.state, self.engine = state, engine
        self.accounts = Accounts(state, journal=journal, cache_bytes=cache_bytes, executor=executor)
        if live:
            self.accounts.complete_index()  # a scan may have made this state
        else:
            self.accounts.defer_index()
        self.score_threshold = score_threshold
        self._sampler = Sampler(self.accounts, engine.ledger, live=live)
        self._ingester = Ingester(self.accounts, engine.ledger)
        self._cascade = Cascade(cache_bytes, executor)
        self._alert_state = AlertState(self.accounts)
        self._alerter = Alerter(self._alert_state, engine.ledger)
        stages = self._sampler, self._cascade, self._alerter
        self.maintenance = Maintenance(state, self.accounts, engine, stages, rate)
        self._unpublished = 0  # outputs
        self._may_widen = True
        engine.join(self._sampler)

    def close(self) -> None:
        """Leaves the engine. Whatever came after the last checkpoint is dropped."""
        self.engine.leave(self._sampler)

    def may_overlap(self, batch: MicroBatch, last: Scored) -> bool:
        """Whether a batch may be ingested and scored before the last one goes to `alert`.

        It must change nothing that `alert` reads: the model, kept posts that a score needs, or
        when a candidate was first seen.
        """
        learns = batch.update_point is not None or self.engine.update_due
        if batch.posts is None or learns or self.score_threshold is not None:
            return False
        oldest = batch.posts.columns.times.min()
        names = last.candidates.accounts if last.candidates else ()
        return all(0 < self._alert_state.first_seen(name) <= oldest for name in names)

    def ingest(self, batch: MicroBatch, now: float, *, overlapping: bool = False) -> Ingested:
        """Learns, if an update is due, and then stores a batch that arrived at `now`."""
        self._begin(allowed=int(overlapping))
        engine, earlier = self.engine, list[Alert]()
        at_point = batch.update_point is not None
        skips = batch.update_point in OPTIONAL_POINTS and engine.is_complete
        if (at_point and not skips) or engine.update_due:
            engine.update_model()
        if at_point:
            earlier += chain.from_iterable(islice(self.maintenance.backfill(), _BACKFILL_STEPS))
        engine.prepare_to_erase(one.account for one in batch.amendments if type(one) is Erase)
        result = self.store(batch, now)
        result.notices[:0] = earlier
        self.note(result, now)
        if batch.amendments and not engine.ledger.author_of.keys().isdisjoint(result.changed):
            self.share_samples()  # so that no later alert quotes a removed post
        return result

    def store(self, batch: MicroBatch, now: float) -> Ingested:
        """Does the part of `ingest` that changes accounts."""
        result = self._ingester.ingest(batch, int(now))
        self._cascade.discard(result.changed.union(result.imported))
        return result

    def note(self, result: Ingested, now: float) -> None:
        """Does the part of `ingest` that notes what there is to learn from."""
        engine, sampler = self.engine, self._sampler
        for one in result.milestones:
            sampler.note_milestone(one.account, one.posts, one.time, int(now))
        for name, kept in result.imported.items():
            sampler.note_history(name, kept)
        for loss in result.losses:
            sampler.note_loss(*loss)
        for name in result.erased:
            sampler.note_erasure(name)
        for name in result.changed:
            sampler.note_change(name)
        engine.note_changed(result.changed.union(result.imported))
        if result.imported:
            engine.history.add(result.imported.keys() - engine.ledger.author_of.keys())
        elif result.counts["posts"]:
            engine.history.note_live_posts()

    def score(self, ingested: Ingested) -> Scored:
        """Scores the batch's new posts, and starts verifying the candidates."""
        if ingested.arrivals is None:
            return Scored(ingested, None)
        if (detector := self.engine.detector) is None:
            self.maintenance.note_unscored()
            self._may_widen = True
            return Scored(ingested, None)
        rate = self.engine.prefilter_rate(self.maintenance.rate)
        return Scored(ingested, self._cascade.score(detector, ingested.arrivals, rate))

    def decide(self, scored: Scored) -> Decisions:
        """Waits for the candidates to be verified, and returns the posts' alerts and scores."""
        (ingested, candidates), alerts, scores = scored, [], []
        if candidates and (arrivals := ingested.arrivals):
            alerts = self._alerter.placed_alerts(candidates, self.maintenance.rate)
            if (threshold := self.score_threshold) is not None:
                scores = score_posts(candidates.detector, arrivals, self._alerter, threshold)
        self.accounts.trim()
        return Decisions(alerts, scores)

    def alert(self, scored: Scored) -> Output:
        """Decides, and returns all that the batch gives."""
        return self.decide(scored).after(scored.ingested)

    def step(self, steps: Steps) -> Output | None:
        """Runs one step of a maintenance job, or returns None at its end. `published` follows."""
        self._begin()
        return None if (alerts := next(steps, None)) is None else Output(alerts)

    def published(self) -> None:
        """Notes that the oldest output is durable."""
        self._unpublished = max(self._unpublished - 1, 0)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Lets no checkpoint or batch follow if the block fails midway."""
        self._begin()
        yield
        self.published()

    def search(self) -> Steps:
        """The job that follows an update: searches the stored accounts for new authors.

        If there is no model, it first tries to make one with a wider cohort.
        """
        engine = self.engine
        if engine.detector is None and engine.ledger.active and self._may_widen:
            self._may_widen = False
            yield from self.maintenance.widen_cohort()
            engine.update_model()
        yield from self.maintenance.backfill()

    def finish(self, silent_since: float = math.inf) -> Steps:
        """The job for an end of input, or a pause, after an update: tests all that is untested."""
        yield from self.search()
        yield from self.maintenance.finalise(silent_since)

    def release(self, names: Sequence[str]) -> None:
        """Writes these accounts and drops them from the caches, so that another may change them."""
        self.accounts.release(names)
        self._cascade.discard(names)

    def release_all(self) -> None:
        """Does the same for every account."""
        self.accounts.release_all()
        self._cascade.clear()

    def record(self, changes: Sequence[Change]) -> None:
        """Changes the ledger, for good from the next checkpoint."""
        self.engine.record(self._sampler, changes)

    def share_samples(self) -> None:
        """Brings the ledger's samples up to date with this partition's accounts."""
        self.record(self._sampler.share())

    def write_settled(self, *, with_ledger: bool) -> None:
        """Does early the part of the next checkpoint's writing that `finish` will not undo."""
        with self.guarded():
            if with_ledger:
                self.state.record(self.engine.take_unsaved(self._sampler))
            self.accounts.flush_settled()

    def recover(self, published: Iterable[Notice | PostScore], now: float) -> None:
        """Makes deletes reach the alerts and scores that went out since the last checkpoint."""
        standing: dict[str, list[Alert | PostScore]] = {}
        for notice in published:
            if isinstance(notice, Alert | PostScore):
                standing.setdefault(notice.account, []).append(notice)
            elif isinstance(notice, Redaction) and notice.post_id is None:
                standing.pop(notice.account, None)
        for notice in chain.from_iterable(standing.values()):
            if not self.engine.ledger.is_erased(notice.account):
                self._alert_state.note_published(notice, int(now))

    def checkpoint(
        self,
        offsets: Mapping[str, object],
        prepare: Callable[[Sequence[Change], Sequence[Row]], _Prepared],
    ) -> _Prepared:
        """Commits the partition, in the order that loses nothing. Returns what `prepare` gave.

        A crash before the commit repeats the input since the last one, and so perhaps an alert.
        """
        # 1. Every alert is out, and no stage failed midway. Otherwise this raises.
        self._begin()
        # 2. Samples go to the ledger, and accounts to the state.
        changes = self.engine.take_unsaved(self._sampler)
        self.accounts.flush()
        # 3. The input's offsets join them, so that all three stand or fall together.
        for key, value in offsets.items():
            self.state.set(key, value)
        # 4. The backend stores the ledger's changes here, or prepares its changelog.
        prepared = prepare(changes, self.accounts.take_journal())
        # 5. One local transaction.
        self.state.commit()
        self.accounts.trim()
        self.published()
        return prepared

    def _begin(self, allowed: int = 0) -> None:
        if self._unpublished > allowed:
            raise RuntimeError("the partition's last output was not published")
        self._unpublished += 1
        self.maintenance.remove_forgotten()
