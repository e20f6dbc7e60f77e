"""What all processes agree on, kept in the key topic, and how a lost topic is recognised.

Each change appends a revision. The first record of the highest revision stands, so processes that
write at the same time agree once they have read it back.
"""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Mapping

import msgspec
import structlog
from msgspec.structs import replace

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.clients import Producer, ProducerRecord
from samehand.connectors.kafka.topics import Extent, TopicNames, measure
from samehand.models.errors import UserError
from samehand.models.schema.audit import SERVICE, AuditEvent
from samehand.streams.backends.kafka import ledger_records
from samehand.streams.settings import StreamSettings

FORMAT = 2
TOPIC_LOST = "topic lost"  # the audit action
_DELETED = "was deleted"
_RECHECKS, _RECHECK_SECONDS = 5, 1.0

_log = structlog.get_logger()


class ClusterMetadata(msgspec.Struct, frozen=True):
    """The topics' format, erasure key and last known extents. Format 1 had the first four fields.

    A position in a topic is its base plus an offset. The base is the time, in nanoseconds, at
    which the topic was made or found lost, so positions only grow. Format 1's topics have base 0.
    """

    format: int
    partitions: int
    key_check: str
    key: str  # empty if the operator holds it
    revision: int = 0
    extents: dict[str, Extent] = {}
    bases: dict[str, int] = {}
    ever_lost: frozenset[str] = frozenset()
    awaits_restore: bool = False  # the ledger was lost, and nothing has been put in its place

    def lost_since(self, when: float) -> list[str]:
        """Returns the topics that were found lost after a time, in seconds since 1970."""
        return sorted(name for name in self.ever_lost if self.bases[name] > when * 1e9)

    def erasure_key(self, settings: StreamSettings) -> bytes:
        """Returns the erasure key, or refuses if the settings give another."""
        key = settings.given_key or bytes.fromhex(self.key)
        if _check(key) != self.key_check:
            raise UserError(
                f"{'this is not' if settings.given_key else 'set'} the erasure_key that these"
                " topics began with; without it, forgotten accounts would return"
            )
        return key


_decode = msgspec.json.Decoder(ClusterMetadata).decode


def losses(
    topics: TopicNames, before: Mapping[str, Extent], now: Mapping[str, Extent]
) -> dict[str, str]:
    """Returns the topics that lost records other than by retention, each with the cause."""
    expiring = (
        topics.posts,
        topics.alerts,
        topics.scores,
        topics.crews,
        topics.dead_letters,
        topics.queries,
    )
    found = {}
    for name, old in before.items():
        if (new := now.get(name)) is None or new.id != old.id:
            found[name] = _DELETED
        elif any(map(int.__lt__, new.ends, old.ends)):
            found[name] = "lost its newest records"
        elif name not in expiring and any(map(int.__gt__, new.starts, old.starts)):
            found[name] = "lost its oldest records"
    return found


async def measure_confirmed(
    settings: StreamSettings, topics: TopicNames, before: Mapping[str, Extent]
) -> dict[str, Extent]:
    """Measures the topics, and again for some seconds if one seems to have been deleted.

    A broker that has just started may answer from stale metadata. A topic that was cut short is
    not measured again, since new records would soon hide that.
    """
    for _ in range(_RECHECKS):
        now = await measure(settings.kafka, topics.names)
        if topics.required <= now.keys() and _DELETED not in losses(topics, before, now).values():
            break
        await asyncio.sleep(_RECHECK_SECONDS)
    return now


