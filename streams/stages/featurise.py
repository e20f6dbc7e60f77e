"""Stage 1, featurise: turns posts into columns, normalises them and hashes their n-grams.

It touches no stored state, so it may run ahead of the other stages, in any thread.
"""

from collections.abc import Sequence
from concurrent.futures import Executor, Future
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from samehand.models.compiled import Bytes, Indices
from samehand.models.detection.detector import Detector, PostFeatures
from samehand.models.records import Post
from samehand.models.text.copies import Hashes
from samehand.models.text.normalising import prepare_utf8
from samehand.streams.executor import INLINE
from samehand.streams.state.columns import LazyNames, PostColumns, hash_ids
from samehand.streams.state.packed_posts import TEXT_END, TEXT_START, encode_posts, shorten

KEPT_CHARS = 4000  # of each post: past this, more text says little more about its writer
_POSTS_AT_ONCE = 1024  # their objects fit the processor's cache
_BYTES_AT_ONCE = 600_000  # a job in another thread must be long, or it only waits for the GIL


class PostBatch:
    """Some posts. Until it is featurised, it can be sent to another process."""

    def __init__(self, columns: PostColumns) -> None:
        self.packed_bytes = len(columns.packed)
        self._columns = columns  # as yet without fingerprints, and perhaps without spans
        self._jobs: list[Future[tuple[Hashes, PostFeatures | None]]] = []
        self._executor, self._version = INLINE, ""

    def featurise(self, detector: Detector | None, executor: Executor = INLINE) -> None:
        """Starts normalising the posts, and hashing them for the model if there is one."""
        self._executor, self._version = executor, detector.version if detector else ""
        packed, spans = self.unhashed.packed, self.unhashed.spans
        sizes = range(_BYTES_AT_ONCE, self.packed_bytes, _BYTES_AT_ONCE)
        parts = np.split(spans, spans[:, TEXT_END].searchsorted(sizes)) if sizes else [spans]
        self._jobs = [executor.submit(_hash, packed, part, detector) for part in parts if len(part)]

    @cached_property
    def unhashed(self) -> PostColumns:
        """The posts without fingerprints. Spans are found late, so a reader need load no kernel."""
        columns = self._columns
        if len(columns.spans):
            return columns
        return columns._replace(spans=shorten(columns.packed, len(columns.owners)))

    @cached_property
    def columns(self) -> PostColumns:
        """The posts, with the fingerprints of their normalised text."""
        if not self._jobs:
            self.featurise(None)
        fingerprints = np.concatenate([job.result()[0] for job in self._jobs])
        return self.unhashed._replace(fingerprints=fingerprints)

    def features_for(self, detector: Detector) -> PostFeatures:
        """Returns the features, working them out again if the model has changed since."""
        if self._version != detector.version:
            self.featurise(detector, self._executor)
        return PostFeatures.joined([part for job in self._jobs if (part := job.result()[1])])


class PostsBuilder:
    """Turns posts into columns as they come."""

    def __init__(self, posts: Sequence[Post] = ()) -> None:
        self.size = 0  # posts
        self._places: dict[str, int] = {}
        self._columns: list[tuple[np.ndarray, ...]] = []
        self._packed: list[bytes] = []
        self._indexed, self._handles = LazyNames(), LazyNames()
        self.add(posts)

    def add(self, posts: Sequence[Post]) -> None:
        """Takes more posts."""
        for first in range(0, len(posts), _POSTS_AT_ONCE):
            self._add(posts[first : first + _POSTS_AT_ONCE])

    def build(self) -> PostBatch:
        """Returns the batch, which must have one post at least."""
        owners, ids, times, history = map(np.concatenate, zip(*self._columns, strict=True))
        packed = np.frombuffer(bytearray().join(self._packed), np.uint8)
        stored = packed, owners[:0], self._indexed, self._handles
        return PostBatch(
            PostColumns([*self._places], owners, ids, times, history, ids[:0], *stored)
        )

    def _add(self, posts: Sequence[Post]) -> None:
        if [post for post in posts if len(post.text) > KEPT_CHARS]:
            posts = [replace(post, text=post.text[:KEPT_CHARS]) for post in posts]
        places, size = self._places, len(posts)
        owners = [places.setdefault(post.account, len(places)) for post in posts]
        columns = (
            np.fromiter(owners, np.intp, size),
            hash_ids([post.id for post in posts]),
            np.fromiter([post.time for post in posts], np.float64, size),
            np.frombuffer(bytes([post.history for post in posts]), np.bool_),
        )
        self._columns.append(columns)
        self._packed.append(encode_posts(posts))
        if [post for post in posts if post.indexed or post.handle]:
            rows = np.arange(self.size, self.size + size)
            self._indexed.add(rows, [post.id if post.indexed else "" for post in posts])
            self._handles.add(columns[0], [post.handle for post in posts])
        self.size += size


def _hash(
    packed: Bytes, spans: Indices, detector: Detector | None
) -> tuple[Hashes, PostFeatures | None]:
    normalised = prepare_utf8(packed, spans[:, TEXT_START].copy(), spans[:, TEXT_END].copy())
    return normalised.fingerprints, detector.features(normalised) if detector else None
