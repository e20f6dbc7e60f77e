"""Keeps the scorers in step with the writers' posts, and publishes them as shards."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samehand.models import params
from samehand.models.class_posts import ClassPosts
from samehand.models.compiled import CACHE_LINE, Flags, Floats, Indices
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.contamination import find_aliases
from samehand.models.detection.held_out import HeldOutScores
from samehand.models.detection.score_norm import Layout
from samehand.models.detection.shard import Shard, ShardWeights
from samehand.models.detection.views import PLAIN, VIEWS, calibrating, weights_of
from samehand.models.features import FeatureSpace
from samehand.models.parallel import by_key, each, together
from samehand.models.scorers.base import Scorer, Solution
from samehand.models.scorers.dual import DualSolution
from samehand.models.scorers.fusion import FUSED, PREFILTER, Member
from samehand.models.scorers.gram import in_order
from samehand.models.scorers.prefilter import Prefilter
from samehand.models.scorers.vectors import Vectors, Weights
from samehand.models.training.class_samples import ClassSamples, Stretches
from samehand.models.training.epoch import Vectorisers
from samehand.models.training.siblings import find_siblings
from samehand.models.training.vectorisers import Vectoriser

Reader = Callable[[Sequence[ClassPosts]], list[ClassSamples]]
_HeldOut = tuple[HeldOutScores, HeldOutScores, HeldOutScores]


class _Key(NamedTuple):
    """Names a scorer, and the view whose windows it learns."""

    view: str
    name: str


_PREFILTER = _Key(PLAIN, "prefilter")


def _fused(view: str) -> list[_Key]:
    """The scorers whose fused score is the view's. The first has every class."""
    return [_Key(weights_of(view), name) for name in FUSED]


def _users(key: _Key) -> list[str]:
    """The views whose held-out stretches a scorer scores."""
    return [view for view in VIEWS if key in (_PREFILTER, *_fused(view))]


class _Class(NamedTuple):
    """What is kept of a learned writer."""

    labels: Indices  # each held-out stretch's writer, calibration length, size and language
    views: NDArray[np.str_]  # each stretch's
    language: int
    seen: int  # the windows before the writer's latest posts
    latest: Flags  # which stretches lie in those posts
    windows: dict[_Key, Vectors]
    stretches: dict[_Key, Vectors]  # those of the scorer's users


class _Scorers:
    """Every scorer, taught the same writers, who are known by their digests."""

    def __init__(
        self, vectorisers: Vectorisers, half_life: float, background: "_Scorers | None"
    ) -> None:
        self.vectorisers, self.half_life = vectorisers, half_life
        self.members: dict[_Key, tuple[Member, Vectoriser]] = {
            _Key(view, name): (member, style)
            for view, style in vectorisers.styles.items()
            for name, member in FUSED.items()
        }
        self.members[_PREFILTER] = PREFILTER, vectorisers.counts
        self.scorers: dict[_Key, Scorer] = {
            key: member.make(
                min(vectoriser.width, member.features),
                half_life,
                background=background and background.scorers[key],
            )
            for key, (member, vectoriser) in self.members.items()
        }
        self.classes: dict[int, _Class] = {}

    def learn(self, groups: Sequence[ClassSamples], ranks: Mapping[int, int]) -> None:
        """Teaches new classes to the scorers that have room for background accounts of `ranks`."""
        writers = chain(*(group.writers for group in groups))
        for writer, class_ in zip(writers, chain(*each(self._classes, groups)), strict=True):
            digest = writer.source.digest
            self.classes[digest] = class_
            for key, (member, _) in self.members.items():
                self.scorers[key].track(class_.stretches[key], digest)
                if ranks.get(digest, 0) < member.background:
                    self.scorers[key].learn_many(class_.windows[key], digest, writer.times)

    def _classes(self, group: ClassSamples) -> list[_Class]:
        every, plans = group.stretches(), {}
        for view, last_ranks in self.vectorisers.last_ranks.items():
            plan = every.only(every.ranks <= np.take(last_ranks, every.length_indices))
            texts = group.in_view(view).texts
            plans[view] = plan.only(calibrating(view, texts, plan.starts, plan.ends))
        made: dict[int, list[tuple[Vectors, Vectors]]] = {}
        for key, (_, vectoriser) in self.members.items():
            if id(vectoriser) not in made:
                made[id(vectoriser)] = _vectors(vectoriser, key, group, plans)
        vectors = {key: made[id(vectoriser)] for key, (_, vectoriser) in self.members.items()}

        held = Stretches._make(map(np.concatenate, zip(*plans.values(), strict=True)))
        views = np.repeat([*plans], [len(plan.owners) for plan in plans.values()])
        classes = []
        for at, (writer, first) in enumerate(zip(group.writers, group.bounds, strict=False)):
            own, windows = held.only(rows := held.owners == at), writer.windows
            labels = np.empty((len(own.owners), 4), np.intp)
            labels[:] = writer.source.writer, 0, 0, writer.language
            labels[:, 1], labels[:, 2] = own.length_indices, own.ends - own.starts
            seen = int(windows.searchsorted(windows[-1] - WINDOW, "right")) - 1
            latest = (own.starts >= first + windows[seen]) & (seen > 0)
            learned, tracked = ({key: one[at][k] for key, one in vectors.items()} for k in (0, 1))
            classes.append(
                _Class(labels, views[rows], writer.language, seen, latest, learned, tracked)
            )
        return classes

    def forget(self, digest: int) -> None:
        del self.classes[digest]
        for scorer in self.scorers.values():
            scorer.forget(digest)


