"""scikit-learn's RBF SVMs, scored by matrix products, as libsvm takes one point at a time."""

from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from samehand.models.methods.base import Scores

_AT_ONCE = 500


def kernel_sums(svm: Any, points: Scores) -> Scores:
    """Return the decision function without its intercept. The SVM's `gamma` must be "auto"."""
    blocks = np.array_split(points, len(points) // _AT_ONCE + 1)
    return np.concatenate(
        [rbf_kernel(block, svm.support_vectors_) @ svm.dual_coef_[0] for block in blocks]
    )


def decisions(svm: Any, points: Scores) -> Scores:
    """Return the SVM's decision function."""
    return np.asarray(kernel_sums(svm, points) + svm.intercept_[0])
