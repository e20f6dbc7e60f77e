"""What the first process to start fixes for all: the erasure key and the number of partitions."""

import hashlib
import secrets

import msgspec

from samehand.connectors.kafka.clients import Message, Writer, read_all
from samehand.connectors.kafka.topics import Topics
from samehand.models.errors import UserError
from samehand.streams.settings import StreamSettings
from samehand.streams.state.store import FORMAT_VERSION


class _ClusterMetadata(msgspec.Struct, frozen=True):
    format: int
    partitions: int
    key_check: str
    key: str  # empty if the operator holds it


async def agree_on_key(
    settings: StreamSettings, topics: Topics, writer: Writer, proposed: bytes = b""
) -> bytes:
    """The topic's first record stands, so processes that start together agree."""
    given = settings.given_key
    records = await read_all(settings.kafka, topics.key)
    if not records:
        key = given or proposed or secrets.token_bytes(32)
        offer = _ClusterMetadata(
            FORMAT_VERSION, topics.partitions, _check(key), "" if given else key.hex()
        )
        await writer.send([Message(topics.key, msgspec.json.encode(offer))])
        records = await read_all(settings.kafka, topics.key)
    metadata = msgspec.json.decode(records[0].value, type=_ClusterMetadata)
    if metadata.format != FORMAT_VERSION:
        raise UserError(
            f"the topics have format {metadata.format}, but this samehand reads {FORMAT_VERSION}"
        )
    if metadata.partitions != topics.partitions:
        raise UserError(
            f"{topics.posts} began with {metadata.partitions} partitions and now has"
            f" {topics.partitions}, which parts accounts from their evidence:"
            " choose another `kafka.prefix`"
        )
    key = given or bytes.fromhex(metadata.key)
    if _check(key) != metadata.key_check:
        raise UserError(
            f"{'this is not' if given else 'set'} the erasure_key that these topics began with;"
            " without it, forgotten accounts would return"
        )
    return key


def _check(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:16]
