"""Cuts out the words of a subject that an author never leaves.

A passing topic comes in bursts, and weighs little for that. A lasting one would pass for a habit,
and then everyone who writes about it would match. An author who has such a subject loses every word
that they use unusually often, since most of those belong to it.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from samehand.models.compiled import Bytes, Codes, Flags, Floats, Indices, kernel, step
from samehand.models.text.alphabet import KINDS, LAST, LOWERED, UNCASED
from samehand.models.text.normalising import Texts

_SHORTEST, _STEM = 3, 5  # letters; shorter words are grammar, which is style
# Set on four topics of the tweets, by `benchmarks.quality traps`. A share of 0.4 missed one.
_SHARE, _LEAST_POSTS = 0.3, 8  # of the writer's posts, for a word to be their subject
_TIMES_USUAL = 8  # spares a favourite everyday word, and those that all long posts have
# The same for its other words, set on twelve topics. With 3 posts, 60% more strangers alerted.
_RELATED_TIMES, _RELATED_POSTS = 3, 2
_SLOT_BITS = 14
_BLANK = ord(" ")
_MIX = np.uint32(0x9E3779B1)

_Posts = tuple[Codes, Indices, Indices]
_Tables = tuple[Bytes, Codes]


def stem_shares(texts: Texts) -> Floats:
    """Returns the share of the posts that have each hashed stem."""
    return (_uses(texts, slice(None)) / max(len(texts), 1)).astype(np.float32)


def without_subjects(texts: Texts, bounds: Indices, usual: Floats) -> Texts:
    """Cuts out each writer's subjects, given the background's `stem_shares`.

    Writer `i` has the posts from `bounds[i]` to `bounds[i + 1]`.
    """
    assert len(texts.origins) == len(texts.codes), "the kernel reads origins unchecked"
    subjects = {}
    for first, end in pairwise(bounds.tolist()):
        uses, expected = _uses(texts, slice(first, end)), usual * (end - first)
        frequent = uses >= max(_SHARE * (end - first), _LEAST_POSTS)
        if (frequent & (uses >= _TIMES_USUAL * expected)).any():
            subjects[first, end] = (uses >= _RELATED_TIMES * expected) & (uses >= _RELATED_POSTS)
    if not subjects:
        return texts
    cut = replace(
        texts, codes=texts.codes.copy(), origins=texts.origins.copy(), ends=texts.ends.copy()
    )
    for (first, end), stems in subjects.items():
        posts = cut.codes, cut.starts[first:end], cut.ends[first:end]
        _cut(posts, cut.origins, (KINDS, LOWERED), stems)
    return cut


def _uses(texts: Texts, posts: slice) -> Indices:
    """How many of the posts have each stem."""
    uses: Indices = np.zeros(1 << _SLOT_BITS, np.intp)
    some = texts.codes, texts.starts[posts], texts.ends[posts]
    _count(some, (KINDS, LOWERED), np.full_like(uses, -1), uses)
    return uses


@kernel
def _count(posts: _Posts, tables: _Tables, last_post: Indices, uses: Indices) -> None:
    """A short word counts only between spaces, where "tax" stands and "lol" seldom does."""
    codes, starts, ends = posts
    for post in range(len(starts)):
        at = starts[post]
        while at < ends[post]:
            start, (at, slot) = at, _word(codes, at, ends[post], tables)
            if not slot or last_post[slot] == post:
                continue
            if at - start >= _STEM or codes[start - 1] == codes[at] == _BLANK:
                uses[slot] += 1
                last_post[slot] = post


@kernel
def _cut(posts: _Posts, origins: Codes, tables: _Tables, subjects: Flags) -> None:
    """In place. A word takes one of its spaces with it."""
    codes, starts, ends = posts
    for post in range(len(starts)):
        at = size = starts[post]
        while at < ends[post]:
            after, slot = _word(codes, at, ends[post], tables)
            if not subjects[slot]:
                for source in range(at, after):
                    codes[size], origins[size] = codes[source], origins[source]
                    size += 1
            elif codes[size - 1] == _BLANK:
                size -= 1
            elif codes[after] == _BLANK:
                after += 1
            at = after
        ends[post] = size


@step
def _word(codes: Codes, start: int, end: int, tables: _Tables) -> tuple[int, int]:
    """The end of the word or sign at `start`, and its stem's slot: 0 if it has none."""
    (kinds, lowered), at, stem = tables, start, np.uint32(0)
    while at < end and codes[at] < LAST and kinds[codes[at]] <= UNCASED:
        if at - start < _STEM:
            stem = np.uint32(np.uint32(stem + lowered[codes[at]]) * _MIX)
        at += 1
    slot = max(int(np.intp(stem >> np.uint32(32 - _SLOT_BITS))), 1)
    return max(at, start + 1), slot if at - start >= _SHORTEST else 0
