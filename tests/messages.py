"""Invented notices, and what sinks are told of them."""

from datetime import UTC, datetime

from samehand.connectors.sinks.base import CrewRetraction, Held, HeldBack, Reminder, Retraction
from samehand.delivery.wording import compose
from samehand.models.schema.alerts import Alert, Quote, RunnerUp, Verdict, alert_id
from samehand.models.schema.likeness import Link
from samehand.models.schema.lookups import CrewLead

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)


def alert(account="heron-2", watched="heron", text="well,, that settles it", **changes):
    fields = {
        "id": alert_id("style", account, watched),
        "revision": 1,
        "kind": "style",
        "account": account,
        "watched": watched,
        "time": NOW,
        "first_seen": NOW,
        "post_count": 12,
        "score": 4.2,
        "false_alert_rate": 0.0002,
        "strength": "strong",
        "posts": (Quote("p1", account, NOW, text),),
        "watched_posts": (Quote("w1", f"{watched}-old", NOW, "well,, as I said"),),
        "runners_up": (RunnerUp("stoat", 1.0),),
    }
    return Alert(**fields | changes)


def _about(lead):
    return {
        "alert_id": lead.id,
        "kind": lead.kind,
        "account": lead.account,
        "watched": lead.watched,
    }


def verdict(on, decision="same", note=""):
    return Verdict(**_about(on), decision=decision, by="analyst-1", time=NOW, note=note)


def retraction(of, whole=True):
    return Retraction(**_about(of), whole=whole, post_id=None if whole else "p1")


def message(content):
    return compose(content, NOW.timestamp(), "https://console.example", {})


_LINK = Link(accounts=("heron", "stoat"), kind="copy", score=3, by_chance=0.01)
CREW = CrewLead(id="c0ffee", revision=1, time=NOW, accounts=_LINK.accounts, links=(_LINK,))

EVERY_KIND = [
    alert(),
    alert(revision=2),
    alert(kind="copy", score=None, false_alert_rate=None, strength=None, time=None),
    *(verdict(alert(), decision) for decision in ("same", "different", "unsure", "undone")),
    retraction(alert()),
    retraction(alert(), whole=False),
    HeldBack((Held(alert().id, "heron"),)),
    Reminder(watched="heron", owner="operator-1", cause="expiring", expires=NOW),
    CrewRetraction(CREW.id, "vole"),
    CREW,
]
