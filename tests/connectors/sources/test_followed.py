import gzip
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samehand.connectors.formats.common import MAX_RECORD_BYTES
from samehand.connectors.sources.tail import FileTail, Place
from samehand.models.errors import UserError
from tests.servers import bluesky
from tests.servers.reading import Reader


@pytest.fixture
def path(tmp_path):
    return tmp_path / "posts.jsonl"


def lines(texts):
    posts = ({"id": t, "account": "wren", "time": 1.7e9, "text": t} for t in texts)
    return "".join(json.dumps(post, ensure_ascii=False) + "\n" for post in posts).encode()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def follow(path, position=None, **more):
    return Reader({"type": "file", "path": str(path), **more}, position)


def read(path, count, position=None):
    with follow(path, position) as reader:
        reader.take(count)
        reader.idle(0.06)
    return reader


def rotate(path, suffix, age):
    old = path.rename(f"{path}{suffix}")
    os.utime(old, (1.7e9 - age,) * 2)
    return old


def test_waits_for_the_file_and_for_the_rest_of_a_line(path):
    line = lines("é")
    middle = line.rindex("é".encode()) + 1
    with follow(path) as reader:
        reader.until(lambda: "waiting for it" in reader.status.warning)
        append(path, b"\xef\xbb\xbf" + lines("a").replace(b"\n", b"\r\n") + line[:middle])
        reader.take(1)
        reader.idle(0.1)
        append(path, line[middle:])
        reader.take(2)
        assert (reader.status.connected, reader.status.warning) == (True, "")
    assert (reader.texts, reader.skipped) == (["a", "é"], [])


def test_a_whole_last_line_needs_no_line_end_and_is_read_once(path):
    append(path, lines("ab").rstrip())
    before = read(path, 2)
    append(path, b"\n" + b"oops\n" + lines("c"))
    after = read(path, 1, before.position)
    assert before.texts + after.texts == list("abc")
    assert [skipped.where for skipped in after.skipped] == [f"{path}:3"]


def test_rotation_loses_no_line_that_the_writer_adds_to_the_old_file(path):
    append(path, lines("a"))
    with follow(path) as reader:
        reader.take(1)
        old = path.rename(path.with_name("any other name"))
        path.touch()
        reader.idle(0.1)
        append(old, lines("b") + b'{"cut')
        append(path, lines("c"))
        reader.take(3)
        assert reader.status.warning == ""
    assert reader.texts == list("abc")
    assert [skipped.reason for skipped in reader.skipped] == ["malformed JSON"]


@pytest.mark.parametrize("how", ["deleted", "moved", "folder moved"])
def test_a_file_that_goes_away_is_not_connected_until_it_is_back(tmp_path, how):
    path = tmp_path / "logs" / "posts.jsonl"
    path.parent.mkdir()
    append(path, lines("a"))
    with follow(path) as reader:
        reader.take(1)
        if how == "deleted":
            path.unlink()
        else:
            (path if how == "moved" else path.parent).rename(tmp_path / "elsewhere")
        reader.until(lambda: not reader.status.connected and reader.status.warning)
        assert "posts.jsonl was deleted or moved" in reader.status.warning
        path.parent.mkdir(exist_ok=True)
        append(path, lines("b"))
        reader.take(2)
        assert (reader.status.connected, reader.status.warning) == (True, "")


def test_resumes_through_rotations_made_while_it_was_stopped(path):
    append(path, lines("x"))
    rotate(path, ".3", age=30)
    append(path, lines("a"))
    position = read(path, 1).position
    append(path, lines("b"))
    rotate(path, ".2", age=20)
    append(path, lines("c"))
    rotate(path, "-20270101", age=10)
    append(path, lines("d"))
    assert read(path, 3, position).texts == list("bcd")


def test_copy_and_truncate_loses_nothing(path):
    append(path, lines("a"))
    with follow(path) as reader:
        reader.take(1)
        append(path, lines("b"))
        shutil.copy(path, f"{path}.1")
        path.write_bytes(lines("cde"))
        reader.take(5)
    assert reader.texts == list("abcde")


