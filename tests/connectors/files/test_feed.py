import bz2
import gzip
import io
import json
import lzma
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samehand.connectors.files import ReadOptions, is_plain_lines, read_feed
from samehand.models.errors import UserError
from samehand.models.records import MAX_TEXT_CHARS, Post
from tests.exports import WRITERS, flat, lines, table, zipped, zstd
from tests.reading import POST, POSTS, WHEN, Trickle, faults, read, texts

CLEAN = lines(map(flat, POSTS))
STREAMED = [name for name in WRITERS if name not in ("Twitter archive", "Parquet", "xlsx")]
PLATFORMS = ("twitter", "reddit", "telegram", "discord", "slack", "discourse")


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_is_recognised_and_gives_the_same_posts(name):
    with read_feed(io.BytesIO(WRITERS[name](POSTS))) as feed:
        chunks = list(feed)
    posts = [post for chunk in chunks for post in chunk.records]
    assert [(p.time, p.text) for p in posts] == [(p.time, p.text) for p in POSTS]
    assert not any(chunk.skipped for chunk in chunks)
    word = name.lower().split()[0]
    assert feed.platform == (word if word in PLATFORMS else "mail" if word == "mbox" else "")


@pytest.mark.parametrize("name", STREAMED)
@pytest.mark.parametrize("step", [1, 7])
def test_it_does_not_matter_how_the_bytes_arrive(name, step):
    content = WRITERS[name](POSTS)
    saved = b"\xef\xbb\xbf\r\n" + content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    assert read(Trickle(saved, step)) == read(content)


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, zstd.compress, bz2.compress, lzma.compress, lambda c: zipped({"a": c})],
    ids=["gzip", "zstd", "bz2", "xz", "zip"],
)
def test_compression_is_recognised(pack):
    assert read(pack(CLEAN)).records == POSTS


def test_zstd_with_the_long_window_of_reddit_dumps():
    frame = bytearray(b"\x28\xb5\x2f\xfd\x00") + bytes([(31 - 10) << 3])
    frame += (len(CLEAN) << 3 | 1).to_bytes(3, "little") + CLEAN  # one raw block, the last
    assert read(bytes(frame)).records == POSTS


@pytest.mark.parametrize("name", ["JSON lines", "JSON array", "CSV", "Telegram", "mbox"])
def test_a_truncated_gzip_keeps_what_was_read(name):
    many = [Post(str(n), "heron9", WHEN, f"post {n * 7919}") for n in range(300)]
    packed = gzip.compress(WRITERS[name](many))
    chunk = read(packed[: len(packed) // 2])
    assert len(chunk.records) > 50
    assert texts(chunk) == [post.text for post in many[: len(chunk.records)]]
    assert faults(chunk) == [("damaged file", "feed")]
    assert "cut short" in chunk.skipped[0].detail


@pytest.mark.parametrize("name", ["JSON lines", "JSON array", "CSV"])
def test_a_pipe_yields_what_has_arrived(name):
    out, into = os.pipe()
    with (
        ThreadPoolExecutor(1) as pool,
        os.fdopen(out, "rb") as pipe,
        os.fdopen(into, "wb", 0) as writer,
    ):
        writer.write(WRITERS[name](POSTS).removesuffix(b"]"))
        feed = read_feed(pipe)
        assert pool.submit(next, iter(feed)).result(timeout=10).records == POSTS
        assert feed.size is None


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN)))
    assert read("-").records == POSTS


def test_progress_is_in_the_files_own_bytes(tmp_path):
    path = tmp_path / "feed.gz"
    path.write_bytes(gzip.compress(CLEAN))
    with read_feed(path) as feed:
        assert feed.position == 0
        list(feed)
        assert feed.position == feed.size == path.stat().st_size


