"""After the first lines, only the fields that are read are decoded. That must change no outcome."""

import random

import pytest

from samehand.connectors.files import ReadOptions
from samehand.connectors.files.decoding import LineDecoder
from samehand.connectors.formats.recognising import Recogniser
from tests import exports
from tests.connectors.formats.test_rows import SPELLINGS, many, spoilt

UNREAD = {"unread": "words", "card": {"tags": ["a"]}, "pinned": False}


def jetstream_event(post):
    event = exports.jetstream_event(post)
    event["commit"]["record"] |= UNREAD
    return event


def mastodon_status(post):
    status = exports.mastodon_status(post)
    return status | {"account": status["account"] | UNREAD, "replies": ""}


def reddit_comment(post):
    return exports.reddit_comment(post) | UNREAD | {"replies": ""}


def as_lines(records):
    return exports.lines(records).splitlines(keepends=True)


def accustomed(spell):
    decoder = LineDecoder(ReadOptions())
    decoder.decode(as_lines(many(spell)), str)
    return decoder


def assert_read_as_if_first(spell, lines):
    chunk = accustomed(spell).decode(lines, str)
    assert chunk == LineDecoder(ReadOptions()).decode(lines, str)
    return chunk


@pytest.mark.parametrize("spell", [*SPELLINGS, jetstream_event, mastodon_status, reddit_comment])
def test_odd_records_read_the_same_late_in_a_file(spell):
    rng = random.Random(0)
    for _ in range(20):
        assert_read_as_if_first(spell, as_lines(spoilt(many(spell), rng)))


@pytest.mark.parametrize("spell", [jetstream_event, mastodon_status, reddit_comment])
@pytest.mark.parametrize("value", [b'"\xff"', b"9" * 4301, b"[1,"], ids=["byte", "number", "list"])
def test_a_fault_in_a_field_that_is_not_read_is_still_reported(spell, value):
    lines = as_lines(many(spell))
    lines[7] = lines[7].replace(b'"words"', value)
    assert [one.where for one in assert_read_as_if_first(spell, lines).skipped] == ["7"]


@pytest.mark.parametrize("spell", [jetstream_event, mastodon_status, reddit_comment])
def test_later_lines_are_not_decoded_whole(spell, monkeypatch):
    decoder = accustomed(spell)
    monkeypatch.delattr(Recogniser, "convert")
    monkeypatch.delattr(Recogniser, "_convert_group")
    assert len(decoder.decode(as_lines(many(spell)), str).records) == 60


def test_a_key_that_the_first_lines_lacked_is_heeded():
    comments = many(reddit_comment)
    comments[3]["crosspost_parent"] = "t3_other"
    comments[5]["replies"] = [comments[5] | {"id": "reply"}]
    chunk = assert_read_as_if_first(reddit_comment, as_lines(comments))
    assert [(one.where, one.reason) for one in chunk.skipped] == [("3", "repost")]
    assert "t1_reply" in [post.id for post in chunk.records]


def test_a_key_that_msgspec_cannot_name_is_no_obstacle():
    def spell(post):
        return reddit_comment(post) | {'a "key"': 1}

    assert len(assert_read_as_if_first(spell, as_lines(many(spell))).records) == 60


@pytest.mark.parametrize("time", [None, "soon", 5, "2001-01-01T00:00:00." + "0" * 70])
def test_a_bluesky_post_with_an_odd_time_is_dated_when_it_was_seen(time):
    events = many(jetstream_event)
    events[2]["commit"]["record"]["createdAt"] = time
    chunk = assert_read_as_if_first(jetstream_event, as_lines(events))
    assert chunk.records[2].time == events[2]["time_us"] / 1e6


def test_a_bluesky_post_with_no_text_is_malformed():
    events = many(jetstream_event)
    del events[2]["commit"]["record"]["text"]
    chunk = assert_read_as_if_first(jetstream_event, as_lines(events))
    assert [one.reason for one in chunk.skipped] == ["malformed record"]
