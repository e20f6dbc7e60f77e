"""Adding and changing watched authors, and the history that they are learned from."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Annotated

from fastapi import Form
from msgspec.structs import replace

from samehand.connectors.files import read_watchlist
from samehand.connectors.sources.platform import prefixed
from samehand.console import entries, judging
from samehand.console.context import MOST_AUDITED, AppContext, RequestContext, outage
from samehand.console.errors import Conflict, NotFound
from samehand.console.flags import without_flags
from samehand.console.history import Uploaded, read_history, read_options
from samehand.console.inputs import AuthorEdit, HistoryUpload, Import, NewAuthor, Terms
from samehand.console.names import Found, Names, find_author, match_author
from samehand.console.responses import MAX_UPLOAD_BYTES, Outcome
from samehand.console.routing import Context, Routes
from samehand.display import counted
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.names import NameIndex
from samehand.models.records import Post
from samehand.models.schema.ledger import put

routes = Routes()

MAX_IMPORTED = 20_000


@routes.route("POST", "/api/watchlist", "operator")
async def add_author(ctx: Context, author: NewAuthor) -> Outcome:
    """Watch one author. If they are listed already, even as expired, add accounts and set terms."""
    return await _add(ctx, author, author.accounts, author.name, Uploaded())


@routes.route("PATCH", "/api/watchlist", "operator")
async def edit_author(ctx: Context, edit: AuthorEdit) -> Outcome:
    """Change a watched author's terms, add accounts, or take some out. It never makes an entry."""
    ledger, names = ctx.app.ledger, await Names.look_up(ctx.app, edit.add)
    found = [names.resolve(one) for one in edit.add]
    leaving = await _members(ctx.app, find_author(ledger, edit.name), edit.remove)
    async with ctx.app.ledger_lock:
        name = find_author(ledger, edit.name)
        entry = entries.with_terms(ctx, edit, name, found, revive=False)
        staying = [
            one for one in (*entry.accounts, *ledger.accounts_of[name]) if one not in leaving
        ]
        if not staying:
            raise Conflict(f"{name} would have no account left: stop watching them instead.")
        listed = tuple(one for one in entry.accounts if one in staying)
        entry = replace(entry, accounts=listed or (staying[0],))
        verdicts = [verdict for one in leaving for verdict in judging.on_pair(ledger, one, name)]
        undone = [verdict for verdict in verdicts if verdict.decision == "same"]
        edit.confirm(
            *entries.doubt_date(edit),
            *entries.doubt_names(found),
            *(
                f"{judging.in_words(one, f'the alert on {one.account}')} That would be undone."
                for one in undone
                if one.by != ctx.token.name
            ),
        )
        await ctx.change(entries.audited(ctx, entry, edit.reason, *leaving), put(entry))
        for verdict in undone:
            await judging.record(
                ctx, replace(verdict, decision="undone", by=ctx.token.name, note="")
            )
    notices = await _fetch(ctx, edit, names, found, Uploaded())
    if name in leaving:
        notices.append(f"The author is still called {name}, as their alerts are.")
    return Outcome(updated=[name], notices=notices)


@routes.route("POST", "/api/watchlist/import", "operator", max_body_size=MAX_UPLOAD_BYTES)
async def import_authors(
    ctx: Context, form: Annotated[Import, Form(media_type="multipart/form-data")]
) -> Outcome:
    """Watch one author, or each account of a watchlist file, and take in their history."""
    is_listed = form.name and match_author(ctx.app.ledger, form.name).is_held
    if bool(form.accounts or is_listed) == bool(form.watchlist) or (form.watchlist and form.name):
        raise UserError("Give either one author's accounts, or a watchlist file.")
    if form.preview and not form.watchlist:
        raise UserError("Only a watchlist file can be previewed.")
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
    await _submit(ctx, history, form.reason)
    return _outcome(ctx, history)


async def _add(
    ctx: RequestContext, terms: Terms, typed: Sequence[str], name: str | None, history: Uploaded
) -> Outcome:
    ledger, names = ctx.app.ledger, await Names.look_up(ctx.app, typed, history.accounts)
    found = [names.resolve(one) for one in typed]
    async with ctx.app.ledger_lock:
        if not name:
            name = _name_for(ledger, found[0])
        elif (existing := match_author(ledger, name)).is_held:
            name = existing.account
        elif not found:
            raise Conflict(f"{name} is no longer watched.")
        old, entry = ledger.entries.get(name), entries.with_terms(ctx, terms, name, found)
        terms.confirm(
            *entries.doubt_merging(ledger, name, found),
            *entries.doubt_names(found),
            *entries.doubt_date(terms),
        )
        await ctx.change(entries.audited(ctx, entry, terms.reason), put(entry))
        confirmed = [one for one in ledger.accounts_of.get(name, ()) if one not in entry.accounts]
    notices = await _fetch(ctx, terms, names, found, history)
    if old and old.reason != terms.reason:
        notices.append(
            f"{name} is still watched for “{old.reason}”. Your reason is in the audit log."
        )
    if confirmed and not old:
        notices.append(f"Earlier verdicts on the name {name} add {', '.join(confirmed)} to it.")
    await _submit(ctx, history, terms.reason)
    outcome = _outcome(ctx, history, notices)
    (outcome.updated if old and not old.dormant else outcome.added).append(name)
    return outcome


