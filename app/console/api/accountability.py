"""The audit log, erasure, and how the service is doing."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Query

from samehand.console.desk import Desk, outage
from samehand.console.inputs import AboutAccount, AuditSearch
from samehand.console.names import Names
from samehand.console.routing import Routes, Visiting
from samehand.console.shapes import AuditPage, Receipt, SinkState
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
async def get_status(visit: Visiting) -> Status:
    """Sources, workers, rate, lag, skipped posts and the false-alert rate in force."""
    return visit.desk.backend.status()


@routes.route("GET", "/api/sinks", "viewer")
async def get_sinks(visit: Visiting) -> list[SinkState]:
    """Each sink's queue, its last delivery, and why it is failing if it is."""
    return await sink_states(visit.desk.settings)


@routes.route("GET", "/api/audit", "operator")
async def get_audit(visit: Visiting, search: Annotated[AuditSearch, Query()]) -> AuditPage:
    """Who did what and why, newest first."""
    desk = visit.desk
    if search.subject and not await desk.audit.knows(search.subject):
        called = await desk.store.accounts_called(search.subject)
        search = search.model_copy(update={"subject": called[0]}) if len(called) == 1 else search
    page = await desk.audit.search(search)
    subjects = [subject for event in page.events for subject in event.subjects]
    ids = {word for event in page.events for word in words_in(event.reason) if ":" in word}
    handles = await desk.handles(ids | {subject.name for subject in subjects if subject.name})
    for event in page.events:
        event.reason = substitute(event.reason, ids & handles.keys(), handles.__getitem__)
    for subject in subjects:
        subject.handle = handles.get(subject.name or "", "")
    return page


@routes.route("POST", "/api/forget", "operator")
async def forget_account(visit: Visiting, about: AboutAccount) -> Receipt:
    """Erases the account everywhere, for good. It is safe to repeat."""
    desk, ledger = visit.desk, visit.desk.ledger
    account, handles = await _identify(desk, about.account)
    async with desk.changing:
        was_known = account in ledger.samples or await desk.audit.knows(account)
        reason = substitute(about.reason, handles, lambda handle: account)
        act = visit.act("forget", account, reason=reason)
        entries = entries_without(ledger, account, {account, *handles})
        verdicts = [v for v in ledger.verdicts.values() if v.account == account]
        changes = erase(ledger, account, handles)
        gone = [account, *await _vacated(desk, entries, account, handles)]
        erasure = Erasure(ledger.digest(account), act.event.time)
        await visit.record(act, changes=[*changes, put(erasure)])
        erased = await desk.store.erase(set(map(ledger.digest, gone)))
        await desk.store.unname({account, *handles})
    desk.fetcher.progress.pop(account, None)
    with outage():
        await desk.backend.publish([Redaction(name) for name in gone])
    is_compact = await desk.store.compact()
    receipt = Receipt(
        digest=erasure.digest,
        time=erasure.time,
        by=visit.token.name,
        was_known=was_known,
        entries_removed=sum(entry is None for entry in entries.values()),
        entries_changed=sum(entry is not None for entry in entries.values()),
        alerts_removed=erased.removed,
        alerts_redacted=erased.redacted,
        verdicts_removed=len(verdicts),
        sinks=await sinks_told(desk.settings, erasure.digest),
    )
    receipt.lines = list(_in_words(receipt, desk, account))
    if not is_compact:
        receipt.lines.append(
            "The console's file could not be rewritten: free some disk and repeat."
        )
    return receipt


def _in_words(receipt: Receipt, desk: Desk, account: str) -> Iterator[str]:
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
    if desk.settings.kafka.broker:
        yield "Kafka's topics keep older records until their retention or compaction passes."
    if receipt.sinks:
        yield f"These sinks were told of it, and may hold copies: {', '.join(receipt.sinks)}."
    else:
        yield "No sink has been told of it."


async def _identify(desk: Desk, typed: str) -> tuple[str, set[str]]:
    """The account and its handles. What the console knows comes first: the handle may be gone."""
    ledger, bare = desk.ledger, typed.removeprefix("@")
    entry = ledger.entries.get(bare)
    known = set(await desk.store.accounts_called(typed))
    known |= {account for account in (typed, bare) if account in ledger.author_of}
    if entry and not known:
        known = set(entry.accounts)
    if typed in known:
        known = {typed}
    if len(known) > 1:
        raise UserError(f"{typed} may be any of {', '.join(sorted(known))}: give one of those.")
    account = known.pop() if known else (await Names(desk).find(typed)).profile.account
    sample = ledger.samples.get(account)
    handles = {bare, *(await desk.handles([account], wait=None)).values()}
    return account, (handles | {post.handle for post in (sample.posts if sample else ())}) - {""}


async def _vacated(
    desk: Desk, entries: dict[str, WatchEntry | None], account: str, handles: set[str]
) -> list[str]:
    """The names of authors that are no more, unless some other account is spelled the same."""
    names = [name for name, entry in entries.items() if entry is None or entry.name != name]
    names += [name for name in spare_names(desk.ledger, handles) if await desk.audit.knows(name)]
    return [name for name in names if name != account and not await desk.store.has_alerts(name)]
