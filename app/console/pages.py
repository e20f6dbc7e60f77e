"""The pages. They read through the API's operations, and their forms call the API itself."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import RedirectResponse

from samehand.connectors.files.options import FORMATS
from samehand.console.api import access, accountability, alerts, watchlist
from samehand.console.desk import Visit
from samehand.console.errors import NotFound
from samehand.console.inputs import AuditSearch, Count, Name, Search
from samehand.console.rendering import render
from samehand.console.routing import Routes, Visiting

routes = Routes()

AUTHORS_IN_QUEUE = 20
CREW_SHOWN = 4
ROWS = 100


async def page(visit: Visit, template: str, **values: Any) -> Response:
    desk = visit.desk
    entries = desk.ledger.entries.values() if visit.token.may("operator") else ()
    expiring = [entry for entry in entries if watchlist.is_expiring(desk, entry)]
    return await asyncio.to_thread(
        render, template, me=visit.token, expiring=expiring, settings=desk.settings, **values
    )


@routes.route("GET", "/sign-in", None)
async def sign_in_page() -> Response:
    return render("sign_in.html")


@routes.route("GET", "/", "viewer")
async def home_page() -> Response:
    return RedirectResponse("/alerts", 303)


@routes.route("GET", "/alerts", "viewer")
async def queue_page(
    visit: Visiting, request: Request, search: Annotated[Search, Query()]
) -> Response:
    """An open page asks again every few seconds, and is told if no alert has changed."""
    desk = visit.desk
    change = await desk.reader.change()
    if change and request.headers.get("x-change") == str(change):
        return Response(status_code=204)
    search = search.model_copy(update={"limit": ROWS if search.watched else AUTHORS_IN_QUEUE})
    queue = await alerts.get_queue(visit, search)
    return await page(
        visit,
        "queue.html",
        queue=queue,
        search=search,
        filters=search.model_dump(exclude_defaults=True, exclude={"limit", "offset"}),
        change=change if queue.total else 0,
        status=None if queue.total else await accountability.get_status(visit),
    )


@routes.route("GET", "/alerts/{id}", "viewer")
async def alert_page(visit: Visiting, id: str) -> Response:
    lead = await alerts.get_alert(visit, id)
    crew = Search.model_construct(watched=lead.alert.watched, state="any", limit=CREW_SHOWN + 1)
    return await page(
        visit,
        "alert.html",
        lead=lead,
        next=await visit.desk.reader.next_open(lead.alert),
        entry=visit.desk.ledger.entries.get(lead.alert.watched),
        crew=await visit.desk.reader.search(crew),
        tokens=await access.list_tokens(visit) if visit.token.may("analyst") else [],
    )


@routes.route("GET", "/watchlist", "viewer")
async def watchlist_page(
    visit: Visiting, q: str = "", offset: Annotated[Count, Query()] = 0
) -> Response:
    listed = await watchlist.get_watchlist(visit)
    wanted = q.strip().casefold()
    authors = [
        author
        for author in sorted(listed.authors, key=lambda author: not author.expiring)
        if wanted in f"{author.name} {author.owner} {author.reason}".casefold()
        or any(wanted in f"{one.account} {one.handle}".casefold() for one in author.accounts)
    ]
    return await page(
        visit, "watchlist.html", watchlist=listed, authors=authors, q=q, offset=offset, rows=ROWS
    )


@routes.route("GET", "/watchlist/author", "viewer")
async def author_page(visit: Visiting, name: Annotated[Name, Query()]) -> Response:
    listed = await watchlist.get_watchlist(visit)
    author = next((author for author in listed.authors if author.name == name), None)
    if author is None:
        raise NotFound("That author is not on the watchlist. Their entry may have expired.")
    return await page(visit, "author.html", author=author, watchlist=listed, formats=FORMATS)


@routes.route("GET", "/watchlist/add", "operator")
async def add_page(visit: Visiting, name: str = "") -> Response:
    entry = visit.desk.ledger.entries.get(name)
    return await page(visit, "add.html", formats=FORMATS, entry=entry)


@routes.route("GET", "/status", "viewer")
async def status_page(visit: Visiting) -> Response:
    status, sinks = await accountability.get_status(visit), await accountability.get_sinks(visit)
    return await page(visit, "status.html", status=status, sinks=sinks)


@routes.route("GET", "/audit", "operator")
async def audit_page(visit: Visiting, search: Annotated[AuditSearch, Query()]) -> Response:
    audit = await accountability.get_audit(visit, search)
    filters = search.model_dump(exclude_defaults=True, exclude={"before"})
    return await page(visit, "audit.html", audit=audit, search=search, filters=filters)


@routes.route("GET", "/admin", "operator")
async def admin_page(visit: Visiting) -> Response:
    return await page(visit, "admin.html", tokens=await access.list_tokens(visit))
