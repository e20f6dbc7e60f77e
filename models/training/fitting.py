"""Fits one panel, and the probes that calibrate it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from samehand.models import params
from samehand.models.compiled import Flags, Floats, Indices
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.contamination import find_aliases
from samehand.models.detection.held_out import (
    CALIBRATION_LENGTHS,
    HeldOutScores,
    reaches,
    writer_id,
)
from samehand.models.detection.score_norm import Layout
from samehand.models.detection.shard import Shard
from samehand.models.scorers.vectors import Vectors, Weights
from samehand.models.text.lexicon import Lexicon
from samehand.models.training.class_samples import ClassSamples
from samehand.models.training.prefilter_fitting import PrefilterFit
from samehand.models.training.profiles import Profiles

_HELD_OUT = (200, 200, 250, 700, 120)  # at each anchor
_WRITERS_AT_ONCE = 32


def fit_shard(
    authors: Sequence[ClassSamples],
    background: Sequence[ClassSamples],
    lexicon: Lexicon,
    half_life: float,
) -> Shard:
    """The panel is yet to be calibrated."""
    return _Fit([*authors, *background], len(authors), lexicon, half_life).shard()


class _Fit:
    def __init__(
        self, writers: list[ClassSamples], watched: int, lexicon: Lexicon, half_life: float
    ) -> None:
        self._writers, self._watched = writers, watched
        self._profiles = profiles = Profiles(writers, lexicon, half_life)
        self._aliases = self._drop_suspects()
        learned = cast(list[int], profiles.ridge.classes)
        self._classes = {writer: class_ for class_, writer in enumerate(learned)}
        # The cheaper models need only enough background classes to standardise over.
        narrow = min(max(-(-watched // 64) * 64, 128), len(self._classes))
        widths = {"linear": len(self._classes), "naive_bayes": narrow}
        self._layout = Layout(watched, widths, params.FUSION_WEIGHTS)
        self._naive_bayes = Weights.quantised(profiles.bayes.weights(narrow))
        prefiltered = {at: writers[at] for at in [*self._classes][:narrow]}
        self._prefilter = PrefilterFit(prefiltered, lexicon, half_life)

    def shard(self) -> Shard:
        plans = _plan_held_out([len(writer.texts) for writer in self._writers])
        known = [at for at, plan in enumerate(plans) if plan.size and not self._aliases[at]]
        pairs = [
            pair
            for first in range(0, len(known), _WRITERS_AT_ONCE)
            for pair in self._score_held_out(
                {at: plans[at] for at in known[first:][:_WRITERS_AT_ONCE]}
            )
        ]
        strangers, aliases = (HeldOutScores.joined(parts) for parts in zip(*pairs, strict=True))
        live = [writer_id(writer.name) for writer in self._writers if writer.role == "cohort"]
        borrowed, usual = np.isin(strangers.writers, live), self._usual()
        self._profiles.posts.clear()
        return Shard(
            tuple(writer.name for writer in self._writers[: self._watched]),
            np.array([writer_id(self._writers[at].name) for at in self._classes]),
            self._layout,
            self._profiles.vocabulary,
            Weights.quantised(self._profiles.ridge.weights(self._layout.classes)),
            self._naive_bayes,
            usual[0],
            usual[1],
            self._prefilter.prefilter(self._watched),
            strangers[~borrowed],
            strangers[borrowed],
            aliases,
            strangers[:0],
        )

    def _drop_suspects(self) -> Flags:
        """Unlearns the background accounts that seem to be a watched author."""
        profiles = self._profiles
        scores = np.stack([*map(profiles.ridge.held_out_scores, range(len(self._writers)))])
        found = find_aliases(scores, [writer.role for writer in self._writers])
        for at in np.flatnonzero(found.unlearned).tolist():
            profiles.forget(at)
        return found.aliases

    def _usual(self) -> Floats:
        """Each column's mean value and share of posts, with every background account equal."""
        profiles, width = self._profiles, len(self._profiles.vocabulary)
        usual, background = np.zeros((2, width), np.float32), [*self._classes][self._watched :]
        for at in background:
            windows = profiles.windows[at]
            usual[0] += windows.total(np.full(len(windows), 1 / len(windows), np.float32), width)
            usual[1] += profiles.posts[at].shares(width)
        return usual / np.float32(max(len(background), 1))

    def _score_held_out(
        self, plans: dict[int, Indices]
    ) -> Iterator[tuple[HeldOutScores, HeldOutScores]]:
        """Each writer's stretches as a stranger's, and an author's last as an alias's."""
        pool, ridge = self._profiles.vocabulary.pool, self._profiles.ridge
        vectors = [pool(self._profiles.posts[at], *plan[1:]) for at, plan in plans.items()]
        splits = np.cumsum([len(part) for part in vectors])[:-1]
        similar = np.split(ridge.similarities(Vectors.joined(vectors)), splits)
        for (at, plan), own, like in zip(plans.items(), vectors, similar, strict=True):
            writer, bayes, (length_indices, starts, ends) = (
                self._writers[at],
                own @ self._naive_bayes,
                plan,
            )
            scores = np.hstack([ridge.scores_without(like, at, slice(None)), bayes])
            if at in self._classes:
                self._layout.hide(scores, self._classes[at])
            held_out = HeldOutScores(
                np.full(len(length_indices), writer_id(writer.name)),
                length_indices,
                ends - starts,
                np.full(len(length_indices), writer.language),
                scores,
                self._prefilter.held_out(at, writer, starts, ends),
            )
            first = int(writer.windows.searchsorted(writer.windows[-1] - WINDOW, "right")) - 1
            if at >= self._watched or first < 1:
                yield held_out, held_out[:0]
                continue
            bayes[:, at] = self._profiles.bayes.score_without(own, at, slice(first, None))
            scores = np.hstack([ridge.scores_without(like, at, slice(first, None)), bayes])
            yield held_out, replace(held_out, scores=scores)[starts >= writer.windows[first]]


def _plan_held_out(sizes: list[int]) -> list[Indices]:
    """The anchors, starts and ends of each writer's probes.

    Every writer gives its latest stretch before any gives another, and stretches never overlap.
    """
    plans: list[list[tuple[int, int, int]]] = [[] for _ in sizes]
    for length_index, (size, most) in enumerate(zip(CALIBRATION_LENGTHS, _HELD_OUT, strict=True)):
        stretches = [
            (writer, end)
            for back in range(10)
            for writer, posts in enumerate(sizes)
            if reaches(end := posts - back * max(size, min(WINDOW, posts // 4)), length_index)
        ]
        for writer, end in stretches[:most]:
            plans[writer].append((length_index, max(end - size, 0), end))
    return [np.array(plan, np.intp).T.copy() for plan in plans]
