"""Finding, reading, judging and exporting alerts."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from msgspec.structs import asdict

from samehand.console.desk import Act, Desk, Visit, outage
from samehand.console.errors import Conflict
from samehand.console.exporting import as_csv, as_json_lines
from samehand.console.inputs import Assignment, Export, Judgement, Reason, Search
from samehand.console.rendering import render_report
from samehand.console.routing import Routes, Visiting
from samehand.console.shapes import AlertList, Judged, Lead, Queue
from samehand.models.redaction import quotes_in
from samehand.models.schema.alerts import Alert, Decision, Verdict
from samehand.models.schema.ledger import put

routes = Routes()

_MOST_AUDITED = 200


@routes.route("GET", "/api/alerts", "viewer")
async def list_alerts(visit: Visiting, search: Annotated[Search, Query()]) -> AlertList:
    """Alerts without their evidence, strongest first. With `after`, what has changed since."""
    await _audit_search(visit, search)
    return await visit.desk.reader.search(search)


@routes.route("GET", "/api/queue", "viewer")
async def get_queue(visit: Visiting, search: Annotated[Search, Query()]) -> Queue:
    """Alerts by watched author. A page is of authors or, with `watched`, of that one's alerts."""
    await _audit_search(visit, search)
    queue = await visit.desk.reader.queue(search)
    handles = await visit.desk.handles(group.watched for group in queue.groups)
    for group in queue.groups:
        group.handle = handles.get(group.watched, "")
    return queue


@routes.route("GET", "/api/export", "analyst")
async def export_alerts(visit: Visiting, export: Annotated[Export, Query()]) -> Response:
    """A CSV table of alerts, or JSON lines that hold their evidence too."""
    found = await visit.desk.reader.ids(export)
    accounts = [account for _, account in found[:_MOST_AUDITED]]
    detail = f"{len(found)} as {export.format}, state {export.state}"
    await visit.record(visit.act("export", *accounts, reason=export.reason, detail=detail))
    is_csv = export.format == "csv"
    return StreamingResponse(
        (as_csv if is_csv else as_json_lines)(visit.desk.reader, [id for id, _ in found]),
        media_type="text/csv" if is_csv else "application/jsonl",
        headers=_attachment(f"alerts.{export.format}"),
    )


@routes.route("GET", "/api/alerts/{id}", "viewer")
async def get_alert(visit: Visiting, id: str) -> Lead:
    """An alert with its evidence. The first six characters of its id will do."""
    lead = await _with_handles(visit.desk, id)
    await visit.record_lookup(_about(visit, "view", lead.alert))
    return lead


@routes.route("GET", "/api/alerts/{id}/report", "analyst")
async def get_report(visit: Visiting, id: str, reason: Reason | None = None) -> Response:
    """The alert as one HTML file, which needs nothing else to be read."""
    lead = await _with_handles(visit.desk, id)
    await visit.record(_about(visit, "export", lead.alert, reason=reason, detail="report"))
    name = f"alert-{lead.alert.id}.html"
    return Response(render_report(lead, visit.token), 200, _attachment(name), "text/html")


@routes.route("PUT", "/api/alerts/{id}/verdict", "analyst")
async def give_verdict(visit: Visiting, id: str, judgement: Judgement) -> Judged:
    """`same` adds the account to the watched author. `different` silences the pair for good."""
    async with visit.desk.changing:
        alert = (await visit.desk.reader.lead(id)).alert
        author = visit.desk.ledger.author_of.get(alert.account, alert.watched)
        if judgement.decision == "same" and author != alert.watched:
            account = alert.handle or alert.account
            raise Conflict(f"{account} already belongs to the watched author {author}.")
        return await _judge(visit, alert, judgement.decision, judgement.note)


@routes.route("DELETE", "/api/alerts/{id}/verdict", "analyst")
async def undo_verdict(visit: Visiting, id: str) -> Judged:
    """Opens the alert again, and unlearns what the verdict taught."""
    async with visit.desk.changing:
        alert = (await visit.desk.reader.lead(id)).alert
        verdict = visit.desk.ledger.verdicts.get(alert.id)
        if verdict is None or verdict.decision == "undone":
            raise Conflict("This alert has no verdict to undo.")
        return await _judge(visit, alert, "undone", "")


@routes.route("PUT", "/api/alerts/{id}/assignee", "analyst")
async def assign_alert(visit: Visiting, id: str, assignment: Assignment) -> None:
    alert = (await visit.desk.reader.lead(id)).alert
    token = await visit.desk.tokens.named(assignment.assignee) if assignment.assignee else None
    if token and not token.may("analyst"):
        raise Conflict(f"{token.name} is a viewer, and cannot give a verdict.")
    await visit.record(_about(visit, "assign", alert, detail=token.name if token else ""))


async def _with_handles(desk: Desk, id: str) -> Lead:
    lead = await desk.reader.lead(id)
    lead.handles = await desk.handles({quote.account for quote in quotes_in(lead.alert)})
    return lead


async def _judge(visit: Visit, alert: Alert, decision: Decision, note: str) -> Judged:
    desk, act = visit.desk, _about(visit, "verdict", alert, detail=decision)
    verdict = Verdict(
        alert_id=alert.id,
        kind=alert.kind,
        account=alert.account,
        watched=alert.watched,
        decision=decision,
        by=visit.token.name,
        time=act.event.time,
        note=note,
    )
    await visit.record(act, changes=[put(verdict)])
    await desk.store.settle([alert.id])
    with outage():
        await desk.backend.publish([verdict])
    return Judged(**asdict(verdict), handles=await desk.handles([alert.account, alert.watched]))


def _about(
    visit: Visit, action: str, alert: Alert, reason: str | None = "", detail: str = ""
) -> Act:
    names = (alert.account, alert.watched)
    return visit.act(action, *names, alert=alert.id, reason=reason, detail=detail)


async def _audit_search(visit: Visit, search: Search) -> None:
    """What was typed may be most of a name, so the log holds whom it found, and not the text."""
    if search.q:
        found = await visit.desk.reader.ids(search.model_copy(update={"limit": 10}))
        await visit.record_lookup(visit.act("search", *(account for _, account in found)))


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
