import asyncio
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from samehand.models.schema.alerts import Alert, Quote, Redaction, Verdict
from samehand.models.schema.audit import AuditEvent
from samehand.streams.backends.event_log import EventLog
from tests.disk import on_disk

NOW = datetime(2024, 3, 1, tzinfo=UTC)


@pytest.fixture
def event_log(tmp_path):
    with closing(EventLog(tmp_path)) as book:
        yield book


def alert(account):
    return Alert(
        id=account,
        revision=1,
        kind="style",
        account=account,
        watched="author",
        time=NOW,
        post_count=2,
        first_seen=NOW,
        posts=tuple(Quote(n, account, NOW, f"{account} wrote {n}") for n in "12"),
        watched_posts=(Quote("1", "puppet", NOW, "puppet wrote 1"),),
    )


def first_page(pages):
    return asyncio.run(anext(pages))


def test_followers_resume_where_each_left_off_and_hear_of_more(event_log):
    async def follow():
        pages = event_log.notices(0)
        empty = await anext(pages)
        waiting = asyncio.ensure_future(anext(pages))
        await asyncio.sleep(0)
        event_log.add_notices([alert(str(n)) for n in range(250)])
        return empty, await waiting, await anext(pages)

    empty, first, second = asyncio.run(follow())
    assert [len(page.items) for page in (empty, first, second)] == [0, 200, 50]
    assert [page.caught_up for page in (empty, first, second)] == [True, False, True]
    assert first_page(event_log.notices(first.position)) == second


def test_a_deleted_post_leaves_the_log_and_the_disk(event_log, tmp_path):
    event_log.add_notices([alert("alias")])
    assert b"alias wrote 1" in on_disk(tmp_path)
    event_log.add_notices([Redaction("alias", "1")])
    stored, _ = first_page(event_log.notices(0)).items
    assert [quote.id for quote in stored.posts] == ["2"]
    assert b"alias wrote 1" not in on_disk(tmp_path)


def test_an_erased_account_takes_its_alerts_verdicts_and_quotes(event_log, tmp_path):
    verdict = Verdict(
        alert_id="gone",
        kind="style",
        account="gone",
        watched="author",
        decision="same",
        by="tester",
        time=NOW,
    )
    event_log.add_notices([alert("gone"), verdict, alert("other")])
    event_log.add_notices([Redaction("gone"), Redaction("puppet")])
    kept, *redactions = first_page(event_log.notices(0)).items
    assert (kept.account, kept.watched_posts, len(redactions)) == ("other", (), 2)
    assert b"gone wrote" not in on_disk(tmp_path)
    assert b"puppet wrote" not in on_disk(tmp_path)


def test_retention_drops_notices_but_neither_positions_nor_the_audit_log(event_log):
    event = AuditEvent(actor="tester", action="watch")
    event_log.add_events([event])
    event_log.add_notices([alert("old")])
    position = first_page(event_log.notices(0)).position
    event_log.drop_notices_before(time.time() + 1)
    event_log.add_notices([alert("new")])
    for start in (0, position):
        assert first_page(event_log.notices(start)).items == [alert("new")]
    assert first_page(event_log.events(0)).items == [event]
