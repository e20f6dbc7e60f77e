import asyncio
import random
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from samehand.console.alert_reader import AlertReader
from samehand.console.audit import AuditStore
from samehand.console.errors import NotFound
from samehand.console.inputs import AlertSearch, NextSearch
from samehand.console.store import LATE_QUOTE_SECONDS, SCHEMA, AlertStore
from samehand.models.ledger_view import LedgerView
from samehand.models.redaction import quotes_in
from samehand.models.schema.alerts import Habit, Quote, Redaction, Span
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Erasure, put
from samehand.streams.sqlite import Database
from tests.console.running import NOW, alert
from tests.messages import verdict
from tests.servers.service import entry

run = asyncio.run


class Stored:
    def __init__(self, database):
        self.ledger = LedgerView(b"key")
        self.store = AlertStore(database, self.ledger, "notices")
        self.reader = AlertReader(database)

    def take(self, *notices, now=0.0):
        run(self.store.apply(notices, None, now))

    def lead(self, of):
        return run(self.reader.lead(of.id))

    def accounts(self, **search):
        return [one.account for one in run(self.reader.search(AlertSearch(**search))).alerts]

    def judge(self, of, decision):
        self.ledger.apply([put(verdict(of, decision))])
        run(self.store.sync_verdicts([of.id]))


@pytest.fixture
def stored(tmp_path):
    with closing(Database(tmp_path / "alerts.db", SCHEMA)) as database:
        yield Stored(database)


def test_the_highest_revision_stands_whatever_the_order(stored):
    stored.take(alert(), alert(revision=3, score=6.0), alert(revision=2), alert(revision=3))
    assert stored.accounts() == ["heron-2"]
    assert stored.lead(alert()).alert == alert(revision=3, score=6.0)


def test_a_verdict_holds_for_an_alert_that_comes_after_it(stored):
    stored.judge(alert(), "unsure")
    stored.take(alert(), alert(revision=2))
    lead = stored.lead(alert())
    assert (lead.state, len(lead.verdicts)) == ("unsure", 1)


def test_the_queue_puts_the_author_with_the_strongest_alert_first(stored):
    crew = [alert(f"crew-{n}", "heron", 3 + n / 10) for n in range(7)]
    stored.take(*crew, alert("lone", "stoat", 5.0), alert("copier", "heron", None, kind="copy"))
    queue = run(stored.reader.queue(AlertSearch()))
    assert [(group.watched, group.total) for group in queue.groups] == [("stoat", 1), ("heron", 8)]
    assert [one.account for one in queue.groups[1].alerts] == [f"crew-{n}" for n in range(6, 1, -1)]
    rest = run(stored.reader.queue(AlertSearch(watched="heron", offset=6))).groups[0].alerts
    assert [one.account for one in rest] == ["crew-0", "copier"]
    assert run(stored.reader.following(crew[6].id, NextSearch(), "ana"))[0] == crew[5].id


def test_strongest_means_rarest_among_strangers_whatever_the_score(stored):
    early = alert("early", "stoat", 6.0, false_alert_rate=1e-4)
    stored.take(early, alert("late", "heron", 5.0, false_alert_rate=2e-5))
    assert stored.accounts() == ["late", "early"]
    assert [one.watched for one in run(stored.reader.queue(AlertSearch())).groups] == [
        "heron",
        "stoat",
    ]


def test_filters(stored):
    stored.take(
        alert("Élan", score=5.0, strength="very strong"),
        alert("did:example:1", "stoat", 4.0, handle="wren.example"),
        alert("100%", score=3.0, strength="weak"),
        alert("copier", score=None, kind="copy"),
    )
    assert stored.accounts(q="éLAN") == stored.accounts(strength="very strong") == ["Élan"]
    assert stored.accounts(q="@wren") == stored.accounts(watched="stoat") == ["did:example:1"]
    assert stored.accounts(q="%") == ["100%"]
    assert stored.accounts(strength="moderate") == ["Élan", "did:example:1"]
    assert stored.accounts(kind="copy", assignee="-") == ["copier"]
    assert stored.accounts(state="same") == []


def test_following_by_change_misses_nothing_across_pages(stored):
    stored.take(*(alert(f"a-{n}") for n in range(5)))
    stored.judge(alert("a-0"), "same")
    seen, after = [], 0
    while (
        page := run(stored.reader.search(AlertSearch(state="any", after=after, limit=2)))
    ).alerts:
        seen, after = seen + [one.account for one in page.alerts], page.change
    assert seen == ["a-1", "a-2", "a-3", "a-4", "a-0"]


