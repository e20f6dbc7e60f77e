"""Reads uploaded files of posts. All are read before any is used, so a bad one changes nothing."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Form, Response
from msgspec.structs import astuple, replace

from samehand.connectors.files import Chunk, Preview, ReadOptions, preview, read_feed
from samehand.connectors.formats.common import describe
from samehand.connectors.sources.platform import label
from samehand.console.context import AppContext
from samehand.console.inputs import HistoryUpload, UploadOptions
from samehand.console.pages import page
from samehand.console.responses import MAX_UPLOAD_BYTES
from samehand.console.routing import Context, Routes
from samehand.models.errors import UserError
from samehand.models.records import Edit, Post, Record
from samehand.reading import as_history

routes = Routes()

MAX_RECORDS = 500_000
MAX_CHARS = 128_000_000
_PREVIEWED = 3  # records of each file


@dataclass
class Uploaded:
    """The records of uploaded files, and what could not be read."""

    records: list[Record] = field(default_factory=list)
    files: list[Preview] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    notices: list[str] = field(default_factory=list)

    @property
    def accounts(self) -> set[str]:
        """The accounts that the records belong to."""
        return {record.account for record in self.records}


@routes.route("POST", "/parts/preview", "operator", max_body_size=MAX_UPLOAD_BYTES)
async def _preview_part(
    ctx: Context, form: Annotated[HistoryUpload, Form(media_type="multipart/form-data")]
) -> Response:
    """Shows how the files would be read, and keeps nothing of them."""
    files = (await asyncio.to_thread(_read, form)).files
    return await page(ctx, "_preview.html", files=files)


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
    fields = dict(p.strip().partition("=")[::2] for p in "\n".join(reading.field).splitlines() if p)
    try:
        return ReadOptions(reading.format, fields, reading.date_order, reading.encoding)
    except ValueError as error:
        raise UserError(f"Cannot read the files: {error}.") from None


def _read(reading: UploadOptions) -> Uploaded:
    uploaded, options, size = Uploaded(), read_options(reading), 0

    def take(chunk: Chunk) -> None:
        nonlocal size
        uploaded.records += [label(one, reading.platform or "") for one in chunk.records]
        size += sum(map(_size, chunk.records))
        if len(uploaded.records) > MAX_RECORDS or size > MAX_CHARS:
            raise UserError(
                f"One upload takes up to {MAX_RECORDS:,} posts and {MAX_CHARS:,} "
                "characters. Split the history, and upload it in parts."
            )

    for file in reading.history:
        with read_feed(file.file, options, file.filename or "the upload") as feed:
            uploaded.files.append(found := preview(feed, _PREVIEWED, take))
        found.records = [label(one, reading.platform or "") for one in found.records]
        if not found.counts:
            found.notices.append(f"{found.name} has no posts to learn from.")
        uploaded.skipped += found.skipped
        uploaded.notices += found.notices
        if found.faults:
            fault = describe(found.faults[0])
            uploaded.notices.append(f"The first fault in {found.name}: {fault}.")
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
    def with_stable_id(record: Record) -> Record:
        if not (known := stable.get(record.account)):
            return record
        if isinstance(record, Edit):
            return replace(record, post=with_stable_id(record.post))
        handle = {"handle": known.handle} if isinstance(record, Post) else {}
        return replace(record, account=known.account, **handle)

    records = as_history([*map(with_stable_id, uploaded.records)])
    erased = set(filter(app.ledger.is_erased, {record.account for record in records}))
    uploaded.records = [record for record in records if record.account not in erased]
    uploaded.skipped += {"forgotten account": len(records) - len(uploaded.records)}
