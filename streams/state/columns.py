"""A batch of posts as columns, with each post packed as it will be stored."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import mmh3
import msgspec
import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from samehand.models.compiled import Bytes, Flags, Indices
from samehand.models.records import Post
from samehand.models.text.copies import Hashes
from samehand.streams.state.packed_posts import END, START, joined, unpack

_LEFT_OUT = -1


class LazyNames(Mapping[int, str]):
    """Names by number, which stay encoded until one is asked for. A scan seldom asks."""

    def __init__(self) -> None:
        self._parts: list[tuple[Indices, bytes]] = []

    def add(self, numbers: Indices, names: Sequence[str]) -> None:
        """Takes a name, or "", for each number, before any is asked for. The last one counts."""
        if any(names):
            self._parts.append((numbers, msgspec.msgpack.encode(names)))

    def select(self, chosen: Flags) -> "LazyNames":
        """Returns the names of the chosen numbers, which are numbered anew from 0."""
        selected, renumbered = LazyNames(), np.where(chosen, chosen.cumsum() - 1, _LEFT_OUT)
        selected._parts = [(renumbered[numbers], names) for numbers, names in self._parts]
        return selected

    @cached_property
    def _names(self) -> dict[int, str]:
        return {
            number: name
            for numbers, names in self._parts
            for number, name in zip(numbers.tolist(), msgspec.msgpack.decode(names), strict=True)
            if name and number != _LEFT_OUT
        }

    def __bool__(self) -> bool:
        return bool(self._parts)

    @override
    def __getitem__(self, number: int) -> str:
        return self._names[number]

    @override
    def __iter__(self) -> Iterator[int]:
        return iter(self._names)

    @override
    def __len__(self) -> int:
        return len(self._names)


class PostColumns(NamedTuple):
    """One row for each post. Going back to a Python object costs more than scoring it."""

    names: list[str]  # of the accounts, once each
    owners: Indices  # places in `names`
    ids: Hashes
    times: NDArray[np.float64]
    history: Flags
    fingerprints: Hashes  # of the normalised text; 0 if it has no words of its own
    packed: Bytes
    spans: Indices  # of each post in `packed`
    indexed: LazyNames  # the ids of those that may be deleted without naming the account
    handles: LazyNames  # by place in `names`: the latest, where there is one

    def post(self, row: int) -> Post:
        """Unpacks one post."""
        packed = self.packed[self.spans[row, START] : self.spans[row, END]].tobytes()
        return unpack(packed, 1, self.names[self.owners[row]])[0]

    def select(self, accounts: Flags) -> "PostColumns":
        """Returns a copy of the chosen accounts' posts, as yet without fingerprints."""
        rows = np.flatnonzero(chosen := accounts[self.owners])
        packed, bounds = joined(self.packed, spans := self.spans.take(rows, 0))
        return PostColumns(
            [*compress(self.names, accounts.tolist())],
            (accounts.cumsum() - 1)[self.owners[rows]],
            self.ids[rows],
            self.times[rows],
            self.history[rows],
            self.fingerprints[:0],
            packed,
            spans + (bounds[:-1] - spans[:, START])[:, None],
            self.indexed.select(chosen),
            self.handles.select(accounts),
        )


def hash_ids(ids: Iterable[str]) -> Hashes:
    """Hashes post ids to 64 bits."""
    return np.frombuffer(b"".join(map(mmh3.hash_bytes, ids)), np.uint64)[::2]