@pytest.mark.parametrize(
    "content", [b"", b"\xef\xbb\xbf \r\n", b"[]", gzip.compress(b"", mtime=0), table([])]
)
def test_an_empty_file_is_valid(content):
    chunk = read(content)
    assert chunk.records == chunk.skipped == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"who": "heron9", "text": "hi"}\n', "feed:1: missing field.*'who'.*--field account="),
        (b"{broken\n", "no readable post.*malformed JSON"),
        (b"just some prose\n", "no known format"),
        (b"<!doctype html>\n", "HTML"),
        (b"\x1f\x8bnot gzip at all", "damaged"),
        (zipped({"[Content_Types].xml": b"", "word/a": b""}), "save it as CSV"),
        (zipped({"a": b"", "b": b""}), "holds 2 files"),
        (zipped({"a": CLEAN})[:-9], "damaged zip"),
    ],
)
def test_a_file_with_nothing_readable_says_why(content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(UserError, match=r"gone\.jsonl: No such file"):
        read_feed(tmp_path / "gone.jsonl")
    with pytest.raises(UserError, match="is a folder"):
        read_feed(tmp_path)


def test_only_plain_lines_can_be_followed(tmp_path):
    def can_follow(content):
        (tmp_path / "feed").write_bytes(content)
        return is_plain_lines(tmp_path / "feed", ReadOptions())

    assert all(map(can_follow, (b"", CLEAN, b"\xef\xbb\xbf" + CLEAN, CLEAN[:20])))
    others = (gzip.compress(CLEAN), CLEAN.decode().encode("utf-16"), table(POSTS), b"[{}]")
    assert not any(map(can_follow, others))


def test_format_overrides_recognition():
    content = WRITERS["Reddit"]([POST])
    assert read(content).records[0].id == "t1_1001"
    assert read(content, format="json").records[0].id == "1001"


_words = st.text(
    st.characters(exclude_categories=("Cs", "Cc", "Cn", "Zl", "Zp"), include_characters='\t",;\\')
)
_texts = st.lists(_words.map("x{}x".format), min_size=1, max_size=3).map("\n".join)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=20)
@given(written=st.lists(_texts, min_size=1, max_size=3))
def test_any_text_survives_any_format(name, written):
    posts = [Post(str(n), "heron9", WHEN, text) for n, text in enumerate(written, 1)]
    assert texts(read(WRITERS[name](posts))) == written


def assert_sound(content):
    """Reading raises nothing but UserError, and gives only what the stream can carry."""
    with suppress(UserError):
        for record in read(content).records:
            assert b"\\u0000" not in msgspec.json.encode(record).replace(b"\\\\", b"")
            if isinstance(record, Post):
                assert record.id
                assert record.account
                assert 0 < len(record.text) <= MAX_TEXT_CHARS


_junk = st.binary(max_size=4) | st.sampled_from([b'"', b"\n", b"{", b"]", b"\\ud800", b"\\u0000"])


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=40)
@given(edits=st.lists(st.tuples(st.randoms(use_true_random=True), _junk), min_size=1, max_size=4))
def test_damaged_bytes_never_crash_a_reader(name, edits):
    content = bytearray(WRITERS[name](POSTS))
    for random, junk in edits:
        at = random.randrange(len(content))
        content[at : at + random.randrange(9)] = junk
    assert_sound(bytes(content))


def _spoiled(value, junk):
    """The value with each of its parts in turn replaced."""
    yield junk
    if isinstance(value, dict):
        for key in value:
            yield from ({**value, key: part} for part in _spoiled(value[key], junk))
    elif isinstance(value, list) and value:
        yield from ([part, *value[1:]] for part in _spoiled(value[0], junk))


@pytest.mark.parametrize("name", [n for n in STREAMED if n not in ("CSV", "TSV", "mbox")])
def test_a_wrong_value_anywhere_never_crashes_a_reader(name):
    value = json.loads(WRITERS[name]([POST]))
    for junk in (
        None,
        True,
        -1,
        10**400,
        float("inf"),
        "",
        "\0",
        "\ud800",
        [],
        [[1]],
        {},
        {"a": {}},
    ):
        for spoiled in _spoiled(value, junk):
            assert_sound(json.dumps(spoiled).encode())


def test_only_a_pipe_with_nothing_in_it_pauses():
    out, into = os.pipe()
    with os.fdopen(out, "rb") as pipe, os.fdopen(into, "wb", 0) as writer, read_feed(pipe) as feed:
        writer.write(CLEAN)
        assert not feed.pauses(0)
        assert next(iter(feed)).records == POSTS
        assert feed.pauses(0.01)
    with read_feed(io.BytesIO(CLEAN)) as feed:
        assert not feed.pauses(0.01)


@pytest.mark.parametrize("step", [7, 10_000])
@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b'user,text\na,first\nb,"two\nlines"\nc,last\n', id="CSV"),
        pytest.param(b"[2024-03-04 10:15] <a> one\n[2024-03-04 10:16] <b> two\n", id="IRC"),
        pytest.param(WRITERS["mbox"](POSTS), id="mbox"),
    ],
)
def test_nuls_that_start_a_line_cost_no_post(content, step):
    assert read(Trickle(content.replace(b"\n", b"\n" + b"\0" * 9), step)) == read(content)
