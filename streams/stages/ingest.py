"""Decides which posts of a round are new, and lines them up by account."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Bytes, Indices, kernel
from samehand.models.text.copies import Hashes
from samehand.streams.stages.featurise import Posts
from samehand.streams.state.account import MARK_BYTES, Account, PackedPosts
from samehand.streams.state.accounts import Accounts

_REASONS = ("", "no words of its own", "forgotten account", "seen before", "repeated text")
_NEW, _NO_WORDS, _FORGOTTEN, _SEEN, _REPEATED = range(len(_REASONS))


class Admission(NamedTuple):
    places: Indices  # of the new posts, one account after another
    bounds: Indices  # of each account's, in `places`
    earliest: list[float]  # the time of each account's first dated one, or infinity
    packed_posts: PackedPosts  # the new posts, in the same order
    skipped: Counter[str]


def admit(
    posts: Posts, accounts: Sequence[Account], forgotten: list[int], store: Accounts, now: int
) -> Admission:
    """`accounts` go with the posts' names, and `forgotten` are places among them."""
    owners, ids = posts.columns.owners, posts.columns.ids
    reasons = np.where(posts.fingerprints == 0, _NO_WORDS, _NEW).astype(np.uint8)
    if forgotten:
        reasons[np.isin(owners, forgotten)] = _FORGOTTEN
    order = np.argsort(owners.astype(np.min_scalar_type(len(accounts))), kind="stable")
    for gone in _long_gone(posts, order, accounts, store):
        reasons[gone] = np.where(reasons[gone] == _NEW, _SEEN, reasons[gone])
    marks = _joined([account.marks for account in accounts])
    dropped = _joined([account.dropped for account in accounts])
    scratch = np.empty((2, len(order) + np.diff(marks[1]).max()), np.uint64)
    _sift((order, owners, ids, posts.fingerprints), marks, dropped, scratch, reasons)
    places = order[reasons[order] == _NEW]
    bounds = owners[places].searchsorted(np.arange(len(accounts) + 1))
    counts = np.bincount(reasons).tolist()
    skipped = Counter({why: n for why, n in zip(_REASONS, counts, strict=False) if why and n})
    times, earliest = posts.columns.times[places], np.full(len(accounts), np.inf)
    np.minimum.at(earliest, owners[places], np.where(times > 0, times, np.inf))
    return Admission(places, bounds, earliest.tolist(), _packed_posts(posts, places, now), skipped)


def _long_gone(
    posts: Posts, order: Indices, accounts: Sequence[Account], store: Accounts
) -> Iterator[Indices]:
    """The places of posts whose tombstones are not in their accounts' heads."""
    owners, ids, times = posts.columns[:3]
    if busy := [at for at, account in enumerate(accounts) if account.filed]:
        runs = owners[order].searchsorted(np.add.outer(busy, (0, 1))).tolist()
        for at, (start, stop) in zip(busy, runs, strict=True):
            own = order[start:stop]
            if len(
                filed := store.tombstones.filed(accounts[at], times[own].min(), times[own].max())
            ):
                yield own[np.isin(ids[own], filed)]
    if posts.indexed and (unclaimed := store.tombstones.unclaimed(store.nobody())):
        yield np.array([at for at in posts.indexed if ids.item(at) in unclaimed], np.intp)


def _joined(parts: Sequence[bytearray]) -> tuple[Hashes, Indices]:
    sizes = np.fromiter(map(len, parts), np.intp, len(parts))
    return np.frombuffer(b"".join(parts), np.uint64), np.append(0, sizes.cumsum() // 8)


def _packed_posts(posts: Posts, places: Indices, now: int) -> PackedPosts:
    columns = posts.columns
    marks = np.empty((len(places), MARK_BYTES // 8), np.uint64)
    marks[:, 0], marks[:, 1], marks[:, 2] = columns.ids[places], posts.fingerprints[places], now
    bounds = np.append(0, columns.sizes[places].cumsum())
    packed = bytearray(int(bounds[-1]))
    source, target = np.frombuffer(posts.packed, np.uint8), np.frombuffer(packed, np.uint8)
    _gather(source, posts.bounds[places], bounds, target)
    indexed = [posts.indexed.get(at, "") for at in places.tolist()] if posts.indexed else []
    return PackedPosts(
        marks.tobytes(), packed, bounds.tolist(), columns.times[places].tolist(), indexed
    )


@kernel
def _gather(source: Bytes, starts: Indices, bounds: Indices, target: Bytes) -> None:
    for run in range(len(starts)):
        given, taken = source[starts[run] :], target[bounds[run] : bounds[run + 1]]
        for at in range(len(taken)):
            taken[at] = given[at]


@kernel
def _sift(
    posts: tuple[Indices, Indices, Hashes, Hashes],
    marked: tuple[Hashes, Indices],
    dropped: tuple[Hashes, Indices],
    scratch: Hashes,
    reasons: Bytes,
) -> None:
    (order, owners, ids, prints), known_ids, known_prints = posts, scratch[0], scratch[1]
    owner, size = -1, 0
    for post in order:
        if owners[post] != owner:
            owner = owners[post]
            marks = marked[0][marked[1][owner] : marked[1][owner + 1]]
            size = len(marks) // 3
            for at in range(size):
                known_ids[at], known_prints[at] = marks[3 * at], marks[3 * at + 1]
        if reasons[post] != _NEW:
            continue
        id_, print_, seen, repeated = ids[post], prints[post], False, False
        for gone in dropped[0][dropped[1][owner] : dropped[1][owner + 1]]:
            seen |= gone == id_
        for known in range(size):
            seen |= known_ids[known] == id_
            repeated |= known_prints[known] == print_
        if seen or repeated:
            reasons[post] = _SEEN if seen else _REPEATED
        else:
            known_ids[size], known_prints[size] = id_, print_
            size += 1
