"""The partition runner: takes one partition's batches through the stages, and checkpoints it.

It is synchronous and does no network I/O. A scan calls it directly; in the service, the agents do.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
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
        self._score_threshold = score_threshold
        self._sampler = Sampler(self.accounts, engine.ledger, live=live)
        self._ingester = Ingester(self.accounts, engine.ledger, self._sampler)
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

    def may_overlap(self, batch: MicroBatch) -> bool:
        """Whether a batch may be ingested and scored before the last one goes to `alert`.

        It must remove no post and change no model, and `alert` must need no account's posts.
        """
        learns = batch.update_point is not None or self.engine.update_due
        return batch.posts is not None and not learns and self._score_threshold is None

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
        result = self._ingester.ingest(batch, int(now))
        result.notices[:0] = earlier

        changed = result.changed | result.imported
        self._cascade.discard(changed)
        engine.note_changed(changed)
        if result.imported:
            engine.history.add(result.imported.difference(engine.ledger.author_of))
        elif batch.posts:
            engine.history.note_live_posts()
        if batch.amendments and engine.authors_changed:
            self.share_samples()  # so that no later alert quotes a removed post
        return result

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

    def alert(self, scored: Scored) -> Output:
        """Waits for the candidates to be verified, and returns all that the batch gives."""
        ingested, candidates = scored
        notices, scores = ingested.notices, list[ScoreNotice](ingested.removed_scores)
        if candidates and ingested.arrivals:
            notices += self._alerter.alerts(candidates, self.maintenance.rate)
            if (threshold := self._score_threshold) is not None:
                scores += score_posts(
                    candidates.detector, ingested.arrivals, self._alerter, threshold
                )
        self.accounts.trim()
        return Output(notices, scores)

    def step(self, steps: Steps) -> Output | None:
        """Runs one step of a maintenance job, or returns None at its end. `published` follows."""
        self._begin()
        return None if (alerts := next(steps, None)) is None else Output(alerts)

    def published(self) -> None:
        """Notes that the oldest output is durable."""
        self._unpublished = max(self._unpublished - 1, 0)

    def finish(self, silent_since: float = math.inf) -> Steps:
        """The job for an end of input, or a pause, after an update: tests all that is untested."""
        engine = self.engine
        if engine.detector is None and engine.ledger.active and self._may_widen:
            self._may_widen = False
            yield from self.maintenance.widen_cohort()
            engine.update_model()
        yield from self.maintenance.backfill()
        yield from self.maintenance.finalise(silent_since)

    def record(self, changes: Sequence[Change]) -> None:
        """Changes the ledger, for good from the next checkpoint."""
        self.engine.record(self._sampler, changes)

    def share_samples(self) -> None:
        """Brings the ledger's samples up to date with this partition's accounts."""
        self.record(self._sampler.share())

    def write_settled(self, *, with_ledger: bool) -> None:
        """Does early the part of the next checkpoint's writing that `finish` will not undo."""
        self._begin()  # so that no checkpoint follows if this fails midway
        if with_ledger:
            self.state.record(self.engine.take_unsaved(self._sampler))
        self.accounts.flush_settled()
        self.published()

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
