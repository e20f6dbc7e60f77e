"""What operators check and keep: the status, the sinks, the audit log and backups."""

import re
from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from samehand.console.context import AppContext, outage
from samehand.console.inputs import AuditSearch
from samehand.console.names import find_account
from samehand.console.responses import AuditPage, SinkState
from samehand.console.routing import Context, Routes, attachment
from samehand.delivery import sink_states
from samehand.models.names import NameIndex
from samehand.models.redaction import substitute, words_in
from samehand.models.schema.status import Status
from samehand.operations import archive

routes = Routes()


@routes.route("GET", "/api/status", "viewer")
async def get_status(ctx: Context) -> Status:
    """Whether the service is detecting and why not, with its sources, workers, rate and lag."""
    return ctx.app.backend.status()


@routes.route("GET", "/api/sinks", "viewer")
async def get_sinks(ctx: Context) -> list[SinkState]:
    """Each sink's queue, its last delivery, and why it is failing if it is."""
    return await sink_states(ctx.app.settings)


@routes.route("GET", "/api/audit", "operator")
async def get_audit(ctx: Context, search: Annotated[AuditSearch, Query()]) -> AuditPage:
    """Who did what and why, newest first."""
    app = ctx.app
    name, unseen = await _subject(app, search.subject) if search.subject else (None, "")
    page = await app.audit.search(search.model_copy(update={"subject": name}))
    page.notice = "" if page.events else unseen
    subjects = [subject for event in page.events for subject in event.subjects]
    texts = " ".join(f"{event.reason} {event.detail}" for event in page.events)
    ids = {word for word in words_in(texts) if ":" in word and not word[0].isdigit()}
    handles = await app.handles(ids | {subject.name for subject in subjects if subject.name})
    for event in page.events:
        event.reason = substitute(event.reason, ids & handles.keys(), handles.__getitem__)
        event.detail = substitute(event.detail, ids & handles.keys(), handles.__getitem__)
    for subject in subjects:
        subject.handle = handles.get(subject.name or "", "")
    return page


@routes.route("POST", "/api/backup", "operator")
async def take_backup(ctx: Context) -> Response:
    """The file that `samehand restore` reads. It holds every post that the models learn from."""
    await ctx.record(ctx.action("backup"))
    with outage():
        backup = await archive.take(ctx.app.backend, ctx.app.settings)
    headers = attachment(f"samehand-{backup.header.time:%Y%m%d-%H%M%S}.gz")
    return StreamingResponse(archive.pack(backup), 200, headers, "application/gzip")


async def _subject(app: AppContext, typed: str) -> tuple[str, str]:
    """The name or hash to search for, and a sentence if it was never seen."""
    if re.fullmatch("#?[0-9a-f]{32}", typed, re.IGNORECASE):
        return typed, ""
    if (audited := NameIndex(await app.audit.names_like([typed])).resolve(typed)).matches:
        return audited.unambiguous().account, ""
    found, unseen = await find_account(app, typed)
    return found.account, unseen
