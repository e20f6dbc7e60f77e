"""Adding watched authors, and the history that they are learned from."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import Form

from samehand.connectors.files import read_watchlist
from samehand.connectors.sources.accounts import Profile
from samehand.connectors.sources.platform import prefixed
from samehand.console.context import Action, RequestContext, outage
from samehand.console.errors import Conflict
from samehand.console.history import Uploaded, read_history, read_options
from samehand.console.inputs import HistoryUpload, Import, NewAuthor, Terms
from samehand.console.names import Found, Names
from samehand.console.responses import MAX_UPLOAD_BYTES, Outcome
from samehand.console.routing import Context, Routes
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post
from samehand.models.schema.ledger import WatchEntry, put

routes = Routes()

MAX_IMPORTED = 20_000


@routes.route("POST", "/api/watchlist", "operator")
async def add_author(ctx: Context, author: NewAuthor) -> Outcome:
    """Watches one author. If the name is already watched, adds the accounts and sets the terms."""
    return await _add(ctx, author, author.accounts, author.name, Uploaded())


@routes.route("POST", "/api/watchlist/import", "operator", max_body_size=MAX_UPLOAD_BYTES)
async def import_authors(
    ctx: Context, form: Annotated[Import, Form(media_type="multipart/form-data")]
) -> Outcome:
    """Watches one author, or each account of a watchlist file, and takes in their history."""
    is_one = bool(form.accounts) or form.name in ctx.app.ledger.entries
    if is_one == bool(form.watchlist) or (form.watchlist and form.name):
        raise UserError("Give either one author's accounts, or a watchlist file.")
    names = form.accounts
    if file := form.watchlist:
        encoding, title = read_options(form).encoding, file.filename or "the watchlist"
        names = await asyncio.to_thread(read_watchlist, file.file, encoding, title)
        if not 0 < len(names) <= MAX_IMPORTED:
            raise UserError(f"{title} has {len(names):,} accounts: give 1 to {MAX_IMPORTED:,}.")
    history = await read_history(ctx.app, form)
    names = [_labelled(name, form.platform or "") for name in names]
    if form.watchlist:
        return await _add_each(ctx, form, names, history)
    return await _add(ctx, form, names, form.name, history)


@routes.route("POST", "/api/history", "operator", max_body_size=MAX_UPLOAD_BYTES)
async def upload_history(
    ctx: Context, form: Annotated[HistoryUpload, Form(media_type="multipart/form-data")]
) -> Outcome:
    """Watched accounts' posts teach their authors. All others become background. None alerts."""
    history = await read_history(ctx.app, form)
    outcome = Outcome()
    if not history.accounts & ctx.app.ledger.author_of.keys():
        outcome.notices.append("No watched account has posts in it, so it serves as background.")
    return await _teach(ctx, history, form.reason, outcome)


async def _add(
    ctx: RequestContext, terms: Terms, typed: Sequence[str], name: str | None, history: Uploaded
) -> Outcome:
    app, names = ctx.app, Names(ctx.app, history.accounts)
    found = [await names.find(one) for one in typed]
    async with app.ledger_lock:
        name = name or _name_for(app.ledger, found[0].profile)
        if not found and name not in app.ledger.entries:
            raise Conflict(f"{name} is no longer watched.")
        entry = _entry(ctx, terms, name, [profile.account for profile, _ in found])
        outcome = Outcome()
        (outcome.updated if name in app.ledger.entries else outcome.added).append(name)
        await ctx.record(_watching(ctx, entry, terms), changes=[put(entry)])
    return await _start(ctx, terms, found, history, outcome)


def _name_for(ledger: LedgerView, first: Profile) -> str:
    own = (entry.name for entry in ledger.entries.values() if entry.accounts[0] == first.account)
    return next(own, first.handle or first.account)