async def _add_each(
    ctx: RequestContext, form: Import, typed: Sequence[str], history: Uploaded
) -> Outcome:
    """Watches each account as an author. One that cannot be watched holds up no other."""
    form.confirm(*entries.doubt_date(form))
    ledger, names = ctx.app.ledger, await Names.look_up(ctx.app, typed, history.accounts)
    found, made, notices = {}, {}, []
    async with ctx.app.ledger_lock:
        for line in typed:
            try:
                name = _name_for(ledger, one := names.resolve(line))
                if clash := "".join(entries.doubt_merging(ledger, name, [one])):
                    raise Conflict(clash)
                if name in ledger.active:
                    raise Conflict(f"{name} is already watched.")
                form.confirm(*entries.doubt_names([one]))
                made[name], found[one.account] = entries.with_terms(ctx, form, name, [one]), one
            except UserError as error:
                notices.append(f"Left out: {error}")
        if not form.preview:
            actions = [entries.audited(ctx, entry, form.reason) for entry in made.values()]
            await ctx.record(*actions, changes=list(map(put, made.values())))
    notices += await _fetch(ctx, form, names, found.values(), history, start=not form.preview)
    if not form.preview:
        await _submit(ctx, history, form.reason)
    return replace(_outcome(ctx, history, notices), added=list(made))


async def _members(app: AppContext, author: str, typed: Sequence[str]) -> list[str]:
    """The author's accounts that have these names or handles."""
    accounts = app.ledger.accounts_of[author]
    index = NameIndex(accounts)
    for account, handle in (await app.handles(accounts if typed else (), wait=None)).items():
        index.add(handle, account)
    members = [index.resolve(name).unambiguous() for name in typed]
    for one in members:
        if not one.is_held:
            raise NotFound(f"{one.typed} is not an account of {author}.{one.suggestion}")
    return list(dict.fromkeys(one.account for one in members))


def _name_for(ledger: LedgerView, first: Found) -> str:
    """The entry that the account heads, or its dormant entry, or else a new name."""
    entry = ledger.entries.get(ledger.author_of.get(first.account, ""))
    if entry and (entry.dormant or entry.accounts[0] == first.account):
        return entry.name
    return first.profile.handle or first.account


async def _fetch(
    ctx: RequestContext,
    terms: Terms,
    names: Names,
    found: Iterable[Found],
    history: Uploaded,
    start: bool = True,
) -> list[str]:
    """Starts fetching histories from platforms, and returns notices on accounts that have none."""
    in_files, unfetched, notices = history.accounts, [], []
    for one in found:
        if one.profile.notice:
            notices.append(f"{one.profile.handle or one.account}: {one.profile.notice}")
        if in_files and one.account not in in_files:
            notices.append(f"The history has no posts by {one.account}.")
        if not (one.is_on_platform and terms.fetch_history):
            unfetched.append(one)
        elif start:
            ctx.app.fetcher.ask(one.profile)
    if unseen := await names.explain_unseen(unfetched):
        notices += [*unseen, "An account is learned once its posts come, in any letter case."]
    return notices


async def _submit(ctx: RequestContext, history: Uploaded, reason: str | None) -> None:
    if accounts := history.accounts:
        posts = counted(_outcome(ctx, history).posts, "post")
        detail = f"{posts} of {counted(len(accounts), 'account')}"
        watched = _watched_in(history, ctx.app.ledger)[:MOST_AUDITED]
        await ctx.record(ctx.action("upload", *watched, reason=reason, detail=detail))
        with outage():
            await ctx.app.backend.submit(history.records)


def _outcome(ctx: RequestContext, history: Uploaded, notices: Sequence[str] = ()) -> Outcome:
    return Outcome(
        posts=sum(isinstance(record, Post) for record in history.records),
        skipped=dict(history.skipped),
        notices=[*notices, *map(without_flags if ctx.in_browser else str, history.notices)],
    )


def _watched_in(history: Uploaded, ledger: LedgerView) -> list[str]:
    found = map(NameIndex(history.accounts).resolve, ledger.author_of)
    return sorted(one.account for one in found if one.is_held)


def _labelled(name: str, platform: str) -> str:
    is_labelled = not platform or name.startswith(f"{platform}:")
    return name if is_labelled else prefixed(name.removeprefix("@"), platform)