class MetadataTopic:
    """Reads and revises the cluster's metadata. With no producer it changes nothing."""

    def __init__(
        self, settings: StreamSettings, topics: TopicNames, producer: Producer | None
    ) -> None:
        self._settings = settings
        self._topics = topics
        self._producer = producer

    async def agree(self, backup_key: bytes = b"") -> ClusterMetadata:
        """Returns the metadata, after creating it, upgrading it or noting lost topics in it."""
        stored = await self._read()
        extents = await self._measure(stored)
        if not stored and await self._read():  # another process made it meanwhile
            return await self.agree(backup_key)
        known = stored or await self._first(extents, backup_key)
        self._require_compatible(known)
        lost = {} if known.extents else await self._inferred_losses(extents, has_key=bool(stored))
        if known.extents.keys() != extents.keys() or losses(self._topics, known.extents, extents):
            known = await self._revise(known, extents, lost)
            self._require_compatible(known)
        return known

    async def note(self, own: ClusterMetadata, lost: Mapping[str, str]) -> ClusterMetadata:
        """Records the losses that a running process saw, unless another has done so."""
        known = await self._read() or own
        while new := {
            name: cause
            for name, cause in lost.items()
            if known.bases.get(name) == own.bases.get(name)
        }:
            known = await self._revise(known, await self._measure(), new)
        return known

    async def accept_ledger(self) -> None:
        """Lets the service start on what the ledger now holds."""
        while (known := await self._read()) and known.awaits_restore:
            await self._revise(replace(known, awaits_restore=False), await self._measure(known), {})

    async def _measure(self, known: ClusterMetadata | None = None) -> dict[str, Extent]:
        return await measure_confirmed(self._settings, self._topics, known.extents if known else {})

    async def _read(self) -> ClusterMetadata | None:
        records = await clients.read_all(self._settings.kafka, self._topics.key)
        found = (one for _, one in clients.decoded(records, _decode))
        return max(found, key=lambda one: (one.format, one.revision), default=None)

    async def _first(self, extents: Mapping[str, Extent], backup_key: bytes) -> ClusterMetadata:
        """Makes the metadata of a new deployment, or of one that has lost its key topic."""
        given, topics = self._settings.given_key, self._topics
        key = given or backup_key
        if self._is_used(extents):
            marked = await ledger_records.key_check(self._settings.kafka, topics.ledger)
            if not key or marked not in (None, _check(key)):
                raise UserError(
                    f"{topics.key} has lost the erasure key{', and this is another' * bool(key)}."
                    " Without it forgotten accounts would return. Run `samehand restore` with any"
                    " backup of this deployment, or set `erasure_key` to the key. With neither,"
                    " choose another `kafka.prefix`, and repeat each `watch add` and `forget`."
                )
        key = key or secrets.token_bytes(32)
        return ClusterMetadata(FORMAT, topics.partitions, _check(key), "" if given else key.hex())

    def _is_used(self, extents: Mapping[str, Extent]) -> bool:
        topics = self._topics
        return any(any(extents[name].ends) for name in (topics.ledger, topics.audit, topics.state))

    async def _inferred_losses(
        self, extents: Mapping[str, Extent], has_key: bool
    ) -> dict[str, str]:
        """Finds losses with no earlier extents to go by: in format 1, or with the key lost."""
        topics, ledger = self._topics, extents[self._topics.ledger]
        lost = {} if has_key or not self._is_used(extents) else {topics.key: "was emptied"}
        if any(ledger.starts):
            lost[topics.ledger] = "lost its oldest records"
        elif not any(ledger.ends):
            audit = await clients.read_all(self._settings.kafka, topics.audit)
            changes = (b'"action":"watch"', b'"action":"forget"')
            if lost or any(one in (event.value or b"") for event in audit for one in changes):
                lost[topics.ledger] = "was emptied"
        elif not any(extents[topics.state].ends):
            lost[topics.state] = "is empty"
        return lost

    def _require_compatible(self, known: ClusterMetadata) -> None:
        topics = self._topics
        if known.format > FORMAT:
            raise UserError(
                f"the topics have format {known.format}, but this samehand reads up to {FORMAT}:"
                " upgrade samehand"
            )
        if known.partitions != topics.partitions:
            raise UserError(
                f"{topics.posts} began with {known.partitions} partitions and now has"
                f" {topics.partitions}, which separates accounts from their evidence. Delete it and"
                f" {topics.state}, and set `kafka.partitions` to {known.partitions}: both are then"
                " rebuilt. Or choose another `kafka.prefix`."
            )
        known.erasure_key(self._settings)

    async def _revise(
        self, known: ClusterMetadata, extents: dict[str, Extent], lost: Mapping[str, str]
    ) -> ClusterMetadata:
        now, lost = time.time_ns(), {**lost, **losses(self._topics, known.extents, extents)}
        bases = dict.fromkeys(extents, 0 if known.format == 1 else now) | known.bases
        revised = replace(
            known,
            format=FORMAT,
            revision=known.revision + 1,
            extents=extents,
            bases=bases | {name: max(now, bases.get(name, 0) + 1) for name in lost},
            ever_lost=known.ever_lost.union(lost),
            awaits_restore=known.awaits_restore or self._topics.ledger in lost,
        )
        messages = []
        for name, cause in lost.items():
            _log.error("a topic has lost records", topic=name, cause=f"it {cause}")
            event = AuditEvent(actor=SERVICE, action=TOPIC_LOST, detail=f"{name} {cause}")
            messages.append(audit_message(self._topics, event))
        if self._producer is None:
            return revised
        await self._producer.send([ProducerRecord(self._topics.key, msgspec.json.encode(revised))])
        await self._producer.send(messages)
        return await self._read() or revised


def audit_message(topics: TopicNames, event: AuditEvent) -> ProducerRecord:
    """Encodes an event for the audit topic."""
    return ProducerRecord(topics.audit, msgspec.json.encode(event), event.id.encode())


def _check(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:16]
