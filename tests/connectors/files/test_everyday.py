"""Small invented files, shaped as real tools write them."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from samehand.models.errors import UserError
from tests.reading import read

FOLDER = Path(__file__).parent / "everyday"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
PRIVATE = ("messenger.json", "meta-messages-only.json", "whatsapp.txt")


def visible(text):
    return "".join(c for c in text if c.isprintable() or c == "\n")


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - PRIVATE))
def test_a_file_gives_its_posts(name):
    chunk = read(FOLDER / name)
    assert [(post.account, int(post.time), visible(post.text)) for post in chunk.records] == [
        (account, datetime.fromisoformat(time).timestamp(), text)
        for account, time, text in EXPECTED[name]["posts"]
    ]
    assert len({(post.account, post.id) for post in chunk.records}) == len(chunk.records)
    assert not any(skipped.faulty for skipped in chunk.skipped)


@pytest.mark.parametrize("name", PRIVATE)
def test_a_private_messenger_is_refused_by_name(name):
    with pytest.raises(UserError, match=EXPECTED[name]["or_refused_naming"]) as caught:
        read(FOLDER / name)
    assert "--field" not in str(caught.value)
