import gzip
import json
import stat
from contextlib import closing
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from samehand.models.errors import UserError
from samehand.models.records import Delete, Erase
from samehand.models.schema.alerts import Verdict
from samehand.models.schema.ledger import Epoch, Erasure, Exemption, Sample, WatchEntry, put, remove
from samehand.operations import archive, restoring
from samehand.settings import Settings, load
from samehand.streams.state.store import State
from tests import invented
from tests.messages import alert, verdict
from tests.servers.service import Process, client, entry, settings_file, until

KEY = "ab" * 32


@pytest.fixture
def saved(samehand, state, tmp_path):
    samehand("backup", tmp_path / "saved.gz", "--state", state)
    return tmp_path / "saved.gz"


def serving(folder):
    return client(Settings(state=str(folder)))


def read(path):
    with path.open("rb") as file:
        return archive.unpack(file, path.name)


def forget(service, account):
    service.write(put(Erasure(service.ledger.digest(account), datetime.now(UTC))))


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir() if path.is_file())


def test_a_restored_backup_gives_the_same_alerts(samehand, state, saved, tmp_path):
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    samehand("restore", saved, "--state", tmp_path / "new")
    feed = invented.write_posts(tmp_path / "feed.jsonl", invented.feed())
    before, after = (
        [json.loads(line) for line in samehand("scan", feed, "--state", folder).stdout.splitlines()]
        for folder in (state, tmp_path / "new")
    )
    assert {lead["account"] for lead in before} >= {"alias-0", "alias-1", "alias-2"}
    assert after == before


def test_a_move_to_kafka_and_back_keeps_all_and_finds_the_aliases(samehand, state, tmp_path, kafka):
    with serving(state) as old:
        exempt = Exemption(
            account="alias-1", owner="tester", reason="ours", added=datetime.now(UTC)
        )
        old.write(put(verdict(alert("passer-1", "watched-0"), "different")), put(exempt))
        forget(old, "alias-2")
        until(lambda: all(one.expires for one in old.ledger.entries.values()))
    packed = samehand("backup", "-", "--state", state).stdout_bytes
    settings = settings_file(tmp_path, kafka, state=str(tmp_path / "worker"))
    refusal = samehand("backup", "-", "--settings", settings, status=1)
    assert "there is no topic" in refusal.output
    samehand("restore", "-", "--settings", settings, input=packed)

    with (
        Process(tmp_path, "worker", "--settings", settings) as worker,
        client(load(settings)) as new,
    ):
        until(lambda: worker.check() and new.ledger.samples.keys() == old.ledger.samples.keys())
        until(lambda: new.is_scoring(*invented.watchlist()))
        report = samehand("doctor", "--settings", settings, status=1).output
        assert "no source is being read" in report
        assert report.count("fail ") == 1
        new.submit(invented.feed(strangers=0))
        until(lambda: ("alias-0", "watched-0") in new.pairs())
        until(
            lambda: worker.metric("samehand_posts_skipped_total", reason="forgotten account") == 20
        )
        assert new.pairs() == {("alias-0", "watched-0")}
        samehand("backup", tmp_path / "from-kafka.gz", "--settings", settings)

    samehand("restore", tmp_path / "from-kafka.gz", "--state", tmp_path / "back")
    with serving(tmp_path / "back") as back:
        for table in ("entries", "verdicts", "exemptions", "erasures"):
            assert getattr(back.ledger, table) == getattr(old.ledger, table)
        assert back.ledger.is_erased("alias-2")
        actions = [event.action for event in back.audit()]
    assert actions.count("test") == 2
    assert actions[-3:] == ["restore", "backup", "restore"]


