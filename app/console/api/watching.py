"""Adding watched authors, and the history that they are learned from."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import Form
from msgspec.structs import replace

from samehand.connectors.files import read_watchlist
from samehand.connectors.sources.platform import prefixed
from samehand.console.context import Action, RequestContext, outage
from samehand.console.errors import Conflict
from samehand.console.history import Uploaded, read_history, read_options
from samehand.console.inputs import HistoryUpload, Import, NewAuthor, Terms
from samehand.console.names import Found, Names, match_author
from samehand.console.responses import MAX_UPLOAD_BYTES, Outcome
from samehand.console.routing import Context, Routes
from samehand.models.erasing import without_erased
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.names import NameIndex
from samehand.models.records import Post
from samehand.models.schema.ledger import SOURCE_OWNER, WatchEntry, put

routes = Routes()

MAX_IMPORTED = 20_000
_OPTIONAL_TERMS = {"owner", "false_alert_rate", "banned", "only_since_ban"}


@routes.route("POST", "/api/watchlist", "operator")
async def add_author(ctx: Context, author: NewAuthor) -> Outcome:
    """Watch one author. If they are listed already, even as expired, add accounts and set terms."""
    return await _add(ctx, author, author.accounts, author.name, Uploaded())


@routes.route("POST", "/api/watchlist/import", "operator", max_body_size=MAX_UPLOAD_BYTES)
async def import_authors(
    ctx: Context, form: Annotated[Import, Form(media_type="multipart/form-data")]
) -> Outcome:
    """Watch one author, or each account of a watchlist file, and take in their history."""
    is_listed = form.name and match_author(ctx.app.ledger, form.name).is_held
    if bool(form.accounts or is_listed) == bool(form.watchlist) or (form.watchlist and form.name):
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
    """Learn from past posts: watched accounts' teach their authors, and the rest are background."""
    history = await read_history(ctx.app, form)
    if not _watched_in(history, ctx.app.ledger):
        history.notices.insert(0, "No watched account has posts in it, so it serves as background.")
    return await _submit(ctx, history, form.reason, Outcome())


async def _add(
    ctx: RequestContext, terms: Terms, typed: Sequence[str], name: str | None, history: Uploaded
) -> Outcome:
    ledger, names = ctx.app.ledger, await Names.look_up(ctx.app, typed, history.accounts)
    found, outcome = [names.resolve(one) for one in typed], Outcome()
    async with ctx.app.ledger_lock:
        if not name:
            name = _name_for(ledger, found[0])
        elif (existing := match_author(ledger, name)).is_held:
            name = existing.account
        elif not found:
            raise Conflict(f"{name} is no longer watched.")
        entry = _entry(ctx, terms, name, found)
        (outcome.updated if name in ledger.active else outcome.added).append(name)
        await ctx.record(_watch_action(ctx, entry, terms), changes=[put(entry)])
    outcome.notices += await _fetch(ctx, terms, names, found, history)
    return await _submit(ctx, history, terms.reason, outcome)


async def _add_each(
    ctx: RequestContext, terms: Terms, typed: Sequence[str], history: Uploaded
) -> Outcome:
    """Watches each account as an author. One that cannot be watched holds up no other."""
    ledger, names = ctx.app.ledger, await Names.look_up(ctx.app, typed, history.accounts)
    found, entries, outcome = {}, {}, Outcome()
    async with ctx.app.ledger_lock:
        for line in typed:
            try:
                name = _name_for(ledger, one := names.resolve(line))
                if name in ledger.active:
                    raise Conflict(f"{name} is already watched.")
                entries[name], found[one.account] = _entry(ctx, terms, name, [one]), one
            except UserError as error:
                outcome.notices.append(f"Left out: {error}")
        actions = [_watch_action(ctx, entry, terms) for entry in entries.values()]
        await ctx.record(*actions, changes=list(map(put, entries.values())))
    outcome.added = list(entries)
    outcome.notices += await _fetch(ctx, terms, names, found.values(), history)
    return await _submit(ctx, history, terms.reason, outcome)


