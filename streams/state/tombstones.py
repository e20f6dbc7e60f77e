"""The ids of posts that are no longer kept, so that a replay cannot bring them back.

An account's latest are in its head. Older ones are in pages that are read only for a post whose
time falls among theirs, which in a live feed is next to never.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from samehand.models.text.copies import Hashes
from samehand.streams.state.account import Account, TombstonePage, hash_ids
from samehand.streams.state.store import HEAD, Row, State

ANY_TIME = (-math.inf, math.inf)
_PAGE_BYTES = 512 * 8
_MOST_PAGES = 2000  # of one account
_MOST_UNCLAIMED_PAGES = 200


class Tombstones:
    def __init__(self, state: State, write: Callable[[Sequence[Row]], None]) -> None:
        self._state = state
        self._write = write
        self._unclaimed: set[int] | None = None

    def add(self, account: Account, id_hashes: bytes, times: Sequence[float]) -> None:
        span = (*times, *account.dropped_span)
        account.dropped += id_hashes
        account.dropped_span = min(span), max(span)
        if len(account.dropped) >= _PAGE_BYTES:
            self._file(account)

    def filed(self, account: Account, oldest: float, newest: float) -> Hashes:
        """Those in pages, at least for posts written between these times."""
        pages = (one for one in account.filed if one.oldest <= newest and oldest <= one.newest)
        data = b"".join([self._state.read(account.name, one.number) or b"" for one in pages])
        return np.frombuffer(data, np.uint64)

    def add_unclaimed(self, nobody: Account, post_id: str) -> None:
        """For a delete that names no account and finds no post, since it may have overtaken it."""
        id_hash = hash_ids([post_id])
        self.unclaimed(nobody).add(id_hash.item())
        self.add(nobody, id_hash.tobytes(), ANY_TIME)

    def unclaimed(self, nobody: Account) -> set[int]:
        if self._unclaimed is None:
            latest = np.frombuffer(bytes(nobody.dropped), np.uint64)
            self._unclaimed = set(np.append(self.filed(nobody, *ANY_TIME), latest).tolist())
        return self._unclaimed

    def _file(self, account: Account) -> None:
        number = (account.filed[-1].number if account.filed else HEAD) - 1
        account.filed.append(TombstonePage(number, *account.dropped_span))
        rows = [Row(account.name, number, bytes(account.dropped))]
        account.dropped, account.dropped_span = bytearray(), ()
        if len(account.filed) > (_MOST_PAGES if account.name else _MOST_UNCLAIMED_PAGES):
            rows.append(Row(account.name, account.filed.pop(0).number))
        if not account.name:
            self._unclaimed = None
        self._write(rows)
