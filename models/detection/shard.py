"""The fitted models for a group of watched authors.

A long watchlist is split into shards that share the background, so that a change touches only one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Floats, Indices
from samehand.models.detection.calibration import MIN_STRANGERS, Calibration
from samehand.models.detection.held_out import HeldOutScores
from samehand.models.detection.score_norm import Layout
from samehand.models.detection.siblings import grouped
from samehand.models.scorers.prefilter import Prefilter
from samehand.models.scorers.vectors import BandedVectors, Vectors, Weights


class ShardWeights(NamedTuple):
    """One scorer's weights for a shard's classes."""

    authors: Weights
    background: Weights  # one table for all shards
    references: Indices  # those of the background's classes that this shard has


@dataclass(frozen=True)
class Shard:
    """Scores one view's vectors against some authors, and says how rare the scores are."""

    digest: int  # of all that it learned from
    authors: tuple[str, ...]
    languages: tuple[int, ...]  # of each author
    writers: Indices  # of each class: the authors, then background accounts
    siblings: Indices  # each class's group of accounts by one writer, or -1
    layout: Layout
    weights: dict[str, ShardWeights]  # by scorer
    prefilter: Prefilter
    strangers: HeldOutScores  # known accounts, each scored by a model that never saw it
    borrowed: HeldOutScores  # the same for learned accounts that may be aliases, as live ones may
    aliases: HeldOutScores  # authors' latest posts, scored by a model that never saw those
    cohort: HeldOutScores
    cohort_keys: tuple[int, ...] | None = None  # of each row's posts, once it is calibrated
    calibrations: dict[int, Calibration] = field(default_factory=dict)  # by language

    def __post_init__(self) -> None:
        # On a long watchlist these are a third of the model. Their spread dwarfs the rounding.
        for name in ("strangers", "borrowed", "aliases", "cohort"):
            object.__setattr__(self, name, getattr(self, name).halved())

    def background_scores(self, vectors: Vectors | BandedVectors) -> list[Floats]:
        """Returns each scorer's scores for the whole background, which all shards share."""
        return [vectors @ one.background for one in self.weights.values()]

    def scores(
        self, vectors: Vectors | BandedVectors, writers: Indices, shared: Sequence[Floats] = ()
    ) -> Floats:
        """Returns the raw scores of vectors by these writers, laid out as `layout` says.

        `shared` are their `background_scores`, if those are known.
        """
        parts: list[Floats] = []
        for one, theirs in zip(
            self.weights.values(), shared or self.background_scores(vectors), strict=True
        ):
            parts += vectors @ one.authors, theirs.take(one.references, axis=1)
        scores = np.hstack(parts)
        self.layout.hide(scores, np.array([self.classes.get(one, -1) for one in writers.tolist()]))
        return scores

    def calibrated(self, cohort: HeldOutScores, keys: tuple[int, ...]) -> "Shard":
        """Returns the shard with thresholds set from its held-out scores and the cohort's."""
        cohort = cohort.halved()
        unwatched = self.strangers, HeldOutScores.joined([self.borrowed, cohort])
        known, live = (grouped(one, self.layout, self.writers, self.siblings) for one in unwatched)
        stored = known, live, self.aliases
        # Without the full scores, which are large, and which the prefilter does not read.
        everyone = HeldOutScores.joined([replace(s, scores=s.scores[:, :0]) for s in stored[:2]])
        calibrations, (languages, rows) = {}, np.unique(everyone.languages, return_counts=True)
        full = [replace(one, prefiltered=one.prefiltered[:, :0]) for one in stored]
        for language in languages[rows >= MIN_STRANGERS].tolist():
            parts = (one[one.languages == language].widened() for one in full)
            if calibration := Calibration.fit(self.layout, self.classes, *parts):
                calibrations[language] = calibration
        # Aliases would take the places of the strangers whom the prefilter is meant to pass.
        aliases = [writer for one in calibrations.values() for writer in one.likely_aliases]
        everyone = everyone[~np.isin(everyone.writers, aliases)].widened()
        prefilter = self.prefilter.calibrated(everyone) if len(everyone) else self.prefilter
        return replace(
            self, cohort=cohort, cohort_keys=keys, calibrations=calibrations, prefilter=prefilter
        )

    @cached_property
    def classes(self) -> dict[int, int]:
        """The class of each writer that has one."""
        return {writer: class_ for class_, writer in enumerate(self.writers.tolist())}