@pytest.mark.parametrize("then", ["c", "cdef"])
def test_truncation_starts_again_even_if_the_file_has_regrown(path, then):
    append(path, lines("ab"))
    with follow(path) as reader:
        reader.take(2)
        path.write_bytes(lines(then))
        reader.take(2 + len(then))
        assert "truncated" in reader.status.warning
    assert reader.texts == list("ab" + then)


def test_truncation_under_a_writer_that_does_not_append_loses_no_new_line(path):
    with path.open("wb", buffering=0) as writer, follow(path) as reader:
        writer.write(lines("a"))
        reader.take(1)
        os.truncate(path, 0)
        writer.write(lines("b"))
        reader.take(2)
    assert reader.texts == ["a", "b"]


def test_a_file_saved_anew_with_more_lines_is_not_read_twice(path):
    append(path, lines("a"))
    with follow(path) as reader:
        reader.take(1)
        path.with_name("draft").write_bytes(lines("ab"))
        path.with_name("draft").replace(path)
        reader.take(2)
    assert reader.texts == ["a", "b"]


def test_a_line_past_the_limit_is_skipped_once(path):
    append(path, lines("a") + lines(["x" * MAX_RECORD_BYTES]) + lines("b"))
    reader = read(path, 2)
    assert [(s.reason, s.where) for s in reader.skipped] == [("record too long", f"{path}:2")]


def test_formats_and_fields_are_the_file_readers(path):
    append(path, json.dumps(bluesky.post("did:plc:inventedwren", "dumped")).encode())
    assert read(path, 1).texts == ["dumped"]
    path.write_text('{"user": "wren", "body": {"words": "mapped"}}\n')
    with follow(path, fields={"text": "body.words"}) as reader:
        reader.take(1)
    assert reader.texts == ["mapped"]


@pytest.mark.parametrize(
    "content", [b"account,text\nwren,a\n", gzip.compress(lines("a"), mtime=0)], ids=["csv", "gzip"]
)
def test_a_file_that_cannot_be_followed_is_read_once(path, content):
    append(path, content)
    with follow(path) as reader:
        reader.until(lambda: reader.ended)
        assert "read once" in reader.status.warning
    assert reader.texts == ["a"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"who": "a", "text": "b"}\n' * 2, "no account among"),
        ('{"account": "a", "text": "b", "date": "03/04/2024"}\n', "date.order"),
    ],
)
def test_a_file_that_needs_a_setting_is_refused_at_the_start(path, content, cause):
    path.write_text(content)
    with pytest.raises(UserError, match=cause):
        read(path, 1)


def test_an_ambiguous_line_later_on_is_warned_of_with_its_remedy(path):
    append(path, lines("a"))
    with follow(path) as reader:
        reader.take(1)
        append(path, b'{"account": "a", "text": "b", "date": "03/04/2024"}\n' + lines("c"))
        reader.take(2)
        assert "date_order" in reader.status.warning


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(UserError, match="is a folder"):
        read(tmp_path, 1)


@given(st.lists(st.integers(1, 90) | st.sampled_from(["read", "restart", "rotate"]), max_size=40))
def test_every_line_comes_once_however_writes_restarts_and_rotations_fall(steps):
    pending, expected, found, losses = lines(map(str, range(60))), b"", [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "posts.jsonl"
        path.touch()
        tail = FileTail(path, Place(), losses.append)
        for number, step in enumerate([pending.index(b"\n") + 1, "read", *steps, "end"]):
            if step == "restart":
                tail.close()
                tail = FileTail(path, tail.place, losses.append)
            elif step != "read":
                size = step if isinstance(step, int) else pending.find(b"\n") + 1
                append(path, pending[:size])
                pending, expected = pending[size:], expected + pending[:size]
            if step == "rotate":
                rotate(path, f".{number}", age=100 - number)
                size = pending.find(b"\n") + 1
                append(path, pending[:size])
                pending, expected = pending[size:], expected + pending[:size]
            while step in ("read", "end") and (got := tail.read()):
                found += filter(None, got.lines)
        tail.close()
    assert (found, losses) == (expected.splitlines(), [])


def test_an_unreadable_line_is_handed_on_whole(path):
    append(path, lines(["one"]) + b"{not JSON\n")
    with follow(path) as reader:
        reader.until(lambda: reader.skipped)
    assert reader.unreadable[f"{path}:2"] == b"{not JSON"
