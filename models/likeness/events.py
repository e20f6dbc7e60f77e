"""What accounts do that others may do too: post a text, post a link, or write in a thread."""

import re
from collections.abc import Sequence
from typing import Any

import mmh3
import numpy as np
from numpy.typing import NDArray

from samehand.models.records import Post
from samehand.models.schema.likeness import LinkKind
from samehand.models.text.copies import Hashes, Shingles
from samehand.models.text.normalising import prepare

KINDS: tuple[LinkKind, ...] = ("copy", "co-link", "co-thread")
EVENT = np.dtype([("kind", "u1"), ("key", "<u8"), ("time", "<f8"), ("post", "<u4")])
Events = NDArray[Any]  # of EVENT. `post` is the place among the account's posts.

_LEAST_LETTERS = 30  # shorter posts are stock phrases
_LOWEST = 3  # shingles in a text's key, so that a shared phrase or footer alone gives no match
_NONE = np.iinfo(np.uint64).max
_LINK = re.compile(r"https?://(?:www\.)?([!$-;=?-~]*[\w/=])", re.ASCII)
_TRACKING = re.compile(r"(?<=[?&])(?:utm_\w+|fbclid|gclid|igshid|si)=[^&]*&?")


def events_of(groups: Sequence[Sequence[Post]]) -> list[Events]:
    """Returns each account's events. They hold no text; `tobytes()` stores them."""
    posts = [post for group in groups for post in group]
    keys = text_keys(Shingles.of(prepare([post.text for post in posts], origins=False))).tolist()
    found, texts = [], iter(keys)
    for group in groups:
        rows = []
        for at, (post, key) in enumerate(zip(group, texts, strict=False)):
            if key:
                rows.append((0, key, post.time, at))
            if post.time and "://" in post.text:
                rows += [(1, _hash(link), post.time, at) for link in _links(post.text)]
            if post.time and post.thread:
                rows.append((2, _hash(post.thread), post.time, at))
        found.append(np.array(rows, EVENT))
    return found


def text_keys(shingles: Shingles) -> Hashes:
    """Returns each post's MinHash, which near copies often share, or zero for a short post."""
    keys = np.zeros(len(shingles.counts), np.uint64)
    if not len(hashed := np.flatnonzero(shingles.counts)):
        return keys
    counts, hashes = shingles.counts[hashed], shingles.hashes.copy()
    ends = counts.cumsum()
    whole, hashes[ends - 1] = hashes[ends - 1], _NONE
    for _ in range(_LOWEST):
        lowest = np.minimum.reduceat(hashes, ends - counts)
        hashes[hashes == lowest.repeat(counts)] = _NONE
        keys[hashed] += lowest
    keys[hashed[lowest == _NONE]] = whole[lowest == _NONE]
    return np.where(shingles.letters >= _LEAST_LETTERS, keys, np.uint64(0))


def _links(text: str) -> set[str]:
    return {_TRACKING.sub("", link).rstrip("/?&") for link in _LINK.findall(text)}


def _hash(text: str) -> int:
    return mmh3.hash64(text.encode(errors="replace"), signed=False)[0]
