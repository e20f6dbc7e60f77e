"""Deduplication: finds the posts of a batch that their accounts have had before."""

from collections.abc import Iterator

import numpy as np

from samehand.models.compiled import Bytes, Indices, kernel
from samehand.models.text.copies import Hashes
from samehand.streams.state.account import Account
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.columns import PostColumns
from samehand.streams.state.table import DEDUP_KEYS, STRINGS, TOMBSTONES

REASONS = ("", "no words of its own", "forgotten account", "seen before", "repeated text")
NEW, NO_WORDS, FORGOTTEN, SEEN, REPEATED = range(len(REASONS))


def mark_duplicates(
    posts: PostColumns, order: Indices, rows: Indices, store: Accounts, reasons: Bytes
) -> None:
    """Changes NEW to SEEN or REPEATED in `reasons`.

    `order` sorts the posts by account, and `rows` has each account's row in the store's table.
    """
    for gone in _with_paged_tombstones(posts, order, rows, store):
        reasons[gone] = np.where(reasons[gone] == NEW, SEEN, reasons[gone])
    strings, cells = store.table.strings, np.add.outer((DEDUP_KEYS, TOMBSTONES), rows * STRINGS)
    known = strings.words, strings.starts[cells] // 8, (sizes := strings.sizes[cells] // 8)
    scratch = np.empty((2, len(order) + sizes[0].max()), np.uint64)
    _mark((order, posts.owners, posts.ids, posts.fingerprints), known, scratch, reasons)


def _with_paged_tombstones(
    posts: PostColumns, order: Indices, rows: Indices, store: Accounts
) -> Iterator[Indices]:
    """Yields the rows of posts whose tombstones are not in their accounts' heads."""
    table = store.table
    detailed = table.has_details[rows].nonzero()[0].tolist()
    if busy := [at for at in detailed if table.details(rows.item(at)).tombstone_pages]:
        runs = posts.owners[order].searchsorted(np.add.outer(busy, (0, 1))).tolist()
        for at, (start, stop) in zip(busy, runs, strict=True):
            own = order[start:stop]
            span = posts.times[own].min(), posts.times[own].max()
            if len(paged := store.tombstones.paged(Account(table, rows.item(at)), *span)):
                yield own[np.isin(posts.ids[own], paged)]
    if posts.indexed and (unclaimed := store.tombstones.unclaimed(store.nameless())):
        yield np.array([at for at in posts.indexed if posts.ids.item(at) in unclaimed], np.intp)


@kernel
def _mark(
    posts: tuple[Indices, Indices, Hashes, Hashes],
    known: tuple[Hashes, Indices, Indices],
    scratch: Hashes,
    reasons: Bytes,
) -> None:
    (order, owners, ids, prints), known_ids, known_prints = posts, scratch[0], scratch[1]
    (words, starts, sizes), owner, size = known, -1, 0
    for post in order:
        if owners[post] != owner:
            owner = owners[post]
            own = words[starts[0, owner] :][: sizes[0, owner]]
            size = len(own) // 3
            for at in range(size):
                known_ids[at], known_prints[at] = own[3 * at], own[3 * at + 1]
        if reasons[post] != NEW:
            continue
        id_, print_, seen, repeated = ids[post], prints[post], False, False
        for gone in words[starts[1, owner] :][: sizes[1, owner]]:
            seen |= gone == id_
        for at in range(size):
            seen |= known_ids[at] == id_
            repeated |= known_prints[at] == print_
        if seen or repeated:
            reasons[post] = SEEN if seen else REPEATED
        else:
            known_ids[size], known_prints[size] = id_, print_
            size += 1
