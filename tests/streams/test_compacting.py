import asyncio
import random
import re
import shutil
from contextlib import closing

import pytest

from samehand.models.ledger_view import LedgerView
from samehand.models.schema.audit import AuditEvent
from samehand.streams.backends.event_log import EventLog
from samehand.streams.compacting import compact_online
from samehand.streams.sqlite import Database, Schema
from tests.disk import on_disk, paused_vacuum

SCHEMA = Schema(
    ["CREATE TABLE words (n INTEGER PRIMARY KEY, text TEXT); CREATE INDEX sorted ON words (text)"],
    if_lost="",
    page_size=1024,
)


def write(db, rng, numbers):
    """Rows that grow and shrink make SQLite repack its pages. Some are long enough to overflow."""
    with db.atomically():
        rows = [(n, f"<<{n}>>" * rng.choice([1, 3, 10, 20, 40, 150])) for n in numbers]
        db.sql.executemany("REPLACE INTO words VALUES (?, ?)", rows)
    return dict(rows)


@pytest.fixture
def db(tmp_path):
    with closing(Database(tmp_path / "file", SCHEMA)) as opened:
        yield opened


def test_scraps_go_and_rows_stay_and_later_writes_bring_none_back(db, tmp_path):
    def numbers():
        return set(map(int, re.findall(rb"<<(\d+)>>", on_disk(tmp_path))))

    rng = random.Random(5)
    rows = write(db, rng, [rng.randrange(2000) for _ in range(6000)])
    kept = {n: text for n, text in rows.items() if n % 3}
    with db.atomically():
        db.sql.execute("DELETE FROM words WHERE n % 3 = 0")
    assert numbers() - kept.keys()
    assert asyncio.run(compact_online(db))
    kept.update(write(db, rng, rng.sample(sorted(kept), 300)))
    assert numbers() == kept.keys()
    assert db.value("PRAGMA journal_mode") == "truncate"
    assert db.value("PRAGMA integrity_check") == "ok"
    assert dict(db.sql.execute("SELECT * FROM words")) == kept


def test_a_failure_is_reported_and_leaves_no_write_ahead_log(db, monkeypatch):
    monkeypatch.setattr("samehand.streams.compacting._REWRITE", "VACUUM missing")
    assert not asyncio.run(compact_online(db))
    assert db.value("PRAGMA journal_mode") == "truncate"


@pytest.mark.parametrize("ending", ["finished", "stopped", "crashed"])
def test_the_log_is_read_and_audited_while_it_is_rewritten(tmp_path, ending):
    async def audited(log):
        return (await anext(log.events(0))).items

    async def rewrite(log):
        log.add_events(events[:1])
        await log.forget(LedgerView(b"key"), {})
        with paused_vacuum() as paused:
            rewriting = asyncio.create_task(log.compact())
            assert await asyncio.to_thread(paused.wait, 60)
            log.add_events(events[1:])
            assert await audited(log) == events[:1]
            shutil.copytree(tmp_path / "live", tmp_path / "crashed")
        if ending == "stopped":
            rewriting.cancel()
        await asyncio.wait([rewriting])
        assert await audited(log) == events

    events = [AuditEvent(actor=name, action="view") for name in ("ana", "bo", "cy")]
    with closing(EventLog(tmp_path / "live")) as log:
        asyncio.run(rewrite(log))
    folder = tmp_path / ("crashed" if ending == "crashed" else "live")
    with closing(EventLog(folder)) as log:
        assert asyncio.run(audited(log)) == events
    assert {one.name for one in folder.glob("[!.]*") if one.stat().st_size} == {"logs.sqlite"}
