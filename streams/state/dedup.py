"""Deduplication: finds the posts of a batch that their accounts have had before."""

from collections.abc import Iterator

import numpy as np

from samehand.models.compiled import Bytes, Indices, kernel, step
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
    slots = 4 << int(np.bincount(posts.owners).max()).bit_length()  # so most stay free
    scratch = np.empty((2, sizes[0].max()), np.uint64), np.full((2, slots), -1, np.intp)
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
    scratch: tuple[Hashes, Indices],
    reasons: Bytes,
) -> None:
    """Scans an account's stored keys, which are few. Its posts in this batch go in hash tables."""
    (order, owners, ids, prints), (words, starts, sizes), (kept, tables) = posts, known, scratch
    kept_ids, kept_prints, by_id, by_print = kept[0], kept[1], tables[0], tables[1]
    owner, size = -1, 0
    for post in order:
        if owners[post] != owner:
            owner = owners[post]
            own = words[starts[0, owner] :][: sizes[0, owner]]
            size = len(own) // 3
            for at in range(size):
                kept_ids[at], kept_prints[at] = own[3 * at], own[3 * at + 1]
        if reasons[post] != NEW:
            continue
        id_, print_ = ids[post], prints[post]
        id_slot, seen = _find(by_id, ids, owners, post)
        print_slot, repeated = _find(by_print, prints, owners, post)
        for gone in words[starts[1, owner] :][: sizes[1, owner]]:
            seen |= gone == id_
        for at in range(size):
            seen |= kept_ids[at] == id_
            repeated |= kept_prints[at] == print_
        if seen or repeated:
            reasons[post] = SEEN if seen else REPEATED
        else:
            by_id[id_slot] = by_print[print_slot] = post


@step
def _find(table: Indices, hashes: Hashes, owners: Indices, post: int) -> tuple[int, bool]:
    """Returns a post's slot, and whether that holds one of its account's with the same hash.

    Accounts come one after another, so a slot that holds another's post is free.
    """
    mask = len(table) - 1
    slot = int(np.intp(hashes[post])) >> 32 & mask
    while table[slot] >= 0 and owners[table[slot]] == owners[post]:
        if hashes[table[slot]] == hashes[post]:
            return slot, True
        slot = slot + 1 & mask
    return slot, False
