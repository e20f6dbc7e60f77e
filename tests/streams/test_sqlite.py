import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from samehand.models.errors import UserError
from samehand.streams.backends.event_log import EventLog
from samehand.streams.sqlite import Schema, connect, value
from samehand.streams.state.store import HEAD, Row, State

FIRST = Schema(["CREATE TABLE notes (text)"], if_lost="the notes are then lost")
SECOND = replace(FIRST, migrations=[*FIRST.migrations, "ALTER TABLE notes ADD seen DEFAULT 7"])


@pytest.fixture
def path(tmp_path):
    with closing(connect(tmp_path / "notes.db", FIRST)) as db, db:
        db.executemany("INSERT INTO notes VALUES (?)", [("kept" * 100,)] * 100)
    return tmp_path / "notes.db"


def test_an_older_file_is_migrated_once(path):
    for _ in range(2):
        with closing(connect(path, SECOND)) as db:
            assert value(db, "SELECT sum(seen) FROM notes") == 700
    with pytest.raises(UserError, match=r"has format 2, .* upgrade samehand"):
        connect(path, FIRST)


def test_a_migration_that_fails_changes_nothing(path):
    broken = replace(FIRST, migrations=[*FIRST.migrations, "DELETE FROM notes; SELECT nonsense"])
    with pytest.raises(UserError, match="nonsense"):
        connect(path, broken)
    with closing(connect(path, FIRST)) as db:
        assert value(db, "SELECT count(*) FROM notes") == 100


@pytest.mark.parametrize("size", [None, 0, 1, 100, 4096, 10_000, -4096, -1])
def test_a_missing_or_shortened_file_is_refused_until_the_remedy_is_followed(path, size):
    if size is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:size])
    for _ in range(2):
        with pytest.raises(UserError, match=r"(missing|cut).*notes are then lost") as refusal:
            connect(path, FIRST)
    path.unlink(missing_ok=True)
    Path(re.search("create the empty file (.*):", str(refusal.value))[1]).touch()
    with closing(connect(path, FIRST)) as db:
        assert value(db, "SELECT count(*) FROM notes") == 0


@pytest.mark.parametrize("sibling", ["model.npz", "logs.sqlite"])
def test_a_state_from_before_markers_is_missed_by_its_siblings(tmp_path, sibling):
    (tmp_path / sibling).write_text("kept")
    with pytest.raises(UserError, match=r"state\.sqlite: it is missing"):
        State(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [sibling]


@pytest.mark.parametrize("step", ["_configure", "_migrate"])
def test_a_crash_during_creation_does_not_block_the_next_start(tmp_path, step):
    script = f"""if True:
        import os, pathlib
        from samehand.streams import sqlite
        sqlite.{step} = lambda *_: os.kill(os.getpid(), 9)
        sqlite.connect(pathlib.Path("notes.db"), sqlite.Schema([], ""))"""
    crashed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    assert crashed.returncode == -signal.SIGKILL
    with closing(connect(tmp_path / "notes.db", FIRST)) as db:
        assert value(db, "SELECT count(*) FROM notes") == 0


def test_a_read_only_folder_is_named(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    path.parent.chmod(0o555)
    is_root = os.getuid() == 0  # who may write anywhere
    if is_root:
        os.setresuid(65534, 65534, 0)
    try:
        with pytest.raises(UserError, match=r"read-only.*--state"):
            connect(Path(path.name), FIRST)
    finally:
        if is_root:
            os.setresuid(0, 0, 0)
        path.parent.chmod(0o700)


def test_an_unversioned_event_log_keeps_what_its_write_ahead_log_held(tmp_path):
    (tmp_path / "crashed").mkdir()
    with closing(sqlite3.connect(tmp_path / "logs.sqlite")) as old:
        old.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE audit (position INTEGER PRIMARY KEY, body);"
            "INSERT INTO audit VALUES (1, '{}')"
        )
        for name in ("logs.sqlite", "logs.sqlite-wal"):
            (tmp_path / "crashed" / name).write_bytes((tmp_path / name).read_bytes())
    with closing(EventLog(tmp_path / "crashed")) as log:
        assert log.has_audit
        assert not (tmp_path / "crashed/logs.sqlite-wal").exists()


def test_an_event_log_is_missed_only_beside_a_console_from_before_markers(tmp_path):
    connect(tmp_path / "console/alerts.db", FIRST).close()  # as a console on Kafka leaves it
    EventLog(tmp_path).close()
    for name in ("logs.sqlite", ".logs.sqlite.made", "console/.alerts.db.made"):
        (tmp_path / name).unlink()
    with pytest.raises(UserError, match=r"logs\.sqlite: it is missing"):
        EventLog(tmp_path)


def test_no_scrap_of_an_erased_account_stays_in_the_state(tmp_path):
    rng, names = random.Random(1), [f"<account-{n}>" for n in range(6000)]
    with closing(State(tmp_path)) as state:
        for _ in range(10):
            some = rng.sample(names, 3000)
            state.write([Row(name, HEAD, name.encode() * rng.randint(1, 99)) for name in some])
        state.write([Row(name, HEAD) for name in names[::2]])

        def scraps():
            state.commit()
            found = re.findall(rb"<account-\d+>", (tmp_path / "state.sqlite").read_bytes())
            return set(map(bytes.decode, found)).intersection(names[::2])

        assert scraps()
        state.compact_at_commit()
        assert not scraps()