def _name_for(ledger: LedgerView, first: Found) -> str:
    """The entry that the account heads, or its dormant entry, or else a new name."""
    entry = ledger.entries.get(ledger.author_of.get(first.account, ""))
    if entry and (entry.dormant or entry.accounts[0] == first.account):
        return entry.name
    return first.profile.handle or first.account


def _entry(ctx: RequestContext, terms: Terms, name: str, found: Sequence[Found]) -> WatchEntry:
    """The new or updated entry. Terms that are not given stay as they were."""
    ledger, now = ctx.app.ledger, datetime.now(UTC)
    accounts = [one.account for one in found]
    for account in (name, *accounts):
        if ledger.is_erased(account) or any(f.is_erased for f in found if f.account == account):
            raise Conflict(f"{account} was erased with `forget`, and cannot be watched.")
        if (author := ledger.author_of.get(account, name)) != name:
            cure = "" if author in ledger.active else " That entry has expired: renew or remove it."
            raise Conflict(f"{account} already belongs to the watched author {author}.{cure}")
    old = ledger.entries.get(name) or WatchEntry(
        name=name, accounts=(), owner=ctx.token.name, reason="", added=now
    )
    if old.owner.startswith(SOURCE_OWNER):
        old = replace(old, owner=ctx.token.name)
    expires = now + timedelta(terms.days or ctx.app.settings.entry_days)
    entry = replace(
        old,
        **terms.model_dump(include=_OPTIONAL_TERMS, exclude_none=True),
        accounts=tuple(dict.fromkeys((*old.accounts, *accounts))),
        reason=without_erased(terms.reason, ledger),
        expires=expires if terms.days or old.dormant else old.expires or expires,
        dormant_since=None,
    )
    if entry.only_since_ban and not entry.banned:
        raise UserError("To alert only on accounts first seen since the ban, give its date.")
    return entry


def _watch_action(ctx: RequestContext, entry: WatchEntry, terms: Terms) -> Action:
    detail = f"owner {entry.owner}, until {entry.expires:%Y-%m-%d}"
    if entry.false_alert_rate:
        detail += f", false-alert rate {entry.false_alert_rate:g}"
    if entry.banned:
        detail += f", {'only since ban of' if entry.only_since_ban else 'banned'} {entry.banned:%F}"
    return ctx.action("watch", entry.name, *entry.accounts, reason=terms.reason, detail=detail)


async def _fetch(
    ctx: RequestContext, terms: Terms, names: Names, found: Iterable[Found], history: Uploaded
) -> list[str]:
    """Starts fetching histories from platforms, and returns notices on accounts that have none."""
    in_files, unfetched, notices = history.accounts, [], []
    for one in found:
        if one.profile.notice:
            notices.append(f"{one.profile.handle or one.account}: {one.profile.notice}")
        if in_files and one.account not in in_files:
            notices.append(f"The history has no posts by {one.account}.")
        if one.is_on_platform and terms.fetch_history:
            ctx.app.fetcher.ask(one.profile)
        else:
            unfetched.append(one)
    if unseen := await names.explain_unseen(unfetched):
        notices += [*unseen, "An account is learned once its posts come, in any letter case."]
    return notices


async def _submit(
    ctx: RequestContext, history: Uploaded, reason: str | None, outcome: Outcome
) -> Outcome:
    outcome.posts = sum(isinstance(record, Post) for record in history.records)
    outcome.skipped = dict(history.skipped)
    outcome.notices += history.notices
    if accounts := history.accounts:
        detail = f"{outcome.posts} posts of {len(accounts)} accounts"
        watched = _watched_in(history, ctx.app.ledger)[:200]
        await ctx.record(ctx.action("upload", *watched, reason=reason, detail=detail))
        with outage():
            await ctx.app.backend.submit(history.records)
    return outcome


def _watched_in(history: Uploaded, ledger: LedgerView) -> list[str]:
    found = map(NameIndex(history.accounts).resolve, ledger.author_of)
    return sorted(one.account for one in found if one.is_held)


def _labelled(name: str, platform: str) -> str:
    is_labelled = not platform or name.startswith(f"{platform}:")
    return name if is_labelled else prefixed(name.removeprefix("@"), platform)
