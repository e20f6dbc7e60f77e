"""Keeps the scorers in step with the writers' posts, and publishes them as shards."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from samehand.models import params
from samehand.models.class_posts import ClassPosts
from samehand.models.compiled import CACHE_LINE, Flags, Floats, Indices
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.contamination import find_aliases
from samehand.models.detection.held_out import HeldOutScores
from samehand.models.detection.score_norm import Layout
from samehand.models.detection.shard import Shard
from samehand.models.scorers.base import Scorer
from samehand.models.scorers.fusion import FUSED, PREFILTER, Member
from samehand.models.scorers.prefilter import Prefilter
from samehand.models.scorers.vectors import Vectors, Weights
from samehand.models.training.class_samples import ClassSamples
from samehand.models.training.epoch import Views
from samehand.models.training.views import View

Reader = Callable[[Sequence[ClassPosts]], list[ClassSamples]]

_PREFILTER = "prefilter"


class _Class(NamedTuple):
    """What is kept of a learned writer."""

    labels: Indices  # each held-out stretch's writer, calibration length, size and language
    language: int
    seen: int  # the windows before the writer's latest posts
    latest: Flags  # which stretches lie in those posts
    windows: Vectors
    stretches: dict[str, Vectors]  # by scorer


class _Scorers:
    """Every scorer, taught the same writers, who are known by their digests."""

    def __init__(self, views: Views, half_life: float, background: "_Scorers | None") -> None:
        self.views, self.half_life = views, half_life
        self.members: dict[str, tuple[Member, View]] = {
            **{name: (member, views.style) for name, member in FUSED.items()},
            _PREFILTER: (PREFILTER, views.counts),
        }
        self.scorers: dict[str, Scorer] = {
            name: member.make(
                min(view.width, member.features),
                half_life,
                background=background and background.scorers[name],
            )
            for name, (member, view) in self.members.items()
        }
        self.classes: dict[int, _Class] = {}

    def learn(self, writer: ClassSamples, rank: int = 0) -> None:
        """Teaches a new class to the scorers that have room for a background account of `rank`."""
        key, last_ranks = writer.source.digest, self.views.last_ranks
        plan = [one[1:] for one in writer.stretches() if one[0] <= last_ranks[one[1]]]
        length_indices, starts, ends = np.array(plan, np.intp).reshape(-1, 3).T
        views = {id(view): view for _, view in self.members.values()}
        vectors = {
            at: [one.compact() for one in view.vectors(writer, starts, ends)]
            for at, view in views.items()
        }
        for name, (member, view) in self.members.items():
            windows, stretches = vectors[id(view)]
            self.scorers[name].track(stretches, key)
            if rank < member.background:
                self.scorers[name].learn_many(windows, key, writer.times)
        labels = writer.source.writer, length_indices, ends - starts, writer.language
        seen = int(writer.windows.searchsorted(writer.windows[-1] - WINDOW, "right")) - 1
        self.classes[key] = _Class(
            np.stack(np.broadcast_arrays(*labels), axis=1),
            writer.language,
            seen,
            (starts >= writer.windows[seen]) & (seen > 0),
            vectors[id(self.views.style)][0],
            {name: vectors[id(view)][1] for name, (_, view) in self.members.items()},
        )

    def forget(self, key: int) -> None:
        del self.classes[key]
        for scorer in self.scorers.values():
            scorer.forget(key)


class _Columns(NamedTuple):
    """Some writers' scores for the background's classes."""

    stretches: dict[str, Floats]  # by scorer
    windows: Floats  # each writer's mean, by the first scorer


@dataclass(frozen=True)
class Background:
    """The models of the strangers that all shards share, as they now stand."""

    learner: _Scorers
    members: Sequence[ClassPosts]
    gone: Collection[int]  # learned, but since changed or removed
    weights: dict[str, Weights]
    held_out: _Columns

    @cached_property
    def usual_values(self) -> Floats:
        """Each column's mean value, with every account equal."""
        usual = np.zeros(self.learner.views.style.width, np.float32)
        for member in self.members:
            windows = self.learner.classes[member.digest].windows
            shares = np.full(len(windows), 1 / len(windows) / len(self.members), np.float32)
            usual += windows.total(shares, len(usual))
        return usual

    def scores(self, writer: _Class) -> _Columns:
        """Scores a writer who is not one of the members."""
        stretches = {name: writer.stretches[name] @ one for name, one in self.weights.items()}
        return _Columns(stretches, (writer.windows @ self.weights[next(iter(FUSED))]).mean(0)[None])


