"""What the partition runners of one process share: a view of the ledger, and one model."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Executor, Future, wait
from typing import NamedTuple

from samehand.models.corpus import MIN_BACKGROUND_ACCOUNTS
from samehand.models.detection.detector import Detector
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.ledger import Change, Sample, key_of
from samehand.streams.executor import INLINE
from samehand.streams.history_import import HistoryImport
from samehand.streams.model_manager import ModelManager
from samehand.streams.stages.sample import Sampler

_SAMPLES = key_of(Sample, "")


class ModelledAuthor(NamedTuple):
    """A watched author who is in the model."""

    name: str
    posts: int
    own_rate: float | None


class _Update(NamedTuple):
    began: float
    before: str | None  # the model's revision: the model itself may have to be freed
    accounts: frozenset[str]  # that it learns from
    changes: Future[list[Change]]


class Engine:
    """Keeps the model in step with the ledger. One thread uses it and all its runners.

    The runners' samples reach this view at once, and the stored ledger at their checkpoints.
    """

    def __init__(self, ledger: LedgerView, models: ModelManager) -> None:
        self.ledger = ledger
        self.models = models
        self.update_due = True  # the next batch must wait for an update
        self.authors_changed = False  # a watched author has posts that the model lacks
        self.history = HistoryImport()
        self.on_update: Callable[[float], None] = lambda seconds: None
        self.generation = 0  # rises whenever `authors` is made anew
        self.authors: dict[str, ModelledAuthor] = {}  # by the keyed hash of the name
        self.learned_at: float | None = None  # when the model last changed
        self._loosest_own_rate = 0.0
        self._unsaved: dict[Sampler, dict[str, Change]] = {}
        self._update: _Update | None = None

    @property
    def detector(self) -> Detector | None:
        """The model in use, if there is enough to make one."""
        return self.models.detector

    def prefilter_rate(self, rate: float) -> float:
        """Returns the rate that lets through the candidates of every entry, whatever its own."""
        return max(rate, self._loosest_own_rate)

    def join(self, sampler: Sampler) -> None:
        """Adds a partition, which its sampler stands for."""
        self._unsaved[sampler] = {}

    def leave(self, sampler: Sampler) -> None:
        """Removes a partition. If it had unsaved changes, `resync` must follow."""
        del self._unsaved[sampler]

    def receive(self, changes: Iterable[Change]) -> None:
        """Applies changes from the stored ledger, unless newer ones from here are on their way."""
        samples, others = [], []
        for change in changes:
            if any(change.key in unsaved for unsaved in self._unsaved.values()):
                continue
            if not change.key.startswith(_SAMPLES):
                others.append(change)
            elif change.entry != self.ledger.samples.get(name := change.key[len(_SAMPLES) :]):
                samples.append(change)
                self.note_changed([name])
        self.ledger.apply(samples)
        if others:
            before = self._model_inputs()
            self.ledger.apply(others)
            self.update_due |= self._model_inputs() != before
            self._list_authors()

    def resync(self, stored: Sequence[Change]) -> None:
        """Makes the view equal to the whole stored ledger, but for unsaved changes."""
        gone = {change.key for change in self.ledger.changes()} - {one.key for one in stored}
        self.receive([*map(Change, sorted(gone)), *stored])

    def follow(self, changes: Iterable[Change], detector: Detector | None) -> None:
        """Takes changes and any new model from another engine, which does the learning."""
        self.ledger.apply(changes)
        self.models.detector = detector or self.detector
        self._list_authors()

    def record(self, sampler: Sampler, changes: Sequence[Change]) -> None:
        """Applies changes that are to be stored at this partition's next checkpoint."""
        self.ledger.apply(changes)
        for unsaved in self._unsaved.values():
            for change in changes:
                unsaved.pop(change.key, None)
        self._unsaved[sampler].update((change.key, change) for change in changes)

    def take_unsaved(self, sampler: Sampler) -> list[Change]:
        """Returns a partition's changes since the last call, its newest samples included."""
        self.record(sampler, sampler.share())
        unsaved, self._unsaved[sampler] = self._unsaved[sampler], {}
        return list(unsaved.values())

    def note_changed(self, accounts: Collection[str]) -> None:
        """Notes that these accounts have gained or lost posts."""
        self.authors_changed |= not self.ledger.author_of.keys().isdisjoint(accounts)

    def end_import(self) -> None:
        """Makes the next batch wait until any imported history is learned."""
        self.update_due |= self.history.is_pending

    @property
    def may_score_while_learning(self) -> bool:
        """Whether the model in use lacks only recent posts, and no operator's change or history."""
        return self.detector is not None and not (self.update_due or self.history.is_pending)

    @property
    def is_complete(self) -> bool:
        """Whether the model has every author that it could, and enough imported strangers."""
        imported = sum(one.role == "background" for one in self.ledger.samples.values())
        modelled = {one.name for one in self.authors.values()}
        has_all = modelled == self.ledger.active.keys() or not self.authors_changed
        return self.may_score_while_learning and has_all and imported >= MIN_BACKGROUND_ACCOUNTS

    def update_model(self) -> None:
        """Takes every partition's new samples, and brings the model up to date."""
        self.start_update(INLINE)
        self.finish_update()

    def start_update(self, executor: Executor) -> Future[list[Change]]:
        """Starts an update. The old model scores until it is done; `finish_update` follows."""
        self.finish_update()
        began, before, new_epoch = time.monotonic(), self._revision, False
        if self._unsaved:
            for sampler in self._unsaved:
                self.record(sampler, sampler.share())
            # Each part of an import starts an epoch, so the last is the same however it is cut.
            new_epoch = self.history.is_bulk
            self.update_due = self.authors_changed = self.history.is_pending = False
        inputs = self.models.inputs(self.ledger, new_epoch=new_epoch)
        try:
            changes = executor.submit(self.models.learn, inputs)
        except BaseException:  # such as Ctrl-C, once the old model was dropped to make room
            self.update_due |= self._revision != before
            raise
        self._update = _Update(began, before, frozenset(self.ledger.samples), changes)
        return changes

    def prepare_to_erase(self, accounts: Iterable[str]) -> None:
        """Finishes any update that learns from them, so that their erasure ends its epoch too."""
        if self._update and not self._update.accounts.isdisjoint(accounts):
            self.finish_update()

    def finish_update(self) -> None:
        """Waits for any update that was started, and records its epoch."""
        if (update := self._update) is None:
            return
        wait([update.changes])  # if this is interrupted, the update is still under way
        self._update = None
        changes = update.changes.result()
        if self._unsaved:  # only the holder of a partition records an epoch
            self.record([*self._unsaved][-1], changes)
        if self._revision != update.before or not self.generation:
            self._list_authors()
        if self._revision != update.before:
            self.learned_at = time.time() if self.detector else None
            self.on_update(time.monotonic() - update.began)

    @property
    def _revision(self) -> str | None:
        return self.detector.revision if self.detector else None

    def _model_inputs(self) -> tuple[object, ...]:
        ledger = self.ledger
        people = set(ledger.active), ledger.author_of, ledger.negatives, set(ledger.exemptions)
        return *people, len(ledger.erasures), dict(ledger.epochs)

    def _list_authors(self) -> None:
        ledger, names = self.ledger, self.detector.authors if self.detector else ()
        rates = {n: ledger.active[n].false_alert_rate for n in names if n in ledger.active}
        self.authors = {
            ledger.digest(name): ModelledAuthor(name, len(ledger.posts_of(name)), rate)
            for name, rate in rates.items()
        }
        self._loosest_own_rate = max(filter(None, rates.values()), default=0.0)
        self.generation += 1
