"""Topics that are deleted, trimmed or written to by others, on a real broker."""

import asyncio
import hashlib
import json
import shutil
import time
from contextlib import aclosing, closing
from datetime import UTC, datetime
from itertools import count

import msgspec
import pytest
from click.testing import CliRunner

from samehand.cli import main
from samehand.connectors.kafka import clients, topics
from samehand.connectors.kafka.clients import Producer, ProducerRecord
from samehand.connectors.sources.base import Batch
from samehand.models.errors import UserError
from samehand.models.records import Delete, Erase
from samehand.models.schema.alerts import Redaction
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Erasure, Exemption, WatchEntry, put, remove
from samehand.operations.archive import read_to_end
from samehand.settings import load
from samehand.streams.backends.kafka import cluster_metadata
from samehand.streams.backends.kafka.backend import KafkaBackend, open_kafka
from samehand.streams.backends.kafka.changelog import republish_folders, take_over
from samehand.streams.backends.kafka.rebalance import _RebalanceListener
from samehand.streams.backends.kafka.state_records import TOKEN, TOKEN_OFFSET, CommitToken
from samehand.streams.state.store import HEAD, Row, State
from samehand.streams.state.table import AccountTable
from tests.invented import Writer
from tests.servers.service import client, entry, settings_file, until

pack = msgspec.msgpack.encode


