"""Pairs of accounts that post the same text, or the same link or in the same thread within moments.

By chance, each event that coincides with one of an account's would be anybody's, in proportion to
how much they post while they are active. So a pair's count is about Poisson, and what is popular
adds more to its mean. Rare keys are also counted alone, so that popular ones cannot drown them.

That p-value only ranks the pairs. How many would reach it by chance is counted in a permutation
test, which deals the events out again among the accounts that were active at about their time.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc

from samehand.models.compiled import Indices
from samehand.models.detection import explain
from samehand.models.likeness.chance import LinkCandidates, Values
from samehand.models.likeness.events import EVENT, KINDS, Events, events_of
from samehand.models.records import Post
from samehand.models.schema.alerts import Quote, when
from samehand.models.schema.likeness import Grounds, LinkKind

MOMENT = 60.0  # seconds
_WINDOWS = (np.inf, MOMENT, MOMENT)
# Coincidences nearer in time than this are one occasion, as in a lively conversation.
_OCCASIONS = (0, 0, 3600)
_CROWDS = (2, 16, np.inf)  # events are counted up to each of these numbers of coinciding others
_REACH = 12  # an event is paired with so many of the next
_QUOTES, _QUOTED_CHARS = 4, 2000
# An event may be dealt to an account that posted within so many seconds, or so many events.
# With 256 events, a crew that flooded a quiet day was dealt its own posts again, and hid.
_NEAR_SECONDS, _NEAR_EVENTS = 86_400, 2048
_PERMUTATIONS, _PERMUTED_EVENTS = (2, 40), 2_000_000  # as many as this bound on time allows
_RESOLVED = 8  # so many permuted pairs fix a chance; below them it falls with the p-value
# Strangers of like manner share stock sentences, which a permutation does not. So below this
# chance a copy's is raised, by up to this factor. Both were chosen on chat-ja.
_EXCESS_BELOW, _EXCESS = 10, 10


class _Repeats(NamedTuple):
    """The pairs that coincide more than once."""

    pairs: Indices
    counts: Indices
    p_values: Values


def coincidences(accounts: Sequence[Events]) -> Iterator[LinkCandidates]:
    """Yields, for each kind that has any, the pairs that coincide more than once, and how often."""
    events = np.concatenate([np.empty(0, EVENT), *accounts])
    owners = np.arange(len(accounts)).repeat([len(own) for own in accounts])
    for kind in range(len(KINDS)):
        chosen = events["kind"] == kind
        if found := _of_kind(kind, events["key"][chosen], events["time"][chosen], owners[chosen]):
            yield found


def coincidence_grounds(kind: LinkKind, posts: Sequence[Post], other: Sequence[Post]) -> Grounds:
    """Returns some of the posts in which two accounts coincide, side by side."""
    number = KINDS.index(kind)
    ours, theirs = (own[own["kind"] == number] for own in events_of([posts, other]))
    sides: list[tuple[Quote, Quote]] = []
    for key in np.intersect1d(ours["key"], theirs["key"]):
        left, right = ours[ours["key"] == key], theirs[theirs["key"] == key]
        gaps = np.abs(left["time"][:, None] - right["time"])
        row, column = divmod(int(gaps.argmin()), len(right))
        if gaps[row, column] <= _WINDOWS[number] and len(sides) < _QUOTES:
            sides.append(_quotes(kind, posts[left["post"][row]], other[right["post"][column]]))
    return Grounds((), tuple(one for one, _ in sides), tuple(one for _, one in sides))


def _quotes(kind: LinkKind, *posts: Post) -> tuple[Quote, Quote]:
    if kind == "copy":
        shared = explain.copy(*posts)
        return shared.posts[0], shared.watched_posts[0]
    left, right = (
        Quote(post.id, post.account, when(post.time), post.text[:_QUOTED_CHARS], post.url, post.cid)
        for post in posts
    )
    return left, right


def _of_kind(kind: int, hashes: Indices, times: Values, owners: Indices) -> LinkCandidates | None:
    keys = np.unique(hashes, return_inverse=True)[1]
    if not (len(keys) and (found := _repeats(kind, keys, times, owners))):
        return None
    rounds = int(np.clip(_PERMUTED_EVENTS // len(keys), *_PERMUTATIONS))
    nulls = (_repeats(kind, keys, times, one) for one in _permuted(keys, times, owners, rounds))
    # One more stands where the union bound puts it, for when the permutations give none.
    bound = 2 / (rounds * len(np.unique(owners)) ** 2 * len(_CROWDS))
    null = np.sort(np.concatenate([[bound], *(one.p_values for one in nulls if one)]))
    ranks = np.arange(min(_RESOLVED, len(null)), len(null) + 1)
    by_chance = np.interp(found.p_values, np.append(0, null[ranks - 1]), np.append(0, ranks))
    by_chance /= rounds
    if KINDS[kind] == "copy":
        by_chance *= np.clip(np.sqrt(_EXCESS_BELOW / (by_chance + 1e-9)), 1, _EXCESS)
    return LinkCandidates(KINDS[kind], found.pairs, found.counts, by_chance)


def _permuted(keys: Indices, times: Values, owners: Indices, rounds: int) -> Iterator[Indices]:
    """Yields other owners for the events. One account's events of one key stay together."""
    codes, rng = keys * (owners.max() + 1) + owners, np.random.default_rng(0)
    _, firsts, units = np.unique(codes, return_index=True, return_inverse=True)
    times, owners, size = times[firsts], owners[firsts], len(firsts)
    places = times.argsort().argsort()[units]
    for _ in range(rounds):
        order = np.argsort(times + rng.uniform(0, _NEAR_SECONDS, size))
        order = order[np.argsort(np.arange(size) + rng.uniform(0, _NEAR_EVENTS, size))]
        yield owners[order[places]]


