"""The audit log, erasure, and how the service is doing."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Query

from samehand.console.context import AppContext, outage
from samehand.console.inputs import AboutAccount, AuditSearch
from samehand.console.names import Names
from samehand.console.responses import AuditPage, Receipt, SinkState
from samehand.console.routing import Context, Routes
from samehand.delivery import sink_states, sinks_told
from samehand.display import counted
from samehand.models.erasing import entries_without, erase, spare_names
from samehand.models.errors import UserError
from samehand.models.redaction import substitute, words_in
from samehand.models.schema.alerts import Redaction
from samehand.models.schema.ledger import Erasure, WatchEntry, put
from samehand.models.schema.status import Status

routes = Routes()


@routes.route("GET", "/api/status", "viewer")
async def get_status(ctx: Context) -> Status:
    """Sources, workers, rate, lag, skipped posts and the false-alert rate in force."""
    return ctx.app.backend.status()


@routes.route("GET", "/api/sinks", "viewer")
async def get_sinks(ctx: Context) -> list[SinkState]:
    """Each sink's queue, its last delivery, and why it is failing if it is."""
    return await sink_states(ctx.app.settings)


@routes.route("GET", "/api/audit", "operator")
async def get_audit(ctx: Context, search: Annotated[AuditSearch, Query()]) -> AuditPage:
    """Who did what and why, newest first."""
    app = ctx.app
    if search.subject and not await app.audit.knows(search.subject):
        called = await app.store.accounts_called(search.subject)
        search = search.model_copy(update={"subject": called[0]}) if len(called) == 1 else search
    page = await app.audit.search(search)
    subjects = [subject for event in page.events for subject in event.subjects]
    ids = {word for event in page.events for word in words_in(event.reason) if ":" in word}
    handles = await app.handles(ids | {subject.name for subject in subjects if subject.name})
    for event in page.events:
        event.reason = substitute(event.reason, ids & handles.keys(), handles.__getitem__)
    for subject in subjects:
        subject.handle = handles.get(subject.name or "", "")
    return page


@routes.route("POST", "/api/forget", "operator")
async def forget_account(ctx: Context, about: AboutAccount) -> Receipt:
    """Erases the account everywhere, for good. It is safe to repeat."""
    app, ledger = ctx.app, ctx.app.ledger
    account, handles = await _identify(app, about.account)
    async with app.ledger_lock:
        was_known = account in ledger.samples or await app.audit.knows(account)
        reason = substitute(about.reason, handles, lambda handle: account)
        act = ctx.action("forget", account, reason=reason)
        entries = entries_without(ledger, account, {account, *handles})
        verdicts = [v for v in ledger.verdicts.values() if v.account == account]
        changes = erase(ledger, account, handles)
        gone = [account, *await _vacated(app, entries, account, handles)]
        erasure = Erasure(ledger.digest(account), act.event.time)
        await ctx.record(act, changes=[*changes, put(erasure)])
        erased = await app.store.erase(set(map(ledger.digest, gone)))
        await app.store.unname({account, *handles})
    app.fetcher.progress.pop(account, None)
    with outage():
        await app.backend.publish([Redaction(name) for name in gone])
    is_compact = await app.store.compact()
    receipt = Receipt(
        digest=erasure.digest,
        time=erasure.time,
        by=ctx.token.name,
        was_known=was_known,
        entries_removed=sum(entry is None for entry in entries.values()),
        entries_changed=sum(entry is not None for entry in entries.values()),
        alerts_removed=erased.removed,
        alerts_redacted=erased.redacted,
        verdicts_removed=len(verdicts),
        sinks=await sinks_told(app.settings, erasure.digest),
    )
    receipt.lines = list(_in_words(receipt, app, account))
    if not is_compact:
        receipt.lines.append(
            "The console's file could not be rewritten: free some disk and repeat."
        )
    return receipt


def _in_words(receipt: Receipt, app: AppContext, account: str) -> Iterator[str]:
    yield f"Erased {account} on {receipt.time:%Y-%m-%d at %H:%M:%S} UTC, by {receipt.by}."
    yield f"The audit log shows it only as #{receipt.digest}."
    if not receipt.was_known:
        yield "The console had no trace of it. Check that this is how its posts spell it."
    yield (
        f"Removed {counted(receipt.alerts_removed, 'alert')}, "
        f"{counted(receipt.verdicts_removed, 'verdict')} and "
        f"{counted(receipt.entries_removed, 'watched author')}. Took it out of "
        f"{counted(receipt.alerts_redacted, 'other alert')} and "
        f"{counted(receipt.entries_changed, 'group')} of accounts."
    )
    yield "Each worker now drops its posts, evidence and share of the models, and refuses new ones."
    if app.settings.kafka.broker:
        yield "Kafka's topics keep older records until their retention or compaction passes."
    if receipt.sinks:
        yield f"These sinks were told of it, and may hold copies: {', '.join(receipt.sinks)}."
    else:
        yield "No sink has been told of it."


async def _identify(app: AppContext, typed: str) -> tuple[str, set[str]]:
    """The account and its handles. What the console knows comes first: the handle may be gone."""
    ledger, bare = app.ledger, typed.removeprefix("@")
    entry = ledger.entries.get(bare)
    known = set(await app.store.accounts_called(typed))
    known |= {account for account in (typed, bare) if account in ledger.author_of}
    if entry and not known:
        known = set(entry.accounts)
    if typed in known:
        known = {typed}
    if len(known) > 1:
        raise UserError(f"{typed} may be any of {', '.join(sorted(known))}: give one of those.")
    account = known.pop() if known else (await Names(app).find(typed)).profile.account
    sample = ledger.samples.get(account)
    handles = {bare, *(await app.handles([account], wait=None)).values()}
    return account, (handles | {post.handle for post in (sample.posts if sample else ())}) - {""}


async def _vacated(
    app: AppContext, entries: dict[str, WatchEntry | None], account: str, handles: set[str]
) -> list[str]:
    """The names of authors that are no more, unless some other account is spelled the same."""
    names = [name for name, entry in entries.items() if entry is None or entry.name != name]
    names += [name for name in spare_names(app.ledger, handles) if await app.audit.knows(name)]
    return [name for name in names if name != account and not await app.store.has_alerts(name)]
