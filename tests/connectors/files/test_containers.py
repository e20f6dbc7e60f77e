"""A platform's rules hold however its records arrive."""

import copy
import io
import subprocess
import sys
from datetime import UTC, date, datetime, time

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from samehand.connectors.files import (
    LineDecoder,
    ReadOptions,
    read_feed,
    read_objects,
    read_watchlist,
)
from samehand.models.errors import UserError
from samehand.models.records import Delete, Post
from tests import exports
from tests.exports import COLUMNS, flat, lines, parquet, workbook, zipped
from tests.reading import POST, POSTS, WHEN, Trickle, read


def each(write, *others):
    """The posts, and then the first again with each of the changes."""
    return [*map(write, POSTS), *({**write(POST), **other} for other in others)]


def records(feed):
    with feed:
        return [record for chunk in feed for record in chunk.records]


def from_bytes(content):
    return read_feed(io.BytesIO(content))


def as_workbook(values):
    frame = pd.json_normalize(values).map(lambda v: str(v) if isinstance(v, list) else v)
    frame.to_excel(out := io.BytesIO())
    return from_bytes(out.getvalue())


PLATFORMS = {
    "twitter": each(exports.tweet_v1, {"retweeted_status": {"id": 5}}, {"full_text": "RT @a: hi"}),
    "reddit": each(exports.reddit_comment, {"author": "[deleted]"}, {"body": "&gt; theirs"}),
    "mastodon": each(exports.mastodon_status, {"reblog": {"id": "5"}}),
    "outbox": each(exports.outbox_activity, {"type": "Announce"}, {"to": ["https://a.example/b"]}),
    "jetstream": each(exports.jetstream_event),
    "telegram": each(exports.telegram_message, {"forwarded_from": "Reed"}, {"type": "service"}),
    "discord": each(exports.discord_message, {"type": "GuildMemberJoin"}, {"content": "> theirs"}),
    "slack": each(exports.slack_message, {"subtype": "channel_join"}, {"bot_id": "B1"}),
    "matrix": each(exports.matrix_event, {"content": {"msgtype": "m.notice", "body": "beep"}}),
    "discourse": each(exports.discourse_post, {"post_type": 4}, {"user_id": -1}),
}
CONTAINERS = {
    "dicts": read_objects,
    "pandas": lambda values: read_objects(pd.DataFrame(values)),
    "flat pandas": lambda values: read_objects(pd.json_normalize(values)),
    "polars": lambda values: read_objects(pl.from_dicts(values)),
    "CSV": lambda values: from_bytes(pd.DataFrame(values).to_csv().encode()),
    "flat CSV": lambda values: from_bytes(pd.json_normalize(values, sep="_").to_csv().encode()),
    "Parquet": lambda values: from_bytes(pd.DataFrame(values).to_parquet()),
    "xlsx": as_workbook,
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_container_gives_what_the_json_does(platform, container):
    values = copy.deepcopy(PLATFORMS[platform])
    expected = read(lines(values)).records
    assert [(post.time, post.text) for post in expected] == [(p.time, p.text) for p in POSTS]
    assert records(CONTAINERS[container](values)) == expected
    assert values == PLATFORMS[platform]


@pytest.mark.parametrize(
    "when",
    [
        datetime.fromtimestamp(WHEN, UTC),
        pd.Timestamp("2024-03-04 11:15+01:00"),
        np.datetime64("2024-03-04T10:15:00.000000000"),
        np.int64(WHEN),
    ],
)
def test_times_in_memory(when):
    assert records(read_objects([{**flat(POST), "time": when}])) == [POST]


def test_missing_cells_and_a_named_index():
    frame = pd.DataFrame(map(flat, POSTS)).convert_dtypes()
    frame["time"] = pd.to_datetime(frame["time"])
    frame.loc[1, "text"], frame.loc[2, "time"] = pd.NA, pd.NaT
    first, undated = records(read_objects(frame.set_index("id")))
    assert (first, undated.id, undated.time) == (POST, "1003", 0)


def test_records_are_copied_and_vetted():
    given = [Post("", "heron9", WHEN, "hi"), Delete("1", "heron9"), Post("2", "", WHEN, "hi"), 5]
    chunk = LineDecoder(ReadOptions()).decode_objects(given)
    assert (bool(chunk.records[0].id), given[0].id, chunk.records[1]) == (True, "", given[1])
    assert [(one.reason, one.where) for one in chunk.skipped] == [
        ("missing field", "2"),
        ("malformed record", "3"),
    ]


def test_a_record_with_numpy_fields_gets_plain_ones():
    given = Post("1", "heron9", np.float64(WHEN), np.str_("hi"), history=np.True_)
    [post] = records(read_objects([given]))
    assert msgspec.msgpack.encode(post) == msgspec.msgpack.encode(
        Post("1", "heron9", float(WHEN), "hi", history=True)
    )


@pytest.mark.parametrize(
    "wrong",
    [
        Post("1", "heron9", WHEN, "hi", thread=12),
        Post("1", "heron9", WHEN, float("nan")),
        Post("1", "heron9", None, "hi"),
        Delete(1, "heron9"),
    ],
)
def test_a_record_with_a_field_of_the_wrong_type_is_skipped(wrong):
    chunk = LineDecoder(ReadOptions()).decode_objects([wrong, POST])
    assert chunk.records == [POST]
    assert [(one.reason, one.where) for one in chunk.skipped] == [("malformed record", "0")]


def test_objects_with_nothing_readable_are_an_error():
    with pytest.raises(UserError, match="posts:1: missing field: no account among 'who'"):
        records(read_objects([{"who": "heron9", "text": "hi"}]))


def test_parquet_with_nanoseconds_and_bytes():
    when = pa.scalar(int(WHEN) * 10**9 + 1, pa.timestamp("ns", "UTC"))
    row = {**flat(POST), "time": when, "text": POST.text.encode()}
    assert read(parquet([row])).records == [POST]


def test_parquet_fills_in_the_keys_that_a_facet_lacks():
    event, kind = exports.jetstream_event(POST), "app.bsky.richtext.facet#"
    features = [{"$type": f"{kind}tag"}, {"$type": f"{kind}link", "uri": "https://a.example"}]
    index = {"byteStart": 0, "byteEnd": 4}
    event["commit"]["record"]["facets"] = [{"index": index, "features": features}]
    assert read(parquet([event])).records == read(lines([event])).records


def test_a_workbook_as_people_keep_it():
    rows = [["Reported posts"], [], ["ID", "User", "Date", "Time", "Text"]]
    rows.append([1001, "heron9", date(2024, 3, 4), time(10, 15), "two_x000D_\nlines"])
    with from_bytes(workbook(notes=[["to do", "done"]], march=rows)) as feed:
        assert records(feed) == [Post("1001", "heron9", WHEN, "two\nlines")]
        assert "input/notes has no account" in feed.notices[0]


@pytest.mark.parametrize("name", ["Parquet", "xlsx", "Twitter archive"])
def test_a_file_that_needs_seeking_is_read_from_a_pipe(name):
    content = exports.WRITERS[name](POSTS)
    assert read(Trickle(content, 100)) == read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (parquet(map(flat, POSTS))[:-20], "damaged Parquet"),
        (zipped({"xl/workbook.xml": b"<"}), "damaged workbook"),
        (zipped({"xl/workbook.xml": b" " * (60 << 20)}), "compression bomb"),
    ],
    ids=["Parquet", "workbook", "bomb"],
)
def test_a_damaged_container_is_named(content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        workbook(list=[["heron9"], [12345]]),
        workbook(list=[["Banned"], ["Why", "Account"], ["a,\nb", "@heron9"], [None, 12345]]),
        parquet([{"banned": "heron9"}, {"banned": "12345"}]),
        parquet([{"why": "spam", "user": "heron9"}, {"why": None, "user": "12345"}]),
    ],
    ids=["bare sheet", "sheet", "one column", "Parquet"],
)
def test_a_watchlist_in_a_typed_container(content):
    assert read_watchlist(io.BytesIO(content)) == ["heron9", "12345"]


def test_other_files_import_no_library_for_these(tmp_path):
    (tmp_path / "posts.csv").write_text(f"{','.join(COLUMNS)}\n1,heron9,{WHEN},hi\n")
    script = (
        "import sys; from samehand.connectors.files import read_feed;"
        "print(len(list(read_feed(sys.argv[1]))),"
        " {'pyarrow', 'openpyxl', 'pandas'} & {*sys.modules})"
    )
    said = subprocess.check_output([sys.executable, "-c", script, tmp_path / "posts.csv"])
    assert said == b"1 set()\n"
