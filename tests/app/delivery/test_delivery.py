import asyncio
import functools
import json
import sqlite3
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from samehand.delivery import delivering, read_up_to, running, sink_worker, sinks_holding
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.alerts import Hours, Overlap, Redaction
from samehand.models.schema.audit import SERVICE, AuditEvent
from samehand.models.schema.ledger import Erasure, WatchEntry, put
from samehand.models.schema.pages import Page
from samehand.models.schema.scores import PostScore
from samehand.settings import load
from tests.disk import on_disk
from tests.messages import NOW, alert, verdict
from tests.servers.receiver import Receiver


class Logs:
    """A backend that, like Kafka, leaves earlier alerts in its log after a redaction."""

    event_log = None

    def __init__(self):
        self.ledger = LedgerView(b"an invented key")
        self.published, self.audited, self.scored, self.found = [], [], [], []
        self.scores = functools.partial(self._follow, self.scored)
        self.crews = functools.partial(self._follow, self.found)
        self.notices = functools.partial(self._follow, self.published)
        self.audit = functools.partial(self._follow, self.audited)

    async def _follow(self, log, position):
        while True:
            items = log[position : position + 2]
            position += len(items)
            yield Page(items, position, position == len(log))
            await asyncio.sleep(0.005)


class Console:
    url = "https://console.example"

    async def handles(self, accounts, wait):
        return {}


class Rig:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.logs, self.tables, self.more = Logs(), [], {}

    def sink(self, name, **more):
        receiver = self._stack.enter_context(Receiver())
        table = {"type": "webhook", "name": name, "url": f"{receiver.url}/hidden"}
        self.tables.append({**table, "secret": "hidden" * 3, **more})
        return receiver

    @property
    def settings(self):
        return load(flags={"state": str(self.folder), "sinks": self.tables, **self.more})

    def run(self, *notices, until):
        """One life of the process: it starts, and stops soon after the condition holds."""
        self.logs.published.extend(notices)

        async def life():
            async with asyncio.timeout(120), delivering(self.logs, self.settings, Console()):
                while not (self._has_read_all() and until()):  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
                for _ in range(40):  # in turns of the loop, which a busy machine cannot cut short
                    await asyncio.sleep(0.005)

        asyncio.run(life())

    def _has_read_all(self):
        ends = {"notices": len(self.logs.published), "scores": len(self.logs.scored)}
        ends["crews"] = len(self.logs.found)
        with closing(sqlite3.connect(self.folder / "sinks" / "outbox.sqlite")) as outbox:
            rows = outbox.execute("SELECT log, position FROM positions").fetchall()
        return all(position >= ends.get(log, 0) for log, position in rows)

    def told(self, account):
        return asyncio.run(sinks_holding(self.settings, self.logs.ledger.digest(account)))

    def on_disk(self):
        return on_disk(self.folder / "sinks")


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(sink_worker, "FIRST_WAIT", 0.02)
    monkeypatch.setattr(sink_worker, "IDLE_SECONDS", 0.02)
    monkeypatch.setattr(running, "TIDY_SECONDS", 0.02)
    with ExitStack() as stack:
        yield Rig(tmp_path, stack)


def metric(name, sink):
    return REGISTRY.get_sample_value(f"samehand_sink_{name}", {"sink": sink})


def types(receiver):
    return [body["type"] for body in receiver.taken]


