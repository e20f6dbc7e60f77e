"""What the service does, checked both embedded and on two Kafka workers."""

import asyncio
from datetime import UTC, datetime

import pytest
from prometheus_client import REGISTRY

from samehand.models.records import Delete, Erase
from samehand.models.schema.alerts import Alert, Redaction
from samehand.models.schema.ledger import Erasure, Exemption, WatchEntry, put, remove
from samehand.service import open_backend
from samehand.settings import load
from samehand.streams.lookup import Query
from samehand.streams.settings import DAY
from tests.disk import on_disk
from tests.invented import START, Writer, feed, history, watchlist
from tests.servers.service import client, entry, taught, until

ALIASES = {(f"alias-{n}", f"watched-{n}") for n in range(3)}


@pytest.fixture(params=["embedded", "kafka"])
def start(request, tmp_path):
    place = {"kafka": request.getfixturevalue("kafka")} if request.param == "kafka" else {}
    return lambda **more: client(load(None, {"state": str(tmp_path), **place, **more}), workers=2)


def actions(service):
    return [event.action for event in service.audit() if event.actor == "samehand"]


def test_a_new_entry_learns_from_posts_seen_and_is_sought_among_accounts_seen(start):
    with start() as service:
        assert not service.status().warm_up.done
        service.write(put(Exemption(account="alias-2", owner="", reason="", added=entry("").added)))
        service.submit(posts := history() + feed())
        service.settle(len(posts))
        until(lambda: service.status().warm_up.done, "the warm-up")
        assert not service.pairs()

        service.watch(*watchlist(), "never seen")
        until(lambda: service.is_scoring(*watchlist()), "a model")
        until(lambda: service.pairs() >= ALIASES - {("alias-2", "watched-2")}, "the search")
        until(lambda: service.status().authors["watched-0"].habits, "typical habits")
        authors = service.status().authors
        assert (authors["watched-0"].posts, authors["never seen"].posts) == (60, 0)
        assert not authors["never seen"].scoring
        assert "alias-2" not in dict(service.pairs())

        before = service.status().workers[0].model
        service.write(remove(WatchEntry, "watched-1"))
        until(lambda: all(one.model != before for one in service.status().workers), "a refit")
        assert "watched-1" not in service.status().authors


def test_the_embedded_service_takes_posts_from_the_moment_it_opens(tmp_path):
    posts = Writer(0).posts("early", 3)

    async def kept():
        async with open_backend(load(None, {"state": str(tmp_path)})) as backend:
            await backend.submit(posts)
            return (await backend.ask(Query(posts_of="early"))).posts

    assert asyncio.run(asyncio.wait_for(kept(), 60)) == posts


def test_removed_text_leaves_the_disk_and_a_forgotten_account_stays_out(start, tmp_path):
    with start() as service:
        taught(service)
        service.submit(posts := feed())
        until(lambda: service.pairs() >= ALIASES, "alerts")
        alert = next(one for one in service.notices() if one.account == "alias-0")
        deleted = alert.posts[0]
        forgotten = [post for post in posts if post.account == "stranger-3"]
        texts = [deleted.text.encode(), *(post.text.encode() for post in forgotten)]
        until(lambda: all(map(on_disk(tmp_path).__contains__, texts)), "a commit")

        service.submit([Delete(deleted.id, "alias-0")])
        service.write(put(Erasure(service.ledger.digest("stranger-3"), datetime.now(UTC))))
        until(lambda: Redaction("alias-0", deleted.id) in service.notices(), "the redaction")
        until(lambda: not any(map(on_disk(tmp_path).__contains__, texts)), "the text to go")
    with start() as service:
        service.submit(forgotten)
        until(lambda: service.status().skipped.get("forgotten account") == 20, "a refusal")


