"""Turns records into columns, and works out what needs no state, ahead of their turn.

Going back to a Python object costs more than all the arithmetic on its post, so each is read once.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from samehand.models.compiled import Flags, Indices
from samehand.models.detection.detector import Detector, PostFeatures
from samehand.models.records import Delete, Edit, Erase, Post, Record
from samehand.models.spreading import WHEN_NEEDED, Start
from samehand.models.text.copies import Hashes
from samehand.models.text.normalising import Framed, normalise
from samehand.streams.state.account import hash_ids, pack_post, unpack_post

KEPT_CHARS = 4000  # of each post: past this, more text says little more about its writer
_POSTS_AT_ONCE = 1024  # their objects fit the processor's cache
_CHARS_AT_ONCE = 500_000  # a job in another thread must be long, or it only waits for the GIL
_LEAST_RECORDS, _MOST_RECORDS = 2048, 32_768
_BATCH_BYTES = 6_000_000

Amendment = Edit | Delete | Erase


class Columns(NamedTuple):
    """One entry for each post."""

    owners: Indices  # places among the round's names
    ids: Hashes
    times: NDArray[np.float64]
    history: Flags
    sizes: Indices  # in bytes, when packed


class Posts(NamedTuple):
    names: list[str]
    columns: Columns
    packed: bytes
    bounds: Indices  # of each post in `packed`
    indexed: dict[int, str]  # the ids of those that may be deleted without naming the account
    fingerprints: Hashes
    features: PostFeatures | None

    def post(self, at: int) -> Post:
        return unpack_post(self.packed[self.bounds[at] : self.bounds[at + 1]])


class SubBatch:
    """Posts, and the amendments that follow them."""

    def __init__(self, detector: Detector | None, start: Start) -> None:
        self.size = 0
        self.amendments: list[Amendment] = []
        self._detector, self._start = detector, start
        self._version = _version(detector)
        self._sealed: Posts | None = None
        self._places: dict[str, int] = {}
        self._columns: list[Columns] = []
        self._packed: list[bytes] = []
        self._indexed: dict[int, str] = {}
        self._unread: list[Framed] = []
        self._readings: list[Callable[[], tuple[Hashes, PostFeatures | None]]] = []

    def add(self, posts: Sequence[Post]) -> None:
        for first in range(0, len(posts), _POSTS_AT_ONCE):
            self._add(posts[first : first + _POSTS_AT_ONCE])

    @property
    def packed_size(self) -> int:
        return sum(map(len, self._packed))

    def start_reading(self) -> None:
        unread, self._unread = self._unread, []
        if unread:
            self._readings.append(self._start(_read, unread, self._detector))

    def seal(self) -> None:
        """Finishes reading, and leaves only what can go to another process."""
        if self.size:
            self._sealed = self.posts(self._detector)
        self._detector, self._places = None, {}
        self._columns, self._packed, self._readings = [], [], []

    def posts(self, detector: Detector | None) -> Posts:
        """There must be some. They are read again if the model has been fitted anew since."""
        posts = self._sealed or self._joined()
        if self._version == _version(detector):
            return posts
        again = SubBatch(detector, WHEN_NEEDED)
        again.add([posts.post(at) for at in range(self.size)])
        return again.posts(detector)

    def _joined(self) -> Posts:
        self.start_reading()
        columns = Columns(*map(np.concatenate, zip(*self._columns, strict=True)))
        prints, features = zip(*(reading() for reading in self._readings), strict=True)
        return Posts(
            list(self._places),
            columns,
            b"".join(self._packed),
            np.append(0, columns.sizes.cumsum()),
            self._indexed,
            np.concatenate(prints),
            PostFeatures.joined(features) if self._detector else None,
        )

    def _add(self, posts: Sequence[Post]) -> None:
        written = [post.text for post in posts]
        if max(map(len, written)) > KEPT_CHARS:
            posts = [replace(post, text=post.text[:KEPT_CHARS]) for post in posts]
            written = [post.text for post in posts]
        self._unread.append(Framed.of(written))
        if sum(len(part.codes) for part in self._unread) >= _CHARS_AT_ONCE:
            self.start_reading()
        places, packed = self._places, [*map(pack_post, posts)]
        columns = Columns(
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


class Batch:
    """Gathers posts into a few long rounds, since each has a fixed cost. Accounts keep their order.

    Its posts are read with `detector`, and read again if another model is in use by their turn.
    """

    def __init__(self, detector: Detector | None, start: Start = WHEN_NEEDED) -> None:
        self.size = 0
        self._start = start
        self.sub_batches = [SubBatch(detector, start)]
        self.unaddressed: list[Amendment] = []  # deletes that name no account, which come last
        self._detector = detector
        self._steps: dict[str, int] = {}  # twice an account's round, and one more once amended

    def add(self, records: Sequence[Record]) -> "Batch":
        self.size += len(records)
        if not self._steps and set(map(type, records)) <= {Post}:
            self.sub_batches[0].add(cast(Sequence[Post], records))
            return self
        posts: list[list[Post]] = [[] for _ in self.sub_batches]
        for record in records:
            step = self._steps.get(record.account, 0)
            if isinstance(record, Post):
                if step % 2:
                    step = self._steps[record.account] = step + 1
                if step // 2 == len(posts):
                    posts.append([])
                    self.sub_batches.append(SubBatch(self._detector, self._start))
                posts[step // 2].append(record)
            elif record.account:
                self._steps[record.account] = step | 1
                self.sub_batches[step // 2].amendments.append(record)
            else:
                self.unaddressed.append(record)
        for sub_batch, own in zip(self.sub_batches, posts, strict=True):
            sub_batch.add(own)
        return self

    def sealed(self) -> "Batch":
        self._detector = None
        for sub_batch in self.sub_batches:
            sub_batch.seal()
        return self


class Batcher:
    """Cuts records into batches. They are large, since an account costs much the same in each."""

    def __init__(self, detector: Detector | None, start: Start = WHEN_NEEDED) -> None:
        self.detector = detector
        self._start = start
        self._limit = _LEAST_RECORDS
        self._filling: Batch | None = None

    def add(self, records: Sequence[Record]) -> Iterator[Batch]:
        start = 0
        while start < len(records):
            batch = self._filling = self._filling or Batch(self.detector, self._start)
            some = records[start : start + self._limit - batch.size]
            start += len(some)
            if batch.add(some).size == self._limit:
                self.cut()
                yield batch

    def cut(self) -> Batch | None:
        """Ends the batch that is filling, if one is."""
        batch, self._filling = self._filling, None
        if batch:
            fitting = (
                _BATCH_BYTES * batch.size // (sum(one.packed_size for one in batch.sub_batches) + 1)
            )
            self._limit = min(max(fitting, _LEAST_RECORDS), _MOST_RECORDS)
            for sub_batch in batch.sub_batches:
                sub_batch.start_reading()
        return batch


def _version(detector: Detector | None) -> str | None:
    return detector.version if detector else None


def _read(
    written: Sequence[Framed], detector: Detector | None
) -> tuple[Hashes, PostFeatures | None]:
    texts = normalise(written, origins=False)
    return texts.fingerprints, detector.features(texts) if detector else None
