"""One watched author's or background account's posts, made ready to learn from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from samehand.models.compiled import Indices
from samehand.models.schema.ledger import Role
from samehand.models.text.batch import TextBatch
from samehand.models.text.features import LONGEST_POST
from samehand.models.text.normalising import Texts

_WINDOW_POSTS = 12
_MOST_WINDOWS = 10
_MOST_POSTS = 400
_MOST_CHARS = 60_000


@dataclass(frozen=True)
class ClassSamples:
    name: str
    texts: Texts
    language: int
    windows: Indices  # the bounds of the runs of posts that are the learners' samples
    times: NDArray[np.float64]  # of each window
    role: Role = "background"

    @staticmethod
    def of(name: str, batch: TextBatch, at: int, language: int) -> "ClassSamples":
        """The latest posts of the reading's writer number `at`."""
        end, texts = batch.bounds[at + 1], batch.texts_of(at)
        chars = np.minimum(texts.ends - texts.starts, LONGEST_POST)[::-1].cumsum()
        size = min(int(chars.searchsorted(_MOST_CHARS, "right")), _MOST_POSTS)
        count = min(max(round(size / _WINDOW_POSTS), 1), _MOST_WINDOWS)
        windows = np.linspace(0, size, count + 1).astype(np.intp)
        middles = end - size + (windows[:-1] + windows[1:]) // 2
        times = np.array([batch.posts[middle].time for middle in middles.tolist()])
        return ClassSamples(
            name, batch.texts.take(np.arange(end - size, end)), language, windows, times
        )