class BackgroundLearner:
    """Learns the epoch's strangers once. One whose posts then change is left out exactly."""

    def __init__(
        self, views: Views, half_life: float, order: Sequence[int], writers: Sequence[ClassSamples]
    ) -> None:
        self._scorers = _Scorers(views, half_life, None)
        self._ranks = {key: rank for rank, key in enumerate(order)}
        for writer in writers:
            self._scorers.learn(writer, self._ranks[writer.source.digest])
        for scorer in self._scorers.scorers.values():
            scorer.finish()

    def publish(self, strangers: Sequence[ClassPosts]) -> Background:
        """Returns the models of those of the strangers that it learned."""
        learner = self._scorers
        members = [one for one in strangers if one.digest in learner.classes]
        keys = [one.digest for one in members]
        gone, solutions = learner.classes.keys() - keys, {}
        for name, (member, _) in learner.members.items():
            classes = [key for key in keys if self._ranks[key] < member.references]
            solutions[name] = learner.scorers[name].solve(classes, keys).without(gone)
        weights = {name: Weights.quantised(one.weights()) for name, one in solutions.items()}
        stretches = {name: one.held_out({}) for name, one in solutions.items()}
        held_out = _Columns(stretches, solutions[next(iter(FUSED))].sample_scores())
        return Background(learner, members, gone, weights, held_out)


class ShardLearner:
    """Learns some authors in place, and the strangers who are newer than the epoch as negatives."""

    def __init__(self, background: Background, read: Reader) -> None:
        shared = background.learner
        self._learner = _Scorers(shared.views, shared.half_life, shared)
        self._read, self._background = read, background
        self._columns: dict[int, _Columns] = {}

    def update(
        self,
        digest: int,
        authors: Sequence[ClassPosts],
        negatives: Sequence[ClassPosts],
        background: Background,
    ) -> Shard | None:
        """Learns what changed, and returns the shard, uncalibrated, if any author has own words."""
        learner, known = self._learner, self._learner.classes
        for key in known.keys() - {one.digest for one in (*authors, *negatives)}:
            learner.forget(key)
        for group in (authors, negatives):
            for writer in self._read([one for one in group if one.digest not in known]):
                learner.learn(writer)
        old = self._columns if background.weights is self._background.weights else {}
        self._columns = {key: old.get(key) or background.scores(known[key]) for key in known}
        self._background = background
        if not (authors := [one for one in authors if one.digest in known]):
            return None
        negatives = [one for one in negatives if one.digest in known]
        return _ShardFit(learner, background, authors, negatives, self._columns).shard(digest)


