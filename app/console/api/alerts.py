"""Finding, reading, judging and exporting alerts."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, TypeVar

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from samehand.console import judging
from samehand.console.context import MOST_AUDITED, Action, AppContext, RequestContext
from samehand.console.errors import Conflict
from samehand.console.exporting import as_csv, as_json_lines
from samehand.console.inputs import AlertExport, AlertSearch, Assignment, Judgement, Reason, Undoing
from samehand.console.names import find_author
from samehand.console.races import OVERTAKEN, LogListener
from samehand.console.rendering import render_report
from samehand.console.responses import AlertList, AlertSummary, Judged, Lead, Queue
from samehand.console.routing import Context, Routes, attachment
from samehand.models.redaction import quotes_in
from samehand.models.schema.alerts import Alert, Decision, Verdict, when

routes = Routes()

_Search = TypeVar("_Search", bound=AlertSearch)
# For the workers' counts of posts. A page refreshes itself, so a late answer is there for the next.
_PAGE_WAIT_SECONDS = 0.05
_LIST_WAIT_SECONDS = 0.5


@routes.route("GET", "/api/alerts", "viewer")
async def list_alerts(ctx: Context, search: Annotated[AlertSearch, Query()]) -> AlertList:
    """Alerts without their evidence, rarest match first. With `after`, what has changed since."""
    await _audit_search(ctx, search := await resolved(ctx.app, search))
    listed = await ctx.app.reader.search(search)
    await _update(ctx.app, listed.alerts, _LIST_WAIT_SECONDS)
    return listed


@routes.route("GET", "/api/queue", "viewer")
async def get_queue(ctx: Context, search: Annotated[AlertSearch, Query()]) -> Queue:
    """Alerts by watched author. A page is of authors or, with `watched`, of that one's alerts."""
    await _audit_search(ctx, search := await resolved(ctx.app, search))
    queue = await ctx.app.reader.queue(search)
    handles = await ctx.app.handles(group.watched for group in queue.groups)
    for group in queue.groups:
        group.handle = handles.get(group.watched, "")
    await _update(ctx.app, [one for group in queue.groups for one in group.alerts])
    return queue


@routes.route("GET", "/api/export", "analyst")
async def export_alerts(ctx: Context, export: Annotated[AlertExport, Query()]) -> Response:
    """A CSV table of alerts, or JSON lines that hold their evidence too."""
    found = await ctx.app.reader.ids(await resolved(ctx.app, export))
    accounts = [account for _, account in found[:MOST_AUDITED]]
    detail = f"{len(found)} as {export.format}, state {export.state}"
    await ctx.record(ctx.action("export", *accounts, reason=export.reason, detail=detail))
    is_csv = export.format == "csv"
    return StreamingResponse(
        (as_csv if is_csv else as_json_lines)(ctx.app.reader, [id for id, _ in found]),
        media_type="text/csv" if is_csv else "application/jsonl",
        headers=attachment(f"alerts.{export.format}"),
    )


@routes.route("GET", "/api/alerts/{id}", "viewer")
async def get_alert(ctx: Context, id: str) -> Lead:
    """An alert with its evidence. The first six characters of its id will do."""
    lead = await _with_handles(ctx.app, id)
    await ctx.record_lookup(_about(ctx, "view", lead.alert))
    for activity in (await ctx.app.activity.of([lead.alert.account], _PAGE_WAIT_SECONDS)).values():
        lead.account_posts, lead.last_post = activity.posts, when(activity.newest)
    return lead


@routes.route("GET", "/api/alerts/{id}/report", "analyst")
async def get_report(ctx: Context, id: str, reason: Reason | None = None) -> Response:
    """The alert as one HTML file, which needs nothing else to be read."""
    lead = await _with_handles(ctx.app, id)
    await ctx.record(_about(ctx, "export", lead.alert, reason=reason, detail="report"))
    name = f"alert-{lead.alert.id}.html"
    report = render_report(lead, ctx.token, ctx.app.ledger.entries.get(lead.alert.watched))
    return Response(report, 200, attachment(name), "text/html")