def test_a_dead_sink_delays_no_other_and_catches_up_after_a_restart(rig):
    hung, failing, well = rig.sink("hung"), rig.sink("failing"), rig.sink("well")
    hung.answering.clear()
    failing.status = lambda body: 503
    notices = [alert(), alert(), alert(revision=2), verdict(alert())]
    with capture_logs() as lines:
        rig.run(*notices, until=lambda: len(well.taken) == 3 and len(failing.requests) > 4)
    assert [metric("up", name) for name in ("failing", "well")] == [0, 1]
    assert [metric("queued", name) for name in ("failing", "well")] == [4, 0]
    assert metric("failures_total", "failing") >= 5
    assert failing.requests[4].time - failing.requests[3].time >= 0.02 * 8 * 0.75
    assert "status 503" in str(lines)
    assert "hidden" not in str(lines)

    hung.answering.set()
    failing.status = lambda body: 200
    rig.run(until=lambda: len(failing.taken) == 3 and len(hung.taken) == 4)
    assert types(well) == ["alert", "alert", "verdict"]
    bodies = [
        [body | {"message_id": ""} for body in one.taken[-3:]] for one in (hung, failing, well)
    ]
    assert bodies[0] == bodies[1] == bodies[2]
    assert hung.taken[0] == hung.taken[1]


def test_a_rejected_message_steps_aside_and_its_verdict_waits_for_it(rig, monkeypatch):
    monkeypatch.setattr(sink_worker, "LONGEST_WAIT", 0.5)
    sink = rig.sink("fussy")
    sink.status = lambda body: 400 if b"heron-2" in body and not sink.taken else 200
    rig.run(alert(), verdict(alert()), alert("heron-3"), until=lambda: len(sink.taken) == 3)
    order = [(body["type"], body["account"]) for body in sink.taken]
    assert order == [("alert", "heron-3"), ("alert", "heron-2"), ("verdict", "heron-2")]


def test_a_sink_that_asks_for_a_pause_gets_it(rig):
    sink = rig.sink("busy")
    sink.answers.append((429, {"Retry-After": "1"}))
    rig.run(alert(), until=lambda: sink.taken)
    assert sink.requests[1].time - sink.requests[0].time >= 0.99


def test_throttling_names_what_it_held_back_and_lasts_over_a_restart(rig):
    sink = rig.sink("slow", max_per_hour=2)
    leads = [alert(f"heron-{number}") for number in range(6)]
    rig.run(*leads[:5], verdict(leads[0]), verdict(leads[4]), until=lambda: len(sink.taken) == 4)
    assert types(sink) == ["alert", "alert", "verdict", "held_back"]
    assert [held["alert_id"] for held in sink.taken[3]["alerts"]] == [a.id for a in leads[2:5]]
    rig.run(leads[5], until=lambda: len(sink.taken) == 5)
    assert sink.taken[4]["alerts"] == [{"alert_id": leads[5].id, "watched": "heron"}]
    assert metric("held_back_total", "slow") == 4


def test_min_strength_holds_back_weak_copies_and_context_goes_only_with_quotes(rig):
    sink = rig.sink("picky", min_strength="moderate", quotes=False)
    copy = {"kind": "copy", "score": None, "false_alert_rate": None}
    context = {"overlaps": (Overlap("tag", "lamps", 1, 1),), "hours": Hours(3, 5, 0.5)}
    weak = alert("parrot", strength="weak", **copy), alert("mynah", strength=None, **copy)
    rig.run(*weak, alert(strength="moderate", **copy, **context), until=lambda: sink.taken)
    (body,) = sink.requests
    assert b"heron-2" in body.body
    assert b"lamps" not in body.body
    assert b"share_of_day" not in body.body


def test_a_sink_hears_only_of_what_it_was_sent(rig):
    full, brief = rig.sink("full"), rig.sink("brief", quotes=False)
    picky = rig.sink("picky", min_strength="very strong")
    rig.run(alert(), verdict(alert()), until=lambda: len(full.taken + brief.taken) == 4)
    assert b"well,," not in brief.requests[0].body
    assert rig.told("heron-2") == rig.told("heron") == ["brief", "full"]
    assert rig.told("heron-old") == rig.told("stoat") == ["full"]
    assert rig.told("stranger") == []

    deleted = Redaction("heron-2", "p1")
    gone = [Redaction("heron-2", "unquoted"), deleted, deleted, Redaction("heron-old")]
    rig.run(*gone, Redaction("heron-2"), until=lambda: len(full.taken + brief.taken) == 8)
    assert [(body["account"], body["post_id"], body["whole"]) for body in full.taken[2:]] == [
        ("heron-2", "p1", False),
        ("heron-old", None, False),
        ("heron-2", None, True),
    ]
    assert (brief.taken[2]["alert_id"], brief.taken[2]["whole"]) == (alert().id, True)
    assert not picky.requests
    assert rig.told("heron-2") == ["brief", "full"]
    assert b"heron" not in rig.on_disk()
    assert alert().id.encode() not in rig.on_disk()


