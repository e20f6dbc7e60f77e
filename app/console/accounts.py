"""The pages that find an account, and show all that is known of one."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import RedirectResponse

from samehand.console.api import lookups
from samehand.console.inputs import AlertSearch, Name, Reason
from samehand.console.names import Names, held_handles
from samehand.console.pages import page
from samehand.console.rendering import link
from samehand.console.routing import Context, Routes
from samehand.models.names import search_plainly
from samehand.streams.sqlite import Tables, transaction

routes = Routes()

_ALERTS_ON_AUTHOR = 5  # the queue has the rest


class _AlertedAccounts(Tables):
    @transaction
    def alerts_of(self, account: str) -> list[str]:
        query = "SELECT id FROM alerts WHERE account = ? ORDER BY rarity DESC"
        return [id for (id,) in self.sql.execute(query, (account,))]

    @transaction
    def called(self, typed: str) -> set[str]:
        """The accounts that alerted under this name or handle, whatever its case or accents."""
        names = "SELECT min(account) FROM alerts WHERE account >= ?"
        # The index of handles is in the order of SQLite's `lower`.
        handles = """SELECT lower(handle) FROM alerts WHERE handle >= ? COLLATE NOCASE
            ORDER BY handle COLLATE NOCASE LIMIT 1"""
        found = search_plainly(lambda start: self.db.value(names, start), typed)
        for handle in search_plainly(lambda start: self.db.value(handles, start), typed):
            query = "SELECT account FROM alerts WHERE handle = ? COLLATE NOCASE"
            found.update(account for (account,) in self.sql.execute(query, (handle,)))
        return found


@routes.route("GET", "/accounts", "analyst")
async def _search_page(ctx: Context, q: str = "") -> Response:
    return await page(ctx, "accounts.html", q=q.strip())


@routes.route("GET", "/parts/accounts", "analyst")
async def _search_part(ctx: Context, q: Annotated[Name, Query()]) -> Response:
    app = ctx.app
    names = await Names.look_up(app, [q])
    found = await names.search(q) | await _AlertedAccounts(app.reader.db).called(q)
    listed = sorted(found) or await names.nearest(q)
    shown = [account for account in listed if not app.ledger.is_erased(account)]
    await ctx.record_lookup(ctx.action("search", *shown))
    return await page(
        ctx,
        "_accounts.html",
        q=q,
        accounts=shown,
        is_exact=bool(found),
        is_complete=names.is_complete,
        handles=await held_handles(app, shown),
    )


@routes.route("GET", "/account", "viewer")
async def _account_page(ctx: Context, name: Annotated[Name, Query()]) -> Response:
    """Shows what the console itself knows. Whatever needs a worker loads afterwards."""
    app, ledger = ctx.app, ctx.app.ledger
    leads = await app.reader.leads(await _AlertedAccounts(app.reader.db).alerts_of(name))
    crews = [crew for crew in app.crews.leads() if name in crew.accounts]
    if leads or crews:
        await ctx.record_lookup(ctx.action("view", name, detail="account"))
    elif name in ledger.entries and name not in ledger.author_of:  # a group's own name
        return RedirectResponse(link("/watchlist/author", name=name), 303)
    author = ledger.author_of.get(name, name)
    like = AlertSearch.model_construct(watched=author, state="any", limit=_ALERTS_ON_AUTHOR)
    return await page(
        ctx,
        "account.html",
        account=name,
        handles=await app.handles({name, author, *(one.alert.watched for one in leads)}),
        entry=ledger.entries[author] if name in ledger.author_of else None,
        exemption=ledger.exemptions.get(name),
        is_erased=ledger.is_erased(name),
        alerts=leads,
        author=author,
        on_author=await app.reader.search(like),
        crews=crews,
    )


@routes.route("GET", "/parts/posts", "analyst")
async def _posts_part(
    ctx: Context, account: Annotated[Name, Query()], reason: Annotated[Reason, Query()]
) -> Response:
    kept = await lookups.get_kept_posts(ctx, account, reason)
    return await page(ctx, "_posts.html", kept=kept, asked=account)
