"""What a message says to a person. None of it is a post's text."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from samehand.connectors.sinks.base import (
    Content,
    CrewRetraction,
    HeldBack,
    Message,
    Reminder,
    Retraction,
)
from samehand.display import VERBS, counted, evidence_of, one_in, printable
from samehand.models.schema.alerts import Alert, Redaction, Verdict
from samehand.models.schema.lookups import CrewLead
from samehand.models.schema.scores import PostScore

_REMINDERS = {
    "expired": "has expired",
    "expiring": "is about to expire",
    "emptied": "has lost its posts",
    "drifted": "no longer writes as it did",
}
_DECISIONS = {
    "same": "confirmed",
    "different": "dismissed",
    "unsure": "marked unsure",
    "undone": "reopened",
}
_AUTHORS_NAMED = 20
_Called = Callable[[str], str]  # from a name to the one that people know


def shown_in(content: Content) -> set[str]:
    """Return the names in a message's words, whose handles would say more."""
    match content:
        case Alert() | Verdict():
            return {content.account, content.watched}
        case HeldBack():
            return {alert.watched for alert in content.alerts}
        case Reminder():
            return {content.watched}
        case CrewLead():
            return set(content.accounts[:_AUTHORS_NAMED])
    return set()


def compose(content: Content, seconds: float, console: str, handles: Mapping[str, str]) -> Message:
    """Give content its title, summary and link. `seconds` is when it was queued."""
    if isinstance(content, Alert) and content.handle:
        handles = {**handles, content.account: content.handle}
    title, summary, path = _words(content, lambda name: handles.get(name, name))
    return Message(
        content=content,
        time=datetime.fromtimestamp(seconds, UTC),
        title=printable(title),
        summary=printable(summary),
        link=console + path,
        handle=handles.get(content.account, "") if isinstance(content, Alert | Verdict) else "",
    )


def _words(content: Content, called: _Called) -> tuple[str, str, str]:
    match content:
        case Alert():
            return *_alert(content, called), f"/alerts/{content.id}"
        case Verdict():
            return *_verdict(content, called), f"/alerts/{content.alert_id}"
        case Retraction():
            return *_retraction(content), "/alerts"
        case HeldBack():
            return *_held_back(content, called), "/alerts"
        case Reminder():
            return *_reminder(content, called), "/watchlist"
        case PostScore():
            summary = f"{one_in(content.stranger_rate)} strangers' posts would score this high."
            return f"A post by {content.account} resembles {content.watched}", summary, "/watchlist"
        case CrewLead():
            return *_crew(content, called), f"/api/crews/{content.id}"
        case CrewRetraction():
            summary = "An account in it was erased. Delete it, and its links, from your copies."
            return f"Crew {content.crew_id} has lost an account", summary, "/api/crews"
        case Redaction():
            cause = "An account was erased" if content.post_id is None else "A post was deleted"
            return cause, "Delete your copies of its scores.", "/watchlist"


def _alert(alert: Alert, called: _Called) -> tuple[str, str]:
    title = f"{called(alert.account)} {VERBS[alert.kind]} {called(alert.watched)}"
    revision = f", revision {alert.revision}" if alert.revision > 1 else ""
    return title, f"Alert {alert.id}{revision}: {evidence_of(alert)}. It is a lead, not proof."


def _crew(lead: CrewLead, called: _Called) -> tuple[str, str]:
    names = ", ".join(map(called, lead.accounts[:_AUTHORS_NAMED]))
    kinds = Counter(link.kind for link in lead.links)
    links = ", ".join(counted(count, f"{kind} link") for kind, count in kinds.items())
    chance = f"{lead.links[0].by_chance:.2g} unrelated pairs would have its strongest by chance"
    title = f"A crew of {counted(len(lead.accounts), 'account')}: {names}"
    return title, f"Crew {lead.id}: {links}; {chance}. It is a lead, not proof."


def _verdict(verdict: Verdict, called: _Called) -> tuple[str, str]:
    done = _DECISIONS[verdict.decision]
    pair = f"{called(verdict.account)} and {called(verdict.watched)}"
    title = f"{done.capitalize()}: the alert on {pair}"
    return title, f"Alert {verdict.alert_id} was {done} by {verdict.by}. {verdict.note}".strip()


def _retraction(retraction: Retraction) -> tuple[str, str]:
    alert = f"Alert {retraction.alert_id}"
    if retraction.whole:
        return f"{alert} is retracted", "An account in it was erased. Delete your copies of it."
    cause = "An account that it shows was erased"
    if retraction.post_id is not None:
        cause = "A post that it quotes was deleted"
    return f"{alert} has lost some of its evidence", f"{cause}. Delete your copies of that text."


def _held_back(held: HeldBack, called: _Called) -> tuple[str, str]:
    authors = Counter(called(alert.watched) for alert in held.alerts)
    parts = [f"{count:,} on {name}" for name, count in authors.most_common(_AUTHORS_NAMED)]
    if (more := len(authors) - len(parts)) > 0:
        parts.append(f"the rest on {counted(more, 'other author')}")
    title = f"{counted(len(held.alerts), 'alert')} held back by this sink's hourly limit"
    return title, f"{', '.join(parts)}. All are in the console."


def _reminder(reminder: Reminder, called: _Called) -> tuple[str, str]:
    summary = f"Its owner is {reminder.owner}."
    if reminder.expires is not None:
        date = f"{reminder.expires.astimezone(UTC):%Y-%m-%d at %H:%M} UTC"
        if reminder.cause == "expired":
            summary += f" It has raised no alert since {date}: `samehand watch renew` resumes it."
        else:
            summary += f" It expires on {date}."
    return f"The watched author {called(reminder.watched)} {_REMINDERS[reminder.cause]}", summary
