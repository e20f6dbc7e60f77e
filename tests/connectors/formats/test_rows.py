"""Many records are read by the column, and a few one by one. The two ways must agree."""

import random
from copy import deepcopy

import pandas as pd
import pytest
from msgspec.structs import replace

from samehand.connectors.files import read_objects
from samehand.connectors.formats import markup
from samehand.connectors.formats.declaring import Reader
from samehand.models.errors import UserError
from tests import exports
from tests.reading import POSTS, Trickle, read

SPELLINGS = [
    exports.flat,
    lambda post: {"Author": post.account, "date": post.time, "body": post.text},
    lambda post: exports.flat(post) | {"record": "", "cid": "bafy", "indexed": True, "url": "u"},
    *(exports.mastodon_status, exports.outbox_activity, exports.jetstream_event),
    *(exports.tweet_v1, exports.tweet_v2, exports.reddit_comment, exports.telegram_message),
    *(exports.discord_message, exports.slack_message, exports.matrix_event, exports.discourse_post),
]
ODD = [None, "", " ", " x ", "NA", "[deleted]", "1.2E+18", "123.0", '="5"', "edit", "RT @a: b", 0]
ODD += [7, 1.5, True, [], ["a"], {}, {"name": "b"}, "a\0b", "x" * 1001, "2024-03-04", 'a"\n\tb']
CONTAINERS = {
    "lines": exports.lines,
    "indented": exports.indented,
    "compact": lambda records: exports.lines([records]).replace(b"}, {", b"},{"),
    "CSV": lambda records: pd.json_normalize(records).to_csv(index=False).encode(),
    "TSV": lambda records: pd.DataFrame(records).to_csv(index=False, sep="\t").encode(),
}


def many(spell, count=60):
    return [spell(replace(POSTS[n % 3], id=str(1000 + n))) for n in range(count)]


def spoilt(records, rng):
    records = deepcopy(records)
    for holder in rng.sample(records[1:], rng.choice([0, 1, 1, 20])):
        while type(holder[key := rng.choice([*holder])]) is dict and rng.random() < 0.8:
            holder = holder[key]
        holder[key] = deepcopy(rng.choice(ODD))
    return records


def outcome(source):
    try:
        return read(source)
    except UserError as error:
        return str(error)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_whole_file_reads_as_it_does_a_record_at_a_time(container):
    rng = random.Random(container)
    for spell in SPELLINGS * 4:
        content = CONTAINERS[container](spoilt(many(spell, 30), rng))
        if container == "compact":  # a first line is held whole
            content = b"[\n" + content[1:]
        assert outcome(content) == outcome(Trickle(content, 150))


@pytest.mark.parametrize("spell", [SPELLINGS[0], exports.reddit_comment, exports.tweet_v1])
def test_ordinary_records_are_read_by_the_column_in_every_container(spell, monkeypatch):
    records = many(spell)
    expected = [post for one in records for post in read(exports.lines([one])).records]
    monkeypatch.delattr(Reader, "convert")
    for write in [*CONTAINERS.values(), exports.parquet]:
        assert read(write(records)).records == expected
    for objects in records, pd.DataFrame(records):
        assert [post for chunk in read_objects(objects) for post in chunk.records] == expected


def test_two_people_with_one_name_are_not_merged_in_a_long_table():
    rows = "".join(f"Sam,{n % 2},post {n}\n" for n in range(40))
    with pytest.raises(UserError, match="two accounts have the name 'Sam'"):
        read(f"author,author_id,text\n{rows}".encode())


def test_simple_html_reads_as_the_parser_would_read_it():
    pieces = [
        "<br>",
        "<br/>",
        "<br />",
        "<br />\n",
        "\n",
        " ",
        "a",
        "&amp;lt;",
        "&#39;",
        "&quot;",
        ">",
    ]
    pieces += [
        '<a href="https://x.example/?a=1&amp;b" rel="n"><span class="invisible">x.ex</span></a>',
        '<span class="h-card"><a href="https://m.example/@b">@<span>b</span></a></span>',
        '<a class="mention" href="/u/reed">@reed</a>',
        '<span class="quote-inline">RE: <a href="https://m.example/1">m.example/1</a></span>',
    ]
    rng = random.Random(0)
    for _ in range(1000):
        paragraphs = ("".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(2))
        content = rng.choice(["", "\n"]).join(f"<p>{words}</p>" for words in paragraphs)
        assert markup.from_html(content) == markup._parse_html(content), content


def test_a_streamed_tweet_is_by_its_author_wherever_that_user_is_listed():
    messages = many(exports.tweet_v2)
    expected = read(exports.lines(messages)).records
    for message in messages[::2]:
        message["includes"]["users"].insert(0, {"id": "8", "username": "mentioned"})
    assert read(exports.lines(messages)).records == expected
