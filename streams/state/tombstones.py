"""The ids of posts that are no longer kept, so that a replay cannot bring them back.

An account's latest are in its head. Older ones are in pages that are read only for a post whose
time falls among theirs, which in a live feed is next to never.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from samehand.models.text.copies import Hashes
from samehand.streams.state.account import Account
from samehand.streams.state.columns import hash_ids
from samehand.streams.state.details import TombstonePage
from samehand.streams.state.store import HEAD, Row, State

ANY_TIME = (-math.inf, math.inf)
_PAGE_BYTES = 512 * 8
_MOST_PAGES = 2000  # of one account
_MOST_UNCLAIMED_PAGES = 200


class Tombstones:
    """Reads and writes one partition's tombstones."""

    def __init__(self, state: State, write: Callable[[Sequence[Row]], None]) -> None:
        self._state = state
        self._write = write
        self._unclaimed: set[int] | None = None

    def add(self, account: Account, id_hashes: bytes, times: Sequence[float]) -> None:
        """Adds tombstones for posts that were written at these times."""
        span = (*times, *account.details.tombstone_times)
        account.tombstones += id_hashes
        account.details.tombstone_times = min(span), max(span)
        if len(account.tombstones) >= _PAGE_BYTES:
            self._write_page(account)

    def paged(self, account: Account, oldest: float, newest: float) -> Hashes:
        """Returns those in pages, at least for posts written between these times."""
        stored = account.peek_details().tombstone_pages
        pages = (page for page in stored if page.oldest <= newest and oldest <= page.newest)
        data = b"".join([self._state.read(account.name, page.number) or b"" for page in pages])
        return np.frombuffer(data, np.uint64)

    def add_unclaimed(self, nameless: Account, post_id: str) -> None:
        """Keeps a delete that names no account and finds no post, which it may have overtaken."""
        id_hash = hash_ids([post_id])
        self.unclaimed(nameless).add(id_hash.item())
        self.add(nameless, id_hash.tobytes(), ANY_TIME)

    def unclaimed(self, nameless: Account) -> set[int]:
        """Returns the id hashes of the deletes that found no post."""
        if self._unclaimed is None:
            latest = np.frombuffer(nameless.tombstones, np.uint64)
            self._unclaimed = set(np.append(self.paged(nameless, *ANY_TIME), latest).tolist())
        return self._unclaimed

    def _write_page(self, account: Account) -> None:
        pages = account.details.tombstone_pages
        number = (pages[-1].number if pages else HEAD) - 1
        pages.append(TombstonePage(number, *account.details.tombstone_times))
        rows = [Row(account.name, number, bytearray(account.tombstones))]
        account.tombstones, account.details.tombstone_times = b"", ()
        if len(pages) > (_MOST_PAGES if account.name else _MOST_UNCLAIMED_PAGES):
            rows.append(Row(account.name, pages.pop(0).number))
        if not account.name:
            self._unclaimed = None
        self._write(rows)
