import asyncio
import random
import re
import time
from contextlib import closing

import pytest

from samehand.streams import scrubbing, stepwise
from samehand.streams.sqlite import Database, Schema

TABLES = """
CREATE TABLE words (n INTEGER PRIMARY KEY, text TEXT); CREATE INDEX sorted ON words (text)
"""


def write(db, rng, numbers):
    """Rows that grow and shrink make SQLite repack its pages. Some are long enough to overflow."""
    with db.atomically():
        rows = [(n, f"<<{n}>>" * rng.choice([1, 3, 10, 20, 40, 150])) for n in numbers]
        db.sql.executemany("REPLACE INTO words VALUES (?, ?)", rows)
    return dict(rows)


@pytest.mark.parametrize(("page_size", "seed"), [(1024, 5), (4096, 11)])
def test_scraps_go_and_rows_stay_though_the_file_is_written(tmp_path, monkeypatch, page_size, seed):
    def on_disk():
        return set(map(int, re.findall(rb"<<(\d+)>>", (tmp_path / "file").read_bytes())))

    monkeypatch.setattr(scrubbing, "_BYTES_AT_ONCE", 1 << 17)
    rng = random.Random(seed)
    with closing(Database(tmp_path / "file", Schema([TABLES], "", page_size=page_size))) as db:
        rows = write(db, rng, [rng.randrange(2000) for _ in range(6000)])
        kept = {n: text for n, text in rows.items() if n % 3}
        with db.atomically():
            db.sql.execute("DELETE FROM words WHERE n % 3 = 0")
        assert on_disk() - kept.keys()
        for step, _ in enumerate(scrubbing.scrub(db.sql)):
            if step == 6:  # with these seeds, it moves a scrap to a page that has been scrubbed
                kept.update(write(db, rng, rng.sample(sorted(kept), 300)))
        kept.update(write(db, rng, sorted(kept)[:100]))
        assert on_disk() == kept.keys()
        assert db.value("PRAGMA integrity_check") == "ok"
        assert dict(db.sql.execute("SELECT * FROM words")) == kept


@pytest.mark.parametrize(("alone", "expected"), [(False, "1rw2"), (True, "1r2w")])
def test_readers_come_between_steps_and_writers_too_unless_it_runs_alone(tmp_path, alone, expected):
    def work(*steps):
        for step in steps:
            order.append(step)
            time.sleep(stepwise._STEP_SECONDS * 1.5)
            yield

    async def together():
        await asyncio.gather(
            stepwise.run_steps(db, work("1", "2"), alone=alone),
            read(),
            stepwise.run_steps(db, work("w")),
        )

    async def read():
        await asyncio.wrap_future(db.thread.submit(order.append, "r"))

    order = []
    with closing(Database(tmp_path / "file", Schema([TABLES], ""))) as db:
        asyncio.run(together())
    assert "".join(order) == expected