def _repeats(kind: int, keys: Indices, times: Values, owners: Indices) -> _Repeats | None:
    size = int(owners.max()) + 1
    if timed := np.isfinite(window := _WINDOWS[kind]):
        shares, order = _shares_while_active(times, owners), np.lexsort((owners, times, keys))
    else:  # in the order of accounts, so that a crowd's texts all pair the same neighbours
        order = np.unique(keys * size + owners, return_index=True)[1]
        shares, window = np.bincount(owners[order]) / len(order), 0
    keys, times, owners = keys[order], times[order], owners[order]
    # One rising line on which different keys lie more than a window apart.
    gaps = np.minimum(np.diff(times, prepend=times[0]), window + 1) * timed
    line = np.where(np.diff(keys, prepend=0), window + 1, gaps).cumsum()
    ends = line.searchsorted(line + window, "right")
    crowds = ends - line.searchsorted(line - window) - 1
    reach = np.minimum(ends - np.arange(len(ends)) - 1, _REACH)
    earlier = np.arange(len(ends)).repeat(reach)
    later = earlier + 1 + np.arange(len(earlier)) - (reach.cumsum() - reach).repeat(reach)
    a, b = owners[earlier], owners[later]
    pairs = np.minimum(a, b) * size + np.maximum(a, b)
    met = _first_of_each(np.flatnonzero(a != b), pairs, keys[earlier])
    if occasion := _OCCASIONS[kind]:
        met = met[np.lexsort((times[earlier[met]], pairs[met]))]
        apart = np.diff(times[earlier[met]], prepend=-np.inf) > occasion
        met = met[apart | (np.diff(pairs[met], prepend=-1) != 0)]
    codes, pair_of, counts = np.unique(pairs[met], return_inverse=True, return_counts=True)
    if not (repeated := counts > 1).any():
        return None
    left, right = np.divmod(codes[repeated], size)
    least, crowd = np.ones(len(left)), np.maximum(crowds[earlier[met]], crowds[later[met]])
    for most in _CROWDS:
        company = np.bincount(owners, crowds * (crowds <= most), size)
        mean = (company[left] * shares[right] + company[right] * shares[left]) / 2
        seen = np.bincount(pair_of, crowd <= most)[repeated]
        least = np.minimum(least, np.where(seen, gammainc(np.maximum(seen, 1), mean), 1))
    return _Repeats(np.column_stack([left, right]), counts[repeated], least)


def _first_of_each(chosen: Indices, pairs: Indices, keys: Indices) -> Indices:
    """One of the chosen for each pair and key. They are in the order of keys already."""
    chosen = chosen[np.argsort(pairs[chosen], kind="stable")]
    changes = np.diff(pairs[chosen], prepend=-1) | np.diff(keys[chosen], prepend=-1)
    return chosen[np.flatnonzero(changes)]


def _shares_while_active(times: Values, owners: Indices) -> Values:
    """Each account's share of the events from its first to its last."""
    counts, ordered = np.bincount(owners), np.sort(times)
    first, last = np.full(len(counts), ordered[-1]), np.full(len(counts), ordered[0])
    np.minimum.at(first, owners, times)
    np.maximum.at(last, owners, times)
    during = ordered.searchsorted(last + MOMENT, "right") - ordered.searchsorted(first - MOMENT)
    return np.asarray(counts / np.maximum(during, 1))
