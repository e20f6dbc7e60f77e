import sqlite3
import stat
from contextlib import closing

import pytest

from samehand.models.errors import UserError
from samehand.streams.state import store
from samehand.streams.state.store import HEAD, Row, State
from tests import invented


def test_only_what_was_committed_survives(tmp_path):
    state = State(tmp_path)
    state.write([Row("a", HEAD, b"kept")])
    state.set("position", 1)
    state.commit()
    state.write([Row("a", HEAD, b"lost"), Row("b", HEAD, b"lost")])
    state.set("position", 2)
    state.close()

    state = State(tmp_path)
    assert (state.read("a", HEAD), state.read("b", HEAD)) == (b"kept", None)
    assert state.get("position") == 1


def test_a_folder_in_use_is_refused(tmp_path):
    first = State(tmp_path)
    with pytest.raises(UserError, match="in use by another"):
        State(tmp_path)
    first.close()
    State(tmp_path).close()


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    State(tmp_path).close()
    db = sqlite3.connect(tmp_path / "state.sqlite")
    db.execute("PRAGMA user_version = 99")
    db.close()
    before = (tmp_path / "state.sqlite").read_bytes()
    with pytest.raises(UserError, match="upgrade samehand"):
        State(tmp_path)
    assert (tmp_path / "state.sqlite").read_bytes() == before


def test_a_file_that_is_no_state_is_named(tmp_path):
    (tmp_path / "state.sqlite").write_text("not a database, though long enough to be one" * 99)
    with pytest.raises(UserError, match="it is damaged"):
        State(tmp_path)


def test_others_cannot_read_it(tmp_path):
    state = State(tmp_path / "new")
    state.set("key", 1)
    state.commit()
    paths = [tmp_path / "new", *(tmp_path / "new").iterdir()]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {0}


def test_accounts_come_in_steps_that_allow_writes_between():
    state = State(None)
    names = [f"account-{n:04}" for n in range(700)]
    state.write([Row(name, HEAD, b"x") for name in names])
    seen = []
    for some in state.accounts():
        seen += some
        state.write([Row(name, HEAD) for name in some])
    assert seen == names
    assert list(state.accounts()) == []


def test_a_large_state_compresses_its_rows_and_keeps_no_text_in_its_dictionary(
    tmp_path, monkeypatch
):
    texts = [post.text.encode() for post in invented.feed()]
    rows = [Row(f"a{n}", n % 3 - 2, b"secret words " + text, []) for n, text in enumerate(texts)]
    early, late = rows[:400], rows[400:]
    with closing(State(tmp_path)) as state:
        state.write(early)
        monkeypatch.setattr(store, "_COMPRESSED_FROM", 0)
        state.write(late)
        state.commit()
    with closing(State(tmp_path)) as state:
        assert [row for one in rows for row in state.rows(one.account)] == rows
        assert [state.read(row.account, row.page) for row in rows] == [row.data for row in rows]
        heads = {row.account: row.data for row in rows if row.page == HEAD}
        assert state.heads([*heads]) == heads
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as db:
        stored = dict(db.execute("SELECT account, length(data) FROM heads"))
        assert b"secret" not in db.execute("SELECT data FROM dictionary").fetchone()[0]
    late = [row for row in late if row.page == HEAD]
    assert sum(stored[row.account] for row in late) < 0.9 * sum(len(row.data) for row in late)
