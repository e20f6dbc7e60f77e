"""The Weibull-calibrated SVM of Scheirer, Jain and Boult, for two classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import weibull_min
from sklearn.svm import SVC, OneClassSVM

from samehand.models.methods.base import Scores
from samehand.models.methods.rbf import decisions, kernel_sums

_TAIL = 1.5  # scores in a tail, for each support vector
_LEAST_INCLUSION = 0.001


@dataclass(frozen=True)
class Weibull:
    """The distribution of the lowest scores: how surely a score lies above them."""

    shape: float
    start: float
    scale: float

    @classmethod
    def of_lowest(cls, scores: Scores, support_vectors: int) -> Self:
        """Fit the lowest scores, taking more of them the more support vectors there are."""
        tail = np.sort(scores)[: max(int(_TAIL * support_vectors), 3)]
        if np.ptp(tail) < 1e-9:
            return cls(1, tail[0] - 1, 1)
        return cls(*weibull_min.fit(tail, floc=tail[0] - 1))

    def __call__(self, scores: Scores) -> Scores:
        """Return how surely each score lies above the lowest."""
        return np.asarray(weibull_min.cdf(scores, self.shape, self.start, self.scale))


class WeibullSvm:
    """Gives no probability to a point far from the positive class, whichever side it is on."""

    def fit(self, points: Scores, positive: NDArray[np.bool_]) -> Self:
        """Fit a one-class and a binary SVM, and a Weibull to each one's extreme scores."""
        self._one_class = OneClassSVM(nu=0.1, gamma="auto").fit(points[positive])
        inside = kernel_sums(self._one_class, points[positive])
        self._outermost = Weibull.of_lowest(np.log(inside), len(self._one_class.support_))
        self._binary = SVC(gamma="auto").fit(points, positive)
        margins = decisions(self._binary, points)
        negatives, positives = self._binary.n_support_
        self._match = Weibull.of_lowest(margins[positive], positives)
        self._non_match = Weibull.of_lowest(-margins[~positive], negatives)
        return self

    def predict_proba(self, points: Scores) -> Scores:
        """Return columns for negative and positive. What lies in open space is negative."""
        inside = np.log(kernel_sums(self._one_class, points) + np.finfo(float).tiny)
        margins = decisions(self._binary, points)
        match, non_match = self._match(margins), self._non_match(-margins)
        positive, negative = match * (1 - non_match), non_match * (1 - match)
        share = positive / (positive + negative + np.finfo(float).tiny)
        share *= self._outermost(inside) > _LEAST_INCLUSION
        return np.column_stack([1 - share, share])
