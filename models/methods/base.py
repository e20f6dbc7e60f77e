"""The interface: a method is built from each author's posts, and then scores series of posts."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from samehand.models.methods.writing import Writing

Groups = Sequence[Sequence[Writing]]  # none is empty
Scores = NDArray[np.float64]


class Model(Protocol):
    """A method that has been trained on some authors."""

    def scores(self, series: Groups) -> Scores:
        """Return a row for each series and a column for each author. Higher is likelier."""


Method = Callable[[Groups], Model]


def flat(groups: Groups) -> list[Writing]:
    """Return all the groups' posts in one list."""
    return [post for group in groups for post in group]


def owners(groups: Groups) -> NDArray[np.intp]:
    """Return the group of each post in `flat(groups)`."""
    return np.repeat(np.arange(len(groups)), [len(group) for group in groups])


def each_post(score: Callable[[list[Writing]], Scores], series: Groups) -> Scores:
    """Score each post in `flat(series)`, only once if it is in several series."""
    posts = flat(series)
    rows = {post: row for row, post in enumerate(dict.fromkeys(posts))}
    return score(list(rows))[[rows[post] for post in posts]]


def means(rows: NDArray[Any], groups: Groups) -> Scores:
    """Turns a row for each post into a row for each group."""
    sizes = np.array([len(group) for group in groups])
    return np.asarray(np.add.reduceat(rows, sizes.cumsum() - sizes, dtype=float) / sizes[:, None])


def margins(classifier: Any, features: Any) -> Scores:
    """Return a column of margins for each class, though scikit-learn gives two only one."""
    values = classifier.decision_function(features)
    return np.asarray(np.column_stack([-values, values]) if values.ndim == 1 else values)


def standardised(scores: Scores) -> Scores:
    """Return each row in standard deviations from its own mean."""
    spread = scores.std(axis=1, keepdims=True)
    return np.asarray((scores - scores.mean(axis=1, keepdims=True)) / np.where(spread, spread, 1))