def _vectors(
    vectoriser: Vectoriser, key: _Key, group: ClassSamples, plans: dict[str, Stretches]
) -> list[tuple[Vectors, Vectors]]:
    """Each writer's windows, which a scorer learns, and stretches, which it scores view by view."""
    plan, writers = plans[key.view], np.arange(len(group.writers) + 1)
    windows, own = vectoriser.samples(group.in_view(key.view), plan.starts, plan.ends)
    stretches = [_split(own, plan.owners.searchsorted(writers))]
    for view in _users(key)[1:]:
        if len((plan := plans[view]).owners):
            used = np.unique(np.concatenate([*map(np.arange, plan.starts, plan.ends)]))
            texts, runs = group.in_view(view).texts.take(used), (plan.starts, plan.ends)
            vectors = vectoriser.vectors(texts, *used.searchsorted(runs))
            stretches.append(_split(vectors, plan.owners.searchsorted(writers)))
    # Joining copies, so that a writer's memory is freed without the rest of the group's.
    by_writer = zip(_split(windows, group.window_bounds), *stretches, strict=True)
    return [(Vectors.joined([own]), Vectors.joined(rest)) for own, *rest in by_writer]


def _split(vectors: Vectors, bounds: Indices) -> list[Vectors]:
    ordered = in_order(vectors)
    return [ordered.rows(start, end) for start, end in pairwise(bounds.tolist())]


class _Columns(NamedTuple):
    """Some writers' scores for the background's classes."""

    stretches: dict[_Key, Floats]
    windows: Floats  # each writer's mean, by the first scorer


@dataclass(frozen=True)
class Background:
    """The models of the strangers that all shards share, as they now stand."""

    learner: _Scorers
    members: Sequence[ClassPosts]
    gone: Collection[int]  # learned, but since changed or removed
    weights: dict[_Key, Weights]
    held_out: _Columns
    siblings: Indices  # each member's group of accounts by one writer, or -1

    @cached_property
    def spaces(self) -> dict[str, FeatureSpace]:
        """Each view's features. Every account has an equal part in their usual values."""
        spaces = {}
        for view, style in self.learner.vectorisers.styles.items():
            usual, key = np.zeros(style.width, np.float32), _fused(view)[0]
            for member in self.members:
                windows = self.learner.classes[member.digest].windows[key]
                shares = np.full(len(windows), 1 / len(windows) / len(self.members), np.float32)
                usual += windows.total(shares, len(usual))
            rates = style.usual_rates.astype(np.float32)
            spaces[view] = FeatureSpace(style.lexicon, style.vocabulary, usual, rates)
        return {view: spaces[weights_of(view)] for view in VIEWS}

    def scores(self, writer: _Class) -> _Columns:
        """Scores a writer who is not one of the members."""
        stretches = {key: writer.stretches[key] @ one for key, one in self.weights.items()}
        first = _fused(PLAIN)[0]
        return _Columns(stretches, (writer.windows[first] @ self.weights[first]).mean(0)[None])


