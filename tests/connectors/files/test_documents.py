import json

import pytest

from tests.exports import flat, indented
from tests.reading import POSTS, Trickle, faults, read

RECORDS = [flat(post) for post in POSTS]
ARRAY = indented(RECORDS)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS).encode(),
        b"".join(map(indented, RECORDS)),
        indented({"count": 12345, "posts": RECORDS}),
        indented({"data": RECORDS, "next": None}),
        b"// exported\n" + ARRAY.replace(b"}\n]", b"},\n]"),
        b"```json\n" + ARRAY + b"\n```\n",
    ],
)
def test_shapes_of_document(content):
    chunk = read(content)
    assert (chunk.records, chunk.skipped) == (POSTS, [])


def test_a_number_split_between_blocks():
    content = indented({**RECORDS[0], "id": 1001, "time": POSTS[0].time})
    assert read(Trickle(content, 1)).records == POSTS[:1]


def test_a_broken_element_costs_no_other():
    chunk = read(ARRAY.replace(b'"mosspike"', b"mosspike"))
    assert chunk.records == [POSTS[0], POSTS[2]]
    assert faults(chunk) == [("malformed JSON", "feed:8")]


def test_a_document_cut_short_keeps_what_was_read():
    chunk = read(json.dumps(RECORDS).encode()[:-20])
    assert chunk.records == POSTS[:2]
    assert faults(chunk) == [("malformed JSON", "feed:1"), ("damaged file", "feed")]


def test_a_list_larger_than_any_record_is_read_under_any_key():
    records = [{**RECORDS[0], "padding": "x" * 100_000}] * 200
    assert read(json.dumps({"data": records}).encode()).records == POSTS[:1] * 200


@pytest.mark.parametrize("step", [1, 10_000])
@pytest.mark.parametrize("gap", "\ufeff\x1e\x85\xa0\u1680\u2003\u2028\u205f\u3000")
def test_joined_lists_read_whole_wherever_a_character_is_cut(gap, step):
    content = indented([*map(flat, POSTS)])
    chunk = read(Trickle(content + gap.encode() + content, step))
    assert (chunk.records, chunk.skipped) == (POSTS * 2, [])
