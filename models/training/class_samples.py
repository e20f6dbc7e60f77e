"""One watched author's or background account's posts, made ready to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from samehand.models import params
from samehand.models.class_posts import ClassPosts
from samehand.models.compiled import Indices
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.held_out import CALIBRATION_LENGTHS, reaches, writer_id
from samehand.models.detection.views import PLAIN, VIEWS
from samehand.models.features import Present
from samehand.models.text import features as ft
from samehand.models.text.batch import TextBatch
from samehand.models.text.lexicon import Lexicon
from samehand.models.text.normalising import Texts

_DEEPEST = 10  # stretches of one length from one writer


@dataclass
class ClassSamples:
    """A writer's latest posts, cut into the windows that are the scorers' samples."""

    source: ClassPosts
    texts: Texts
    language: int
    windows: Indices  # their bounds among the posts
    times: NDArray[np.float64]  # of each window
    present: Present | None = None  # left by a new vocabulary's fit, to save reading them again
    _flattened: dict[str, "ClassSamples"] = field(default_factory=dict, init=False)

    @staticmethod
    def read(
        sources: Sequence[ClassPosts], batch: TextBatch, lexicon: Lexicon
    ) -> list["ClassSamples"]:
        """Returns the samples of those of the batch's writers who have any posts in it."""
        languages = lexicon.languages(batch, lexicon.grams(batch.texts, ft.orders({}))).tolist()
        writers = np.flatnonzero(np.diff(batch.bounds)).tolist()
        return [_cut(sources[at], batch, at, languages[at]) for at in writers]

    def in_view(self, view: str) -> "ClassSamples":
        """Returns the samples, flattened as the view asks."""
        if view != PLAIN and view not in self._flattened:
            texts = VIEWS[view].flatten(self.texts)
            self._flattened[view] = replace(self, texts=texts, present=None)
        return self._flattened.get(view, self)

    def since(self, first: int) -> "ClassSamples":
        """Returns the posts from `first` on, with no windows, for when only stretches are read."""
        texts = self.texts.take(np.arange(first, len(self.texts)))
        return replace(self, texts=texts, windows=self.windows[:1], present=None)

    def stretches(self) -> Iterator[tuple[float, int, int, int]]:
        """Yields the rank, calibration length, start and end of each stretch that can be held out.

        Every writer's latest ranks before anyone's next, and an author's latest before all.
        Stretches of one length never overlap.
        """
        posts, draw = len(self.texts), writer_id(self.source.name) % 1024 / 1024
        for length_index, size in enumerate(CALIBRATION_LENGTHS):
            for back in range(_DEEPEST):
                if reaches(end := posts - back * max(size, min(WINDOW, posts // 4)), length_index):
                    rank = back + draw - (not back and self.source.role == "watched")
                    yield rank, length_index, max(end - size, 0), end


def _cut(source: ClassPosts, batch: TextBatch, at: int, language: int) -> ClassSamples:
    end, texts = batch.bounds[at + 1], batch.texts_of(at)
    chars = np.minimum(texts.ends - texts.starts, ft.LONGEST_POST)[::-1].cumsum()
    size = min(int(chars.searchsorted(params.CLASS_CHARS, "right")), params.CLASS_POSTS)
    count = min(max(round(size / params.SAMPLE_POSTS), 1), params.CLASS_SAMPLES)
    windows = np.linspace(0, size, count + 1).astype(np.intp)
    middles = end - size + (windows[:-1] + windows[1:]) // 2
    times = np.array([batch.posts[middle].time for middle in middles.tolist()])
    texts = batch.texts.take(np.arange(end - size, end))
    return ClassSamples(source, texts, language, windows, times)
