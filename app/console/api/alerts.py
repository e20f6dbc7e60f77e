"""Finding, reading, judging and exporting alerts."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from msgspec.structs import asdict

from samehand.console.context import Action, AppContext, RequestContext, outage
from samehand.console.errors import Conflict
from samehand.console.exporting import as_csv, as_json_lines
from samehand.console.inputs import AlertExport, AlertSearch, Assignment, Judgement, Reason
from samehand.console.names import find_author
from samehand.console.rendering import render_report
from samehand.console.responses import AlertList, Judged, Lead, Queue
from samehand.console.routing import Context, Routes
from samehand.models.erasing import without_erased
from samehand.models.redaction import quotes_in
from samehand.models.schema.alerts import Alert, Decision, Verdict
from samehand.models.schema.ledger import put

routes = Routes()

_MOST_AUDITED = 200


@routes.route("GET", "/api/alerts", "viewer")
async def list_alerts(ctx: Context, search: Annotated[AlertSearch, Query()]) -> AlertList:
    """Alerts without their evidence, strongest first. With `after`, what has changed since."""
    await _audit_search(ctx, search := await _resolved(ctx.app, search))
    return await ctx.app.reader.search(search)


@routes.route("GET", "/api/queue", "viewer")
async def get_queue(ctx: Context, search: Annotated[AlertSearch, Query()]) -> Queue:
    """Alerts by watched author. A page is of authors or, with `watched`, of that one's alerts."""
    await _audit_search(ctx, search := await _resolved(ctx.app, search))
    queue = await ctx.app.reader.queue(search)
    handles = await ctx.app.handles(group.watched for group in queue.groups)
    for group in queue.groups:
        group.handle = handles.get(group.watched, "")
    return queue


@routes.route("GET", "/api/export", "analyst")
async def export_alerts(ctx: Context, export: Annotated[AlertExport, Query()]) -> Response:
    """A CSV table of alerts, or JSON lines that hold their evidence too."""
    found = await ctx.app.reader.ids(await _resolved(ctx.app, export))
    accounts = [account for _, account in found[:_MOST_AUDITED]]
    detail = f"{len(found)} as {export.format}, state {export.state}"
    await ctx.record(ctx.action("export", *accounts, reason=export.reason, detail=detail))
    is_csv = export.format == "csv"
    return StreamingResponse(
        (as_csv if is_csv else as_json_lines)(ctx.app.reader, [id for id, _ in found]),
        media_type="text/csv" if is_csv else "application/jsonl",
        headers=_attachment(f"alerts.{export.format}"),
    )


@routes.route("GET", "/api/alerts/{id}", "viewer")
async def get_alert(ctx: Context, id: str) -> Lead:
    """An alert with its evidence. The first six characters of its id will do."""
    lead = await _with_handles(ctx.app, id)
    await ctx.record_lookup(_about(ctx, "view", lead.alert))
    return lead


@routes.route("GET", "/api/alerts/{id}/report", "analyst")
async def get_report(ctx: Context, id: str, reason: Reason | None = None) -> Response:
    """The alert as one HTML file, which needs nothing else to be read."""
    lead = await _with_handles(ctx.app, id)
    await ctx.record(_about(ctx, "export", lead.alert, reason=reason, detail="report"))
    name = f"alert-{lead.alert.id}.html"
    return Response(render_report(lead, ctx.token), 200, _attachment(name), "text/html")


@routes.route("PUT", "/api/alerts/{id}/verdict", "analyst")
async def give_verdict(ctx: Context, id: str, judgement: Judgement) -> Judged:
    """Judge an alert: `same` adds its account to the author, and `different` silences the pair."""
    async with ctx.app.ledger_lock:
        alert = (await ctx.app.reader.lead(id)).alert
        author = ctx.app.ledger.author_of.get(alert.account, alert.watched)
        if judgement.decision == "same" and author != alert.watched:
            account = alert.handle or alert.account
            raise Conflict(f"{account} already belongs to the watched author {author}.")
        return await _judge(ctx, alert, judgement.decision, judgement.note)


@routes.route("DELETE", "/api/alerts/{id}/verdict", "analyst")
async def undo_verdict(ctx: Context, id: str) -> Judged:
    """Open the alert again, and unlearn what the verdict taught."""
    async with ctx.app.ledger_lock:
        alert = (await ctx.app.reader.lead(id)).alert
        verdict = ctx.app.ledger.verdicts.get(alert.id)
        if verdict is None or verdict.decision == "undone":
            raise Conflict("This alert has no verdict to undo.")
        return await _judge(ctx, alert, "undone", "")


@routes.route("PUT", "/api/alerts/{id}/assignee", "analyst")
async def assign_alert(ctx: Context, id: str, assignment: Assignment) -> None:
    """Assign the alert to a token, or to nobody."""
    alert = (await ctx.app.reader.lead(id)).alert
    token = await ctx.app.tokens.named(assignment.assignee) if assignment.assignee else None
    if token and not token.may("analyst"):
        raise Conflict(f"{token.name} is a viewer, and cannot give a verdict.")
    await ctx.record(_about(ctx, "assign", alert, detail=token.name if token else ""))


async def _resolved(app: AppContext, search: AlertSearch) -> AlertSearch:
    if search.watched is None or search.watched in app.ledger.entries:
        return search
    watched = find_author(app.ledger, search.watched, former=await app.reader.counts_by_state())
    return search.model_copy(update={"watched": watched})


async def _with_handles(app: AppContext, id: str) -> Lead:
    lead = await app.reader.lead(id)
    lead.handles = await app.handles({quote.account for quote in quotes_in(lead.alert)})
    return lead


async def _judge(ctx: RequestContext, alert: Alert, decision: Decision, note: str) -> Judged:
    app, action = ctx.app, _about(ctx, "verdict", alert, detail=decision)
    verdict = Verdict(
        alert_id=alert.id,
        kind=alert.kind,
        account=alert.account,
        watched=alert.watched,
        decision=decision,
        by=ctx.token.name,
        time=action.event.time,
        note=without_erased(note, app.ledger),
    )
    await ctx.record(action, changes=[put(verdict)])
    await app.store.sync_verdicts([alert.id])
    with outage():
        await app.backend.publish([verdict])
    return Judged(**asdict(verdict), handles=await app.handles([alert.account, alert.watched]))


def _about(
    ctx: RequestContext, action: str, alert: Alert, reason: str | None = "", detail: str = ""
) -> Action:
    names = (alert.account, alert.watched)
    return ctx.action(action, *names, alert=alert.id, reason=reason, detail=detail)


async def _audit_search(ctx: RequestContext, search: AlertSearch) -> None:
    """Audits whom a search found. Its text may be most of a name, so that is left out."""
    if search.q:
        found = await ctx.app.reader.ids(search.model_copy(update={"limit": 10}))
        await ctx.record_lookup(ctx.action("search", *(account for _, account in found)))


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
