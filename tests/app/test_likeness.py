"""`similar` and `crews`, as a user runs them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from samehand.models.likeness.similar import find_similar
from samehand.models.schema.likeness import Crew, Link
from samehand.reports import graphs, leads
from tests.console.browser import chromium, tab
from tests.console.running import samehand
from tests.crowd import CREW, crowd
from tests.invented import Writer, in_time_order, write_posts

HOSTILE = "<script>x</script>\x1b[2J&"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    accounts = crowd()
    hostile = [replace(post, account=HOSTILE) for post in accounts["vole"]]
    hostile[3] = replace(hostile[3], text=f"<img src=x> {hostile[3].text}")
    write_posts(Path("posts.jsonl"), in_time_order(accounts.values()))
    write_posts(Path("hostile.jsonl"), in_time_order((accounts | {"vole": hostile}).values()))
    write_posts(Path("few.jsonl"), in_time_order(crowd(5).values()))
    Path("pasted.txt").write_text("\n\n".join(p.text for p in Writer(7).posts("x", 5)), "utf-8")
    Path("short.txt").write_text("just the one")
    Path("empty.txt").write_text(" \n\n")
    Path("watchlist.txt").write_text("stoat\nheron\nloner-1\nloner-2\nloner-3\nloner-4\nloner-5\n")


def lines(*args):
    return [json.loads(line) for line in samehand(*args).stdout.splitlines()]


def test_similar_ranks_for_each_account_and_for_pasted_text():
    found = lines("similar", "posts.jsonl", "--to", "@Heron", "--text", "pasted.txt", "--top", "3")
    assert [(one["to"], one["rank"]) for one in found] == [
        (to, rank) for to in ("heron", "the pasted text") for rank in (1, 2, 3)
    ]
    assert {one["account"] for one in found[:2]} == {"stoat", "vole"}
    assert {one["account"] for one in found[3:]} == {*CREW}


def test_an_account_named_like_the_pasted_text_is_still_asked_about():
    named = [replace(post, account="the pasted text") for post in crowd()["vole"]]
    write_posts(Path("named.jsonl"), in_time_order((crowd() | {"vole": named}).values()))
    asked = "--to", "the pasted text", "--text", "pasted.txt", "--top", "1"
    assert len({one["to"] for one in lines("similar", "named.jsonl", *asked)}) == 2


def test_since_ranks_only_later_posts():
    found = lines("similar", "posts.jsonl", "--to", "heron", "--since", "2024-03-15")
    assert [(one["account"], one["first_post"][:10]) for one in found] == [("vole", "2024-03-21")]


def test_nobody_may_stand_out():
    shown = samehand("similar", "posts.jsonl", "--to", "loner-3", "--table").stdout
    assert "Of 82 accounts, nobody stands out" in shown


def test_an_empty_search_is_not_taken_for_nobody_standing_out():
    said = samehand("similar", "posts.jsonl", "--to", "vole", "--since", "2024-03-15").stderr
    assert "No other account has enough posts" in said


def test_the_summary_counts_those_who_posted_the_text_itself():
    Path("own.txt").write_text("\n".join(post.text for post in crowd()["loner-3"]), "utf-8")
    said = samehand("similar", "posts.jsonl", "--text", "own.txt").stderr
    assert "The same text was posted by 1 of those listed" in said


def test_an_account_cannot_pass_for_another():
    names = "a\x1b", "a\\x1b"
    link = Link(accounts=names, kind="copy", score=2, by_chance=0.1)
    crew = Crew(accounts=names, links=(link,))
    nodes = ElementTree.fromstring(graphs.graphml([crew], {})).findall(".//{*}node")
    assert len({node.get("id") for node in nodes}) == 2
    posing = [replace(post, handle="loner-1") for post in crowd()["vole"]]
    (found,) = find_similar(crowd() | {"vole": posing}, {"heron": crowd()["heron"]}, top=2)
    assert "loner-1 (vole)" in leads.similar_page([found])
    assert "loner-1 (vole)" in [row[1] for row in next(leads.similar_sections(found)).rows]


def test_watched_ranks_the_watched_alone():
    found = lines(
        "similar", "posts.jsonl", "--to", "heron", "--watched", "--watchlist", "watchlist.txt"
    )
    assert len(found) == 6
    assert (found[0]["account"], found[0]["stands_out"]) == ("stoat", True)
    assert found[0]["evidence"]["posts"][0]["account"] == "stoat"
    assert found[-1]["by_chance"] > 1  # a count of authors, and not a probability


def test_crews_writes_json_a_ranking_and_graphml():
    outputs = "--ranking", "ranking.jsonl", "--graphml", "crews.graphml"
    (crew,) = lines("crews", "hostile.jsonl", "--false-links", "0.4", *outputs)
    assert crew["accounts"] == [HOSTILE, "heron", "stoat"]
    assert [link["kind"] for link in crew["links"]] == ["style"] * 3
    best = json.loads(Path("ranking.jsonl").read_text().splitlines()[0])
    assert [best["account"], best["other"]] == crew["links"][0]["accounts"]
    graph = ElementTree.parse("crews.graphml")
    nodes = {node.get("id") for node in graph.findall(".//{*}node")}
    edges = [{edge.get("source"), edge.get("target")} for edge in graph.findall(".//{*}edge")]
    assert (len(nodes), len(edges), set().union(*edges)) == (3, 3, nodes)


def test_reports_stand_alone_and_show_text_as_text():
    for command in (["similar", "--to", "heron"], ["crews", "--false-links", "0.4"]):
        shown = samehand(*command, "hostile.jsonl", "--table", "--report", f"{command[0]}.html")
        assert "\x1b[2J" not in shown.stdout
    with chromium() as browser, tab(browser, "file:") as page:
        for name in ("similar", "crews"):
            page.goto(Path(f"{name}.html").resolve().as_uri())
            assert "<script>x</script>" in page.inner_text("body")
            assert page.locator("script, img").count() == 0
            cells = page.locator(".posts tr:has(mark)").first.locator("td")
            left, right = (cell.bounding_box() for cell in cells.all())
            assert (left["y"], left["x"] < right["x"]) == (right["y"], True)
        assert page.locator(".graph circle").count() == page.locator(".graph path").count() == 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("similar posts.jsonl", "--to ACCOUNT"),
        ("similar posts.jsonl --to herom", "No account called herom has been seen. Nearest: heron"),
        ("similar posts.jsonl --text empty.txt", "empty.txt is empty"),
        ("similar posts.jsonl --text short.txt", "needs 3 distinct posts"),
        ("similar posts.jsonl --to heron --since soon", "not a date"),
        ("similar posts.jsonl --to heron --since 2030-01-01", "since that date"),
        ("similar posts.jsonl --to heron --watched", "--watchlist"),
        ("similar posts.jsonl --to heron --report posts.jsonl", "would overwrite"),
        ("similar few.jsonl --to heron", "30 accounts with 5 distinct posts each. There are 8"),
        ("similar few.jsonl --to vole --watched --watchlist watchlist.txt", "40 other accounts"),
        ("crews few.jsonl", "There are 8"),
        ("crews posts.jsonl --report out --graphml out", "a file of its own"),
    ],
)
def test_mistakes_are_named(command, message):
    assert message in samehand(*command.split(), code=1).stderr
