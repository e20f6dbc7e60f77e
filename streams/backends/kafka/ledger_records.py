"""Encodes the ledger's records, and reads them so that a stray one changes nothing."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import get_args

import msgspec
from aiokafka import ConsumerRecord

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.clients import ProducerRecord
from samehand.connectors.kafka.cluster import Cluster
from samehand.models.schema.ledger import Change, Entry, Erasure, key_of, put

# Its value is the erasure key's check. Format 1's readers stop at it, as they must.
MARKER = b"format 2"

_KINDS = tuple(key_of(kind, "") for kind in get_args(Entry))
_ERASED = key_of(Erasure, "")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode


def messages(topic: str, changes: Iterable[Change]) -> list[ProducerRecord]:
    """Encodes changes for the ledger topic."""
    return [
        ProducerRecord(topic, _encode(one.entry) if one.entry else None, one.key.encode())
        for one in changes
    ]


async def key_check(cluster: Cluster, topic: str) -> str | None:
    """Returns the check of the erasure key that a ledger is marked with, if it is."""
    marks = [one.value for one in await clients.read_all(cluster, topic) if one.key == MARKER]
    return marks[0].decode(errors="replace") if marks and marks[0] else None


async def keys(cluster: Cluster, topic: str) -> set[str]:
    """Returns the keys in a ledger, other than its erasures'."""
    changes = LedgerReader().changes(await clients.read_all(cluster, topic))
    return {change.key for change in changes if not change.key.startswith(_ERASED)}


class LedgerReader:
    """Decodes records. `clobbered` has the keys whose latest record is a stray one.

    Compaction would keep only that record, so the caller writes those keys' entries again.
    """

    def __init__(self) -> None:
        self.clobbered: set[str] = set()
        self.is_marked = False

    def changes(self, records: Iterable[ConsumerRecord]) -> Iterator[Change]:
        """Yields what the records change. Any record under an erasure's key is that erasure."""
        for record in records:
            key = (record.key or b"").decode(errors="replace")
            if record.key == MARKER:
                self.is_marked = True
            elif change := _change(key, record.value):
                self.clobbered.discard(key)
                yield change
            else:
                clients.skip(record)
                if key.startswith(_KINDS) and key.encode() == record.key:
                    self.clobbered.add(key)
                if key.startswith(_ERASED):
                    yield put(Erasure(key.removeprefix(_ERASED), datetime.now(UTC)))


def _change(key: str, value: bytes | None) -> Change | None:
    if value is None:
        return Change(key) if key.startswith(_KINDS) and not key.startswith(_ERASED) else None
    try:
        change = put(_decode(value))
    except clients.UNREADABLE:
        return None
    return change if change.key == key else None