@routes.route("PUT", "/api/alerts/{id}/verdict", "analyst")
async def give_verdict(ctx: Context, id: str, judgement: Judgement) -> Judged:
    """Judge an alert: `same` adds its account to the author, and `different` silences the pair.

    It takes `force` to replace another's verdict, or to contradict one on the pair's other alert.
    """
    ledger = ctx.app.ledger
    async with ctx.app.ledger_lock:
        alert = (await ctx.app.reader.lead(id)).alert
        author = ledger.author_of.get(alert.account, alert.watched)
        if judgement.decision == "same" and author != alert.watched:
            account = alert.handle or alert.account
            raise Conflict(f"{account} already belongs to the watched author {author}.")
        verdict = _verdict(ctx, alert, judgement.decision, judgement.note)
        doubts, old = list(judging.contradictions(ledger, verdict)), ledger.verdict_on(alert.id)
        # Two people may share a token, and then only `seen` tells their verdicts apart.
        if old and (old.by != verdict.by or judgement.seen not in (None, old.decision)):
            doubts.insert(0, f"{judging.in_words(old)} Your verdict would replace that.")
        judgement.confirm(*doubts)
        return await judging.record(ctx, verdict)


@routes.route("DELETE", "/api/alerts/{id}/verdict", "analyst")
async def undo_verdict(ctx: Context, id: str, undoing: Annotated[Undoing, Query()]) -> Judged:
    """Open the alert again, and unlearn what the verdict taught. Another's takes `force`."""
    async with ctx.app.ledger_lock:
        alert = (await ctx.app.reader.lead(id)).alert
        if (old := ctx.app.ledger.verdict_on(alert.id)) is None:
            raise Conflict("This alert has no verdict to undo.")
        if old.by != ctx.token.name or undoing.seen not in (None, old.decision):
            undoing.confirm(f"{judging.in_words(old)} You would undo that verdict.")
        return await judging.record(ctx, _verdict(ctx, alert, "undone"))


@routes.route("PUT", "/api/alerts/{id}/assignee", "analyst")
async def assign_alert(ctx: Context, id: str, assignment: Assignment) -> None:
    """Assign the alert to a token, or to nobody. If another holds it, that takes `force`."""
    token = await ctx.app.tokens.named(assignment.assignee) if assignment.assignee else None
    if token and not token.may("analyst"):
        raise Conflict(f"{token.name} has the {token.role} role, and cannot give a verdict.")
    assignee = token.name if token else ""
    async with ctx.app.ledger_lock:
        with LogListener(ctx.app.on_audit) as log:
            lead = await ctx.app.reader.lead(id)
            if lead.assignee not in ("", assignee, ctx.token.name):
                assignment.confirm(f"{lead.assignee} holds this alert, and would lose it.")
            await ctx.record(action := _about(ctx, "assign", lead.alert, detail=assignee))
            earlier = await log.before(action.event)
        for rival in earlier:
            is_on_alert = (rival.action, rival.alert) == ("assign", action.event.alert)
            if is_on_alert and rival.detail not in (lead.assignee, assignee):
                await ctx.record(_about(ctx, "assign", lead.alert, detail=rival.detail))
                raise Conflict(OVERTAKEN)


async def _update(
    app: AppContext, alerts: Sequence[AlertSummary], wait: float = _PAGE_WAIT_SECONDS
) -> None:
    """Adds who judged each alert, and how much its account has written by now."""
    activities = await app.activity.of((alert.account for alert in alerts), wait)
    for alert in alerts:
        if verdict := app.ledger.verdict_on(alert.id):
            alert.judged_by = verdict.by
        if activity := activities.get(alert.account):
            alert.account_posts, alert.last_post = activity.posts, when(activity.newest)


async def resolved(app: AppContext, search: _Search) -> _Search:
    """Return the search with its watched author's name as the alerts spell it."""
    if search.watched is None or search.watched in app.ledger.entries:
        return search
    watched = find_author(app.ledger, search.watched, former=await app.reader.counts_by_state())
    return search.model_copy(update={"watched": watched})


async def _with_handles(app: AppContext, id: str) -> Lead:
    lead = await app.reader.lead(id)
    lead.handles = await app.handles({quote.account for quote in quotes_in(lead.alert)})
    return lead


def _verdict(ctx: RequestContext, alert: Alert, decision: Decision, note: str = "") -> Verdict:
    return Verdict(
        alert_id=alert.id,
        kind=alert.kind,
        account=alert.account,
        watched=alert.watched,
        decision=decision,
        by=ctx.token.name,
        time=datetime.now(UTC),
        note=note,
    )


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
