import io
import json
import tracemalloc

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samehand.connectors.files import LineDecoder, ReadOptions, read_feed
from samehand.models.records import Delete, Edit, Post
from tests.servers.mastodon import edited, frame, status

SPLIT_LINK = (
    '<a href="https://www.site.example/a/long/path"><span class="invisible">https://www.</span>'
    '<span class="ellipsis">site.example/a/lo</span><span class="invisible">ng/path</span></a>'
)


def decode(*values):
    return LineDecoder(ReadOptions()).decode([json.dumps(v).encode() for v in values], str)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("<p>it&#39;s &lt;b&gt; &amp;amp;  🐦</p>", "it's <b> &amp;  🐦"),
        ("<p>one<br>two</p><p>three</p>", "one\ntwo\n\nthree"),
        (f"<p>see {SPLIT_LINK}, ok</p>", "see https://www.site.example/a/long/path, ok"),
        ('<a href="https://site.example/path">site.example/p…</a>', "https://site.example/path"),
        ('<span class="h-card"><a href="https://x.example/@a">@<span>a</span></a></span>!', "@a!"),
        ('<a href="https://x.example/tags/b" class="mention hashtag">#<span>B</span></a>', "#B"),
        (f'<p class="quote-inline">RE: {SPLIT_LINK}</p><p>mine</p>', "mine"),
        ("<blockquote>a<blockquote><p>b</p></blockquote></blockquote><p>mine</p>", "mine"),
        ("<ul><li>a</li><li>b</li></ul>after", "a\nb\n\nafter"),
        ('<a href="javascript:x()">words</a><script>x()</script>', "words"),
        ("bare <em>and unclosed", "bare and unclosed"),
    ],
)
def test_html_becomes_the_authors_own_text(content, text):
    assert decode(status("wren", content=content)).records[0].text == text


def test_emphasis_left_open_is_not_copied_into_every_paragraph():
    content = "<p>" + "".join(f"<b class={n}>" for n in range(1000)) + "<p>x" * 1000
    tracemalloc.start()
    try:
        [post] = decode(status("wren", content=content)).records
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert post.text.split() == ["x"] * 1000
    assert peak < 30 << 20


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")))
def test_any_typed_text_comes_back(text):
    assert decode(status("wren", f"[{text}]")).records[0].text == f"[{text}]"


def test_accounts_get_their_domain_and_replies_their_thread():
    first = status("wren", "a", written=1_750_000_000, id=17)
    reply = status("finch@far.example", "b", in_reply_to_id=17, url="javascript:x()")
    one, two = decode(first, reply).records
    assert (one.account, one.time, one.url) == ("wren@home.example", 1_750_000_000, first["url"])
    assert (two.account, two.thread, two.url) == ("finch@far.example", one.thread, "")


def test_a_boost_is_not_the_boosters_writing():
    theirs = status("finch", "theirs")
    chunk = decode(status("wren", "theirs", reblog=theirs))
    assert (chunk.records, [skipped.reason for skipped in chunk.skipped]) == ([], ["repost"])


@pytest.mark.parametrize("visibility", ["private", "direct", "limited"])
@pytest.mark.parametrize("container", ["statuses", "events", "table"])
def test_only_what_anyone_may_read_is_kept(visibility, container):
    both = [status("wren", text, visibility=text) for text in (visibility, "unlisted")]
    content = {
        "statuses": json.dumps(both),
        "events": as_frames(("update", one) for one in both),
        "table": pd.json_normalize(both).to_csv(index=False),
    }[container]
    with read_feed(io.BytesIO(content.encode())) as feed:
        chunks = list(feed)
    assert [post.text for chunk in chunks for post in chunk.records] == ["unlisted"]
    assert [one.reason for chunk in chunks for one in chunk.skipped] == ["not public"]


def as_frames(events):
    return "".join(json.dumps(frame(*event)) + "\n" for event in events)


def as_server_sent(events):
    frames = (frame(*event) for event in events)
    return ":)\n" + "".join(
        f"event: {f['event']}\ndata: {f['payload']}\n\n:thump\n" for f in frames
    )


@pytest.mark.parametrize("capture", [as_frames, as_server_sent])
def test_a_capture_of_the_stream_gives_posts_edits_and_deletes(capture):
    first = status("wren", "first")
    events = [
        ("update", first),
        ("notification", {"type": "mention", "status": first}),
        ("filters_changed", "undefined"),
        ("announcement.delete", first["id"]),
        ("status.update", edited(first, "second")),
        ("conversation", {"last_status": status("finch", "third", visibility="direct")}),
        ("delete", first["id"]),
    ]
    with read_feed(io.BytesIO(capture(events).encode())) as feed:
        chunks = list(feed)
    records = [record for chunk in chunks for record in chunk.records]
    assert [type(record) for record in records] == [Post, Edit, Delete]
    assert records[1].post.text == "second"
    assert records[0].indexed
    assert records[2] == Delete(records[0].id)
    assert not any(skipped.faulty for chunk in chunks for skipped in chunk.skipped)