def test_what_is_removed_while_it_waits_is_never_sent(rig):
    sink = rig.sink("late")
    rig.logs.ledger.apply([put(Erasure(rig.logs.ledger.digest("heron-4"), NOW))])
    waiting = [alert("heron-4"), alert("heron-3"), verdict(alert("heron-3")), alert(text="regret")]
    rig.run(*waiting, Redaction("heron-3"), Redaction("heron-2", "p1"), until=lambda: sink.taken)
    (body,) = sink.taken
    assert (body["account"], body["posts"], len(body["watched_posts"])) == ("heron-2", [], 1)
    assert rig.told("heron-3") == rig.told("heron-4") == []
    assert not any(word in rig.on_disk() for word in (b"heron-3", b"heron-4", b"regret"))


def test_a_note_goes_only_with_quotes_and_never_with_an_erased_name(rig):
    full, brief = rig.sink("full"), rig.sink("brief", quotes=False)
    rig.logs.ledger.apply([put(Erasure(rig.logs.ledger.digest("zebra-8"), NOW))])
    notes = ["both write well,,", "like Zebra-8", "like Zebra-9"]
    notices = [alert(), *(verdict(alert(), note=note) for note in notes), Redaction("ZEBRA-9")]
    rig.run(*notices, until=lambda: len(full.taken + brief.taken) == 8)
    assert [body["note"] for body in full.taken[1:]] == [notes[0], *["like [erased]"] * 2]
    assert [body["note"] for body in brief.taken[1:]] == ["", "", ""]


def test_undelivered_text_goes_at_retention(rig):
    rig.sink("gone").status = lambda body: 404
    rig.more["retention_days"] = 0.2 / 86_400
    rig.run(alert(text="regret"), until=lambda: metric("expired_total", "gone") == 1)
    assert b"regret" not in rig.on_disk()


def test_a_new_sink_starts_from_when_it_is_added(rig):
    rig.run(alert(), until=lambda: True)
    sink = rig.sink("new", format="ecs")
    rig.run(alert("heron-3"), until=lambda: sink.taken)
    assert [body["user"]["id"] for body in sink.taken] == ["heron-3"]


def test_an_owner_is_reminded_of_an_expiring_entry(rig):
    sink = rig.sink("owners")
    entry = WatchEntry(
        name="heron", accounts=("heron",), owner="operator-1", reason="spam", added=NOW, expires=NOW
    )
    rig.logs.ledger.apply([put(entry)])
    event = functools.partial(
        AuditEvent, actor=SERVICE, subjects=(rig.logs.ledger.digest("heron"),)
    )
    long_ago = datetime.now(UTC) - timedelta(days=60)
    rig.logs.audited += [
        event(action="expiring", time=long_ago),
        event(action="adopt"),
        event(action="expiring"),
    ]
    rig.run(until=lambda: sink.taken)
    (body,) = map(json.loads, (request.body for request in sink.requests))
    assert (body["watched"], body["owner"], body["cause"]) == ("heron", "operator-1", "expiring")


def test_an_expiry_is_told_though_the_service_was_down_for_the_warning(rig):
    sink, now = rig.sink("bereaved"), datetime.now(UTC)
    found = now - timedelta(days=10)  # by a worker, while the console was down too
    for name, expires in {"heron": found - timedelta(1), "renewed": now + timedelta(30)}.items():
        terms = {"owner": "operator-1", "reason": "spam", "added": NOW, "expires": expires}
        rig.logs.ledger.apply([put(WatchEntry(name=name, accounts=(name,), **terms))])
        subjects = (rig.logs.ledger.digest(name),)
        rig.logs.audited += [
            AuditEvent(actor=SERVICE, action="expire", subjects=subjects, time=found)
        ]
    rig.run(until=lambda: sink.taken)
    assert [(body["watched"], body["cause"]) for body in sink.taken] == [("heron", "expired")]