def test_owners_are_told_once_and_entries_expire(start):
    with start() as service:
        service.write(put(entry("soon", days=3)), put(entry("over", days=-1)), put(entry("gone")))
        service.submit(Writer(1).posts("gone", 12))
        until(lambda: service.ledger.posts_of("gone"), "its sample")
        service.submit([Erase("gone")])
        until(lambda: len(actions(service)) >= 3, "three events")
        assert set(service.ledger.active) == {"soon", "gone"}
        assert service.status().authors["gone"].emptied == "its owner deleted the account"
        told = {event.action: event.subjects for event in service.audit()}
        assert told["expiring"] == (service.ledger.digest("soon"),)
    with start() as service:
        service.write(put(entry("later", days=-1)))
        until(lambda: actions(service).count("expire") == 2, "another round")
        assert sorted(actions(service)) == ["emptied", "expire", "expire", "expiring"]


def test_the_daily_cap_counts_every_workers_new_accounts_across_a_restart(start):
    def rate(service):
        return round(service.status().false_alert_rate * 2, 6)

    with start(false_alerts_per_day=0.0002) as service:
        service.submit([post for n in range(200) for post in Writer(n).posts(f"new-{n}", 1)])
        until(lambda: rate(service) == 0.0002, "a tighter rate")
    with start(false_alerts_per_day=0.0001) as service:
        until(lambda: rate(service) == 0.0001, "the count to be restored")
        assert service.status().expected_false_alerts_per_day == pytest.approx(0.0001)


def test_a_tightened_rate_is_the_one_that_alerts_must_meet(tmp_path):
    with client(load(None, {"state": str(tmp_path), "false_alerts_per_day": 0.008})) as service:
        taught(service)
        service.submit(feed(aliases=0))
        until(lambda: service.status().false_alert_rate < 2.1e-4, "a tighter rate")
        service.submit(feed(strangers=0))
        rates = [alert.false_alert_rate for alert in service.notices()]
        assert rates
        assert max(rates) < 2.1e-4  # uncapped, the first alerts come above 6e-4


def test_posts_expire_unless_their_account_is_watched(tmp_path):
    watched, other = Writer(0).posts("watched", 12), Writer(1).posts("other", 12)
    with client(load(None, {"state": str(tmp_path), "retention_days": 3 / DAY})) as service:
        service.watch("watched")
        service.submit(watched + other)
        assert other[0].text.encode() in on_disk(tmp_path)
        until(lambda: other[0].text.encode() not in on_disk(tmp_path), "expiry")
        assert len(service.ledger.posts_of("watched")) == 12


def test_an_owner_is_told_when_their_author_stops_writing_like_themselves(tmp_path):
    with client(load(None, {"state": str(tmp_path)})) as service:
        taught(service)
        own = Writer(0).posts("watched-0", 60, START + 5 * DAY)
        service.submit(own + Writer(78).posts("watched-0", 80, START + 10 * DAY))
        until(lambda: "drifted" in actions(service), "a warning")
        drifted = [name for name, one in service.status().authors.items() if one.drifted_at]
        assert drifted == ["watched-0"]


def test_two_workers_learn_the_same_model_and_detect_as_the_embedded_service(kafka, tmp_path):
    posts = feed(aliases=12, strangers=150)

    def detect(workers, **settings):
        with client(load(None, settings), workers=workers) as service:
            taught(service, 12)
            until(lambda: sum(bool(one.partitions) for one in service.status().workers) == workers)
            by_agent = REGISTRY.get_sample_value("samehand_batches_total", {"path": "agent"})
            service.submit(posts)
            service.settle(len(history(12) + posts))
            if workers > 1:  # the direct reader is for recovery only
                assert (
                    REGISTRY.get_sample_value("samehand_batches_total", {"path": "agent"})
                    > by_agent
                )
            pairs = {(n.account, n.watched) for n in service.notices() if isinstance(n, Alert)}

            def converged():
                found = service.status().workers
                return len(found) == workers and len({one.model for one in found}) == 1

            until(converged, "one model")
            return pairs

    embedded = detect(1, state=str(tmp_path / "embedded"))
    shared = detect(2, state=str(tmp_path / "shared"), kafka=kafka)
    assert len(embedded) >= 10
    assert len(embedded ^ shared) <= 2
