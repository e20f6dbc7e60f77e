"""Reading the watchlist, renewing and removing its entries, and exempting accounts."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from fastapi import Query
from msgspec.structs import asdict, replace

from samehand.console.context import AppContext
from samehand.console.errors import Conflict, NotFound
from samehand.console.inputs import AboutAccount, Removal, Renewal
from samehand.console.names import Names
from samehand.console.responses import Author, Exempt, Member, Watchlist
from samehand.console.routing import Context, Routes
from samehand.models.schema.ledger import Exemption, WatchEntry, put, remove
from samehand.models.schema.status import Status

routes = Routes()


@routes.route("GET", "/api/watchlist", "viewer")
async def get_watchlist(ctx: Context) -> Watchlist:
    """The watched authors with how much is known of each, and the exempt accounts."""
    app = ctx.app
    handles = await app.handles([*app.ledger.author_of, *app.ledger.exemptions])
    counts = await app.reader.counts_by_state()
    status, ledger = app.backend.status(), app.ledger
    return Watchlist(
        [
            _author(app, ledger.entries[name], status, counts[name], handles)
            for name in sorted(ledger.entries, key=str.casefold)
        ],
        [
            Exempt(**asdict(ledger.exemptions[account]), handle=handles.get(account, ""))
            for account in sorted(ledger.exemptions)
        ],
        status.warm_up,
    )


@routes.route("POST", "/api/watchlist/renew", "operator")
async def renew_author(ctx: Context, renewal: Renewal) -> datetime:
    """Sets the entry to expire so many days from now, and answers with that time."""
    async with ctx.app.ledger_lock:
        entry = _entry(ctx.app, renewal.name)
        expires = datetime.now(UTC) + timedelta(renewal.days or ctx.app.settings.entry_days)
        act = ctx.action("renew", entry.name, reason=renewal.reason, detail=f"until {expires:%F}")
        await ctx.record(act, changes=[put(replace(entry, expires=expires))])
    return expires


@routes.route("DELETE", "/api/watchlist", "operator")
async def remove_author(ctx: Context, removal: Annotated[Removal, Query()]) -> None:
    """Stops watching. The author's alerts stay, and their posts expire as anyone's do."""
    async with ctx.app.ledger_lock:
        entry = _entry(ctx.app, removal.name)
        act = ctx.action("unwatch", entry.name, *entry.accounts, reason=removal.reason)
        await ctx.record(act, changes=[remove(WatchEntry, entry.name)])


@routes.route("POST", "/api/exemptions", "operator")
async def exempt_account(ctx: Context, about: AboutAccount) -> Exempt:
    """The account never alerts again, against any watched author."""
    names = Names(ctx.app, await ctx.app.store.accounts_called(about.account))
    profile = (await names.find(about.account)).profile
    account = profile.account
    if ctx.app.ledger.is_erased(account):
        raise Conflict(f"{account} was erased with `forget`, and already never alerts.")
    act = ctx.action("exempt", account, reason=about.reason)
    exemption = Exemption(
        account=account, owner=ctx.token.name, reason=about.reason, added=act.event.time
    )
    await ctx.record(act, changes=[put(exemption)])
    return Exempt(**asdict(exemption), handle=profile.handle)


@routes.route("DELETE", "/api/exemptions", "operator")
async def end_exemption(ctx: Context, removal: Annotated[Removal, Query()]) -> None:
    names, exempt = Names(ctx.app), ctx.app.ledger.exemptions
    account = names.spell(removal.name)
    if account not in exempt:
        account = (await names.find(removal.name)).profile.account
    if account not in exempt:
        raise NotFound(f"{removal.name} is not exempt.")
    act = ctx.action("unexempt", account, reason=removal.reason)
    await ctx.record(act, changes=[remove(Exemption, account)])


def is_expiring(app: AppContext, entry: WatchEntry) -> bool:
    soon = datetime.now(UTC) + timedelta(app.settings.expiry_warning_days)
    return entry.expires is not None and entry.expires <= soon


def _entry(app: AppContext, typed: str) -> WatchEntry:
    """An account names its author only if they have no other, so that no group goes by mistake."""
    ledger = app.ledger
    account = Names(app, ledger.entries).spell(typed)
    if entry := ledger.entries.get(account):
        return entry
    author = ledger.author_of.get(account)
    if author is None:
        raise NotFound(f"{typed} is not on the watchlist.")
    if len(ledger.accounts_of[author]) > 1:
        raise Conflict(f"{typed} is one of several accounts of {author}: give that name.")
    return ledger.entries[author]


def _author(
    app: AppContext,
    entry: WatchEntry,
    status: Status,
    counts: Counter[str],
    handles: dict[str, str],
) -> Author:
    known = status.authors[entry.name]
    terms: dict[str, Any] = asdict(entry) | {"accounts": _members(app, entry, handles)}
    return Author(
        **terms,
        expiring=is_expiring(app, entry),
        posts=known.posts,
        posts_needed=known.posts_needed,
        readiness=(
            "needs posts"
            if known.posts < known.posts_needed
            else "ready"
            if known.scoring
            else "learning"
            if status.warm_up.done
            else "needs background"
        ),
        drifted=datetime.fromtimestamp(known.drifted_at, UTC) if known.drifted_at else None,
        habits=known.habits,
        open=counts["open"] + counts["unsure"],
        confirmed=counts["same"],
        dismissed=counts["different"],
    )


def _members(app: AppContext, entry: WatchEntry, handles: dict[str, str]) -> list[Member]:
    members = []
    for account in app.ledger.accounts_of[entry.name]:
        sample = app.ledger.samples.get(account)
        members.append(
            Member(
                account=account,
                handle=handles.get(account, ""),
                posts=len(sample.posts) if sample else 0,
                confirmed=account not in entry.accounts,
                emptied=sample.emptied if sample else "",
                fetch=app.fetcher.progress.get(account),
            )
        )
    return members
