"""A batch of posts as columns, with each post packed as it will be stored."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import mmh3
import msgspec
import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from samehand.models.compiled import Bytes, Flags, Indices
from samehand.models.records import Post
from samehand.models.text.copies import Hashes
from samehand.streams.state.packed_posts import END, START, unpack


class LazyNames(Mapping[int, str]):
    """Names by number, which stay encoded until one is asked for. A scan seldom asks."""

    def __init__(self) -> None:
        self._parts: list[tuple[Indices, bytes]] = []

    def add(self, numbers: Indices, names: Sequence[str]) -> None:
        """Takes a name, or "", for each number, before any is asked for. The last one counts."""
        if any(names):
            self._parts.append((numbers, msgspec.msgpack.encode(names)))

    @cached_property
    def _names(self) -> dict[int, str]:
        return {
            number: name
            for numbers, names in self._parts
            for number, name in zip(numbers.tolist(), msgspec.msgpack.decode(names), strict=True)
            if name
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
    indexed: Mapping[int, str]  # the ids of those that may be deleted without naming the account
    handles: Mapping[int, str]  # by place in `names`: the latest, where there is one

    def post(self, row: int) -> Post:
        """Unpacks one post."""
        packed = self.packed[self.spans[row, START] : self.spans[row, END]].tobytes()
        return unpack(packed, 1, self.names[self.owners[row]])[0]


def hash_ids(ids: Iterable[str]) -> Hashes:
    """Hashes post ids to 64 bits."""
    return np.frombuffer(b"".join(map(mmh3.hash_bytes, ids)), np.uint64)[::2]
