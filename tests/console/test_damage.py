import asyncio
import sqlite3
from contextlib import closing

import pytest

from samehand.models.errors import UserError
from samehand.streams.backends.event_log import EventLog
from tests.console.running import alert, running


def damage_record(path, table):
    path.write_bytes(path.read_bytes().replace(b'{"type":"alert"', b'{"type":"\xfflert"'))


def damage_page(path, table):
    with closing(sqlite3.connect(path)) as db:
        query = """SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size
            WHERE name = ?"""
        (start,) = db.execute(query, (table,)).fetchone()
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff")


@pytest.mark.parametrize("damage", [damage_record, damage_page])
def test_damage_inside_the_event_log_is_named_with_its_remedy(tmp_path, damage):
    with closing(EventLog(tmp_path)) as log:
        log.add_notices([alert()])
    damage(tmp_path / "logs.sqlite", "notices")
    remedy = r"logs\.sqlite: .*damaged.*restore"
    with closing(EventLog(tmp_path)) as log, pytest.raises(UserError, match=remedy):
        asyncio.run(anext(log.notices(0)))


@pytest.mark.parametrize("damage", [damage_record, damage_page])
def test_damage_inside_the_consoles_file_is_named_with_its_remedy(tmp_path, damage):
    with running(tmp_path) as console:
        console.publish(alert())
    damage(tmp_path / "console/alerts.db", "evidence")
    with running(tmp_path) as console:
        assert console.request("GET", f"/api/alerts/{alert().id}").status_code == 500
        said = console.run("alerts", "show", alert().id, code=1).stderr
    assert ("alerts.db" in said, "rebuilt from the logs" in said) == (True, True)
