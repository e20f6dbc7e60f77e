"""Derives a detector from an epoch and a corpus, by learning only what has changed."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import mmh3
import numpy as np

from samehand.models.class_posts import ClassPosts, Snapshot, digest
from samehand.models.corpus import DEFAULT_HALF_LIFE, Corpus
from samehand.models.detection.cohort import CohortScorer
from samehand.models.detection.detector import Detector
from samehand.models.detection.shard import Shard
from samehand.models.errors import UserError
from samehand.models.features import FeatureSpace
from samehand.models.text.copies import Originals
from samehand.models.training.epoch import FrozenEpoch

if TYPE_CHECKING:
    from samehand.models.training.learners import Background, BackgroundLearner, ShardLearner


class Trainer:
    """Gives the same detector for an epoch and a corpus, to rounding, whatever it learned before.

    The learners are built only when a shard must change, so a saved detector is quick to resume.
    """

    def __init__(
        self, half_life: float = DEFAULT_HALF_LIFE, executor: Executor | None = None
    ) -> None:
        self._half_life = half_life
        self._map: Callable[..., Iterable[Any]] = executor.map if executor else map
        self._learners: dict[int, ShardLearner] = {}
        self.clear()

    def clear(self) -> None:
        """Forgets all that was learned."""
        self._originals = Originals.empty()
        self._reset(None)

    def fit(self, corpus: Corpus) -> Detector:
        """Fits a detector in an epoch of its own. `corpus.ready` must hold."""
        snapshot = Snapshot().updated(corpus)
        if epoch := self.start_epoch(snapshot, 0):
            return self.update(snapshot, epoch, None)
        raise UserError("No background account has posts with words of its own.")

    def start_epoch(self, snapshot: Snapshot, erasures: int) -> FrozenEpoch | None:
        """Fits a new epoch, which is a function of the arguments alone."""
        self._reset(None)  # so that two epochs' learners are never in memory together
        self._originals = self._originals.updated(snapshot.authors, ())
        return FrozenEpoch.fit(snapshot, self._originals, erasures)

    def update(self, snapshot: Snapshot, epoch: FrozenEpoch, earlier: Detector | None) -> Detector:
        """Returns the detector for the corpus. It keeps the parts of `earlier` that still hold."""
        if epoch.digest != self._epoch:
            self._reset(epoch.digest)
        strangers = epoch.learnable(snapshot.strangers)
        shared = digest(
            epoch.digest, self._half_life, [(one.digest, one.role) for one in strangers]
        )
        groups: list[list[ClassPosts]] = [[] for _ in range(epoch.shards)]
        for author in snapshot.authors:
            groups[mmh3.hash(author.name) % epoch.shards].append(author)
        digests = [digest(shared, [one.digest for one in group]) for group in groups]
        shards: dict[int, Shard | None] = (
            {one.digest: one for one in earlier.shards} if earlier else {}
        )
        due = [at for at, group in enumerate(groups) if group and digests[at] not in shards]
        self._learners = {at: one for at, one in self._learners.items() if groups[at]}
        if due or not earlier:
            background, negatives = self._shared(epoch, strangers)

            def learn(at: int) -> Shard | None:
                learner = self._learner(at, epoch, background)
                return learner.update(digests[at], groups[at], negatives, background)

            shards.update(zip([digests[at] for at in due], self._map(learn, due), strict=True))
            style = epoch.views.style
            usual = background.usual_values, style.usual_rates.astype(np.float32)
            space = FeatureSpace(style.lexicon, style.vocabulary, *usual)
        else:
            space = earlier.space
        epoch.unread.clear()
        current = [shard for one in digests if (shard := shards.get(one))]
        known = earlier.originals if earlier else self._originals
        self._originals = known.updated(snapshot.authors, snapshot.strangers)
        version = f"{digest(digests, [one.digest for one in snapshot.strangers]) % 2**64:016x}"
        calibrated = self._cohort.calibrated(current, space, snapshot.cohort)
        if earlier and (earlier.version, *map(id, earlier.shards)) == (
            version,
            *map(id, calibrated),
        ):
            return earlier
        return Detector(version, space, self._originals, calibrated)

    def _reset(self, epoch: int | None) -> None:
        self._epoch = epoch
        self._cohort = CohortScorer(self._map)
        self._offered: set[int] = set()  # the strangers that the background's learner was given
        self._background_learner: BackgroundLearner | None = None
        self._background: Background | None = None
        self._members: list[ClassPosts] = []
        self._learners = {}

    def _shared(
        self, epoch: FrozenEpoch, strangers: Sequence[ClassPosts]
    ) -> tuple["Background", list[ClassPosts]]:
        """The models of the strangers who are as the epoch found them, and the other strangers."""
        from samehand.models.training.learners import BackgroundLearner  # river is slow to import

        others = {one.digest: one for one in strangers}
        members = [others.pop(key) for key in epoch.background if key in others]
        if not (self._background_learner and self._offered >= {one.digest for one in members}):
            self._reset(epoch.digest)
            self._offered = {one.digest for one in members}
            self._background_learner = BackgroundLearner(
                epoch.views, self._half_life, epoch.background, epoch.read(members)
            )
        if not self._background or members != self._members:
            self._background, self._members = self._background_learner.publish(members), members
        return self._background, [*others.values()]

    def _learner(self, shard: int, epoch: FrozenEpoch, background: "Background") -> "ShardLearner":
        from samehand.models.training.learners import ShardLearner

        if shard not in self._learners:
            self._learners[shard] = ShardLearner(background, epoch.read)
        return self._learners[shard]
