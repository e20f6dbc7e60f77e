"""Records verdicts, and says what one would override or leaves in force."""

from collections.abc import Iterator
from typing import get_args

from msgspec.structs import asdict, replace

from samehand.console.context import RequestContext, outage
from samehand.console.errors import NotFound
from samehand.console.responses import Judged
from samehand.models.erasing import without_erased
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.alerts import Decision, Kind, Verdict, alert_id
from samehand.models.schema.ledger import put

_WORDS = {"same": "same author", "different": "different", "unsure": "unsure"}


def on_pair(ledger: LedgerView, account: str, watched: str) -> list[Verdict]:
    """Return the verdicts in force on a pair's alerts, of which there is one of each kind."""
    verdicts = (ledger.verdict_on(alert_id(kind, account, watched)) for kind in get_args(Kind))
    return list(filter(None, verdicts))


def in_words(verdict: Verdict, alert: str = "this alert") -> str:
    """Say who gave a verdict, when and why."""
    return (
        f"{verdict.by} judged {alert} “{_WORDS[verdict.decision]}” on {verdict.time:%F at %R} UTC"
        + (f": “{verdict.note}”." if verdict.note else ".")
    )


def contradictions(ledger: LedgerView, verdict: Verdict) -> Iterator[str]:
    """Yield a sentence on each standing decision about the pair that a verdict goes against."""
    if verdict.decision == "same":
        yield from _grounds(ledger, verdict, "different")
    elif verdict.decision == "different":
        yield from _grounds(ledger, verdict, "same")


async def record(ctx: RequestContext, verdict: Verdict) -> Judged:
    """Audit, store and publish a verdict. The caller holds the ledger's lock."""
    app, pair = ctx.app, (verdict.account, verdict.watched)
    if any(map(app.ledger.is_erased, pair)):  # by another console, a moment ago
        raise NotFound("This alert's account or author has been erased.")
    action = ctx.action("verdict", *pair, alert=verdict.alert_id, detail=verdict.decision)
    # The audit log finds the note by the event's time.
    note = without_erased(verdict.note, app.ledger)
    verdict = replace(verdict, time=action.event.time, note=note)
    await ctx.change(action, put(verdict))
    await app.store.sync_verdicts([verdict.alert_id])
    with outage():
        await app.backend.publish([verdict])
    handles = await app.handles(pair)
    account, watched = (handles.get(name, name) for name in pair)
    notices = tuple(_still_in_force(app.ledger, verdict, account, watched))
    return Judged(**asdict(verdict), handles=handles, notices=notices)


def _still_in_force(
    ledger: LedgerView, verdict: Verdict, account: str, watched: str
) -> Iterator[str]:
    """Says why the pair is not as this verdict alone would leave it."""
    is_member = ledger.author_of.get(verdict.account) == verdict.watched
    if verdict.decision == "same" and not is_member:
        yield f"{watched} is no longer watched, so {account} joins no entry."
    if verdict.decision != "same" and is_member:
        why = " ".join(_grounds(ledger, verdict, "same"))
        yield f"{account} stays one of the accounts of {watched}. {why}"
    if verdict.decision in ("unsure", "undone"):
        for why in _grounds(ledger, verdict, "different"):
            yield f"{account} still cannot alert against {watched}. {why}"


def _grounds(ledger: LedgerView, verdict: Verdict, decision: Decision) -> Iterator[str]:
    """What, besides this alert's verdict, says that the pair is the same, or different."""
    entry = ledger.entries.get(verdict.watched)
    if decision == "same" and entry and verdict.account in entry.accounts:
        yield "An operator has listed the account as this author's."
    for other in on_pair(ledger, verdict.account, verdict.watched):
        if other.alert_id != verdict.alert_id and other.decision == decision:
            yield in_words(other, f"the pair's {other.kind} alert, {other.alert_id[:6]},")
