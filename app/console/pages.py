"""The pages. They read through the API's operations, and their forms call the API itself."""

import asyncio
import re
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Query, Request, Response
from fastapi.responses import RedirectResponse

from samehand.connectors.files.options import FORMATS
from samehand.console.api import access, alerts, operations, watchlist
from samehand.console.context import RequestContext
from samehand.console.errors import NotFound
from samehand.console.inputs import AlertSearch, AuditSearch, Count, Name, NextSearch
from samehand.console.names import find_author
from samehand.console.rendering import render
from samehand.console.routing import Context, Routes
from samehand.models.schema.audit import ACTIONS
from samehand.streams.service.watchlist_jobs import is_expiring

routes = Routes()

AUTHORS_IN_QUEUE = 20
CREW_SHOWN = 4
ROWS = 100
_COMMANDS = re.compile(r": [^:]*`.*")  # the remedy that ends a problem's text


async def page(ctx: RequestContext, template: str, **values: Any) -> Response:
    """Render a template for a signed-in user."""
    app, now = ctx.app, datetime.now(UTC)
    entries = app.ledger.entries.values() if ctx.token.may("operator") else ()
    expiring = [entry for entry in entries if is_expiring(entry, now, app.settings)]
    return await asyncio.to_thread(
        render, template, me=ctx.token, expiring=expiring, settings=app.settings, **values
    )


@routes.route("GET", "/sign-in", None)
async def _sign_in_page() -> Response:
    return render("sign_in.html")


@routes.route("GET", "/", "viewer")
async def _home_page() -> Response:
    return RedirectResponse("/alerts", 303)


@routes.route("GET", "/alerts", "viewer")
async def _queue_page(
    ctx: Context, request: Request, search: Annotated[AlertSearch, Query()]
) -> Response:
    """Show the queue. An open page polls, and gets a 204 if no alert or warning has changed."""
    status = ctx.app.backend.status()
    blind = [problem for problem in status.problems if problem.blind]
    latest = await ctx.app.reader.change(), status.false_alert_rate, *(one.reason for one in blind)
    change = " ".join(map(str, latest))
    if request.headers.get("x-change") == change:
        return Response(status_code=204)
    search = search.model_copy(update={"limit": ROWS if search.watched else AUTHORS_IN_QUEUE})
    queue = await alerts.get_queue(ctx, search)
    return await page(
        ctx,
        "queue.html",
        queue=queue,
        search=search,
        filters=search.model_dump(exclude_defaults=True, exclude={"limit", "offset"}),
        change=change if queue.total else "",
        status=status,
        causes=[_COMMANDS.sub("", problem.text) for problem in blind],
    )


@routes.route("GET", "/alerts/{id}", "viewer")
async def _alert_page(ctx: Context, id: str) -> Response:
    lead = await alerts.get_alert(ctx, id)
    crew = AlertSearch.model_construct(
        watched=lead.alert.watched, state="any", limit=CREW_SHOWN + 1
    )
    return await page(
        ctx,
        "alert.html",
        lead=lead,
        verdict=ctx.app.ledger.verdict_on(lead.alert.id),
        exemption=ctx.app.ledger.exemptions.get(lead.alert.account),
        entry=ctx.app.ledger.entries.get(lead.alert.watched),
        crew=await ctx.app.reader.search(crew),
        assignees=[token.name for token in await ctx.app.tokens.all() if token.may("analyst")],
    )


@routes.route("GET", "/alerts/{id}/next", "viewer")
async def _next_page(ctx: Context, id: str, search: Annotated[NextSearch, Query()]) -> Response:
    """Go on through the queue as it is now, or back to it if nothing else is left."""
    search = await alerts.resolved(ctx.app, search)
    if found := await ctx.app.reader.following(id, search, ctx.token.name):
        return RedirectResponse(f"/alerts/{found[0]}?{urlencode({'rank': found[1]})}", 303)
    filters = search.model_dump(exclude_defaults=True, exclude={"rank", "offset"})
    return RedirectResponse(f"/alerts?{urlencode(filters)}".removesuffix("?"), 303)


@routes.route("GET", "/watchlist", "viewer")
async def _watchlist_page(
    ctx: Context, q: str = "", offset: Annotated[Count, Query()] = 0
) -> Response:
    listed = await watchlist.get_watchlist(ctx)
    wanted = q.strip().casefold()
    authors = [
        author
        for author in sorted(listed.authors, key=lambda a: not (a.expiring or a.renewable_until))
        if wanted in f"{author.name} {author.owner} {author.reason}".casefold()
        or any(wanted in f"{one.account} {one.handle}".casefold() for one in author.accounts)
    ]
    return await page(
        ctx, "watchlist.html", watchlist=listed, authors=authors, q=q, offset=offset, rows=ROWS
    )


@routes.route("GET", "/watchlist/author", "viewer")
async def _author_page(ctx: Context, name: Annotated[Name, Query()]) -> Response:
    name, listed = find_author(ctx.app.ledger, name), await watchlist.get_watchlist(ctx)
    author = next((author for author in listed.authors if author.name == name), None)
    if author is None:
        raise NotFound("That author is not on the watchlist.")
    return await page(ctx, "author.html", author=author, watchlist=listed, formats=FORMATS)


@routes.route("GET", "/watchlist/add", "operator")
async def _add_page(ctx: Context) -> Response:
    return await page(ctx, "add.html", formats=FORMATS)


@routes.route("GET", "/status", "viewer")
async def _status_page(ctx: Context) -> Response:
    status, sinks = await operations.get_status(ctx), await operations.get_sinks(ctx)
    return await page(ctx, "status.html", status=status, sinks=sinks)


@routes.route("GET", "/audit", "operator")
async def _audit_page(ctx: Context, search: Annotated[AuditSearch, Query()]) -> Response:
    audit = await operations.get_audit(ctx, search)
    filters = search.model_dump(exclude_defaults=True, exclude={"before"})
    return await page(
        ctx, "audit.html", audit=audit, search=search, filters=filters, actions=ACTIONS
    )


@routes.route("GET", "/admin", "operator")
async def _admin_page(ctx: Context) -> Response:
    return await page(ctx, "admin.html", tokens=await access.list_tokens(ctx))
