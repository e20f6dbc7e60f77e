"""Attribution by compression: prediction by partial matching, method C, with exclusion."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from samehand.models.methods.base import Groups, Scores
from samehand.models.methods.grams import Bag, Keys
from samehand.models.methods.writing import Writing

ALPHABET = 1 << 16  # the choices for a character that the author never wrote

_MIX = np.uint64(0x9E3779B97F4A7C15)
_AS_CONTEXT = np.uint64(0x5555555555555555)


class Ppm:
    """A model of each author's characters, which scores a series by how well it compresses it.

    The models do not adapt to the series. A character's cost is then a sum with one term for
    each context of it that the author has, and one for each such context followed by it, so
    that all authors are scored by one sparse product.
    """

    def __init__(self, authors: Groups, order: int = 4) -> None:
        self._order = order
        keys, terms = zip(*(_terms(*_hashes(posts, order)) for posts in authors), strict=True)
        self._bag = Bag(keys)
        self._terms = self._bag.table(keys, terms).T.tocsr()

    def scores(self, series: Groups) -> Scores:
        """Return minus the cross-entropy of each series under each author, in bits a character."""
        return np.array([self._score(posts) for posts in series])

    def _score(self, posts: Sequence[Writing]) -> Scores:
        contexts, grams = _hashes(posts, self._order)
        keys, counts = np.unique([contexts, grams], return_counts=True)
        columns, known = self._bag.columns(keys)
        total = counts[known] @ self._terms[columns[known]]
        return np.asarray(total / grams.shape[1] - np.log2(ALPHABET))


def _hashes(posts: Sequence[Writing], order: int) -> tuple[Keys, Keys]:
    """By order and character: a key for its context, and for that context followed by it."""
    text = "".join("\0" * order + post.text for post in posts)
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.uint64)
    places = np.flatnonzero(codes)
    contexts = np.ones((order + 1, len(places)), np.uint64)
    for size in range(1, order + 1):
        contexts[size] = _mixed(contexts[size - 1], codes[places - size])
    return contexts, _mixed(contexts ^ _AS_CONTEXT, codes[places])


def _mixed(states: Keys, codes: Keys) -> Keys:
    product = (states * _MIX + codes) * _MIX
    return product ^ (product >> np.uint64(32))


def _terms(contexts: Keys, grams: Keys) -> tuple[Keys, NDArray[np.float64]]:
    """What each context and n-gram adds to the log probability that the order below gives."""
    keys: list[Keys] = []
    terms: list[NDArray[np.float64]] = []
    # By character, at the order below: its count, and the total of its context with escapes.
    lower_count: NDArray[np.intp] = np.ones(grams.shape[1], np.intp)
    lower_total = lower_count * ALPHABET
    for context_row, gram_row in zip(contexts, grams, strict=True):
        context_keys, context_at, context = np.unique(context_row, True, True)
        gram_keys, gram_at, gram, count = np.unique(gram_row, True, True, True)
        parent = context[gram_at]
        distinct = np.bincount(parent)
        total = np.bincount(context) + distinct
        excluded = np.bincount(parent, lower_count[gram_at])
        below = lower_total[context_at]
        escape = np.log2(distinct / total * below / np.maximum(below - excluded, 1))
        gain = np.log2(count / total[parent] * lower_total[gram_at] / lower_count[gram_at])
        keys += context_keys, gram_keys
        terms += escape, gain - escape[parent]
        lower_count, lower_total = count[gram], total[context]
    return np.concatenate(keys), np.concatenate(terms)
