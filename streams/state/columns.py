"""A batch of posts as columns, with each post packed as it will be stored."""

from collections.abc import Iterable
from typing import NamedTuple

import mmh3
import numpy as np
from numpy.typing import NDArray

from samehand.models.compiled import Bytes, Flags, Indices
from samehand.models.records import Post
from samehand.models.text.copies import Hashes
from samehand.streams.state.packed_posts import END, START, unpack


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
    indexed: dict[int, str]  # the ids of those that may be deleted without naming the account
    handles: dict[int, str]  # by place in `names`: the latest, where there is one

    def post(self, row: int) -> Post:
        """Unpacks one post."""
        packed = self.packed[self.spans[row, START] : self.spans[row, END]].tobytes()
        return unpack(packed, 1, self.names[self.owners[row]])[0]


def hash_ids(ids: Iterable[str]) -> Hashes:
    """Hashes post ids to 64 bits."""
    return np.frombuffer(b"".join(map(mmh3.hash_bytes, ids)), np.uint64)[::2]
