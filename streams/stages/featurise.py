"""Stage 1, featurise: cuts records into batches, and normalises and hashes their posts.

It touches no stored state, so it may run ahead of the other stages, in any thread or process.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from samehand.models.detection.detector import Detector, PostFeatures
from samehand.models.records import Delete, Edit, Erase, Post, Record
from samehand.models.text.copies import Hashes
from samehand.models.text.normalising import Framed, normalise
from samehand.streams.executor import INLINE
from samehand.streams.schedule import next_update_point
from samehand.streams.state.columns import PostColumns, hash_ids, pack_post

KEPT_CHARS = 4000  # of each post: past this, more text says little more about its writer
_POSTS_AT_ONCE = 1024  # their objects fit the processor's cache
_CHARS_AT_ONCE = 500_000  # a job in another thread must be long, or it only waits for the GIL
# Batches are large, since an account costs much the same in each, however many posts it has there.
_LEAST_RECORDS, _MOST_RECORDS = 2048, 32_768
_BATCH_BYTES = 6_000_000

Amendment = Edit | Delete | Erase


class Featurised(NamedTuple):
    """Posts, with their features under one version of the model, if there was one."""

    columns: PostColumns
    features: PostFeatures | None
    version: str | None

    def features_for(self, detector: Detector) -> PostFeatures:
        """Returns the features, working them out again if the model has changed since."""
        if self.features is None or self.version != detector.version:
            posts = [self.columns.post(row) for row in range(len(self.columns.owners))]
            return featurise(posts, detector).features_for(detector)
        return self.features


@dataclass
class MicroBatch:
    """The unit of work: either posts or amendments."""

    posts: Featurised | None = None
    amendments: Sequence[Amendment] = ()
    at_update_point: bool = False  # the model is to learn before this batch


def featurise(posts: Sequence[Post], detector: Detector | None) -> Featurised:
    """Featurises some posts, of which there must be one at least."""
    builder = _PostsBuilder(detector, INLINE)
    builder.add(posts)
    return builder.build()


class Featuriser:
    """Gathers records into batches, none of which runs past an update point."""

    def __init__(self, executor: Executor = INLINE, position: int = 0) -> None:
        self.position = position  # live records since the input began
        self._executor = executor
        self._limit = _LEAST_RECORDS
        self._filling: _BatchBuilder | None = None

    def add(self, records: Sequence[Record], detector: Detector | None) -> Iterator[MicroBatch]:
        """Takes records, and yields the batches that they fill."""
        live = not any(type(record) is Post and record.history for record in records)
        start = 0
        while start < len(records):
            if live and next_update_point(self.position) == self.position:
                yield from self.flush()
                self._filling = _BatchBuilder(detector, self._executor, at_update_point=True)
            filling = self._filling = self._filling or _BatchBuilder(detector, self._executor)
            room = self._limit - filling.size
            if live:
                room = min(room, next_update_point(self.position + 1) - self.position)
                self.position += min(room, len(records) - start)
            filling.add(records[start : (start := start + room)])
            if filling.size == self._limit:
                yield from self.flush()

    def flush(self) -> list[MicroBatch]:
        """Returns the batches of the records that are still held."""
        filling, self._filling = self._filling, None
        if filling is None:
            return []
        batches = filling.build()
        size = sum(len(one.posts.columns.packed) for one in batches if one.posts)
        fitting = _BATCH_BYTES * filling.size // (size + 1)
        self._limit = min(max(fitting, _LEAST_RECORDS), _MOST_RECORDS)
        return batches


class _BatchBuilder:
    """Sorts records into as few batches as keep each account's in order.

    Posts and amendments alternate. Deletes that name no account come last.
    """

    def __init__(
        self, detector: Detector | None, executor: Executor, at_update_point: bool = False
    ) -> None:
        self.size = 0
        self._detector, self._executor = detector, executor
        self._at_update_point = at_update_point
        self._posts = [_PostsBuilder(detector, executor)]
        self._amendments: list[list[Amendment]] = [[]]
        self._unaddressed: list[Amendment] = []
        self._next_turn: dict[str, int] = {}  # even turns are posts', and odd ones amendments'

    def add(self, records: Sequence[Record]) -> None:
        self.size += len(records)
        if not self._next_turn and set(map(type, records)) <= {Post}:
            self._posts[0].add(cast(Sequence[Post], records))
            return
        posts: list[list[Post]] = [[] for _ in self._posts]
        for record in records:
            turn = self._next_turn.get(record.account, 0)
            if isinstance(record, Post) and turn % 2:
                turn = self._next_turn[record.account] = turn + 1
            if turn // 2 == len(posts):
                posts.append([])
                self._posts.append(_PostsBuilder(self._detector, self._executor))
                self._amendments.append([])
            if isinstance(record, Post):
                posts[turn // 2].append(record)
            elif record.account:
                self._amendments[turn // 2].append(record)
                # An edit's new text is admitted after its batch, so nothing may follow it there.
                self._next_turn[record.account] = (turn | 1) + isinstance(record, Edit)
            else:
                self._unaddressed.append(record)
        for builder, own in zip(self._posts, posts, strict=True):
            builder.add(own)

    def build(self) -> list[MicroBatch]:
        self._amendments[-1] += self._unaddressed
        batches = []
        for posts, amendments in zip(self._posts, self._amendments, strict=True):
            batches += [MicroBatch(posts.build())] if posts.size else []
            batches += [MicroBatch(amendments=amendments)] if amendments else []
        batches[0].at_update_point = self._at_update_point
        return batches


class _PostsBuilder:
    """Turns posts into columns as they come, while the executor hashes their text."""

    def __init__(self, detector: Detector | None, executor: Executor) -> None:
        self.size = 0
        self._detector, self._executor = detector, executor
        self._places: dict[str, int] = {}
        self._columns: list[tuple[np.ndarray, ...]] = []
        self._packed: list[bytes] = []
        self._indexed: dict[int, str] = {}
        self._unhashed: list[Framed] = []
        self._hashing: list[Future[tuple[Hashes, PostFeatures | None]]] = []

    def add(self, posts: Sequence[Post]) -> None:
        for first in range(0, len(posts), _POSTS_AT_ONCE):
            self._add(posts[first : first + _POSTS_AT_ONCE])

    def build(self) -> Featurised:
        if self._unhashed:
            self._hashing.append(INLINE.submit(_hash, self._unhashed, self._detector))
        owners, ids, times, history, sizes = map(np.concatenate, zip(*self._columns, strict=True))
        prints, features = zip(*(job.result() for job in self._hashing), strict=True)
        packed = np.frombuffer(bytearray().join(self._packed), np.uint8)
        stored = packed, np.append(0, sizes.cumsum()), self._indexed
        columns = PostColumns(
            list(self._places), owners, ids, times, history, np.concatenate(prints), *stored
        )
        if self._detector is None:
            return Featurised(columns, None, None)
        return Featurised(columns, PostFeatures.joined(features), self._detector.version)

    def _add(self, posts: Sequence[Post]) -> None:
        texts = [post.text for post in posts]
        if max(map(len, texts)) > KEPT_CHARS:
            posts = [replace(post, text=post.text[:KEPT_CHARS]) for post in posts]
            texts = [post.text for post in posts]
        self._unhashed.append(Framed.of(texts))
        if sum(len(part.codes) for part in self._unhashed) >= _CHARS_AT_ONCE:
            self._hashing.append(self._executor.submit(_hash, self._unhashed, self._detector))
            self._unhashed = []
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
        self._indexed |= {at: post.id for at, post in enumerate(posts, self.size) if post.indexed}
        self.size += len(posts)


def _hash(texts: Sequence[Framed], detector: Detector | None) -> tuple[Hashes, PostFeatures | None]:
    normalised = normalise(texts, origins=False)
    return normalised.fingerprints, detector.features(normalised) if detector else None
