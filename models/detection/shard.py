"""The fitted models for a group of watched authors.

A long watchlist is split into panels that share the background, so that a change refits only one.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from samehand.models.compiled import Floats, Indices
from samehand.models.detection.calibration import Calibration
from samehand.models.detection.held_out import HeldOutScores
from samehand.models.detection.score_norm import Layout
from samehand.models.features import Vocabulary
from samehand.models.scorers.prefilter import Prefilter
from samehand.models.scorers.vectors import Vectors, Weights


@dataclass(frozen=True)
class Shard:
    authors: tuple[str, ...]
    writers: Indices  # of each class: the authors, then background accounts
    layout: Layout
    vocabulary: Vocabulary
    linear: Weights
    naive_bayes: Weights
    usual_values: Floats  # each column's mean over the background's windows
    usual_rates: Floats  # the share of the background's posts that show each column
    prefilter: Prefilter
    strangers: HeldOutScores  # known accounts, each scored by a model that never saw it
    borrowed: HeldOutScores  # the same for live accounts that stood in for background
    aliases: HeldOutScores  # authors' latest posts, scored by a model that never saw those
    cohort: HeldOutScores
    calibrations: dict[int, Calibration] = field(default_factory=dict)  # by language

    def scores(self, vectors: Vectors, writers: Indices) -> Floats:
        scores = np.hstack([vectors @ self.linear, vectors @ self.naive_bayes])
        for row, writer in enumerate(writers.tolist()):
            if writer in self.classes:
                self.layout.hide(scores[row : row + 1], self.classes[writer])
        return scores

    def calibrated(self, cohort: HeldOutScores) -> "Shard":
        known = np.append(self.strangers.writers, self.borrowed.writers)
        live = HeldOutScores.joined([self.borrowed, cohort[~np.isin(cohort.writers, known)]])
        everyone = HeldOutScores.joined([self.strangers, live])
        calibrations = {}
        for language in np.unique(everyone.languages).tolist():
            parts = (one[one.languages == language] for one in (self.strangers, live, self.aliases))
            if calibration := Calibration.fit(self.layout, self.classes, *parts):
                calibrations[language] = calibration
        prefilter = self.prefilter.calibrated(everyone)
        return replace(self, cohort=cohort, calibrations=calibrations, prefilter=prefilter)

    @cached_property
    def classes(self) -> dict[int, int]:
        return {writer: class_ for class_, writer in enumerate(self.writers.tolist())}
