"""Cuts records into the batches that pass through the stages. It needs no state and no model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from samehand.models.records import Delete, Edit, Erase, Post, Record
from samehand.streams.schedule import next_update_point
from samehand.streams.stages.featurise import PostBatch, PostsBuilder

# Batches are large, since an account costs much the same in each, however many posts it has there.
_LEAST_RECORDS, _MOST_RECORDS = 2048, 32_768
_BATCH_BYTES = 6_000_000

Amendment = Edit | Delete | Erase


@dataclass
class MicroBatch:
    """The unit of work: either posts or amendments."""

    posts: PostBatch | None = None
    amendments: Sequence[Amendment] = ()
    update_point: int | None = None  # its position, if the model is to learn before this batch


class Batcher:
    """Gathers records into batches, none of which runs past an update point."""

    def __init__(self, position: int = 0) -> None:
        self.position = position  # live records since the input began
        self.limit = _LEAST_RECORDS  # in the next batch
        self._filling: _BatchBuilder | None = None

    def add(self, records: Sequence[Record]) -> Iterator[MicroBatch]:
        """Takes records, and yields the batches that they fill."""
        live = not [record for record in records if type(record) is Post and record.history]
        start = 0
        while start < len(records):
            if live and next_update_point(self.position) == self.position:
                yield from self.flush()
                self._filling = _BatchBuilder(update_point=self.position)
            filling = self._filling = self._filling or _BatchBuilder()
            room = self.limit - filling.size
            if live:
                room = min(room, next_update_point(self.position + 1) - self.position)
                self.position += min(room, len(records) - start)
            filling.add(records[start : (start := start + room)])
            if filling.size == self.limit:
                yield from self.flush()

    def flush(self) -> list[MicroBatch]:
        """Returns the batches of the records that are still held."""
        filling, self._filling = self._filling, None
        if filling is None:
            return []
        batches = filling.build()
        size = sum(one.posts.packed_bytes for one in batches if one.posts)
        fitting = _BATCH_BYTES * filling.size // (size + 1)
        self.limit = min(max(fitting, _LEAST_RECORDS), _MOST_RECORDS)
        return batches


class _BatchBuilder:
    """Sorts records into as few batches as keep each account's in order.

    Posts and amendments alternate. Deletes that name no account come last.
    """

    def __init__(self, update_point: int | None = None) -> None:
        self.size = 0
        self._update_point = update_point
        self._posts = [PostsBuilder()]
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
                self._posts.append(PostsBuilder())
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
        if batches:
            batches[0].update_point = self._update_point
        return batches
