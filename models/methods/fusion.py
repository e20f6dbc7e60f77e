"""The fusion of decisions that Rocha et al. propose."""

from collections.abc import Iterable

import numpy as np

from samehand.models.methods.base import Scores, standardised

MEMBERS = ("power-mean-svm", "random-forest", "scap", "ppm")


def fuse(opinions: Iterable[Scores]) -> Scores:
    """Return the mean of the methods' scores, once each is on the same scale."""
    return np.asarray(np.mean([standardised(scores) for scores in opinions], axis=0))
