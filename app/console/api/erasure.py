"""Forgetting an account, and the receipt for it."""

from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import datetime

from samehand.console.context import AppContext, RequestContext, outage
from samehand.console.errors import Unavailable
from samehand.console.inputs import AboutAccount
from samehand.console.names import UNCHECKED, Found, Names
from samehand.console.projections import clean_event_log
from samehand.console.responses import Receipt
from samehand.console.routing import Context, Routes
from samehand.delivery import sinks_holding
from samehand.display import counted
from samehand.models.erasing import entries_without, erase, unused_names
from samehand.models.ledger_view import LedgerView
from samehand.models.names import as_typed
from samehand.models.redaction import substitute
from samehand.models.schema.alerts import Redaction
from samehand.models.schema.ledger import Erasure, WatchEntry, put

routes = Routes()

_WAIT_SECONDS = 3.0  # for the log's readers, so that the receipt rarely has to list the log


@routes.route("POST", "/api/forget", "operator")
async def forget_account(ctx: Context, about: AboutAccount) -> Receipt:
    """Erase the account everywhere, for good. It is safe to repeat."""
    app, typed = ctx.app, about.account
    names = await Names.look_up(app, [typed])
    found = names.resolve(typed, former=await app.audit.names_like([typed]))
    account, is_repeat = found.account, app.ledger.is_erased(found.account)
    was_known = found.is_seen or await app.audit.knows(account) or account in app.ledger.author_of
    if not (names.is_complete or found.is_seen or found.is_on_platform or is_repeat):
        raise Unavailable(f"{UNCHECKED} Nothing was erased: try again once the workers are up.")
    unseen = await names.explain_unseen([] if was_known else [found])
    receipt = await _erase(ctx, found, await _aliases(app, typed, found), about.reason)
    receipt.was_known = was_known
    if unseen:
        receipt.lines = [*unseen, "There was nothing to erase. That exact name is now refused."]
    elif was_known:
        receipt.lines = [*_removals(receipt, account)]
    else:
        receipt.lines = [f"{account} was already erased, and no trace of it has come back."]
    if found.namesakes:
        others = ", ".join(sorted(found.namesakes))
        receipt.lines.append(f"Still held, as spelled differently: {others}. Erase each by name.")
    receipt.lines.append(f"The audit log shows it only as #{receipt.digest}.")
    receipt.lines += ["What remains elsewhere:", *(f"- {one}" for one in receipt.remains)]
    return receipt


async def _erase(ctx: RequestContext, found: Found, aliases: set[str], reason: str) -> Receipt:
    app, ledger, account = ctx.app, ctx.app.ledger, found.account
    names = dict.fromkeys({account, *aliases}, account)
    async with app.ledger_lock:
        action = ctx.action("forget", account, reason=substitute(reason, names, lambda _: account))
        erasure = _erasure(ledger, account, names, action.event.time)
        entries = entries_without(ledger, account, set(names))
        verdicts = sum(verdict.account == account for verdict in ledger.verdicts.values())
        changes = [*erase(ledger, account, aliases), put(erasure)]
        gone = [account, *await _former_authors(app, entries, found, aliases)]
        await ctx.record(action, changes=changes)
        erased = await app.store.erase(set(map(ledger.digest, gone)), names)
        reasons = await app.audit.hash_erased(names)
        app.fetcher.progress.pop(account, None)
    async with app.cleaning:
        if event_log := app.backend.event_log:
            await event_log.redact(gone)
        with outage():
            await app.backend.publish([Redaction(name) for name in gone])
        if event_log:
            await event_log.forget(ledger, dict.fromkeys(gone, account) | names)
        is_clean = await app.store.compact(len(ledger.erasures), again=True)
        is_clean &= await clean_event_log(app, _WAIT_SECONDS)
    sinks = await sinks_holding(app.settings, *map(ledger.digest, gone), *erasure.spellings)
    others = await app.audit.named_after(set(names)) - found.namesakes
    return Receipt(
        digest=erasure.digest,
        time=erasure.time,
        by=ctx.token.name,
        entries_removed=sum(entry is None for entry in entries.values()),
        entries_changed=sum(entry is not None for entry in entries.values()),
        alerts_removed=erased.removed,
        alerts_redacted=erased.redacted,
        verdicts_removed=verdicts,
        sinks=sinks,
        remains=[line async for line in _remains(app, sinks, others, reasons, is_clean)],
    )


def _erasure(ledger: LedgerView, account: str, names: Iterable[str], time: datetime) -> Erasure:
    """A repeat keeps the earlier spellings, since the handles are no longer known."""
    digest, spellings = ledger.digest(account), set(map(ledger.spelling_digest, names))
    if earlier := ledger.erasures.get(digest):
        spellings.update(earlier.spellings)
    return Erasure(digest, time, tuple(sorted(spellings)))


async def _aliases(app: AppContext, typed: str, found: Found) -> set[str]:
    """The account's handles, and every other spelling under which it was listed or audited."""
    sample = app.ledger.samples.get(found.account)
    aliases = {as_typed(typed), *(await app.handles([found.account], wait=None)).values()}
    aliases.update(post.handle for post in (sample.posts if sample else ()) if post.handle)
    return (aliases | await app.audit.names_like([found.account, *aliases])) - found.namesakes


async def _former_authors(
    app: AppContext, entries: dict[str, WatchEntry | None], found: Found, aliases: set[str]
) -> set[str]:
    """The watched authors' names that go with the account, unless another account has one."""
    names = {name for name, entry in entries.items() if entry is None or entry.name != name}
    names |= {name for name in unused_names(app.ledger, aliases) if await app.audit.knows(name)}
    alerted = {account for _, account in await app.store.accounts_called(names)}
    return names - alerted - {found.account}


def _removals(receipt: Receipt, account: str) -> Iterator[str]:
    yield f"Erased {account} on {receipt.time:%Y-%m-%d at %H:%M:%S} UTC, by {receipt.by}."
    yield (
        f"Removed {counted(receipt.alerts_removed, 'alert')}, "
        f"{counted(receipt.verdicts_removed, 'verdict')} and "
        f"{counted(receipt.entries_removed, 'watched author')}. Took it out of "
        f"{counted(receipt.alerts_redacted, 'other alert')} and "
        f"{counted(receipt.entries_changed, 'group')} of accounts."
    )
    yield "Each worker now drops its posts, evidence and share of the models, and refuses new ones."


async def _remains(
    app: AppContext, sinks: list[str], others: set[str], reasons: int, is_clean: bool
) -> AsyncIterator[str]:
    if sinks:
        yield (
            f"Copies in the sinks that were told of it: {', '.join(sinks)}. Each gets a retraction"
            " of its alerts, which names it and waits in the outbox until it is taken."
        )
    if others:
        yield f"Other names that contain it: {', '.join(sorted(others))}."
    if app.backend.event_log is None:
        yield "Older records in Kafka's topics, until their retention or compaction passes."
        yield "The folder of any worker or console that is stopped, until it starts or is deleted."
        if reasons:
            yield f"Its name in {counted(reasons, 'reason')} in Kafka's audit topic, for ever."
    elif app.backend.event_log.names_forgotten:
        yield "Its name in logs.sqlite, until every sink has been told."
    if not is_clean:
        yield "Perhaps scraps in the state folder's files: see the log for why, and erase it again."
    for action in ("backup", "export"):
        if count := await app.audit.count(action):
            yield f"Whatever is in the {counted(count, action)} made so far, until you delete it."
    yield "The files that it was read from, and other people's posts that mention or quote it."
