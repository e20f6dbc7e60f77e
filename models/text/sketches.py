"""MinHash sketches of posts, by which accounts that write the same text are found."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from samehand.models.corpus import SKETCH_HASHES
from samehand.models.records import Post
from samehand.models.text import features as ft
from samehand.models.text.normalising import prepare

_CHARS = 100  # of each post: enough to show a template, at a third of the cost on tweets
_ACCOUNTS_AT_ONCE = 128  # their hashes fit the processor's cache
_PHRASES = ft.orders({ft.TOKENS: (5, 5)})  # strangers share too many runs of four tokens


def sketches(accounts: Sequence[Sequence[Post]]) -> list[bytes]:
    """Returns, for each account, the lowest hashes of each post's phrases and whole text."""
    firsts = range(0, len(accounts), _ACCOUNTS_AT_ONCE)
    return [one for at in firsts for one in _sketches(accounts[at : at + _ACCOUNTS_AT_ONCE])]


def _sketches(accounts: Sequence[Sequence[Post]]) -> list[bytes]:
    texts = prepare([post.text[:_CHARS] for posts in accounts for post in posts], origins=False)
    grams = ft.extract(texts, ft.NO_COMMON_WORDS, _PHRASES)
    numbers, sizes = np.arange(len(texts), dtype=np.uint64), np.diff(grams.bounds)
    hashes = np.append(grams.keys << 32 - ft.FAMILY_SHIFT, texts.fingerprints.astype(np.uint32))
    ordered = np.sort(np.append(numbers.repeat(sizes), numbers) << 32 | hashes)
    starts = grams.bounds[:-1] + np.arange(len(texts))
    lowest = ordered[starts[:, None] + np.minimum(np.arange(SKETCH_HASHES), sizes[:, None])]
    lowest, bounds = lowest.astype("<u4"), accumulate(map(len, accounts), initial=0)
    return [lowest[first:end].tobytes() for first, end in pairwise(bounds)]