class _ShardFit:
    """Solves a shard's scorers, without the strangers who seem to be one of its authors."""

    def __init__(
        self,
        learner: _Scorers,
        background: Background,
        authors: list[ClassPosts],
        negatives: list[ClassPosts],
        columns: dict[int, _Columns],
    ) -> None:
        self._counts, self._shared = learner.views.counts, background.weights
        self._watched = watched = len(authors)
        self._writers = [*authors, *background.members, *negatives]
        keys, learned = (
            [one.digest for one in self._writers],
            background.learner.classes | learner.classes,
        )
        self._classes = {key: learned[key] for key in keys}
        ours, others = ([columns[one.digest] for one in part] for part in (authors, negatives))
        self._columns = [*ours, background.held_out, *others]
        solved = {name: one.solve(keys[:watched], keys) for name, one in learner.scorers.items()}
        means = solved[next(iter(FUSED))].without(background.gone).sample_scores()
        means = np.hstack([means, np.vstack([one.windows for one in self._columns])])
        unlearned, self._suspected = find_aliases(means, [one.role for one in self._writers])
        excluded = {*background.gone, *compress(keys, unlearned)}
        self._solutions = {name: one.without(excluded) for name, one in solved.items()}
        kept = np.flatnonzero(~unlearned[watched:][: len(background.members)])
        self._with_class = np.append(np.arange(watched), watched + kept)
        self._references = {name: kept[kept < one.classes] for name, one in self._shared.items()}
        # The prefilter's rows are whole cache lines.
        width = max(watched + -watched % CACHE_LINE, params.PREFILTER_CLASSES)
        self._references[_PREFILTER] = self._references[_PREFILTER][: width - watched]

    def shard(self, digest: int) -> Shard:
        watched, references = self._watched, self._references
        widths = {name: watched + len(references[name]) for name in FUSED}
        layout = Layout(watched, widths, {name: one.weight for name, one in FUSED.items()})
        weights = {
            name: self._shared[name].after(self._solutions[name].weights(), references[name])
            for name in FUSED
        }
        prefilter, scales = self._prefilter()
        strangers, borrowed, aliases = self._held_out(
            layout, self._scores([_PREFILTER], {}) * scales
        )
        return Shard(
            digest,
            tuple(one.name for one in self._writers[:watched]),
            tuple(one.language for one in self._classes.values())[:watched],
            np.array([self._writers[at].writer for at in self._with_class]),
            layout,
            weights,
            prefilter,
            strangers,
            borrowed,
            aliases,
            strangers[np.empty(0, np.intp)],
        )

    def _held_out(self, layout: Layout, prefiltered: Floats) -> tuple[HeldOutScores, ...]:
        """Each writer's stretches as a known or live stranger's, and authors' last as aliases'."""
        classes = self._classes.values()
        labels = np.vstack([one.labels for one in classes])
        owners = np.arange(len(classes)).repeat([len(one.labels) for one in classes])
        class_of = np.full(len(classes), -1)
        class_of[self._with_class] = np.arange(len(self._with_class))
        unseen = HeldOutScores.of(labels, self._scores(FUSED, {}), prefiltered)
        layout.hide(unseen.scores, class_of[owners])
        authors = islice(self._classes.items(), self._watched)
        seen: dict[Hashable, int] = {key: one.seen for key, one in authors if one.seen > 0}
        aliases = HeldOutScores.of(labels, self._scores(FUSED, seen), prefiltered)
        latest = np.concatenate([one.latest for one in classes]) & (owners < self._watched)
        live = np.array([one.role == "cohort" for one in self._writers])[owners]
        trusted = ~self._suspected[owners]
        return unseen[trusted & ~live], unseen[trusted & live], aliases[trusted & latest]

    def _scores(self, scorers: Iterable[str], seen: dict[Hashable, int]) -> Floats:
        """The held-out stretches' scores for the authors and the background, scorer by scorer."""
        parts: list[Floats] = []
        for name in scorers:
            theirs = np.vstack([one.stretches[name] for one in self._columns])
            parts += self._solutions[name].held_out(seen), theirs[:, self._references[name]]
        return np.hstack(parts)

    def _prefilter(self) -> tuple[Prefilter, Floats]:
        """The prefilter, without thresholds, and the factor by which each class's scores grew."""
        shared, ours = self._shared[_PREFILTER], self._solutions[_PREFILTER].weights()
        theirs = shared.rows[:, self._references[_PREFILTER]] * shared.scales[:, None]
        rows, scales = self._counts.quantised(np.hstack([ours, theirs]))
        blank = np.zeros((WINDOW, 2, rows.shape[1]), np.float32)
        return Prefilter(self._watched, rows, blank, blank[:, 0]), scales
