"""Exact scores of chosen pairs of accounts, and the evidence for them."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Floats, Indices, kernel
from samehand.models.detection import explain
from samehand.models.likeness.sketches import in_parts
from samehand.models.likeness.space import (
    MOST_POSTS,
    Groups,
    Profiles,
    StyleSpace,
    own_words,
    standardised,
)
from samehand.models.records import Post
from samehand.models.schema.alerts import Explanation, Quote
from samehand.models.schema.likeness import NO_SCORE, Grounds
from samehand.models.scorers.vectors import Arrays
from samehand.models.text.batch import TextBatch

Read = Callable[[Sequence[int]], Groups]  # gives some rows' posts, each in time order

LEAST_OWN_POSTS = 3
HELD = 4000  # profiles at once
_QUOTES = 6


class PairScores(NamedTuple):
    """Pairs' scores, and how many posts of each pair's second account copy its first's."""

    scores: Floats
    copied: Indices


def score_pairs(space: StyleSpace, read: Read, pairs: Indices) -> PairScores:
    """Scores each row of `pairs`. Text that both of a pair posted is not style, and is left out."""
    scored = PairScores(np.empty(len(pairs), np.float32), np.zeros(len(pairs), np.intp))
    size = HELD // 2 if len(np.unique(pairs)) > HELD else len(pairs) + 1
    order = np.argsort(pairs[:, 0], kind="stable")
    for part in (order[at : at + size] for at in range(0, len(pairs), size)):
        rows, places = np.unique(pairs[part], return_inverse=True)
        groups, places = read(rows.tolist()), places.reshape(-1, 2)
        profiles = Profiles.joined([*in_parts(space.profiles, groups)])
        scored.scores[part] = _scores(space, profiles, places)
        for at, (a, b) in zip(part.tolist(), places.tolist(), strict=True):
            if not profiles.texts[a].isdisjoint(profiles.texts[b]):
                *own, scored.copied[at] = _apart(groups[a], groups[b])
                scored.scores[at] = _scores(space, space.profiles(own), np.array([[0, 1]])).item()
    return scored


def style_grounds(space: StyleSpace, posts: Sequence[Post], other: Sequence[Post]) -> Grounds:
    """Returns the habits that two accounts share, and posts of each that show them."""
    other, posts, _ = _apart(other, posts)
    profile = space.profiles([other])
    found = explain.by_weights(
        space.features,
        lambda columns, language: space.weights(profile, columns),
        own_words([posts[-explain.WATCHED_POSTS :]]),
        own_words([other]).posts,
    )
    return as_grounds(found)


def as_grounds(found: Explanation) -> Grounds:
    """Keeps an explanation's habits, and the few posts that show the most of them."""
    return Grounds(found.habits, _telling(found.posts), _telling(found.watched_posts))


def _telling(quotes: Sequence[Quote]) -> tuple[Quote, ...]:
    return tuple(sorted(quotes, key=lambda one: -len({span.habit for span in one.spans}))[:_QUOTES])


def _apart(first: Sequence[Post], second: Sequence[Post]) -> tuple[list[Post], list[Post], int]:
    """Each one's posts less those that are mostly the other's, and how many the second lost."""
    batch = TextBatch.of([first[-MOST_POSTS:], second[-MOST_POSTS:]])
    hashes, sides = batch.shingles.hashes, batch.owners[batch.shingles.posts]
    shared = np.isin(hashes, np.intersect1d(hashes[sides == 0], hashes[sides == 1]))
    own = ~batch.shingles.mostly(np.flatnonzero(shared))
    kept = [[*compress(batch.posts, own & (batch.owners == side))] for side in (0, 1)]
    return kept[0], kept[1], int(np.sum(~own & (batch.owners == 1)))


def _scores(space: StyleSpace, profiles: Profiles, pairs: Indices) -> Floats:
    products = np.empty(len(pairs), np.float32)
    dense = np.zeros(len(space.features.vocabulary), np.float32)
    _multiply(profiles.vectors.arrays, profiles.projections, pairs, dense, products)
    scores = standardised(products, *profiles.norms[pairs.T])
    return np.where(profiles.posts[pairs].min(1) >= LEAST_OWN_POSTS, scores, np.float32(NO_SCORE))


@kernel
def _multiply(
    vectors: Arrays, projections: Floats, pairs: Indices, dense: Floats, out: Floats
) -> None:
    """Whitened products. Pairs that have the same first row should be together."""
    values, columns, bounds = vectors
    for pair in range(len(pairs)):
        a, b, total = pairs[pair, 0], pairs[pair, 1], np.float32(0)
        if pair == 0 or pairs[pair - 1, 0] != a:
            for at in range(len(dense)):
                dense[at] = 0
            for at in range(np.uintp(bounds[a]), np.uintp(bounds[a + 1])):
                dense[columns[at]] = values[at]
        for at in range(np.uintp(bounds[b]), np.uintp(bounds[b + 1])):
            total += dense[columns[at]] * values[at]
        for at in range(projections.shape[1]):
            total -= projections[a, at] * projections[b, at]
        out[pair] = total