class Deployment:
    def __init__(self, kafka, folder):
        kafka |= {"partitions": 1, "session_seconds": 2}
        self.folder = folder
        self.file = settings_file(folder, kafka, state=str(folder / "state"))
        self.settings = load(self.file)
        self.topics = topics.TopicNames.named(kafka["prefix"], 1)

    def run(self, job=None, **options):
        """Starts a backend, gives it to the job, and stops it."""

        async def with_backend():
            async with asyncio.timeout(90), open_kafka(self.settings, **options) as backend:
                return await job(backend) if job else backend

        return asyncio.run(with_backend())

    def send(self, topic, *pairs):
        async def send():
            async with aclosing(Producer(self.settings.kafka)) as producer:
                await producer.send([ProducerRecord(topic, value, key) for key, value in pairs])

        asyncio.run(send())

    def read(self, topic):
        """What is left of a topic once it is compacted."""
        records = asyncio.run(clients.read_all(self.settings.kafka, topic))
        return {key: value for key, value in {r.key: r.value for r in records}.items() if value}

    def command(self, *arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--settings", str(self.file)])
        assert result.exit_code == 0, result.output
        return result.output

    def disk(self, name):
        return self.folder / name / "worker-0" / "partition-0"

    def commit(self, disk, *rows):
        async def job(backend):
            async with take_over(backend, 0, self.disk(disk)) as changelog:
                changelog.state.write(rows)
                await changelog.commit((), rows)

        self.run(job)

    def republish(self, disk):
        self.run(lambda backend: republish_folders(backend, self.disk(disk).parent))

    def rows(self, disk):
        async def job(backend):
            async with take_over(backend, 0, self.disk(disk)) as changelog:
                names = ["", *(name for some in changelog.state.accounts() for name in some)]
                return [row for name in names for row in changelog.state.rows(name)]

        return self.run(job)

    def losses(self):
        async def job(backend):
            return [
                e.detail async for e in read_to_end(backend.audit(0)) if e.action == "topic lost"
            ]

        return self.run(job)


@pytest.fixture
def site(kafka, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_metadata, "_RECHECK_SECONDS", 0.01)
    return Deployment(kafka, tmp_path)


def head(name):
    table = AccountTable()
    return Row(name, HEAD, *table.encode(table.add([name])), [], 5)


async def watch_and_forget(backend):
    digest = backend.ledger.digest("gone")
    event = AuditEvent(actor="tester", action="forget", subjects=(digest,))
    await backend.write([put(entry("ann")), put(Erasure(digest, event.time))], [event])


async def wait_for_ever(backend):
    await asyncio.Event().wait()


@pytest.mark.parametrize("keeps_disk", [True, False])
def test_a_profile_outlives_the_state_topic_and_the_posts(broker, site, keeps_disk):
    posts = Writer(0).posts("ann", 31)
    with client(site.settings, workers=1) as service:
        service.watch("ann")
        service.submit([*Writer(1).posts("bob", 2), *posts[:30]])
        until(lambda: len(service.ledger.posts_of("ann")) == 30, "its posts")
    broker.delete(site.topics.state)
    broker.trim(site.topics.posts)
    if not keeps_disk:
        shutil.rmtree(site.settings.folder)
    with client(site.settings, workers=1) as service:
        service.submit(posts[30:])
        until(lambda: service.ledger.posts_of("ann")[-1].id == posts[30].id, "its next post")
        assert len(service.ledger.posts_of("ann")) == 31
    assert ("bob" in {row.account for row in site.rows("empty")}) == keeps_disk
    assert site.losses() == [f"{site.topics.state} was deleted"]


@pytest.mark.parametrize("offset", [-1, 4])
def test_a_trimmed_changelog_is_republished_from_the_folder(broker, site, offset):
    rows = [head(""), Row("ann", 0, b"page", ["an id"]), head("ann"), head("bob")]
    site.commit("a", *rows[:3])
    site.commit("a", rows[3])
    broker.trim(site.topics.state, offset)
    site.republish("a")
    assert site.rows("empty") == rows


def test_the_newest_folder_wins_in_whatever_order_the_workers_return(broker, site):
    site.commit("stale", head("ann"), head("deleted"))
    site.commit("newest", head("bob"), Row("deleted", HEAD))
    shutil.copytree(site.folder / "stale", site.folder / "stale too")
    broker.delete(site.topics.state)
    assert site.rows("first to start") == []
    for disk in ("stale", "newest", "stale too"):
        site.republish(disk)
    assert site.rows("first to start") == [head("ann"), head("bob")]
    assert pack(("deleted", HEAD)) not in site.read(site.topics.state)


def test_the_only_copy_is_kept_even_if_it_cannot_be_opened(broker, site):
    site.commit("a", head("ann"))
    broker.delete(site.topics.state)
    with closing(State(site.disk("a"))), pytest.raises(UserError, match="only copy"):
        site.rows("a")
    assert site.rows("a") == [head("ann")]


def test_stale_metadata_is_not_taken_for_a_loss(site, monkeypatch):
    site.run(watch_and_forget)
    measure, answers = topics._extents, count()

    def mostly_stale(admin, names):
        extents = measure(admin, names)
        return extents if next(answers) % 3 == 2 else {}

    async def measure_again(backend):
        assert site.topics.ledger in await backend.measure()

    with monkeypatch.context() as patch:
        patch.setattr(topics, "_extents", mostly_stale)
        patch.setattr(KafkaBackend, "_keep_watching", wait_for_ever)  # it would take answers
        site.run(measure_again)
    assert site.losses() == []


def test_a_topic_that_was_cut_short_is_lost_even_if_it_soon_grows_again(site, monkeypatch):
    site.run(lambda backend: backend.submit(Writer(0).posts("ann", 1)))
    measure, answers, posts = topics._extents, count(), site.topics.posts

    def shorter_twice(admin, names):
        extents = measure(admin, names)
        if next(answers) < 2:
            extents[posts] = extents[posts]._replace(ends=(0,))
        return extents

    async def cut_short(backend):
        await asyncio.to_thread(until, lambda: backend._extents[posts].ends == (1,))
        monkeypatch.setattr(topics, "_extents", shorter_twice)
        await wait_for_ever(backend)

    with pytest.raises(UserError, match="posts lost its newest records"):
        site.run(cut_short)


def test_a_rebalance_deletes_no_folder_of_a_lost_state_topic(broker, site, monkeypatch):
    site.commit("a", head("ann"))
    monkeypatch.setattr(KafkaBackend, "_keep_watching", wait_for_ever)  # it has yet to notice

    async def release_all(backend):
        await asyncio.to_thread(broker.delete, site.topics.state)
        await _RebalanceListener(backend, None, site.disk("a").parent)._release_all_but(set())

    with pytest.raises(UserError, match="was deleted"):
        site.run(release_all)
    assert site.rows("a") == [head("ann")]


def test_a_lost_ledger_stops_the_start_until_it_is_restored(broker, site):
    site.run(lambda backend: backend.write([put(entry("gone")), put(entry("bob"))], []))
    site.command("backup", site.folder / "older.gz")
    site.run(watch_and_forget)
    for remedy, authors in [(site.folder / "older.gz", {"bob"}), ("--no-backup", set())]:
        (broker.trim if authors else broker.delete)(site.topics.ledger)
        for _ in range(2):
            with pytest.raises(UserError, match=r"has lost records.*samehand restore"):
                site.run()
        assert ("predates any later erasure" in site.command("restore", remedy)) == bool(authors)
        ledger = site.run().ledger
        assert ledger.entries.keys() == authors
        assert ledger.is_erased("gone")


def test_workers_give_a_lost_ledger_its_samples_back_without_posts_deleted_since(broker, site):
    live = Writer(1).posts("live", 12)
    with client(site.settings, workers=1) as service:
        service.watch("ann")
        service.submit([*Writer(0).posts("ann", 12), *Writer(2).posts("old", 20, history=True)])
        service.submit([*live, *Writer(4).posts("left", 10)])
        until(lambda: len(service.ledger.samples) == 4, "the samples")
        site.command("backup", site.folder / "saved.gz")
        service.submit([Delete(live[0].id, "live"), Erase("left"), *Writer(3).posts("later", 10)])
        until(lambda: "later" in service.ledger.samples, "a later sample")
        before = {name: one.posts for name, one in service.ledger.samples.items()}
    assert live[0] not in before["live"]
    assert "left" not in before
    broker.delete(site.topics.ledger)
    site.command("restore", site.folder / "saved.gz")
    site.rows("empty")
    assert {name: one.posts for name, one in site.run().ledger.samples.items()} == before


def test_a_ledger_shorter_than_a_worker_saw_it_is_refused(site):
    async def commit_ahead(backend):
        async with take_over(backend, 0, site.disk("a")) as changelog:
            await backend.catch_up(1)
            backend.ledger_position += 5
            await changelog.commit((), [Row("ann", HEAD)])

    site.run(commit_ahead)
    with pytest.raises(UserError, match="samehand restore"):
        site.rows("a")
    site.command("restore", "--no-backup")
    assert site.rows("a") == []


def test_a_folder_of_another_prefix_does_not_make_the_ledger_seem_short(site):
    async def take_over_it(backend):
        token = CommitToken(
            id="0a",
            deployment=("other.state", "another key"),
            ledger_base=backend.metadata.bases[site.topics.ledger],  # 0 in all upgraded topics
            ledger_offset=1_000,
        )
        with closing(State(site.disk("a"))) as state:
            state.set(TOKEN, token)
            state.set(TOKEN_OFFSET, 0)
            state.commit()
        async with take_over(backend, 0, site.disk("a")):
            pass

    site.run(take_over_it)
    assert site.losses() == []


def test_a_lost_key_is_never_replaced_by_a_new_one(broker, site):
    site.run(watch_and_forget)
    site.command("backup", site.folder / "saved.gz")
    broker.delete(site.topics.key)
    for options in ({}, {"backup_key": bytes(32)}):
        with pytest.raises(UserError, match="has lost the erasure key"):
            site.run(**options)
    site.command("restore", site.folder / "saved.gz")
    assert site.run().ledger.is_erased("gone")


def test_a_folder_is_kept_when_every_topic_is_lost(broker, site):
    site.commit("a", head("ann"))
    site.command("backup", site.folder / "saved.gz")
    names = set(site.topics.names) - {site.topics.scores, site.topics.crews}
    broker.delete(*names)
    with pytest.raises(UserError, match="delete the new topics, run `samehand restore`"):
        site.republish("a")
    broker.delete(*names)
    site.command("restore", site.folder / "saved.gz")
    assert site.rows("a") == [head("ann")]


def test_a_running_process_writes_back_what_only_it_holds(broker, site):
    names = set(site.topics.names) - {site.topics.scores, site.topics.crews}

    async def lose_all(backend):
        await watch_and_forget(backend)
        await backend.accept("feed", Batch(position=7), lambda: None)
        await asyncio.to_thread(broker.delete, *names)
        await wait_for_ever(backend)

    async def check(backend):
        assert list(backend.ledger.entries) == ["ann"]
        assert backend.ledger.is_erased("gone")
        assert await backend.position_of("feed") == 7
        assert backend.metadata.lost_since(time.time() - 600) == sorted(names)
        assert backend.metadata.lost_since(time.time()) == []

    with pytest.raises(UserError, match=r"was deleted.*Start this process again"):
        site.run(lose_all)
    site.run(check)
    assert {detail.split()[0] for detail in site.losses()} == names


def test_a_reader_misses_nothing_of_an_alerts_topic_that_was_remade(broker, site):
    with client(site.settings) as service:
        service.publish(Redaction("a"), Redaction("b"))
        position = service.call(anext, service.backend.notices(0)).position
    broker.delete(site.topics.alerts)
    later = [Redaction(name) for name in "cde"]
    with client(site.settings) as service:
        service.publish(*later)
        assert service.notices(position) == later


def test_stray_records_change_nothing_in_any_topic_even_once_it_is_compacted(site):
    names = site.topics
    site.run(watch_and_forget)
    site.run(lambda backend: backend.accept("feed", Batch(position=7), lambda: None))
    site.commit("a", head("ann"))
    before = site.read(names.ledger), site.rows("a")
    (erased,) = [key for key in before[0] if key.startswith(b"erased/")]
    values = [b"", b"\xff\xc1", b'{"type": "unknown"', pack({"type": "unknown"}), b"[" * 5000]
    ours = [b"watch/ann", erased, b"feed", pack(("ann", HEAD)), pack("position"), pack("seal")]
    strays = [(key, value) for key in [b"\xff", b"unknown/x", *ours] for value in values]
    for topic in (names.ledger, names.state, names.status, names.positions):
        site.send(topic, *strays, (b"unknown/y", None))
    for topic in (names.key, names.alerts, names.audit):
        site.send(topic, *strays, (None, b'{"type": "unknown"}'), (None, None))
    misfiled = pack(Exemption(account="x", owner="", reason="", added=datetime.now(UTC)))
    site.send(names.ledger, (erased, None), (b"watch/x", misfiled))

    async def check(backend):
        assert list(backend.ledger.entries) == ["ann"]
        assert backend.ledger.is_erased("gone")
        assert await backend.position_of("feed") == 7
        assert not backend.status().workers
        assert [event.action async for event in read_to_end(backend.audit(0))] == ["forget"]
        assert [notice async for notice in read_to_end(backend.notices(0))] == []

    site.run(check)
    assert site.rows("empty") == before[1]
    ledger = site.read(names.ledger)
    assert ledger[b"watch/ann"] == before[0][b"watch/ann"]
    assert msgspec.msgpack.decode(ledger[erased])["type"] == "erased"
    assert site.read(names.state)[pack(("ann", HEAD))] == pack(head("ann"))


def test_format_1_is_upgraded_by_a_start_and_not_by_a_look(site):
    names, key = topics.prepare(site.settings.kafka, 30), bytes(range(32))
    check = hashlib.sha256(key).hexdigest()[:16]
    first = {"format": 1, "partitions": 1, "key_check": check, "key": key.hex()}
    site.send(names.key, (None, json.dumps(first).encode()))
    site.send(names.ledger, (b"watch/ann", pack(entry("ann"))))
    site.send(names.state, (pack(("ann", HEAD)), pack(head("ann"))), (pack("seal"), b'"0a"'))
    site.send(names.alerts, *((None, msgspec.json.encode(Redaction(name))) for name in "ab"))
    assert site.run(read_only=True).erasure_key == key
    assert json.loads(site.read(names.key)[None]) == first
    assert list(site.read(names.ledger)) == [b"watch/ann"]

    with client(site.settings) as service:
        assert service.backend.erasure_key == key
        assert service.notices(1) == [Redaction("b")]
        service.write(remove(WatchEntry, "ann"))
    assert json.loads(site.read(names.key)[None])["format"] == 2
    assert list(site.read(names.ledger)) == [b"format 2"]
    assert site.rows("empty") == [head("ann")]
    assert site.losses() == []
    site.send(names.key, (None, json.dumps(first | {"format": 3}).encode()))
    with pytest.raises(UserError, match=r"format 3.*upgrade samehand"):
        site.run()
