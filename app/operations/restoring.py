"""Adds to a deployment what a backup holds and it lacks. Its own entries and erasures stand."""

from collections.abc import AsyncIterator, Container, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from samehand.connectors.sources.base import Secret
from samehand.models.erasing import erase
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.alerts import Redaction
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Change, Entry, Erasure, Sample, put, remove
from samehand.operations.archive import Backup, Header, key_check, read_to_end
from samehand.operations.backing_up import actor
from samehand.service import open_backend
from samehand.settings import Settings
from samehand.streams.backends.base import Backend
from samehand.streams.backends.event_log import EventLog
from samehand.streams.backends.kafka.backend import open_kafka
from samehand.streams.backends.kafka.cluster_metadata import TOPIC_LOST
from samehand.streams.state.store import State

_AT_ONCE = 500


@dataclass(frozen=True)
class Restored:
    """Counts what a restore added and left out."""

    authors: int
    verdicts: int
    events: int
    posts: int
    erased: int  # accounts left out, since they were forgotten after the backup
    unwatched: int  # accounts left out, since they may have expired or been deleted


async def restore(backup: Backup, settings: Settings) -> Restored:
    """Restores a backup. A restore that is cut short can be run again."""
    async with _open(settings, backup.header) as backend:
        target = backend.ledger
        saved = LedgerView(backend.erasure_key)
        saved.apply(map(put, backup.entries))
        await _write(backend, _missing(saved.erasures, target.erasures))
        logged = await _recover_erasures(backend)
        erased = _apply_erasures(saved, target)
        await _audit(backend, f"began, from the backup of {backup.header.time:%F %T} UTC")
        authors = _missing(saved.entries, target.entries)
        verdicts = _missing(saved.verdicts, target.verdicts)
        await _write(backend, authors + verdicts + _missing(saved.exemptions, target.exemptions))

        known = {event.id for event in logged}
        events = [event for event in backup.events if event.id not in known]
        # Workers keep no trace of an unwatched account that its owner deleted. So a deployment
        # that the backup came from, or was restored to, keeps its own unwatched accounts.
        has_own = len(events) < len(backup.events) or any(e.action == TOPIC_LOST for e in logged)
        is_old = datetime.now(UTC) - backup.header.time > timedelta(settings.retention_days)
        unwatched = saved.samples.keys() - target.author_of.keys() if has_own or is_old else set()
        saved.apply(remove(Sample, name) for name in unwatched | await _deleted_accounts(backend))
        posts = await _replay(backend, list(saved.samples.values()))
        # Last, so that a restore that is cut short still finds a new deployment.
        for start in range(0, len(events), _AT_ONCE):
            await backend.write([], events[start : start + _AT_ONCE])
        await _audit(backend, f"ended, from the backup of {backup.header.time:%F %T} UTC")
    return Restored(len(authors), len(verdicts), len(events), posts, erased, len(unwatched))


async def restore_without_backup(settings: Settings) -> tuple[int, int]:
    """Lets the service start on what is left of a lost ledger. Counts its authors and erasures."""
    async with open_kafka(settings, backup_key=b"") as backend:
        await _recover_erasures(backend)
        await _audit(backend, "no backup")
        return len(backend.ledger.entries), len(backend.ledger.erasures)


async def _recover_erasures(backend: Backend) -> list[AuditEvent]:
    """Writes any erasure that the audit log shows and the ledger lacks. Returns the audit log."""
    events = [event async for event in read_to_end(backend.audit(0))]
    forgets = (event for event in events if event.action == "forget")
    erasures = {one: Erasure(one, event.time) for event in forgets for one in event.subjects}
    await _write(backend, _missing(erasures, backend.ledger.erasures))
    return events


@asynccontextmanager
async def _open(settings: Settings, header: Header) -> AsyncIterator[Backend]:
    """Opens the deployment under the backup's erasure key, which a new one adopts."""
    key = settings.given_key or header.key
    if key_check(key) != header.key_check:
        raise UserError(
            f"{'this is not' if settings.given_key else 'set'} the erasure_key that the backup"
            " was made with; without it, forgotten accounts would return"
        )
    if settings.kafka.broker:
        async with open_kafka(settings, backup_key=key) as backend:
            if backend.erasure_key != key:
                raise _wrong_deployment("a new `kafka.prefix`")
            yield backend
    elif _is_unused_or_has(settings, key):
        async with open_backend(replace(settings, erasure_key=Secret(key.hex()))) as embedded:
            yield embedded
    else:
        raise _wrong_deployment("a new state folder")


def _wrong_deployment(elsewhere: str) -> UserError:
    return UserError(
        "the backup is of another deployment, with another erasure key: restore it to"
        f" {elsewhere}, before starting the service there"
    )


def _is_unused_or_has(settings: Settings, key: bytes) -> bool:
    with closing(State(settings.folder)) as state, closing(EventLog(settings.folder)) as event_log:
        return state.erasure_key() == key or not (event_log.has_audit or state.ledger())


def _missing(saved: Mapping[str, Entry], present: Container[str]) -> list[Change]:
    return [put(entry) for name, entry in saved.items() if name not in present]


def _apply_erasures(saved: LedgerView, target: LedgerView) -> int:
    names = {*saved.entries, *saved.author_of, *saved.exemptions, *saved.samples}
    for verdict in saved.verdicts.values():
        names |= {verdict.account, verdict.watched}
    erased = sorted(filter(target.is_erased, names))
    for account in erased:
        sample = saved.samples.get(account)
        handles = {post.handle for post in sample.posts if post.handle} if sample else set()
        saved.apply([*erase(saved, account, handles), remove(Sample, account)])
    return len(erased)


async def _deleted_accounts(backend: Backend) -> set[str]:
    """Returns the watched or alerted accounts that their owners have deleted."""
    notices = read_to_end(backend.notices(0))
    return {one.account async for one in notices if isinstance(one, Redaction) and not one.post_id}


async def _audit(backend: Backend, detail: str) -> None:
    await backend.write([], [AuditEvent(actor=actor(), action="restore", detail=detail)])


async def _write(backend: Backend, changes: Sequence[Change]) -> None:
    for start in range(0, len(changes), _AT_ONCE):
        await backend.write(changes[start : start + _AT_ONCE], [])


async def _replay(backend: Backend, samples: Sequence[Sample]) -> int:
    """Submits the samples' posts, so that their workers hold them and honour deletes.

    Returns how many of them the ledger lacked.
    """
    present = backend.ledger.samples
    held = {(post.account, post.id) for sample in present.values() for post in sample.posts}
    if not present:
        # Replaying alone would lose the order in which the cohort joined, and its smallest members.
        await _write(backend, [put(sample) for sample in samples if sample.role == "cohort"])
    emptied = {account for account, sample in present.items() if sample.emptied}
    posts = [
        replace(post, history=sample.role != "cohort")
        for sample in samples
        if sample.account not in emptied
        for post in sample.posts
    ]
    await backend.submit(posts)
    return sum((post.account, post.id) not in held for post in posts)
