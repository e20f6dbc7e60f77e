import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samehand.connectors.files import read_watchlist
from samehand.models.errors import UserError

NAMES = ["heron9", "zoë_k", "12345"]


def read(content):
    return read_watchlist(io.BytesIO(content.encode() if isinstance(content, str) else content))


@pytest.mark.parametrize(
    "saved",
    [
        "heron9\nzoë_k\n12345",
        "\ufeffheron9 \r\n\r\n\tzoë_k\xa0\r\n12345\r\nheron9\r\n",
        "heron9\nzoë_k\n12345".encode("utf-16"),
        "# spam ring\n@heron9  # banned in May\n@zoë_k\n12345.0\n",
        "- heron9\n- zoë_k\n- 12345\n",
        'Account\n"heron9"\n"zoë_k",\n12345;;\n',
        "Banned in May\n\nUser name:\nheron9\nzoë_k\n12345\n",
        'Our list;\nReason;Screen Name\n"spam\nand more";heron9\nsee # 4;@zoë_k\n;12345\n;\n',
        "Banned accounts\nheron9\nzoë_k\n\nList of spam users (May),,\n12345\n",
        "Banned account\nheron9\nFrom the forum:\nzoë_k\n12345\n",
        ",account\n0,heron9\n1,zoë_k\n2,12345\n",
    ],
)
def test_a_watchlist_as_people_save_it(saved):
    assert read(saved) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["nick", "user"],
        ["heron9", "account"],
        ["user_", "Moss Pike", "pike#1234", "007", "2.0", "[away]"],
        ["@heron:chat.example", "did:plc:abc", "heron@social.example"],
    ],
)
def test_real_names_are_left_alone(names):
    assert read("\n".join(names)) == names


def test_names_that_need_protecting():
    assert read('@user\n"Pike, Moss"\n"#1fan"') == ["user", "Pike, Moss", "#1fan"]
    assert read('"Power Users"\n@Two Accounts') == ["Power Users", "Two Accounts"]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("heron9\nzoë_k,spam\n", "input:2: .* one account or several"),
        ("heron9\nzoë_k".encode("cp1252"), "input:2 is not UTF-8"),
        ("@heron9 and @zoë_k\n", "input:1: .* one account or several"),
        ("1.2E+18", "lost digits"),
        ('["heron9"]', "looks like JSON"),
        ('account,note\na,"open\nb,x', "input:2: a quotation mark"),
        ("x" * 1001, "not an account's name"),
        ("x\n" * 5_000_000, "over 8 MiB"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_what_is_unclear_is_named(saved, message):
    with pytest.raises(UserError, match=message):
        read(saved)


@given(st.lists(st.from_regex(r"\w[\w.@:-]{0,9}_\d", fullmatch=True), unique=True))
def test_any_plain_list_is_read_as_written(names):
    assert read("\r\n".join(names)) == names
