"""Reading the watchlist, renewing and removing its entries, and exempting accounts."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from fastapi import Query
from msgspec.structs import asdict, replace

from samehand.console.context import AppContext
from samehand.console.errors import Conflict, NotFound
from samehand.console.inputs import AboutAccount, Removal, Renewal
from samehand.console.names import find_account, find_author
from samehand.console.responses import Author, AuthorAccount, Exempt, Watchlist
from samehand.console.routing import Context, Routes
from samehand.models.erasing import without_erased
from samehand.models.names import NameIndex
from samehand.models.schema.ledger import Exemption, WatchEntry, put, remove
from samehand.models.schema.status import Status
from samehand.streams.service.watchlist_jobs import is_expiring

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
    """Keep the entry, even an expired one, for at least so many days; return when it expires."""
    async with ctx.app.ledger_lock:
        entry = ctx.app.ledger.entries[find_author(ctx.app.ledger, renewal.name)]
        now = datetime.now(UTC)
        was = entry.expires or now
        expires = max(was, now + timedelta(renewal.days or ctx.app.settings.entry_days))
        detail = f"until {was:%F} → {expires:%F}"
        action = ctx.action("renew", entry.name, reason=renewal.reason, detail=detail)
        await ctx.change(action, put(replace(entry, expires=expires)))
    return expires


@routes.route("DELETE", "/api/watchlist", "operator")
async def remove_author(ctx: Context, removal: Annotated[Removal, Query()]) -> None:
    """Stop watching. The author's alerts stay, and their posts expire as anyone's do."""
    async with ctx.app.ledger_lock:
        entry = ctx.app.ledger.entries[find_author(ctx.app.ledger, removal.name)]
        action = ctx.action("unwatch", entry.name, *entry.accounts, reason=removal.reason)
        await ctx.record(action, changes=[remove(WatchEntry, entry.name)])


@routes.route("POST", "/api/exemptions", "operator")
async def exempt_account(ctx: Context, about: AboutAccount) -> Exempt:
    """Keep the account from alerting, against any watched author, and close its open alerts."""
    found, unseen = await find_account(ctx.app, about.account)
    account = found.account
    if found.is_erased:
        raise Conflict(f"{account} was erased for good, and already never alerts.")
    action = ctx.action("exempt", account, reason=about.reason)
    reason = without_erased(about.reason, ctx.app.ledger)
    exemption = Exemption(
        account=account, owner=ctx.token.name, reason=reason, added=action.event.time
    )
    await ctx.record(action, changes=[put(exemption)])
    await ctx.app.store.sync_exemptions()
    notices = [unseen] if unseen and not found.is_on_platform else []
    return Exempt(**asdict(exemption), handle=found.profile.handle, notices=notices)


@routes.route("DELETE", "/api/exemptions", "operator")
async def end_exemption(ctx: Context, removal: Annotated[Removal, Query()]) -> None:
    """Let the account alert again, and open the alerts that its exemption closed."""
    exempt = ctx.app.ledger.exemptions
    listed = NameIndex(exempt).resolve(removal.name).unambiguous()
    account = (
        listed.account if listed.is_held else (await find_account(ctx.app, removal.name))[0].account
    )
    if account not in exempt:
        raise NotFound(f"{removal.name} is not exempt.{listed.suggestion}")
    action = ctx.action("unexempt", account, reason=removal.reason)
    await ctx.record(action, changes=[remove(Exemption, account)])
    await ctx.app.store.sync_exemptions()


def _author(
    app: AppContext,
    entry: WatchEntry,
    status: Status,
    counts: Counter[str],
    handles: dict[str, str],
) -> Author:
    known = status.authors[entry.name]
    members = [_member(app, entry, one, handles) for one in app.ledger.accounts_of[entry.name]]
    terms: dict[str, Any] = asdict(entry) | {"accounts": members}
    ended = terms.pop("dormant_since")
    return Author(
        **terms,
        expiring=is_expiring(entry, datetime.now(UTC), app.settings),
        renewable_until=ended + timedelta(app.settings.retention_days) if entry.dormant else None,
        posts=known.posts,
        posts_needed=known.posts_needed,
        readiness=known.readiness,
        drifted=datetime.fromtimestamp(known.drifted_at, UTC) if known.drifted_at else None,
        attraction=known.attraction,
        habits=known.habits,
        open=counts["open"] + counts["unsure"],
        confirmed=counts["same"],
        dismissed=counts["different"],
    )


def _member(
    app: AppContext, entry: WatchEntry, account: str, handles: dict[str, str]
) -> AuthorAccount:
    sample = app.ledger.samples.get(account)
    return AuthorAccount(
        account=account,
        handle=handles.get(account, ""),
        posts=len(sample.posts) if sample else 0,
        confirmed=account not in entry.accounts,
        emptied=sample.emptied if sample else "",
        fetch=app.fetcher.progress.get(account),
    )
