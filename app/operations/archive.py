"""A backup and its file: gzipped JSON lines of a header, the ledger and the audit log."""

import gzip
import hashlib
import zlib
from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from typing import IO, TypeVar

import msgspec
from msgspec.structs import replace

from samehand.models.erasing import with_erased_hashed
from samehand.models.errors import UserError
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Entry, Epoch, Sample
from samehand.models.schema.pages import Page
from samehand.settings import Settings
from samehand.streams.backends.base import Backend

FORMAT = 2  # format 1 differs only in lacking the newer kinds and fields of entries
MAX_LINE_BYTES = 16 << 20
MAX_BYTES = 4 << 30

_Item = TypeVar("_Item")
_encode = msgspec.json.Encoder().encode


class _Version(msgspec.Struct, frozen=True, kw_only=True):
    samehand_backup: int


class Header(_Version, frozen=True, kw_only=True):
    """A backup's first line."""

    time: datetime
    key: bytes  # empty if the operator holds it
    key_check: str
    entries: int
    events: int


class Backup(msgspec.Struct, frozen=True):
    """All that a backup holds."""

    header: Header
    entries: Sequence[Entry]
    events: Sequence[AuditEvent]


def key_check(key: bytes) -> str:
    """Returns a short hash by which an erasure key can be recognised."""
    return hashlib.blake2b(key, person=b"backup").hexdigest()[:16]


async def take(backend: Backend, settings: Settings) -> Backup:
    """Takes a backup. It leaves out epochs, which the restored samples give again."""
    # The ledger is read first: a change is audited before it is made, so none lacks its event.
    ledger = backend.ledger
    entries = [
        entry
        for change in ledger.changes()
        if (entry := change.entry) and not isinstance(entry, Epoch)
        if not (isinstance(entry, Sample) and ledger.is_erased(entry.account))
    ]
    logged = {event.id: event async for event in read_to_end(backend.audit(0))}
    events = [replace(e, reason=with_erased_hashed(e.reason, ledger)) for e in logged.values()]
    header = Header(
        samehand_backup=FORMAT,
        time=datetime.now(UTC),
        key=b"" if settings.given_key else backend.erasure_key,
        key_check=key_check(backend.erasure_key),
        entries=len(entries),
        events=len(events),
    )
    return Backup(header, entries, events)


async def read_to_end(log: AsyncIterator[Page[_Item]]) -> AsyncIterator[_Item]:
    """Yields a log's items up to where it now ends."""
    async for page in log:
        for item in page.items:
            yield item
        if page.caught_up:
            return


def pack(backup: Backup) -> Iterator[bytes]:
    """Yields a backup's file, piece by piece."""
    packer = zlib.compressobj(wbits=31)
    for item in chain([backup.header], backup.entries, backup.events):
        if piece := packer.compress(_encode(item) + b"\n"):
            yield piece
    yield packer.flush()


def unpack(file: IO[bytes], name: str) -> Backup:
    """Reads a whole backup, so that damage is found before anything is restored."""
    try:
        lines = _lines(file)
        header = _header(next(lines, b""), name)
        entries = list(map(msgspec.json.Decoder(Entry).decode, islice(lines, header.entries)))
        events = list(map(msgspec.json.Decoder(AuditEvent).decode, lines))
        if (len(entries), len(events)) != (header.entries, header.events):
            raise ValueError("it does not hold what its header counts")
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise UserError(f"{name} is damaged, or is not a samehand backup: {error}") from None
    return Backup(header, entries, events)


def _header(line: bytes, name: str) -> Header:
    found = msgspec.json.decode(line, type=_Version).samehand_backup
    if found not in range(1, FORMAT + 1):
        raise UserError(f"{name} has format {found}, but this samehand reads up to {FORMAT}")
    return msgspec.json.decode(line, type=Header)


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    with gzip.open(file) as unzipped:
        while line := unzipped.readline(MAX_LINE_BYTES):
            if not line.endswith(b"\n"):
                raise ValueError(f"a line is cut short, or is over {MAX_LINE_BYTES >> 20} MiB")
            if unzipped.tell() > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 30} GiB")
            yield line
