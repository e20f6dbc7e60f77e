"""Stage 1, featurise: turns posts into columns, normalises them and hashes their n-grams.

It touches no stored state, so it may run ahead of the other stages, in any thread.
"""

from collections.abc import Sequence
from concurrent.futures import Executor, Future
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from samehand.models.detection.detector import Detector, PostFeatures
from samehand.models.names import plain_key
from samehand.models.records import Post
from samehand.models.text.copies import Hashes
from samehand.models.text.normalising import prepare
from samehand.streams.executor import INLINE
from samehand.streams.state.columns import PostColumns, hash_ids, pack_post
from samehand.streams.state.ragged import bounds_of

KEPT_CHARS = 4000  # of each post: past this, more text says little more about its writer
_POSTS_AT_ONCE = 1024  # their objects fit the processor's cache
_BYTES_AT_ONCE = 600_000  # a job in another thread must be long, or it only waits for the GIL


class PostBatch:
    """Some posts. Until it is featurised, it can be sent to another process."""

    def __init__(self, columns: PostColumns, texts: list[str]) -> None:
        self.packed_bytes = len(columns.packed)
        self._columns, self._texts = columns, texts
        self._jobs: list[Future[tuple[Hashes, PostFeatures | None]]] = []
        self._executor, self._version = INLINE, ""

    def featurise(self, detector: Detector | None, executor: Executor = INLINE) -> None:
        """Starts normalising the posts, and hashing them for the model if there is one."""
        self._executor, self._version = executor, detector.version if detector else ""
        sizes = range(0, self.packed_bytes, _BYTES_AT_ONCE)
        firsts = np.unique(self._columns.bounds[:-1].searchsorted(sizes, "right") - 1).tolist()
        parts = (self._texts[a:b] for a, b in zip(firsts, [*firsts[1:], None], strict=True))
        self._jobs = [executor.submit(_hash, part, detector) for part in parts]

    @cached_property
    def columns(self) -> PostColumns:
        """The posts, with the fingerprints of their normalised text."""
        if not self._jobs:
            self.featurise(None)
        fingerprints = np.concatenate([job.result()[0] for job in self._jobs])
        return self._columns._replace(fingerprints=fingerprints)

    def features_for(self, detector: Detector) -> PostFeatures:
        """Returns the features, working them out again if the model has changed since."""
        if self._version != detector.version:
            self.featurise(detector, self._executor)
        return PostFeatures.joined([part for job in self._jobs if (part := job.result()[1])])


class PostsBuilder:
    """Turns posts into columns as they come."""

    def __init__(self, posts: Sequence[Post] = ()) -> None:
        self._places: dict[str, int] = {}
        self._columns: list[tuple[np.ndarray, ...]] = []
        self._packed: list[bytes] = []
        self._texts: list[str] = []
        self._indexed: dict[int, str] = {}
        self._handles: dict[str, str] = {}
        self.add(posts)

    @property
    def size(self) -> int:
        """How many posts it has."""
        return len(self._texts)

    def add(self, posts: Sequence[Post]) -> None:
        """Takes more posts."""
        for first in range(0, len(posts), _POSTS_AT_ONCE):
            self._add(posts[first : first + _POSTS_AT_ONCE])

    def build(self) -> PostBatch:
        """Returns the batch, which must have one post at least."""
        owners, ids, times, history, sizes = map(np.concatenate, zip(*self._columns, strict=True))
        packed = np.frombuffer(bytearray().join(self._packed), np.uint8)
        handles = {self._places[name]: plain_key(one) for name, one in self._handles.items()}
        stored = packed, bounds_of(sizes), self._indexed, handles
        columns = PostColumns([*self._places], owners, ids, times, history, ids[:0], *stored)
        return PostBatch(columns, self._texts)

    def _add(self, posts: Sequence[Post]) -> None:
        texts = [post.text for post in posts]
        if max(map(len, texts)) > KEPT_CHARS:
            posts = [replace(post, text=post.text[:KEPT_CHARS]) for post in posts]
            texts = [post.text for post in posts]
        places, packed = self._places, [*map(pack_post, posts)]
        columns = (
            np.array([places.setdefault(post.account, len(places)) for post in posts], np.intp),
            hash_ids([post.id for post in posts]),
            np.array([post.time for post in posts], np.float64),
            np.frombuffer(bytes([post.history for post in posts]), np.bool_),
            np.fromiter(map(len, packed), np.intp, len(packed)),
        )
        self._columns.append(columns)
        self._packed.append(b"".join(packed))
        if [post for post in posts if post.indexed or post.handle]:
            self._indexed |= {at: one.id for at, one in enumerate(posts, self.size) if one.indexed}
            self._handles |= {one.account: one.handle for one in posts if one.handle}
        self._texts += texts


def _hash(texts: Sequence[str], detector: Detector | None) -> tuple[Hashes, PostFeatures | None]:
    normalised = prepare(texts, origins=False)
    return normalised.fingerprints, detector.features(normalised) if detector else None