def test_an_account_forgotten_after_the_backup_does_not_return(samehand, state, tmp_path):
    with serving(state) as service:
        crew = entry("watched-1", accounts=("watched-1", "background-1"))
        service.write(put(crew), put(verdict(alert("passer-1", "watched-0"))))
    samehand("backup", tmp_path / "older.gz", "--state", state)
    gone = ["watched-1", "watched-2", "passer-1", "background-7"]
    with serving(state) as service:
        service.write(remove(WatchEntry, "watched-1"), remove(WatchEntry, "watched-2"))
        service.write(remove(Verdict, alert("passer-1", "watched-0").id))
        for account in gone:
            forget(service, account)
    samehand("backup", tmp_path / "newer.gz", "--state", state)
    assert b'"watched-1' not in gzip.decompress((tmp_path / "newer.gz").read_bytes())

    new = tmp_path / "new"
    samehand("restore", tmp_path / "newer.gz", "--state", new)
    assert (
        "4 accounts forgotten" in samehand("restore", tmp_path / "older.gz", "--state", new).output
    )
    with serving(new) as service:
        assert service.ledger.author_of == {
            "watched-0": "watched-0",
            "background-1": "background-1",
        }
        assert not service.ledger.verdicts
        assert not service.ledger.samples.keys() & set(gone)
    assert not any(word in on_disk(new) for word in (b"watched-1", b"watched-2", b"passer-1-"))


def test_a_restore_adds_what_is_missing_and_undoes_nothing(samehand, state, saved):
    deleted = invented.Writer(1).posts("watched-1", 60)[-1]
    with serving(state) as service:
        service.write(put(entry("watched-0", reason="renewed")), remove(WatchEntry, "watched-1"))
        service.submit([Delete(deleted.id, deleted.account)])
    assert "1 watched author," in samehand("restore", saved, "--state", state).output
    assert "0 watched authors" in samehand("restore", saved, "--state", state).output
    with serving(state) as service:
        assert service.ledger.entries["watched-0"].reason == "renewed"
        assert len(service.ledger.posts_of("watched-1")) == 59
        assert [event.action for event in service.audit()].count("backup") == 1


def test_a_restore_counts_only_the_posts_that_were_missing(samehand, saved, tmp_path):
    first, second = (samehand("restore", saved, "--state", tmp_path / "new") for _ in range(2))
    posts = sum(len(one.posts) for one in read(saved).entries if isinstance(one, Sample))
    assert f"and {posts:,} posts" in first.output
    assert "and 0 posts" in second.output


def test_an_account_that_its_owner_has_deleted_since_does_not_return(samehand, state, saved):
    with serving(state) as service:
        service.write(remove(WatchEntry, "watched-1"))
        service.submit([Erase("watched-1")])
        until(service.notices)
    samehand("restore", saved, "--state", state)
    with serving(state) as service:
        assert not service.ledger.posts_of("watched-1")
        assert len(service.ledger.posts_of("watched-0")) == 60


def test_a_sampled_account_that_its_owner_has_deleted_does_not_return(samehand, state, saved):
    with serving(state) as service:
        assert "background-7" in service.ledger.samples
        service.submit([Erase("background-7")])
        until(lambda: "background-7" not in service.ledger.samples)
    assert "80 unwatched" in samehand("restore", saved, "--state", state).output
    with closing(State(state)) as stored:
        assert not stored.rows("background-7")
        assert stored.rows("background-8")


def test_a_restore_that_is_cut_short_can_be_run_again(samehand, saved, tmp_path, monkeypatch):
    async def fail(backend, samples):
        raise UserError("cut short")

    with monkeypatch.context() as patch:
        patch.setattr(restoring, "_replay", fail)
        samehand("restore", saved, "--state", tmp_path / "new", status=1)
    samehand("restore", saved, "--state", tmp_path / "new")
    with closing(State(tmp_path / "new")) as new:
        assert new.rows("background-7")


def test_a_backup_past_retention_restores_only_the_watched(samehand, saved, tmp_path):
    backup = read(saved)
    header = replace(backup.header, time=datetime(2020, 1, 1, tzinfo=UTC))
    saved.write_bytes(b"".join(archive.pack(replace(backup, header=header))))
    assert "80 unwatched" in samehand("restore", saved, "--state", tmp_path / "new").output
    with closing(State(tmp_path / "new")) as new:
        assert [name for some in new.accounts() for name in some] == invented.watchlist()


def test_a_backup_leaves_out_epochs_and_format_1_is_restored(samehand, state, tmp_path):
    with closing(State(state)) as stored:
        stored.record([put(Epoch(name="an epoch", data=b"hashes"))])
        stored.commit()
    samehand("backup", path := tmp_path / "saved.gz", "--state", state)
    backup = read(path)
    assert backup.header.samehand_backup == 2
    assert not any(isinstance(one, Epoch) for one in backup.entries)
    older = replace(backup, header=replace(backup.header, samehand_backup=1))
    path.write_bytes(b"".join(archive.pack(older)))
    assert "3 watched authors" in samehand("restore", path, "--state", tmp_path / "new").output


