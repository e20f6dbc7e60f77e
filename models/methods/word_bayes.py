"""Sukhoparov's naive Bayes on words, with add-one smoothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.feature_extraction import DictVectorizer

from samehand.models.methods.base import Groups, Scores, flat
from samehand.models.methods.writing import PLACEHOLDERS, Writing


@dataclass(frozen=True)
class WordFilter:
    """Which words count. Case is folded, and placeholders are not words."""

    shortest: int = 1
    commonest: int = 0  # so many of the training set's commonest words are stop words

    def stop_words(self, posts: Sequence[Writing]) -> set[str]:
        """Return the words that are too common in these posts to count."""
        return {word for word, _ in self.counts(posts, set()).most_common(self.commonest)}

    def counts(self, posts: Sequence[Writing], stop_words: set[str]) -> Counter[str]:
        """Count the words that pass."""
        words = (word.lower() for post in posts for word in post.words if word not in PLACEHOLDERS)
        return Counter(w for w in words if len(w) >= self.shortest and w not in stop_words)


class WordBayes:
    """Scores log(Dc / D) + Σ log((Wic + 1) / (|V| + Lc)) over every word of the series.

    The sum takes in words outside the vocabulary, which scikit-learn's `MultinomialNB` drops.
    """

    def __init__(self, authors: Groups, words: WordFilter = WordFilter()) -> None:
        self._filter, self._stop_words = words, words.stop_words(flat(authors))
        self._vectorizer = DictVectorizer()
        counts = self._vectorizer.fit_transform(self._counts(authors))
        documents = np.array([len(posts) for posts in authors])
        self._priors = np.log(documents / documents.sum())
        self._numerators = counts.log1p().T.tocsr()
        self._denominators = np.log(max(counts.shape[1], 1) + np.ravel(counts.sum(axis=1)))

    def scores(self, series: Groups) -> Scores:
        """Return each author's log posterior, up to a constant."""
        counts = self._counts(series)
        known = (self._vectorizer.transform(counts) @ self._numerators).toarray()
        lengths = [words.total() for words in counts]
        return np.asarray(self._priors + known - np.outer(lengths, self._denominators))

    def _counts(self, groups: Groups) -> list[Counter[str]]:
        return [self._filter.counts(posts, self._stop_words) for posts in groups]