class BackgroundLearner:
    """Learns the epoch's strangers once. One whose posts then change is left out exactly."""

    def __init__(
        self,
        vectorisers: Vectorisers,
        half_life: float,
        order: Sequence[int],
        groups: Sequence[ClassSamples],
    ) -> None:
        self._scorers = _Scorers(vectorisers, half_life, None)
        self._ranks = {digest: rank for rank, digest in enumerate(order)}
        self._scorers.learn(groups, self._ranks)
        each(lambda scorer: scorer.finish(), self._scorers.scorers.values())

    def publish(self, strangers: Sequence[ClassPosts]) -> Background:
        """Returns the models of those of the strangers that it learned."""
        learner = self._scorers
        members = [one for one in strangers if one.digest in learner.classes]
        digests = [one.digest for one in members]
        gone = learner.classes.keys() - digests

        def solve(key: _Key) -> Solution:
            most = learner.members[key][0].references
            classes = [one for one in digests if self._ranks[one] < most]
            return learner.scorers[key].solve(classes, digests).without(gone)

        solutions = by_key(learner.scorers, solve)
        weights = by_key(solutions, lambda key: Weights.quantised(solutions[key].weights()))
        stretches = by_key(solutions, lambda key: solutions[key].held_out({}))
        first = solutions[_fused(PLAIN)[0]]
        assert isinstance(first, DualSolution), "the first scorer must be the ridge"
        held_out = _Columns(stretches, first.sample_scores())
        siblings = find_siblings(first, np.array([learner.classes[d].language for d in digests]))
        return Background(learner, members, gone, weights, held_out, siblings)