async def _add_each(
    ctx: RequestContext, terms: Terms, typed: Sequence[str], history: Uploaded
) -> Outcome:
    """One account that cannot be watched does not hold up the others."""
    app, outcome, names = ctx.app, Outcome(), Names(ctx.app, history.accounts)
    found: dict[str, Found] = {}
    for name in typed:
        try:
            one = await names.find(name)
            found[one.profile.account] = one
        except UserError as error:
            outcome.notices.append(f"Left out: {error}")
    async with app.ledger_lock:
        entries = {}
        for account, (profile, _) in found.items():
            name = profile.handle or account
            try:
                if name in app.ledger.entries:
                    raise Conflict(f"{name} is already watched.")
                entries[account] = _entry(ctx, terms, name, [account])
            except Conflict as error:
                outcome.notices.append(f"Left out: {error}")
        acts = [_watching(ctx, entry, terms) for entry in entries.values()]
        await ctx.record(*acts, changes=list(map(put, entries.values())))
    outcome.added = [entry.name for entry in entries.values()]
    return await _start(ctx, terms, [found[account] for account in entries], history, outcome)


def _entry(ctx: RequestContext, terms: Terms, name: str, accounts: Sequence[str]) -> WatchEntry:
    """Terms that are not given stay as they were."""
    ledger, now = ctx.app.ledger, datetime.now(UTC)
    for account in (name, *accounts):
        if ledger.is_erased(account):
            raise Conflict(f"{account} was erased with `forget`, and cannot be watched.")
        if (author := ledger.author_of.get(account, name)) != name:
            raise Conflict(f"{account} already belongs to the watched author {author}.")
    old = ledger.entries.get(name) or WatchEntry(
        name=name, accounts=(), owner=ctx.token.name, reason="", added=now
    )
    only_since_ban = old.only_since_ban if terms.only_since_ban is None else terms.only_since_ban
    if only_since_ban and not (terms.banned or old.banned):
        raise UserError("To alert only on accounts first seen since the ban, give its date.")
    expires = now + timedelta(terms.days or ctx.app.settings.entry_days)
    return WatchEntry(
        name=name,
        accounts=tuple(dict.fromkeys((*old.accounts, *accounts))),
        owner=terms.owner or old.owner,
        reason=terms.reason,
        added=old.added,
        expires=expires if terms.days else old.expires or expires,
        false_alert_rate=terms.false_alert_rate or old.false_alert_rate,
        banned=terms.banned or old.banned,
        only_since_ban=only_since_ban,
    )


def _watching(ctx: RequestContext, entry: WatchEntry, terms: Terms) -> Action:
    detail = f"owner {entry.owner}, until {entry.expires:%Y-%m-%d}"
    if entry.false_alert_rate:
        detail += f", false-alert rate {entry.false_alert_rate:g}"
    if entry.banned:
        detail += f", {'only since ban of' if entry.only_since_ban else 'banned'} {entry.banned:%F}"
    return ctx.action("watch", entry.name, *entry.accounts, reason=terms.reason, detail=detail)


async def _start(
    ctx: RequestContext, terms: Terms, found: Sequence[Found], history: Uploaded, outcome: Outcome
) -> Outcome:
    """Sets the new accounts learning: from the files, their platforms, and posts already seen."""
    in_files = history.accounts
    for profile, is_on_platform in found:
        if profile.notice:
            outcome.notices.append(f"{profile.handle or profile.account}: {profile.notice}")
        if in_files and profile.account not in in_files:
            outcome.notices.append(f"The history has no posts by {profile.account}.")
        if is_on_platform and terms.fetch_history:
            ctx.app.fetcher.ask(profile)
    return await _teach(ctx, history, terms.reason, outcome)


async def _teach(
    ctx: RequestContext, history: Uploaded, reason: str | None, outcome: Outcome
) -> Outcome:
    outcome.posts = sum(isinstance(record, Post) for record in history.records)
    outcome.skipped = dict(history.skipped)
    outcome.notices += history.notices
    if accounts := history.accounts:
        detail = f"{outcome.posts} posts of {len(accounts)} accounts"
        watched = sorted(accounts & ctx.app.ledger.author_of.keys())[:200]
        await ctx.record(ctx.action("upload", *watched, reason=reason, detail=detail))
        with outage():
            await ctx.app.backend.submit(history.records)
    return outcome


def _labelled(name: str, platform: str) -> str:
    is_labelled = not platform or name.startswith(f"{platform}:")
    return name if is_labelled else prefixed(name.removeprefix("@"), platform)