def test_a_key_that_the_operator_holds_is_left_out_and_asked_for(samehand, state, tmp_path):
    held = {"SAMEHAND_ERASURE_KEY": KEY}
    samehand("backup", tmp_path / "saved.gz", "--state", state, env=held)
    assert not read(tmp_path / "saved.gz").header.key
    restore = ["restore", tmp_path / "saved.gz", "--state", tmp_path / "new"]
    assert "set the erasure_key" in samehand(*restore, status=1).output
    other = {"SAMEHAND_ERASURE_KEY": "cd" * 32}
    assert "this is not the erasure_key" in samehand(*restore, env=other, status=1).output
    assert "3 watched authors" in samehand(*restore, env=held).output


def test_another_deployments_backup_is_refused(samehand, saved, tmp_path, kafka):
    for table in ({}, kafka):
        settings = settings_file(tmp_path, table, state=str(tmp_path / "other"))
        with client(load(settings)) as other:
            forget(other, "watched-0")
        refusal = samehand("restore", saved, "--settings", settings, status=1)
        assert "another deployment" in refusal.output


def test_a_running_service_is_backed_up_and_examined_but_not_restored(samehand, state, tmp_path):
    feed = invented.write_posts(tmp_path / "feed.jsonl", [])
    with Process(tmp_path, "run", "--state", state, "--source", feed) as run:
        until(lambda: run.ready().events("reading") and run.metric("samehand_source_connected"))
        samehand("backup", tmp_path / "live.gz", "--state", state)
        assert (
            "in use" in samehand("restore", tmp_path / "live.gz", "--state", state, status=1).output
        )
        report = samehand("doctor", "--state", state).output
        assert "the service is running" in report
        assert "feed.jsonl: being read" in report
        added = f'[[sources]]\ntype = "file"\npath = "{tmp_path}/added.jsonl"'
        invented.write_posts(tmp_path / "added.jsonl", invented.feed(strangers=0))
        settings = settings_file(tmp_path, {}, added, state=str(state))
        assert "nothing reads file:" in samehand("doctor", "--settings", settings, status=1).output
    backup = read(tmp_path / "live.gz")
    assert sum(isinstance(one, WatchEntry) for one in backup.entries) == 3
    assert ("admin", "backup") in [(event.actor, event.action) for event in backup.events]
    samehand("backup", tmp_path / "after-a-crash.gz", "--state", state)


def _lines(change):
    return lambda data: gzip.compress(b"".join(change(gzip.decompress(data).splitlines(True))))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-20], "damaged"),
        (lambda data: data[:-6] + bytes([data[-6] ^ 1]) + data[-5:], "CRC"),
        (lambda data: b"", "not a samehand backup"),
        (lambda data: b"id,account\n", "Not a gzipped file"),
        (_lines(lambda lines: lines[:-1]), "what its header counts"),
        (_lines(lambda lines: [b'{"samehand_backup":3}\n']), "has format 3"),
        (_lines(lambda lines: [b" " * (17 << 20)]), "over 16 MiB"),
    ],
)
def test_a_damaged_backup_restores_nothing(samehand, saved, tmp_path, spoil, cause):
    saved.write_bytes(spoil(saved.read_bytes()))
    assert cause in samehand("restore", saved, "--state", tmp_path / "new", status=1).output
    assert not (tmp_path / "new").exists()


def test_a_restore_meant_for_a_remote_service_does_not_land_here(samehand, saved, tmp_path):
    remote = {"SAMEHAND_URL": "https://samehand.example.org"}
    refusal = samehand("restore", saved, "--state", tmp_path / "new", env=remote, status=1)
    assert "give --broker" in refusal.output
    assert not (tmp_path / "new").exists()


def test_a_backup_replaces_no_file_and_invents_no_state(samehand, state, saved, tmp_path):
    assert "already there" in samehand("backup", saved, "--state", state, status=1).output
    refusal = samehand("backup", tmp_path / "b.gz", "--state", tmp_path / "typo", status=1)
    assert "no state" in refusal.output
    assert {path.name for path in tmp_path.iterdir()} == {"state", "saved.gz"}
