"""Keeps the detector a function of the ledger: starts epochs, updates in place, and saves."""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from samehand.models import params
from samehand.models.class_posts import Snapshot, digest
from samehand.models.corpus import Corpus
from samehand.models.detection.detector import Detector
from samehand.models.detection.held_out import writer_id
from samehand.models.detection.packing import pack, unpack
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.ledger import Change, Epoch, put, remove
from samehand.models.training.epoch import FrozenEpoch
from samehand.models.training.trainer import Trainer
from samehand.streams.model_file import ModelFile

# glibc keeps freed memory that lies between live arrays, and learning frees hundreds of MB.
_release_memory = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)

_CURRENT = "current"  # the last worker to write this record wins. The others are `erasure_marks`
_MADE_BY = "made by"
_UNKNOWN = object()  # a file that could not be loaded may still hold an erased account's traces


def erasure_marks(ledger: LedgerView, erased: Mapping[str, int]) -> Iterator[Change]:
    """Yields changes that end the epoch, if it was fitted to accounts that their owners deleted.

    Each counts an account's erasures under its keyed hash. Unlike `forget`, it bars no later post.
    """
    current = ledger.epochs.get(_CURRENT)
    for account, times in sorted(erased.items()):
        if current and writer_id(account) in _accounts_in(current):
            earlier = ledger.epochs.get(name := ledger.digest(account))
            yield put(Epoch(name=name, data=(earlier.data if earlier else b"") + b"+" * times))


@lru_cache(1)
def _accounts_in(record: Epoch) -> frozenset[int]:
    epoch = FrozenEpoch.decode(record.data)
    return frozenset(epoch.accounts if epoch else ())


class Inputs(NamedTuple):
    """All that an update reads from the ledger. None of it changes."""

    source: tuple[LedgerView, int]  # and its revision
    corpus: Callable[[], Corpus]  # slow, so it is left to the thread that learns
    recorded: Epoch | None
    erasures: int  # a digest
    new_epoch: bool


class ModelManager:
    """Owns the detector. `update` runs one call at a time, and any thread may read `detector`."""

    def __init__(
        self,
        half_life: float,
        path: Path | None,
        executor: Executor | None = None,
        *,
        live: bool = True,
    ) -> None:
        self.on_epoch: Callable[..., object] = lambda **facts: None
        self._trainer, self._live = Trainer(half_life, executor, live=live), live
        self._file = ModelFile(path) if path else None
        self._made_by = np.array(f"{version('samehand')} {half_life!r}")
        self._snapshot = Snapshot()
        self._applied: tuple[LedgerView, int] | None = None
        self._recorded: Epoch | None = None  # the ledger's, at the last update
        self._epoch: FrozenEpoch | None = None  # that one, or a later one of our own
        self._unrecorded: list[Change] = []
        self._latest = loaded = self._load()
        self._saved: object = loaded or _UNKNOWN
        # A scan may have left views uncalibrated. It updates before it scores; a service may not.
        is_partial = loaded and loaded.calibrated_views != loaded.views.keys()
        self.detector = None if live and is_partial else loaded

    def update(self, ledger: LedgerView, *, new_epoch: bool = False) -> list[Change]:
        """Brings `detector` in step with the ledger, and returns changes to record in the ledger.

        There are changes only when an epoch starts or ends, and until the ledger shows that.
        """
        return self.learn(self.inputs(ledger, new_epoch=new_epoch))

    def inputs(self, ledger: LedgerView, *, new_epoch: bool = False) -> Inputs | None:
        """Reads what `learn` needs, or returns None if the ledger has not changed."""
        if not new_epoch and self._applied == (ledger, ledger.revision):
            return None
        marks = [one for name, one in sorted(ledger.epochs.items()) if name != _CURRENT]
        erasures, recorded = digest(sorted(ledger.erasures), marks), ledger.epochs.get(_CURRENT)
        corpus = ledger.deferred_corpus()
        return Inputs((ledger, ledger.revision), corpus, recorded, erasures, new_epoch)

    def learn(self, inputs: Inputs | None) -> list[Change]:
        """Does the rest of `update`, in any thread."""
        if inputs is None:
            return self._unrecorded
        if (recorded := inputs.recorded) != self._recorded:
            self._recorded, self._unrecorded = recorded, []
            self._epoch = FrozenEpoch.decode(recorded.data) if recorded else None
        before = self.detector and self.detector.version
        self._learn(inputs.corpus(), inputs.erasures, inputs.new_epoch)
        if before != (self.detector and self.detector.version):
            _release_memory(0)
        self._applied = inputs.source
        return self._unrecorded

    @property
    def is_unsaved(self) -> bool:
        """Whether an update has made the file out of date, even by leaving no model."""
        return self._applied is not None and self._latest is not self._saved

    def save(self) -> None:
        """Writes the detector to disk, if it has changed."""
        detector = self._latest
        if self._file and detector is not self._saved:
            self._file.save({_MADE_BY: self._made_by, **pack(detector)} if detector else {})
            self._saved = detector

    def _load(self) -> Detector | None:
        """Returns the saved detector, or None if its file is missing, damaged or outdated."""
        arrays = (self._file.load() if self._file else None) or {}
        with suppress(KeyError, msgspec.DecodeError):
            if arrays[_MADE_BY] == self._made_by:
                return unpack(arrays, Detector)
        return None

    def _learn(self, corpus: Corpus, erasures: int, new_epoch: bool) -> None:
        snapshot = self._snapshot = self._snapshot.updated(corpus)
        reason = self._epoch.outgrown(snapshot, erasures) if self._epoch else "there was none"
        ready = corpus.ready
        if reason := "history was imported" if new_epoch else reason:
            self._epoch = self._trainer.start_epoch(snapshot, erasures) if ready else None
            self._record(reason)
        if self._epoch and ready:
            self._make_room(snapshot, self._epoch)
            self.detector = self._latest = self._trainer.update(snapshot, self._epoch, self._latest)
        else:
            self.detector = self._latest = None
            self._trainer.clear()

    def _make_room(self, snapshot: Snapshot, epoch: FrozenEpoch) -> None:
        """Drops a large model that is about to be replaced whole, unless it must go on scoring."""
        old = self._latest
        if self._live or not old or len(old.shards) <= params.WIDE_SHARDS:
            return
        if not self._trainer.keeps_a_shard(snapshot, epoch, old):
            self.detector = self._latest = None
            self._saved = _UNKNOWN
            if self._file:
                self._file.release()

    def _record(self, reason: str) -> None:
        record = self._epoch and Epoch(name=_CURRENT, data=self._epoch.encoded)
        if record == self._recorded:
            self._unrecorded = []
        elif record:
            authors, strangers = len(self._snapshot.authors), len(self._snapshot.strangers)
            self.on_epoch(reason=reason, authors=authors, strangers=strangers)
            self._unrecorded = [put(record)]
        else:
            self._unrecorded = [remove(Epoch, _CURRENT)]
