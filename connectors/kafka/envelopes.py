"""Packs records for the posts topic. Faust's cost is per Kafka record, so each holds many."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import mmh3
import msgspec

from samehand.models.records import Record

MAX_ENVELOPE_BYTES = 500_000


class Envelope(msgspec.Struct, array_like=True, gc=False):
    """Records that arrived together."""

    arrived: float  # when the service received the records, which retention counts from
    records: Sequence[Record]


_encode = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(Envelope).decode


def partition_of(account: str, partitions: int) -> int:
    """Returns the partition that holds an account."""
    return mmh3.hash(account, seed=1, signed=False) % partitions


def pack(envelope: Envelope, partitions: int) -> Iterator[tuple[int, bytes]]:
    """Encodes each partition's records, in order. A delete that names no account goes to all."""
    shares: defaultdict[int, list[Record]] = defaultdict(list)
    for record in envelope.records:
        if account := record.account:
            shares[partition_of(account, partitions)].append(record)
        else:
            for partition in range(partitions):
                shares[partition].append(record)
    for partition, records in shares.items():
        for data in _within_limit(envelope.arrived, records):
            yield partition, data


def _within_limit(arrived: float, records: list[Record]) -> Iterator[bytes]:
    data = _encode(Envelope(arrived, records))
    if len(data) <= MAX_ENVELOPE_BYTES or len(records) == 1:
        yield data
        return
    step = max(len(records) // (len(data) // MAX_ENVELOPE_BYTES + 1), 1)
    for start in range(0, len(records), step):
        yield from _within_limit(arrived, records[start : start + step])
