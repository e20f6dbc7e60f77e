"""Both learners, taught the same windows of a set of writers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from samehand.models.compiled import Floats, Indices
from samehand.models.features import Present, Vocabulary
from samehand.models.scorers.naive_bayes import BackgroundBayes
from samehand.models.scorers.ridge import ReplayRidge
from samehand.models.scorers.vectors import Vectors
from samehand.models.text.lexicon import Lexicon
from samehand.models.training.class_samples import ClassSamples

_VOCABULARY = 90_000
_BAYES_VOCABULARY = 12_000
_PENALTY = 1.3


class Profiles:
    """A writer's class is its place in `writers`."""

    def __init__(self, writers: Sequence[ClassSamples], lexicon: Lexicon, half_life: float) -> None:
        size = sum(int((writer.texts.ends - writer.texts.starts).sum()) for writer in writers)
        keys = (lexicon.grams(writer.texts).keys for writer in writers)
        plain = Vocabulary.commonest(keys, _VOCABULARY, min(size, 1 << 20))
        self.posts = [plain.present(lexicon.grams(writer.texts)) for writer in writers]
        bounds = [writer.windows for writer in writers]
        self.windows = [*map(_count, [plain] * len(writers), self.posts, bounds)]
        self.vocabulary = replace(plain, emphasis=self._emphasis(plain, bounds))
        self.ridge = ReplayRidge(len(plain), half_life, penalty=_PENALTY)
        self.bayes = BackgroundBayes(min(len(plain), _BAYES_VOCABULARY), half_life)
        for class_, (writer, counts) in enumerate(zip(writers, self.windows, strict=True)):
            windows = self.vocabulary.weigh(counts)
            self.ridge.learn_vectors(windows, class_, writer.times)
            self.bayes.learn_vectors(windows, class_, writer.times)

    def forget(self, class_: int) -> None:
        self.ridge.forget(class_)
        self.bayes.forget(class_)

    def _emphasis(self, vocabulary: Vocabulary, bounds: list[Indices]) -> Floats:
        """Favours n-grams that are habits, are well attested, and differ between writers.

        One that comes in bursts is a topic: it is in fewer windows of posts in a row than windows
        of scattered posts. A habit is in as many of each.
        """
        width, writers, windows = len(vocabulary), len(bounds), sum(map(len, self.windows))
        in_a_row, scattered, sums, squares, by_writer = np.zeros((5, width), np.float32)
        for posts, counts, own in zip(self.posts, self.windows, bounds, strict=True):
            ones = np.ones(len(counts), np.float32)
            dealt = np.argsort(np.arange(len(posts)) % len(counts), kind="stable")
            in_a_row += counts.frequencies(width)
            scattered += _count(vocabulary, posts.take(dealt), own).frequencies(width)
            squares += counts.total(ones, width)
            total = replace(counts, values=np.sqrt(counts.values)).total(ones, width)
            sums += total
            by_writer += total * total / len(counts)
        floor = 5 / windows
        within = np.maximum(squares - by_writer, 0) / max(windows - writers, 1) + floor
        between = np.maximum(by_writer - sums * sums / windows, 0) / max(writers - 1, 1) + floor
        evenness = (in_a_row + 1) / (scattered + 1)
        return np.asarray(evenness**4 * in_a_row / (in_a_row + 3) * np.sqrt(between / within))


def _count(vocabulary: Vocabulary, posts: Present, bounds: Indices) -> Vectors:
    return vocabulary.count(posts, bounds[:-1], bounds[1:])
