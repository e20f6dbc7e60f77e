"""The papers' feature families, and the bag of words that counts them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import mmh3
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from samehand.models.methods.writing import Writing

Keys = NDArray[np.uint64]

_BEGIN, _END = "\x01", "\x02"  # control characters, which no normalised post holds
_EDGE = 10
_FAMILY_SHIFT = 56


def character_grams(text: str, order: int) -> list[str]:
    """Return every run of so many characters."""
    return [text[at : at + order] for at in range(len(text) - order + 1)]


def token_grams(tokens: Sequence[str], order: int) -> list[str]:
    """Return every run of so many tokens. Above one, a post's start and end count as tokens."""
    framed = [_BEGIN, *tokens, _END] if order > 1 else tokens
    return list(map(" ".join, zip(*(framed[at:] for at in range(order)), strict=False)))


def _characters(order: int, post: Writing) -> list[str]:
    return character_grams(f" {post.text} ", order)


def _words(order: int, post: Writing) -> list[str]:
    return token_grams(post.words, order)


def _tags(order: int, post: Writing) -> list[str]:
    return token_grams(post.tags, order)


def _trigrams(post: Writing) -> list[list[str]]:
    return [character_grams(sentence, 3) for sentence in post.sentences]


def _all(sentences: Iterable[Sequence[str]]) -> list[str]:
    return [item for items in sentences for item in items]


def _numbered(sentences: Iterable[Sequence[str]]) -> list[str]:
    return [f"{number} {item}" for number, items in enumerate(sentences) for item in items]


def _heads(sentences: Iterable[str]) -> list[str]:
    return [one[:size] for one in sentences for size in range(1, min(len(one), _EDGE) + 1)]


FAMILIES: dict[str, Callable[[Writing], Sequence[str]]] = {
    **{f"character {n}-grams": partial(_characters, n) for n in range(1, 5)},
    **{f"word {n}-grams": partial(_words, n) for n in range(1, 6)},
    **{f"part-of-speech {n}-grams": partial(_tags, n) for n in range(1, 6)},
    "morphemes": lambda post: _all(post.morphemes),
    "numbered morphemes": lambda post: _numbered(post.morphemes),
    "trigrams": lambda post: _all(_trigrams(post)),
    "numbered trigrams": lambda post: _numbered(_trigrams(post)),
    "heads": lambda post: _heads(post.sentences),
    "tails": lambda post: _heads(sentence[::-1] for sentence in post.sentences),
}
CHARACTERS = ("character 4-grams",)
WORDS = tuple(f"word {n}-grams" for n in range(1, 6))
TAGS = tuple(f"part-of-speech {n}-grams" for n in range(1, 6))

_NAMES = list(FAMILIES)


def keys_of(post: Writing, families: Sequence[str]) -> Keys:
    """Return a key for each occurrence of an n-gram: its family's number, then its hash."""
    for family in families:
        if family not in post.keys:
            hashes = np.fromiter(map(mmh3.hash, FAMILIES[family](post)), np.int32).view(np.uint32)
            post.keys[family] = hashes | np.uint64(_NAMES.index(family) << _FAMILY_SHIFT)
    return np.concatenate([post.keys[family] for family in families])


def pooled_keys(posts: Sequence[Writing], families: Sequence[str]) -> Keys:
    """Return the keys of all the posts together."""
    return np.concatenate([keys_of(post, families) for post in posts])


def family_names(keys: Keys) -> NDArray[np.str_]:
    """Return the name of each key's family."""
    return np.take(_NAMES, (keys >> np.uint64(_FAMILY_SHIFT)).astype(np.intp))


def repeated(keys: Keys, least: int = 2) -> Keys:
    """Return the distinct keys that occur at least so many times."""
    distinct, counts = np.unique(keys, return_counts=True)
    return distinct[counts >= least]


class Bag:
    """Gives a column to each key that it was built from, and ignores the rest."""

    def __init__(self, keys: Sequence[Keys]) -> None:
        # Key zero is a column that stays empty, so that a bag is never without one.
        self.keys = repeated(np.concatenate([np.zeros(1, np.uint64), *keys]), 1)

    def __len__(self) -> int:
        return len(self.keys)

    def columns(self, keys: Keys) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Return each key's column, and whether it has one."""
        columns = np.minimum(np.searchsorted(self.keys, keys), len(self) - 1)
        return columns, self.keys[columns] == keys

    def table(self, rows: Sequence[Keys], values: Sequence[NDArray[np.float64]] = ()) -> csr_array:
        """Sums the values of each row's keys or, given none, counts the keys."""
        columns, known = self.columns(np.concatenate(rows))
        data = np.concatenate(values)[known] if values else np.ones(known.sum())
        numbers = np.repeat(np.arange(len(rows), dtype=np.int32), [len(row) for row in rows])
        places = numbers[known], columns[known].astype(np.int32)
        return csr_array((data, places), shape=(len(rows), len(self)))


class PostCounts:
    """Rocha et al.'s bag of words: the n-grams that some author used at least twice."""

    def __init__(self, authors: Sequence[Sequence[Writing]], families: Sequence[str]) -> None:
        self._families = families
        self.bag = Bag([repeated(pooled_keys(posts, families)) for posts in authors])

    def __call__(self, posts: Sequence[Writing]) -> csr_array:
        """Return a row of counts for each post."""
        return self.bag.table([keys_of(post, self._families) for post in posts])
