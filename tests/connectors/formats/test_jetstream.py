import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samehand.connectors.files import LineDecoder, ReadOptions
from samehand.models.records import Delete, Erase, Post
from samehand.models.text.normalising import prepare
from tests.servers.bluesky import account, as_v2, commit, delete, post, resync, uri_of
from tests.servers.loopback import iso

WREN = "did:plc:inventedwren"
SEEN = 1_750_000_000.0


def decode(*events):
    return LineDecoder(ReadOptions()).decode([json.dumps(e).encode() for e in events], str)


def facet(text, part, kind, **more):
    start = len(text[: text.index(part)].encode())
    return ranged(start, start + len(part.encode()), kind, **more)


def ranged(start, end, kind, **more):
    feature = {"$type": f"app.bsky.richtext.facet#{kind}", **more}
    return {"index": {"byteStart": start, "byteEnd": end}, "features": [feature]}


def text_of(text, *facets):
    return decode(post(WREN, text, facets=facets)).records[0].text


@pytest.mark.parametrize("spell", [lambda event: event, lambda event: as_v2(event, 5)])
def test_both_versions_give_the_same_records(spell):
    root, parent = (f"at://did:plc:other/app.bsky.feed.post/{key}" for key in ("root", "parent"))
    reply = {"root": {"uri": root}, "parent": {"uri": parent}}
    event = post(WREN, "hello", "3k", SEEN, reply=reply)
    repost = commit(WREN, "create", record={}, collection="app.bsky.feed.repost")
    chunk = decode(*map(spell, [event, repost, delete(event), account(WREN, "deleted")]))
    url = f"https://bsky.app/profile/{WREN}/post/3k"
    assert chunk.records == [
        Post(uri_of(event), WREN, SEEN, "hello", root, url=url, cid=event["commit"]["cid"]),
        Delete(uri_of(event), WREN),
        Erase(WREN),
    ]
    assert [(skipped.reason, skipped.faulty) for skipped in chunk.skipped] == [("repost", False)]


@pytest.mark.parametrize("status", [None, "takendown", "suspended", "deactivated", "throttled"])
def test_only_deletion_erases(status):
    chunk = decode(account(WREN, status))
    assert (chunk.records, chunk.skipped[0].faulty) == ([], False)


@pytest.mark.parametrize(
    ("claimed", "taken"),
    [
        (iso(SEEN - 3e8), SEEN - 3e8),  # imported from another platform
        ("2525-01-01T00:00:00Z", SEEN),
        ("0001-01-01T00:00:00Z", SEEN),
        ("soon", SEEN),
        (None, SEEN),
    ],
)
def test_the_authors_date_counts_only_if_it_can_be_true(claimed, taken):
    assert decode(post(WREN, "hi", seen=SEEN, createdAt=claimed)).records[0].time == taken


def test_facets_are_masked_whole_and_the_rest_is_untouched():
    text = "🐦 ça va @finch.bsky.social? voir shop.example et site.example/a/lo... ＃été-2 !!"
    spelled = text_of(
        text,
        facet(text, "＃été-2", "tag"),
        facet(text, "@finch.bsky.social", "mention"),
        facet(text, "shop.example", "link", uri="https://shop.example"),
        facet(text, "site.example/a/lo...", "link", uri="https://site.example/a/long path"),
    )
    prints = prepare(
        [spelled, "🐦 ça va @x? voir http://x.y et http://x.y #x !!", text]
    ).fingerprints
    assert prints[0] == prints[1] != prints[2]
    assert "@finch.bsky.social?" in spelled


def test_a_link_does_not_swallow_the_words_it_touches():
    link = ranged(3, 12, "link", uri="https://a.example")
    assert text_of("seea.examplenow", link) == "see https://a.example now"


def test_a_link_before_a_full_stop_or_a_bracket_keeps_its_place():
    assert text_of("(a.ex).", ranged(1, 5, "link", uri="https://a.ex")) == "(https://a.ex)."


@pytest.mark.parametrize(("start", "end"), [(1, 4), (0, 3), (-4, 4), (4, 99), (4, 4), (6, 4)])
def test_a_range_that_fits_no_text_is_ignored(start, end):
    assert text_of("🐦 hi", ranged(start, end, "link", uri="https://a.example")) == "🐦 hi"


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12),
    st.lists(
        st.tuples(st.integers(-2, 30), st.integers(-2, 30), st.sampled_from(["link", "tag", "x"]))
    ),
)
def test_no_facets_cost_the_post_or_the_text_outside_them(text, ranges):
    facets = [
        ranged(start, min(end, len(text.encode())), k, uri="http://a") for start, end, k in ranges
    ]
    assert text_of(f"{text}, kept", *facets).endswith(", kept")


def test_a_recorded_resync_gives_no_posts():
    events = [*resync(post(WREN, "old", seen=SEEN)), post(WREN, "new")]
    chunk = decode(*(as_v2(event, seq) for seq, event in enumerate(events, 1)))
    assert [one.text for one in chunk.records] == ["new"]
    assert [one.reason for one in chunk.skipped] == ["not a post", "resynced history"]


def test_a_time_too_large_for_a_float_costs_only_its_event():
    events = [post(WREN, "before"), post(WREN, "bad") | {"time_us": 10**400}, post(WREN, "after")]
    decoder, lines = LineDecoder(ReadOptions()), [json.dumps(one).encode() for one in events]
    first, later = (decoder.decode(lines, str) for _ in range(2))  # later ones go by the column
    assert [one.text for one in later.records] == ["before", "after"]
    assert later == first