class ShardLearner:
    """Learns some authors in place, and the strangers who are newer than the epoch as negatives."""

    def __init__(self, background: Background, read: Reader) -> None:
        shared = background.learner
        self._learner = _Scorers(shared.vectorisers, shared.half_life, shared)
        self._read, self._background = read, background
        self._columns: dict[int, _Columns] = {}

    def update(
        self,
        digest: int,
        authors: Sequence[ClassPosts],
        negatives: Sequence[ClassPosts],
        background: Background,
    ) -> dict[str, Shard]:
        """Learns what changed, and returns each view's shard, uncalibrated.

        There are none if no author has words of their own.
        """
        learner, known = self._learner, self._learner.classes
        for gone in known.keys() - {one.digest for one in (*authors, *negatives)}:
            learner.forget(gone)
        for group in (authors, negatives):
            learner.learn(self._read([one for one in group if one.digest not in known]), {})
        old = self._columns if background.weights is self._background.weights else {}
        new = {digest: one for digest, one in known.items() if digest not in old}
        self._columns = {digest: one for digest, one in old.items() if digest in known}
        self._columns.update(zip(new, each(background.scores, new.values()), strict=True))
        self._background = background
        if not (authors := [one for one in authors if one.digest in known]):
            return {}
        negatives = [one for one in negatives if one.digest in known]
        fit = _ShardFit(learner, background, authors, negatives, self._columns)
        return fit.shards(digest)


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
        self._counts, self._shared = learner.vectorisers.counts, background.weights
        self._watched = watched = len(authors)
        self._writers = [*authors, *background.members, *negatives]
        digests = [one.digest for one in self._writers]
        learned = background.learner.classes | learner.classes
        self._classes = {one: learned[one] for one in digests}
        ours, others = ([columns[one.digest] for one in part] for part in (authors, negatives))
        self._columns = [*ours, background.held_out, *others]
        solved = by_key(
            learner.scorers, lambda k: learner.scorers[k].solve(digests[:watched], digests)
        )
        means = solved[_fused(PLAIN)[0]].without(background.gone).sample_scores()
        means = np.hstack([means, np.vstack([one.windows for one in self._columns])])
        unlearned, self._doubtful = find_aliases(means, [one.role for one in self._writers])
        excluded = {*background.gone, *compress(digests, unlearned)}
        self._solutions = {key: one.without(excluded) for key, one in solved.items()}
        kept = np.flatnonzero(~unlearned[watched:][: len(background.members)])
        self._with_class = np.append(np.arange(watched), watched + kept)
        self._siblings = np.append(np.full(watched, -1), background.siblings[kept])
        self._references = {key: kept[kept < one.classes] for key, one in self._shared.items()}
        # The prefilter's rows are whole cache lines.
        width = max(watched + -watched % CACHE_LINE, params.PREFILTER_CLASSES)
        self._references[_PREFILTER] = self._references[_PREFILTER][: width - watched]

    def shards(self, digest: int) -> dict[str, Shard]:
        watched, references = self._watched, self._references
        widths = {key.name: watched + len(references[key]) for key in _fused(PLAIN)}
        layout = Layout(watched, widths, {name: one.weight for name, one in FUSED.items()})
        fused = [key for key in self._solutions if key != _PREFILTER]
        weights, quantised = together(lambda: by_key(fused, self._weights), self._prefilter)
        prefilter, scales = quantised
        return {
            view: Shard(
                digest,
                tuple(one.name for one in self._writers[:watched]),
                tuple(one.language for one in self._classes.values())[:watched],
                np.array([self._writers[at].writer for at in self._with_class]),
                self._siblings,
                layout,
                {key.name: weights[key] for key in _fused(view)},
                prefilter,
                *held_out,
                cohort=held_out[0][np.empty(0, np.intp)],
            )
            for view, held_out in self._held_out(layout, scales)
        }

    def _weights(self, key: _Key) -> ShardWeights:
        own = Weights.quantised(self._solutions[key].weights())
        return ShardWeights(own, self._shared[key], self._references[key])

    def _held_out(self, layout: Layout, scales: Floats) -> Iterator[tuple[str, _HeldOut]]:
        """Each writer's stretches as a known or live stranger's, and authors' last as aliases'."""
        classes = self._classes.values()
        labels = np.vstack([one.labels for one in classes])
        views = np.concatenate([one.views for one in classes])
        owners = np.arange(len(classes)).repeat([len(one.labels) for one in classes])
        class_of = np.full(len(classes), -1)
        class_of[self._with_class] = np.arange(len(self._with_class))
        latest = np.concatenate([one.latest for one in classes]) & (owners < self._watched)
        doubtful = self._doubtful[owners]
        authors = islice(self._classes.items(), self._watched)
        seen: dict[Hashable, int] = {digest: one.seen for digest, one in authors if one.seen > 0}
        unseen = by_key(self._solutions, lambda key: self._scores(key, {}))
        partly = by_key(unseen.keys() - {_PREFILTER}, lambda key: self._scores(key, seen))

        def chosen(scores: dict[_Key, Floats], view: str, rows: Flags) -> HeldOutScores:
            rows = rows & (views == view)
            picks = {key: rows[np.isin(views, _users(key))] for key in _fused(view)}
            fused = np.hstack([scores[key][own] for key, own in picks.items()])
            if scores is unseen:
                layout.hide(fused, class_of[owners[rows]])
            return HeldOutScores.of(labels[rows], fused, unseen[_PREFILTER][rows] * scales)

        for view in VIEWS:
            strangers = chosen(unseen, view, ~doubtful), chosen(unseen, view, doubtful)
            yield view, (*strangers, chosen(partly, view, latest))

    def _scores(self, key: _Key, seen: dict[Hashable, int]) -> Floats:
        """One scorer's held-out scores for the authors and then the background."""
        theirs = np.vstack([one.stretches[key] for one in self._columns])
        return np.hstack([self._solutions[key].held_out(seen), theirs[:, self._references[key]]])

    def _prefilter(self) -> tuple[Prefilter, Floats]:
        """The prefilter, without thresholds, and the factor by which each class's scores grew."""
        shared, ours = self._shared[_PREFILTER], self._solutions[_PREFILTER].weights()
        theirs = shared.rows[:, self._references[_PREFILTER]] * shared.scales[:, None]
        rows, scales = self._counts.quantised(np.hstack([ours, theirs]))
        blank = np.zeros((WINDOW, 2, rows.shape[1]), np.float32)
        return Prefilter(self._watched, rows, blank, blank[:, 0]), scales
