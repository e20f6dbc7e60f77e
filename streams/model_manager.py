"""Keeps a model in step with the sample: decides when to learn again, and saves the result."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import mmh3
import msgspec
import numpy as np

from samehand.models.corpus import MIN_AUTHOR_POSTS, Corpus
from samehand.models.detection.detector import Detector
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post
from samehand.models.schema.ledger import Change
from samehand.models.spreading import Spread
from samehand.streams.model_file import ModelFile

if TYPE_CHECKING:
    from samehand.models.training.trainer import Trainer

_BASIS = "basis"
_WORTH_A_FIT = 0.1  # share of all sampled posts that is new
_WORTH_A_FIT_FOR_ONE = 0.3  # the same, for one watched author
_WORTH_RECALIBRATING = 0.1  # share of the cohort that has changed, for each panel


class _Print(msgspec.Struct, array_like=True, frozen=True):
    """Tells how far one account's or author's posts have changed, without holding them."""

    size: int = 0
    newest: float = 0.0
    digest: int = 0


class _Basis(msgspec.Struct, frozen=True):
    """What a model was made from."""

    release: str
    half_life: str
    authors: dict[str, _Print] = {}
    others: dict[str, _Print] = {}
    cohort: dict[str, _Print] = {}


class ModelManager:
    """`learn` may run in another thread, one call at a time; `detector` is swapped whole.

    Where `eager` is false, a small change waits until there is enough to be worth a fit.
    """

    def __init__(
        self, half_life: float, path: Path | None, executor: Executor | None = None
    ) -> None:
        self.detector: Detector | None = None
        self._half_life = half_life
        self._file = ModelFile(path) if path else None
        self._spread: Spread = executor.map if executor else map
        self._basis = self._blank = _Basis(version("samehand"), repr(half_life))
        self._prints: dict[int, tuple[Sequence[Post], _Print]] = {}
        self._load()
        self._saved: Detector | None = self.detector

    def update(self, ledger: LedgerView, *, new_epoch: bool = False) -> list[Change]:
        """Brings `detector` in step with the ledger, and returns changes to record in it."""
        self.learn(ledger.corpus(), True)
        return []

    def learn(self, corpus: Corpus, eager: bool) -> Detector | None:
        if not corpus.ready:
            self.detector, self._basis = None, self._blank
            return None
        basis = self._basis_of(corpus)
        if self.detector is None or self._needs_fit(corpus, basis, eager):
            self.detector, self._basis = self._trainer().fit(corpus, self.detector), basis
        elif self._needs_recalibrating(self.detector, basis, eager):
            self.detector = self.detector.recalibrated(corpus.cohort, self._spread)
            self._basis = msgspec.structs.replace(self._basis, cohort=basis.cohort)
        return self.detector

    def sketch(self, corpus: Corpus, detector: Detector) -> Detector:
        """It changes nothing here, so it may run beside `learn`."""
        return self._trainer().sketch(corpus, detector)

    def save(self) -> None:
        detector = self.detector
        if self._file is None or detector is self._saved:
            return
        basis = np.frombuffer(msgspec.msgpack.encode(self._basis), np.uint8)
        self._file.save({_BASIS: basis, **detector.arrays()} if detector else {})
        self._saved = detector

    def _load(self) -> None:
        """If the file is damaged or outdated, the model is learned again."""
        arrays = (self._file.load() if self._file else None) or {}
        with suppress(KeyError, msgspec.ValidationError):
            basis = msgspec.msgpack.decode(arrays[_BASIS].tobytes(), type=_Basis)
            if (basis.release, basis.half_life) == (self._blank.release, self._blank.half_life):
                self.detector, self._basis = Detector.restore(arrays), basis

    def _trainer(self) -> "Trainer":
        from samehand.models.training.trainer import Trainer  # slow to import, and often not needed

        return Trainer(self._half_life, self._spread)

    def _needs_fit(self, corpus: Corpus, basis: _Basis, eager: bool) -> bool:
        old = self._basis
        if (basis.authors, basis.others) == (old.authors, old.others):
            return False
        if eager or basis.authors.keys() != old.authors.keys():
            return True
        authors = _new_posts(corpus.authors, old.authors, basis.authors)
        others = _new_posts({**corpus.cohort, **corpus.background}, old.others, basis.others)
        learned = sum(one.size for one in (*old.authors.values(), *old.others.values()))
        return sum((*authors.values(), *others.values())) >= _WORTH_A_FIT * learned or any(
            new >= _WORTH_A_FIT_FOR_ONE * old.authors[name].size for name, new in authors.items()
        )

    def _needs_recalibrating(self, detector: Detector, basis: _Basis, eager: bool) -> bool:
        """The more panels there are, the more it costs, and the less of the cohort each reads."""
        old = self._basis.cohort
        changed = {name for name, _ in basis.cohort.items() ^ old.items()}
        share = 0 if eager else min(_WORTH_RECALIBRATING * len(detector.shards), 0.9)
        return len(changed) > share * len(old)

    def _basis_of(self, corpus: Corpus) -> _Basis:
        known, prints = self._prints, {}

        def prints_of(groups: Mapping[str, Sequence[Post]], least: int = 0) -> dict[str, _Print]:
            found = {}
            for name, posts in groups.items():
                if len(posts) >= least:
                    # Holding the posts keeps their `id` from being reused.
                    prints[id(posts)] = known.get(id(posts)) or (posts, _print(posts))
                    found[name] = prints[id(posts)][1]
            return found

        cohort = prints_of(corpus.cohort)
        others = prints_of(corpus.strangers)
        authors = prints_of(corpus.authors, MIN_AUTHOR_POSTS)
        self._prints = prints
        return msgspec.structs.replace(self._blank, authors=authors, others=others, cohort=cohort)


def _print(posts: Sequence[Post]) -> _Print:
    digest = mmh3.hash64(msgspec.msgpack.encode(posts))[0]
    return _Print(len(posts), posts[-1].time if posts else 0.0, digest)


def _new_posts(
    groups: Mapping[str, Sequence[Post]], before: dict[str, _Print], now: dict[str, _Print]
) -> dict[str, int]:
    counts = {}
    for name, new in now.items():
        if new != (old := before.get(name, _Print())):
            later = sum(post.time > old.newest for post in groups[name])
            counts[name] = max(later, abs(new.size - old.size))
    return counts
