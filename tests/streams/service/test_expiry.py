"""An expired entry is dormant and renewable for `retention_days`, and is then removed."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from samehand.models.ledger_view import LedgerView
from samehand.models.schema.ledger import Sample, put
from samehand.settings import load
from samehand.streams.settings import DAY
from tests.disk import on_disk
from tests.invented import Writer
from tests.servers.service import client, entry, until

POSTS = Writer(0).posts("heron", 12)


def renewed(old):
    return put(replace(old, expires=datetime.now(UTC) + timedelta(90)))


def test_a_dormant_author_is_neither_learned_nor_a_stranger_until_renewed():
    ledger, dormant = LedgerView(b"key"), entry("heron", days=-1, dormant_since=datetime.now(UTC))
    sample = Sample(account="heron", role="watched", posts=tuple(POSTS), joined=0)
    ledger.apply([put(dormant), put(sample)])
    corpus = ledger.corpus()
    assert (ledger.active, corpus.authors, corpus.background, corpus.cohort) == ({}, {}, {}, {})
    assert ledger.assigned_role("heron") == "watched"

    ledger.apply([renewed(dormant)])
    assert ledger.corpus().authors == {"heron": tuple(POSTS)}


def test_an_entry_that_expired_during_a_long_stop_keeps_its_posts_and_is_renewable(tmp_path):
    settings = load(None, {"state": str(tmp_path)})
    with client(settings) as service:
        service.watch("heron")
        service.submit(POSTS)
        until(lambda: service.ledger.posts_of("heron"), "its sample")
        service.write(put(entry("heron", days=-100)))
        until(lambda: not service.ledger.active, "expiry")
    with client(settings) as service:
        assert [one.action for one in service.audit() if one.actor == "samehand"] == ["expire"]
        service.write(renewed(service.ledger.entries["heron"]))
        assert service.ledger.corpus().authors == {"heron": tuple(POSTS)}


def test_a_dormant_entry_and_its_posts_go_after_retention(tmp_path):
    with client(load(None, {"state": str(tmp_path), "retention_days": 1 / DAY})) as service:
        service.watch("heron")
        service.submit(POSTS)
        until(lambda: service.ledger.posts_of("heron"), "its sample")
        service.write(put(entry("heron", days=-1)))
        until(lambda: not service.ledger.entries, "its removal")
        actions = [one.action for one in service.audit() if one.actor == "samehand"]
        assert actions == ["expire", "unwatch"]
        until(lambda: POSTS[0].text.encode() not in on_disk(tmp_path), "its posts to go")
