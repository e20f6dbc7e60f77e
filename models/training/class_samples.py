"""Watched authors' or background accounts' posts, made ready to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samehand.models import params
from samehand.models.class_posts import ClassPosts
from samehand.models.compiled import Flags, Indices
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.held_out import CALIBRATION_LENGTHS, reaches, writer_id
from samehand.models.detection.views import PLAIN, VIEWS
from samehand.models.features import Present
from samehand.models.parallel import in_parts
from samehand.models.text import features as ft
from samehand.models.text.batch import TextBatch
from samehand.models.text.lexicon import Lexicon
from samehand.models.text.normalising import Texts

_DEEPEST = 10  # stretches of one length from one writer
_CHARS_AT_ONCE = 100_000  # enough to repay the calls, and their n-grams fit the processor's cache


class Stretches(NamedTuple):
    """Runs of posts that can be held out, writer after writer."""

    owners: Indices
    ranks: NDArray[np.float64]
    length_indices: Indices
    starts: Indices
    ends: Indices

    def only(self, keep: Flags) -> "Stretches":
        """Returns the chosen stretches."""
        return Stretches._make(column[keep] for column in self)


class Writer(NamedTuple):
    """One writer's latest posts, cut into the windows that are the scorers' samples."""

    source: ClassPosts
    language: int
    posts: Indices  # their places in the batch that was read
    windows: Indices  # their bounds among those posts
    times: NDArray[np.float64]  # of each window


@dataclass
class ClassSamples:
    """A few writers, whose posts lie end to end so that they become vectors together."""

    writers: Sequence[Writer]
    texts: Texts
    present: Present | None = None  # left by a new vocabulary's fit, to save reading them again
    _flattened: dict[str, "ClassSamples"] = field(default_factory=dict, init=False)

    @staticmethod
    def read(
        sources: Sequence[ClassPosts], batch: TextBatch, lexicon: Lexicon
    ) -> list["ClassSamples"]:
        """Returns the samples of those of the batch's writers who have any posts in it."""
        languages = lexicon.languages(batch, lexicon.grams(batch.texts, ft.orders({}))).tolist()
        chars = np.minimum(batch.texts.ends - batch.texts.starts, ft.LONGEST_POST)
        writers = [
            _cut(sources[at], languages[at], batch, chars, at)
            for at in np.flatnonzero(np.diff(batch.bounds)).tolist()
        ]
        return [
            ClassSamples(some, batch.texts.take(np.concatenate([one.posts for one in some])))
            for some in in_parts(writers, lambda one: chars[one.posts].sum(), _CHARS_AT_ONCE)
        ]

    @property
    def bounds(self) -> Indices:
        """Where each writer's posts begin, and then where the last one's end."""
        return np.cumsum([0, *(len(one.posts) for one in self.writers)])

    @property
    def windows(self) -> Indices:
        """The bounds of all the writers' windows."""
        writers = zip(self.writers, self.bounds, strict=False)
        return np.concatenate([[0], *(one.windows[1:] + first for one, first in writers)])

    @property
    def window_bounds(self) -> Indices:
        """The number of each writer's first window, and then of all the windows."""
        return np.cumsum([0, *(len(one.times) for one in self.writers)])

    def in_view(self, view: str) -> "ClassSamples":
        """Returns the samples, flattened as the view asks."""
        if view != PLAIN and view not in self._flattened:
            texts = VIEWS[view].flatten(self.texts)
            self._flattened[view] = replace(self, texts=texts, present=None)
        return self._flattened.get(view, self)

    def stretches(self) -> Stretches:
        """Returns all that can be held out.

        Every writer's latest ranks before anyone's next, and an author's latest before all.
        """
        own = [_runs(len(one.posts)) for one in self.writers]
        owners = np.arange(len(own)).repeat([*map(len, own)])
        backs, length_indices, starts, ends = np.vstack(own).T
        draws = np.array([writer_id(one.source.name) % 1024 / 1024 for one in self.writers])
        watched = np.array([one.source.role == "watched" for one in self.writers])
        ranks, firsts = (
            backs + draws[owners] - (watched[owners] & (backs == 0)),
            self.bounds[owners],
        )
        return Stretches(owners, ranks, length_indices, firsts + starts, firsts + ends)


def first_writers(groups: Sequence[ClassSamples], count: int) -> Iterator[ClassSamples]:
    """Yields the samples of only so many writers."""
    for group in groups:
        if count > 0:
            some = group.writers[:count]
            yield ClassSamples(some, group.texts.take(np.arange(group.bounds[len(some)])))
        count -= len(group.writers)


@cache
def _runs(posts: int) -> Indices:
    """How far back each stretch is, its calibration length, its start and its end.

    Stretches of one length never overlap.
    """
    runs = [
        (back, length_index, max(end - size, 0), end)
        for length_index, size in enumerate(CALIBRATION_LENGTHS)
        for back in range(_DEEPEST)
        if reaches(end := posts - back * max(size, min(WINDOW, posts // 4)), length_index)
    ]
    return np.array(runs, np.intp)


def _cut(source: ClassPosts, language: int, batch: TextBatch, chars: Indices, at: int) -> Writer:
    start, end = batch.bounds[at : at + 2]
    fitting = chars[start:end][::-1].cumsum().searchsorted(params.CLASS_CHARS, "right")
    size = min(int(fitting), params.CLASS_POSTS)
    count = min(max(round(size / params.SAMPLE_POSTS), 1), params.CLASS_SAMPLES)
    windows = np.linspace(0, size, count + 1).astype(np.intp)
    middles = end - size + (windows[:-1] + windows[1:]) // 2
    times = np.array([batch.posts[middle].time for middle in middles.tolist()])
    return Writer(source, language, np.arange(end - size, end), windows, times)
