import pytest

from samehand.models.errors import UserError
from samehand.models.records import Post
from tests.exports import flat, lines, table
from tests.reading import POSTS, WHEN, faults, read, texts

CLEAN = table(POSTS)
HEADER, ROWS = CLEAN.split(b"\r\n", 1)


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(table(POSTS, ";"), id="semicolons"),
        pytest.param(b"sep=|\r\n" + table(POSTS, "|"), id="sep line"),
        pytest.param(table(POSTS, "\t").decode().encode("utf-16"), id="Excel's Unicode text"),
        pytest.param(CLEAN.replace(b"\r\n", b"\r"), id="old Mac"),
        pytest.param(b" ID , Screen Name ,Created At,BODY\r\n" + ROWS, id="other names"),
        pytest.param(b'Posts by account, "March",,\r\n,,,\r\n' + CLEAN, id="title"),
        pytest.param(CLEAN + b",,,\r\n\r\n", id="empty rows"),
        pytest.param(CLEAN.replace(b"\r\n", b",,\r\n"), id="empty columns"),
        pytest.param(CLEAN.replace(b"1001", b"1001.0").replace(b"1002", b'="1002"'), id="numbers"),
        pytest.param(CLEAN + b"\xef\xbb\xbf" + HEADER, id="joined files"),
    ],
)
def test_a_table_as_people_save_it(saved):
    assert read(saved) == read(CLEAN)
    assert read(saved).records == POSTS


def test_date_and_time_in_two_columns():
    chunk = read(b"id,user,date,time,text\n1,heron9,2024-03-04,10:15:00,hi\n")
    assert chunk.records == [Post("1", "heron9", WHEN, "hi")]


def test_day_and_month_are_settled_by_another_row_or_by_the_option():
    content = b"user,date,text\nheron9,04/03/2024 10:15,hi\n"
    with pytest.raises(UserError, match=r"feed:2: the date '04/03/2024'.*--date-order"):
        read(content)
    assert read(content, date_order="dmy").records[0].time == WHEN
    assert read(content + b"heron9,25/03/2024 10:15,ho\n").records[0].time == WHEN


def test_ids_that_a_spreadsheet_rounded_do_not_merge_posts():
    first, second = read(b"id,user,text\n1.77E+18,heron9,a\n1.77E+18,heron9,b\n").records
    assert first.id != second.id


@pytest.mark.parametrize("write", [table, lambda posts: lines(map(flat, posts))])
def test_placeholders_are_not_read_as_an_id_an_author_or_a_text(write):
    rows = [("NULL", "heron9", "a"), ("NULL", "heron9", "b"), ("1", "[deleted]", "c")]
    rows.append(("2", "heron9", "[removed]"))
    chunk = read(write([Post(key, account, WHEN, text) for key, account, text in rows]))
    assert texts(chunk) == ["a", "b"]
    assert chunk.records[0].id != chunk.records[1].id
    assert [one.reason for one in chunk.skipped] == ["deleted account", "no text"]


@pytest.mark.parametrize(
    ("column", "no", "yes"),
    [
        ("retweet", "0", "1"),
        ("referenced_tweets.retweeted.id", "", "999"),
        ("retweeted_status_id", "NA", "9.1E+17"),
    ],
)
def test_a_column_that_marks_reposts(column, no, yes):
    chunk = read(f"user,text,{column}\nheron9,mine,{no}\nheron9,theirs,{yes}\n".encode())
    assert texts(chunk) == ["mine"]
    assert [one.reason for one in chunk.skipped] == ["repost"]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [("Date Posted", "2024-03-04 10:15"), ("created_date,created_time", "2024-03-04,10:15")],
)
def test_other_names_for_the_time(columns, cells):
    assert read(f"user,text,{columns}\nheron9,hi,{cells}\n".encode()).records[0].time == WHEN


def test_a_broken_row_costs_no_other():
    chunk = read(b'user,text\na,"two\nlines"\nb,"never closed\nc,fine\nd,one, two\ne,"quoted"\n')
    assert texts(chunk) == ["two\nlines", "fine", "quoted"]
    assert faults(chunk) == [("malformed row", "feed:4"), ("malformed row", "feed:6")]


def test_tsv_written_without_quoting():
    written = ['"so" he said', '"open', "between", 'closed"']
    assert texts(read(("user\ttext\n" + "".join(f"a\t{t}\n" for t in written)).encode())) == written


def test_another_encoding_is_named_not_guessed():
    content = "user,text\na,tea\na,café\n".encode("cp1252")
    assert "--encoding" in read(content).skipped[0].detail
    assert texts(read(content, encoding="cp1252")) == ["tea", "café"]


@pytest.mark.parametrize(
    ("header", "message"),
    [(b"user;words", "no text among 'user', 'words'"), (b"user,text,Text", "may be")],
)
def test_a_header_that_does_not_settle_the_columns(header, message):
    with pytest.raises(UserError, match=message):
        read(header + b"\na,b\n")


def test_field_names_a_column():
    assert texts(read(b"Who,text,Said\na,no,yes\n", fields={"account": "who", "text": "said"})) == [
        "yes"
    ]


def test_an_id_column_that_holds_the_accounts_id_is_refused_until_renamed():
    rows = "".join(f"{n % 2},writer{n % 2},post {'x' * n}\n" for n in range(10)).encode()
    with pytest.raises(UserError, match="rename its column to user_id"):
        read(b"id,author,text\n" + rows)
    assert len(texts(read(b"user_id,author,text\n" + rows))) == 10