def test_no_scrap_of_an_erased_name_stays_once_the_sink_is_told(rig):
    sink = rig.sink("thorough")
    rig.run(alert(), until=lambda: sink.taken)

    def leave_a_scrap(body):
        """As SQLite now and then does, when it moves a row to another page."""
        time.sleep(0.2)  # for the compaction at start
        with closing(sqlite3.connect(rig.folder / "sinks" / "outbox.sqlite")) as outbox:
            outbox.executescript(
                "PRAGMA secure_delete = OFF;"
                f"CREATE TABLE moved AS SELECT '{'heron-2 ' * 20_000}'; DROP TABLE moved"
            )
        return 200

    sink.status = leave_a_scrap
    rig.run(Redaction("heron-2"), until=lambda: len(sink.taken) == 2)
    assert b"heron-2" not in rig.on_disk()


def test_a_sink_that_is_taken_out_misses_no_retraction_and_gets_no_backlog(rig):
    sink = rig.sink("absent")
    rig.run(alert(), until=lambda: sink.taken)
    tables, rig.tables = rig.tables, []
    rig.run(alert("heron-3"), Redaction("heron-2"), until=lambda: True)
    rig.tables = tables
    rig.run(until=lambda: len(sink.taken) == 2)
    assert types(sink) == ["alert", "retraction"]


def test_the_log_may_be_trimmed_up_to_where_every_queue_has_read(rig):
    rig.logs.scored += [Redaction("heron-9")] * 2
    rig.logs.found += [Redaction("heron-9")]
    rig.run(alert(), alert("heron-3"), until=lambda: True)
    assert asyncio.run(read_up_to(rig.settings)) == 1


def score(account, post="p1"):
    measures = {"score": 2.0, "opinions": {"linear": 3.0}, "stranger_rate": 0.01}
    pooled = {"account_score": 1.5, "account_posts": 3}
    return PostScore(id=post, account=account, time=NOW, watched="heron", **measures, **pooled)


@pytest.mark.parametrize("format_", ["json", "ecs", "ocsf"])
def test_scores_go_only_to_a_sink_that_asks(rig, format_):
    keen, other = rig.sink("keen", scores=True, format=format_), rig.sink("other")
    with pytest.raises(UserError, match="set `score_threshold`"):
        rig.run(until=lambda: True)
    rig.more["score_threshold"] = 1
    rig.logs.scored += [score("heron-2")]
    rig.run(until=lambda: keen.taken)
    assert b'"stranger_rate":0.01' in keen.requests[0].body
    assert not other.requests


def test_a_redaction_reaches_queued_scores_and_follows_those_that_went_out(rig):
    sink = rig.sink("scored", scores=True)
    rig.more["score_threshold"] = 1
    rig.logs.scored += [score("heron-2"), score("heron-2", "p2"), score("heron-3")]
    rig.logs.scored += [Redaction("heron-3"), Redaction("heron-2", "p2")]
    rig.run(until=lambda: sink.taken)
    assert [(body["account"], body["id"]) for body in sink.taken] == [("heron-2", "p1")]
    assert rig.told("heron-2") == ["scored"]

    rig.logs.scored += [Redaction("heron-2", "p1"), Redaction("stranger"), Redaction("heron-2")]
    rig.run(until=lambda: len(sink.taken) == 3)
    assert [(body["type"], body["account"], body["post_id"]) for body in sink.taken[1:]] == [
        ("redaction", "heron-2", "p1"),
        ("redaction", "heron-2", None),
    ]
    assert b"heron" not in rig.on_disk()
