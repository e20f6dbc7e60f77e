"""An account comes back whole from its stored head, in today's format and in the first."""

import sqlite3

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samehand.models.records import Post
from samehand.streams.state.account import Account
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.alert_state import AlertState
from samehand.streams.state.details import Details, LastAlert, PageRef, PostPage, TombstonePage
from samehand.streams.state.format_1 import decode_row
from samehand.streams.state.packed_posts import pack, unpack
from samehand.streams.state.ragged import Ragged
from samehand.streams.state.store import HEAD, Row, State
from samehand.streams.state.table import AccountTable

counts, times, data = st.integers(0, 2**32 - 1), st.floats(0, 4e9), st.binary(max_size=80)
fields = st.fixed_dictionaries(
    {
        **dict.fromkeys(["opened", "count", "tested", "candidate_of"], counts),
        **dict.fromkeys(["first_seen", "latest_newest"], times),
        **dict.fromkeys(["quotable", "scored"], st.booleans()),
        **dict.fromkeys(["latest_packed", "dedup_keys", "tombstones"], data),
        "latest_size": st.integers(0, 19),
    }
)


@given(st.lists(st.tuples(fields, st.text(max_size=3)), min_size=1, max_size=5))
def test_heads_decode_to_what_was_encoded(accounts):
    table, copy = AccountTable(), AccountTable()
    rows = table.add(names := [*map(str, range(len(accounts)))])
    for row, (values, handle) in enumerate(accounts):
        for name, value in values.items():
            setattr(Account(table, row), name, value)
        if handle:
            table.details(row).handle = handle
    copy.add(names)
    copy.decode(rows[::-1], table.encode(rows)[::-1])
    for row, (values, handle) in enumerate(accounts):
        account = Account(copy, row)
        assert {name: getattr(account, name) for name in values} == values
        assert account.details.handle == handle


@given(st.lists(st.tuples(st.booleans(), st.dictionaries(st.integers(0, 3), data)), max_size=12))
def test_a_ragged_array_holds_what_a_list_of_bytes_would(steps):
    ragged, expected = Ragged(0), [b""] * 4
    ragged.resize(4)
    for replaces, parts in steps:
        sizes = np.array([*map(len, parts.values())], np.intp)
        source = np.frombuffer(bytearray().join(parts.values()), np.uint8)
        for cell, part in parts.items():
            expected[cell] = part if replaces else expected[cell] + part
            if replaces:
                ragged[cell] = part
        if not replaces:
            ragged.extend(np.array([*parts], np.intp), source, sizes.cumsum() - sizes, sizes)
    assert expected == [ragged[at] for at in range(4)]


strings = st.text(max_size=3) | st.sampled_from([31, 32, 255, 256, 65_536]).map("x".__mul__)
optional = dict.fromkeys(["thread", "url", "handle", "cid"], strings)
optional |= dict.fromkeys(["history", "indexed"], st.booleans())
post_fields = st.fixed_dictionaries(
    {"id": strings, "time": times | st.integers(-200, 2**40), "text": strings}, optional=optional
)


@given(strings, st.lists(post_fields, max_size=17))
def test_packed_posts_come_back_whole_without_holding_their_account(account, posts):
    posts = [Post(account=f"<the account>{account}", **fields) for fields in posts]
    assert unpack(packed := pack(posts), len(posts), f"<the account>{account}") == posts
    assert b"<the account>" not in packed


def test_a_post_with_a_list_for_a_field_is_refused():
    with pytest.raises(TypeError, match="neither a string"):
        pack([Post("1", "a", 0.0, "text", thread=[0, 0])])


@pytest.mark.parametrize(
    "damage", [lambda h: h[:-1], lambda h: h + b"x", lambda h: b"", lambda h: b"?" + h[1:]]
)
def test_a_damaged_head_is_refused(damage):
    table = AccountTable()
    (head,) = table.encode(table.add(["a"]))
    with pytest.raises(sqlite3.DatabaseError, match="damaged"):
        table.decode(table.add(["b", "c"]), [head, damage(head)])


def test_every_field_of_a_format_1_head_survives_being_written_again():
    latest = PostPage.of([Post("7", "a", 5.0, "text", indexed=True)])
    pages, filed = [PageRef(0, 20, 4.0)], [TombstonePage(-2, 1.0, 2.0)]
    raised, keys = {"id": LastAlert(2, 0.5)}, bytes(range(24)) * 21
    old = ["a", 9, 1.5, 30, 24, latest, pages, keys, b"12345678", [2.0, 3.0], filed, False]
    old += ["a model", raised, {"watched": 3}, True, ["5"]]
    state = State(None)
    state.write([Row("a", HEAD, msgspec.msgpack.encode(old))])
    first = Accounts(state)
    first.touch(first.get("a"))
    first.flush()
    account = Accounts(state).get("a")
    assert (account.opened, account.first_seen, account.count, account.tested) == (9, 1.5, 30, 24)
    assert (account.latest, account.dedup_keys, account.tombstones) == (latest, keys, b"12345678")
    assert (bool(account.candidate_of), account.quotable) == (True, True)
    details = Details(pages, ("7",), (2.0, 3.0), filed, raised, {"watched": 3}, ["5"])
    assert account.details == details
    assert state.owners("7") == state.owners("5") == ["a"]


def test_reading_an_account_adds_nothing_to_it():
    accounts = Accounts(State(None))
    account, alerts = accounts.open("a", 0), AlertState(accounts)
    before = accounts.table.bytes_used
    read = account.newest, accounts.kept_posts(account), accounts.evidence(account, 1)
    assert (*read, alerts.last("a", "id"), alerts.has_copied("a", "b")) == (0, [], [], None, False)
    assert accounts.table.bytes_used == before


@pytest.mark.parametrize("ranked", [True, False])
def test_a_format_1_changelog_row_keeps_its_last_field(ranked):
    row = Row("a", HEAD, b"head", ["7"], 5, judged_by="a model")
    old = msgspec.msgpack.encode(["a", HEAD, b"head", ["7"], 5, ranked, "a model"])
    assert decode_row(old) == decode_row(msgspec.msgpack.encode(row)) == row
