"""One partition of a scan, as its own process sees it: a runner for a share of the accounts.

The scan's process, its parent, holds the state file and the ledger, and does the learning.
"""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from pickle import PickleBuffer
from typing import Any, NamedTuple

import msgspec
import numpy as np
from typing_extensions import override

from samehand.models.compiled import FIRST_RUN, Flags
from samehand.models.detection.detector import Detector
from samehand.models.detection.packing import unpack
from samehand.models.detection.shard import Shard
from samehand.models.schema.alerts import Alert
from samehand.models.schema.ledger import Change
from samehand.streams.runner import Decisions, Runner
from samehand.streams.scan.forking import Channel
from samehand.streams.stages.batching import Amendment, MicroBatch
from samehand.streams.stages.featurise import PostBatch
from samehand.streams.stages.ingest import Ingested
from samehand.streams.state.accounts import CACHE_BYTES
from samehand.streams.state.columns import PostColumns
from samehand.streams.state.compression import Codec
from samehand.streams.state.store import Row, State, encoded
from samehand.streams.state.windows import hash_names

# A packed detector. An array that the last one had too is given by its name there.
PackedModel = Mapping[str, np.ndarray | str]

_decode_rows = msgspec.msgpack.Decoder(list[Row]).decode


class Share(NamedTuple):
    """Which of so many partitions this is."""

    number: int
    partitions: int

    def holds(self, names: Sequence[str]) -> Flags:
        """Returns which accounts are its own. The caches use the hashes' low bits."""
        return np.asarray((hash_names(names) >> 32) % self.partitions == self.number)


class Call(NamedTuple):
    """A partition's call of a method of its parent's state."""

    method: Callable[..., Any]
    arguments: tuple[Any, ...]
    is_answered: bool = True


class ViewNeeded(NamedTuple):
    """A partition's request for the model, with this view calibrated."""

    view: str


class _ParentsState(State):
    """The parent's state, through the methods that the stages call. It lists only own accounts.

    Rows are compressed here, on this partition's core. It has no file, so a method that a stage
    comes to need must be added.
    """

    def __init__(self, parent: Channel, share: Share, *, has_owners: bool) -> None:
        self._parent, self._share = parent, share
        self.has_owners, self._codec = has_owners, None

    @override
    def get(self, key: str, default: Any = None) -> Any:
        return self._ask(State.get, key, default)

    @override
    def set(self, key: str, value: object) -> None:
        self._parent.send(Call(State.set, (key, value), is_answered=False))

    @override
    def write_compressed(self, rows: Sequence[Row]) -> None:
        self._parent.send(Call(_write_encoded, (PickleBuffer(encoded(rows)),), is_answered=False))

    @override
    def compress_if_large(self) -> Any:
        if dictionary := self._ask(State.compress_if_large):
            self._codec = Codec(dictionary)
        return dictionary

    @override
    def read(self, account: str, page: int) -> Any:
        return self._ask(State.read, account, page)

    @override
    def heads(self, accounts: Sequence[str]) -> Any:
        return msgspec.msgpack.decode(self._ask(_heads_encoded, encoded(accounts)))

    @override
    def accounts_after(self, last: str, most: int, condition: str, *values: object) -> Any:
        return self._ask(State.accounts_after, last, most, condition, *values)

    @override
    def _accounts_where(self, *arguments: Any, **options: Any) -> Iterator[list[str]]:
        for names in super()._accounts_where(*arguments, **options):
            yield [*compress(names, self._share.holds(names).tolist())]

    def _ask(self, method: Callable[..., Any], *arguments: object) -> Any:
        self._parent.send(Call(method, arguments))
        return self._parent.receive()


# Rows and heads are most of what passes, and MessagePack is several times as quick as a pickle.
def _write_encoded(state: State, rows: bytes) -> None:
    state.write_compressed(_decode_rows(rows))


def _heads_encoded(state: State, accounts: bytes) -> bytearray:
    return encoded(state.heads(msgspec.msgpack.decode(accounts)))


class Partition:
    """Does the jobs that its parent sends, each of which is a call of one of these methods."""

    def __init__(
        self, parent: Channel, share: Share, inherited: Runner, model: Mapping[str, np.ndarray]
    ) -> None:
        self._parent, self._model = parent, model
        self._runner = Runner(
            _ParentsState(parent, share, has_owners=inherited.state.has_owners),
            inherited.engine,
            inherited.maintenance.rate,
            score_threshold=inherited.score_threshold,
            live=False,
            cache_bytes=CACHE_BYTES // share.partitions,
        )
        self._defer_views(inherited.engine.detector)

    def follow(self, changes: Sequence[Change], model: PackedModel | None) -> None:
        """Takes the changes to the ledger since the last call, and any new model."""
        engine = self._runner.engine
        old, new = engine.detector, self._unpack(model) if model else None
        if old and new and old.version == new.version:
            new = replace(new, spaces=old.spaces, originals=old.originals)  # with their caches
        self._defer_views(new)
        if changes or new:
            engine.follow(changes, new)
        self._runner.accounts.defer_index()  # the parent may have completed it

    def run(self, columns: PostColumns, now: float) -> tuple[Ingested, Decisions]:
        """Takes live posts through the stages."""
        runner, posts = self._runner, PostBatch(columns)
        posts.featurise(runner.engine.detector)
        ingested = runner.store(MicroBatch(posts), now)
        return replace(ingested, arrivals=None), runner.decide(runner.score(ingested))

    def remove(self, amendments: Sequence[Amendment], now: float) -> Ingested:
        """Applies deletes and erasures."""
        ingested = self._runner.store(MicroBatch(amendments=amendments), now)
        self._runner.accounts.trim()
        return ingested

    def finalise(self) -> list[Alert]:
        """Tests all that is untested."""
        return [*chain.from_iterable(self._runner.maintenance.finalise())]

    def release(self, names: Sequence[str]) -> None:
        """Writes those of the accounts that it holds, and leaves them to the parent."""
        self._runner.release(names)

    def flush(self) -> None:
        """Writes its changed accounts."""
        self._runner.accounts.flush()

    def flush_settled(self) -> None:
        """Writes those that no finalising will change again."""
        self._runner.accounts.flush_settled()

    def _unpack(self, model: PackedModel) -> Detector:
        self._model = {
            name: self._model[one] if isinstance(one, str) else one for name, one in model.items()
        }
        return unpack(self._model, Detector)

    def _defer_views(self, detector: Detector | None) -> None:
        """Only the parent has the cohort, so it calibrates any view that turns out to be needed."""
        if detector:
            for view in detector.views.keys() - detector.calibrated_views:
                detector.deferred[view] = partial(self._calibrated, view)

    def _calibrated(self, view: str, _: object) -> dict[str, tuple[Shard, ...]]:
        self._parent.send(ViewNeeded(view))
        return {view: self._unpack(self._parent.receive()).views[view]}


def serve(
    share: Share, inherited: Runner, model: Mapping[str, np.ndarray], parent: Channel
) -> None:
    """Answers each job with its result. It ends with its parent, or after sending an error."""
    FIRST_RUN.noticed = True  # the terminal is the parent's
    partition = None
    with suppress(EOFError, ConnectionError):
        try:
            while True:
                method, arguments = parent.receive()
                # Making it reads the state, and the parent answers only during a job.
                partition = partition or Partition(parent, share, inherited, model)
                parent.send(method(partition, *arguments))
        except Exception as error:
            error.add_note(traceback.format_exc())  # a pickle has no traceback
            parent.send(error)