def test_a_deleted_post_leaves_either_side_with_the_habits_only_it_showed(stored):
    one = alert(
        habits=(Habit("rare word", 1, 0, 0, 0), Habit("commas", 1, 0, 0, 0)),
        posts=(
            Quote("p1", "heron-2", NOW, "zugzwang", spans=(Span(0, 8, 0),)),
            Quote("p2", "heron-2", NOW, ",,", spans=(Span(0, 2, 1),)),
        ),
        watched_posts=(Quote("p2", "heron", NOW, "theirs"),),
    )
    stored.take(one, Redaction("heron-2", "p1"), Redaction("heron", "p2"))
    lead = stored.lead(one)
    assert lead.alert.posts == (Quote("p2", "heron-2", NOW, ",,", spans=(Span(0, 2, 0),)),)
    assert [habit.text for habit in lead.alert.habits] == ["commas"]
    assert (lead.alert.watched_posts, lead.removed_posts) == ((), 2)


def test_an_alert_that_arrives_late_does_not_bring_a_deleted_post_back(stored):
    stored.take(Redaction("heron", "w1"), alert())
    assert stored.lead(alert()).alert.watched_posts == ()
    run(stored.store.expire(0, LATE_QUOTE_SECONDS + 1))
    stored.take(alert(revision=2))
    assert len(stored.lead(alert()).alert.watched_posts) == 1


def test_no_scrap_of_a_deleted_post_stays_on_disk(stored, tmp_path):
    """Rows that grow and shrink make SQLite move them, which is what can leave copies behind."""
    rng = random.Random(1)

    def revision(n, number):
        return alert(f"a-{n}", text=f"<{n}>" * rng.randint(1, 200), revision=number)

    stored.take(*(revision(rng.randint(0, n), n + 1) for n in range(3000)))
    gone = set(range(0, 3000, 2))
    stored.take(*(Redaction(f"a-{n}", "p1") for n in gone))
    left = set(map(int, re.findall(rb"<(\d+)>", (tmp_path / "alerts.db").read_bytes())))
    assert len(left) > 500
    assert not left & gone
    assert [file.name for file in tmp_path.iterdir() if file.stat().st_size] == ["alerts.db"]


def test_an_account_that_its_owner_deleted_goes_but_may_start_anew(stored):
    stored.take(alert(), Redaction("heron-2"))
    with pytest.raises(NotFound):
        stored.lead(alert())
    stored.take(alert())
    assert stored.lead(alert()).alert == alert()


def test_a_replay_does_not_bring_a_forgotten_account_back(stored):
    stored.ledger.apply([put(Erasure(stored.ledger.digest("stoat"), NOW))])
    stored.take(alert("stoat"), alert("weasel", "stoat"), alert(shared_threads=("at://stoat/1",)))
    assert stored.accounts() == ["heron-2"]
    assert "stoat" not in repr(stored.lead(alert()))


def test_while_an_author_is_watched_only_decided_alerts_lose_their_posts_to_retention(stored):
    names = ("open", "unsure", "same", "different")
    stored.ledger.apply([put(entry("heron"))])
    stored.take(*map(alert, names), now=10.0)
    stored.take(alert("recent"), now=30.0)
    for name, decision in [*zip(names[1:], names[1:], strict=True), ("recent", "same")]:
        stored.judge(alert(name), decision)
    run(stored.store.expire(20.0, 40.0))
    kept = [name for name in (*names, "recent") if stored.lead(alert(name)).alert.posts]
    assert kept == ["open", "unsure", "recent"]
    assert stored.lead(alert("same")).alert.habits == ()


def test_an_open_alert_loses_its_posts_once_retention_has_passed_since_its_entry_ended(stored):
    now, authors = datetime.now(UTC), ("active", "expired", "removed", "long gone")
    stored.ledger.apply([put(entry("active", days=500)), put(entry("expired", days=-20))])
    stored.take(*(alert("egret", one) for one in authors), now=(now - timedelta(99)).timestamp())
    removal = AuditEvent(actor="ana", action="unwatch", subjects=(stored.ledger.digest("removed"),))
    run(AuditStore(stored.store.db, stored.ledger, "audit").apply([removal], None))

    def quoting_on(day):
        run(stored.store.expire((now + timedelta(day - 30)).timestamp(), 0))
        return [one for one in authors if quotes_in(stored.lead(alert("egret", one)).alert)]

    assert quoting_on(0) == ["active", "expired", "removed"]
    assert quoting_on(11) == ["active", "removed"]
    assert quoting_on(400) == ["active"]
