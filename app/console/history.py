"""Reads uploaded files of posts. All are read before any is used, so a bad one changes nothing."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import astuple, replace

from samehand.connectors.files import ReadOptions, read_feed
from samehand.connectors.formats.common import describe
from samehand.connectors.sources.platform import label
from samehand.console.context import AppContext
from samehand.console.inputs import UploadOptions
from samehand.models.errors import UserError
from samehand.models.records import Edit, Post, Record

MAX_RECORDS = 500_000
MAX_CHARS = 128_000_000


@dataclass
class Uploaded:
    """The records of uploaded files, and what could not be read."""

    records: list[Record] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    notices: list[str] = field(default_factory=list)

    @property
    def accounts(self) -> set[str]:
        """The accounts that the records belong to."""
        return {record.account for record in self.records}


async def read_history(app: AppContext, reading: UploadOptions) -> Uploaded:
    """Read the uploaded files as history, with handles resolved and erased accounts left out."""
    if not reading.history:
        return Uploaded()
    uploaded = await asyncio.to_thread(_read, reading)
    stable = await _stable_ids(app, uploaded)
    await asyncio.to_thread(_prepare, app, uploaded, stable)
    return uploaded


def read_options(reading: UploadOptions) -> ReadOptions:
    """Return the options for reading files that the form gives."""
    fields = dict(pair.partition("=")[::2] for pair in reading.field if pair)
    try:
        return ReadOptions(reading.format, fields, reading.date_order, reading.encoding)
    except ValueError as error:
        raise UserError(f"Cannot read the files: {error}.") from None


def _read(reading: UploadOptions) -> Uploaded:
    uploaded, options, size = Uploaded(), read_options(reading), 0
    for file in reading.history:
        fault, before = None, len(uploaded.records)
        with read_feed(file.file, options, file.filename or "the upload") as feed:
            for chunk in feed:
                uploaded.records += [label(one, reading.platform or "") for one in chunk.records]
                uploaded.skipped.update(skipped.reason for skipped in chunk.skipped)
                fault = fault or next((one for one in chunk.skipped if one.faulty), None)
                size += sum(map(_size, chunk.records))
                if len(uploaded.records) > MAX_RECORDS or size > MAX_CHARS:
                    raise UserError(
                        f"One upload takes up to {MAX_RECORDS:,} posts and {MAX_CHARS:,} "
                        "characters. Split the history, and upload it in parts."
                    )
        uploaded.notices += feed.notices
        if len(uploaded.records) == before:
            uploaded.notices.append(f"{feed.name} has no posts to learn from.")
        if fault:
            uploaded.notices.append(f"The first fault in {feed.name}: {describe(fault)}.")
    return uploaded


def _size(record: Record) -> int:
    post = record.post if isinstance(record, Edit) else record
    return sum(len(value) for value in astuple(post) if isinstance(value, str))


async def _stable_ids(app: AppContext, uploaded: Uploaded) -> dict[str, Post]:
    """For each account as the files spell it, one of its posts with the stable id and handle."""
    posts = {one.account: one for one in uploaded.records if isinstance(one, Post)}
    resolved = await app.directory.resolve_history(list(posts.values()))
    uploaded.notices += filter(None, [resolved.notice])
    pairs = zip(posts, resolved.posts, strict=True)
    return {name: post for name, post in pairs if post.account != name}


def _prepare(app: AppContext, uploaded: Uploaded, stable: dict[str, Post]) -> None:
    def as_history(post: Post) -> Post:
        known = stable.get(post.account, post)
        return replace(post, history=True, account=known.account, handle=known.handle)

    def prepared(record: Record) -> Record:
        if isinstance(record, Post):
            return as_history(record)
        if isinstance(record, Edit):
            return replace(record, post=as_history(record.post))
        return replace(record, account=stable.get(record.account, record).account)

    records = list(map(prepared, uploaded.records))
    erased = set(filter(app.ledger.is_erased, {record.account for record in records}))
    uploaded.records = [record for record in records if record.account not in erased]
    uploaded.skipped += {"forgotten account": len(records) - len(uploaded.records)}
