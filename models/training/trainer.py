"""Derives a detector from an epoch and a corpus, by learning only what has changed."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING

import mmh3

from samehand.models import params
from samehand.models.class_posts import ClassPosts, Snapshot, digest
from samehand.models.corpus import DEFAULT_HALF_LIFE, Corpus
from samehand.models.detection.cohort import Choice, CohortScorer
from samehand.models.detection.detector import Detector
from samehand.models.detection.shard import Shard
from samehand.models.detection.views import PLAIN, VIEWS
from samehand.models.errors import UserError
from samehand.models.parallel import each, using
from samehand.models.text.copies import Originals
from samehand.models.training.epoch import FrozenEpoch

if TYPE_CHECKING:
    from samehand.models.training.learners import Background, BackgroundLearner, ShardLearner


class Trainer:
    """Gives the same detector for an epoch and a corpus, to rounding, whatever it learned before.

    The learners are built only when a shard must change, so a saved detector is quick to resume.
    Unless it is `live`, a new epoch's are mostly dropped, since its shards may never change,
    and a flattened view is calibrated only once an account has needed it.
    """

    def __init__(
        self,
        half_life: float = DEFAULT_HALF_LIFE,
        executor: Executor | None = None,
        *,
        live: bool = True,
    ) -> None:
        self._half_life, self._executor, self._live = half_life, executor, live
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
        with using(self._executor):
            return FrozenEpoch.fit(snapshot, self._originals, erasures)

    def update(self, snapshot: Snapshot, epoch: FrozenEpoch, earlier: Detector | None) -> Detector:
        """Returns the detector for the corpus. It keeps the parts of `earlier` that still hold."""
        with using(self._executor):
            return self._update(snapshot, epoch, earlier)

    def keeps_a_shard(self, snapshot: Snapshot, epoch: FrozenEpoch, earlier: Detector) -> bool:
        """Says whether `update` would keep any of a detector's shards."""
        _, digests = self._grouped(snapshot, epoch)
        return any(shard.digest in digests for shard in earlier.shards)

    def _grouped(
        self, snapshot: Snapshot, epoch: FrozenEpoch
    ) -> tuple[list[list[ClassPosts]], list[int]]:
        """Returns each shard's authors, and a digest of all that the shard learns from."""
        strangers = [(one.digest, one.role) for one in epoch.learnable(snapshot.strangers)]
        shared = digest(epoch.digest, self._half_life, strangers)
        groups: list[list[ClassPosts]] = [[] for _ in range(epoch.shards)]
        for author in snapshot.authors:
            groups[mmh3.hash(author.name) % epoch.shards].append(author)
        return groups, [digest(shared, [one.digest for one in group]) for group in groups]

    def _update(self, snapshot: Snapshot, epoch: FrozenEpoch, earlier: Detector | None) -> Detector:
        room = params.KEPT_LEARNERS[epoch.shards > params.WIDE_SHARDS]
        if epoch.digest != self._epoch:
            self._reset(epoch)
            if not (self._live or any(one.role == "cohort" for one in snapshot.strangers)):
                room = min(params.KEPT_LEARNERS)
        strangers = epoch.learnable(snapshot.strangers)
        groups, digests = self._grouped(snapshot, epoch)
        shards: dict[int, dict[str, Shard]] = defaultdict(dict)
        for view, own in earlier.views.items() if earlier else ():
            for shard in own:
                shards[shard.digest][view] = shard
        due = [at for at, group in enumerate(groups) if group and digests[at] not in shards]
        if due or not earlier:
            from samehand.models.training.learners import ShardLearner

            background, negatives = self._shared(epoch, strangers)
            spaces = background.spaces
            # Learners that exist go first, so that any which must make room are soon gone.
            due.sort(key=lambda at: at not in self._learners)
            kept = [*(at for at in self._learners if at not in due), *due][-room:]
            learners = {at: one for at, one in self._learners.items() if at in kept or at in due}
            self._learners = {}

            def learn(at: int) -> dict[str, Shard]:
                learner = learners.pop(at, None) or ShardLearner(background, epoch.read)
                if at in kept:
                    learners[at] = learner
                return learner.update(digests[at], groups[at], negatives, background)

            shards.update(zip([digests[at] for at in due], each(learn, due), strict=True))
            self._learners = {at: learners[at] for at in kept}
        else:
            spaces = earlier.spaces
        self._learners = {at: one for at, one in self._learners.items() if groups[at]}
        epoch.unread.clear()
        current = [shards[one] for one in digests if shards[one]]
        known = earlier.originals if earlier else self._originals
        self._originals = known.updated(snapshot.authors, snapshot.strangers)
        version = f"{digest(digests, [one.digest for one in snapshot.strangers]) % 2**64:016x}"
        views = {view: tuple(one[view] for one in current) for view in VIEWS}
        choice = self._cohort.choose(snapshot.cohort)
        revision = f"{version}-{digest([one.key for one in choice]):x}"
        detector = Detector(version, revision, spaces, self._originals, views)
        return self._calibrate(detector, choice, earlier)

    def _calibrate(self, detector: Detector, choice: Choice, earlier: Detector | None) -> Detector:
        """Calibrates a new detector's views, or leaves that to it. It may return `earlier`."""
        used = earlier.calibrated_views if earlier else set()
        due = set(VIEWS) if self._live else used | {PLAIN}
        calibrated = partial(self._cohort.calibrated, spaces=detector.spaces, wanted=choice)
        if earlier and earlier.revision == detector.revision and due <= used:
            detector = earlier
        else:
            detector.views.update(calibrated({v: detector.views[v] for v in VIEWS if v in due}))
        detector.deferred.update(dict.fromkeys(VIEWS.keys() - due, calibrated))
        return detector

    def _reset(self, epoch: FrozenEpoch | None) -> None:
        self._epoch = epoch.digest if epoch else None
        self._cohort = CohortScorer(epoch.shards if epoch else 1)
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
            self._reset(epoch)
            self._offered = {one.digest for one in members}
            self._background_learner = BackgroundLearner(
                epoch.vectorisers, self._half_life, epoch.background, epoch.read(members)
            )
        if not self._background or members != self._members:
            self._background, self._members = self._background_learner.publish(members), members
        return self._background, [*others.values()]
