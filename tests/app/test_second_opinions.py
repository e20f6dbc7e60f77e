"""`compare`, `pairs` and `evaluate`, as a user runs them."""

import base64
import json
import sys

import pytest
from msgspec.structs import replace
from selectolax.lexbor import LexborHTMLParser

from samehand.commands._posts import read_posts
from samehand.connectors.files import ReadOptions
from samehand.models.comparing import second_opinions
from samehand.models.evaluation import forecast
from tests.console.running import samehand
from tests.forum import forum
from tests.invented import DAY, START, Writer, history, write_posts

HOSTILE = "[red]\x1b[2J<b>"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_posts(tmp_path / "others.jsonl", history(background=45))
    write_posts(tmp_path / "a.jsonl", Writer(7).posts("heron", 40))
    write_posts(tmp_path / "b.jsonl", Writer(7).posts("stoat", 20, START + DAY))


def test_compare_files_with_every_method():
    found = json.loads(
        samehand("compare", "a.jsonl", "b.jsonl", "--background", "others.jsonl").stdout
    )
    assert found["finding"]["stance"] == "same"
    assert tuple(one["method"] for one in found["opinions"]) == second_opinions.METHODS
    assert sum(one["stance"] == "same" for one in found["opinions"]) >= 9


def test_compare_allows_for_a_search(monkeypatch):
    monkeypatch.setattr(second_opinions, "METHODS", ("scap",))
    command = "compare", "a.jsonl", "b.jsonl", "--background", "others.jsonl"
    assert json.loads(samehand(*command).stdout)["summary"].startswith("Only if no search")
    found = json.loads(samehand(*command, "--searched", "5000").stdout)
    assert found["summary"].startswith("As one of 5,000 searched: some likeness, but too little")
    assert (found["finding"]["stance"], found["finding"]["strength"]) == ("unsure", "weak")


def test_evaluate_takes_a_watchlist_and_forecasts_the_share_of_true_alerts(tmp_path, monkeypatch):
    monkeypatch.setattr(forecast, "RATES", (0.01,))
    sizes = {"long": 80, "short": 15, "tiny": 3} | {f"a{n}": 80 for n in range(55)}
    posts = [p for n, name in enumerate(sizes) for p in Writer(n).posts(name, sizes[name])]
    write_posts(tmp_path / "all.jsonl", posts)
    (tmp_path / "list").write_text("@Long\nshort\ntiny\n")
    volume = "--accounts-per-day", "1000", "--returning-per-day", "5"
    result = samehand("evaluate", "all.jsonl", "--watchlist", "list", *volume)
    found = json.loads(result.stdout)["forecast"]
    assert (found["authors"], found["returning"]) == (2, 1)
    assert "under 10 posts: tiny." in result.stderr
    (daily,) = found["daily"]
    assert daily["true_share"] == pytest.approx(5 / (5 + daily["false_alerts"]))
    (tmp_path / "list").write_text("short\n")
    assert (
        "longest has 15" in samehand("evaluate", "all.jsonl", "--watchlist", "list", code=1).stderr
    )


def test_compare_accounts_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "textblob.en", None)
    arguments = "@Watched-0", "watched-2", "--background", "others.jsonl", "--table"
    shown = " ".join(samehand("compare", *arguments).stdout.split())
    assert "strangers would match this well" in shown
    assert "Of 9 published methods, same: 0" in shown
    assert "Left out power-mean-svm, random-forest, tag-svm: textblob is not installed" in shown


def test_deleted_and_edited_posts_are_honoured(tmp_path):
    first, *rest = Writer(7).posts("heron", 40)
    changes = [{"record": "delete", "account": "heron", "id": post.id} for post in rest[2:]]
    changes.append({"record": "edit", "account": "heron", "id": first.id, "text": rest[0].text})
    with (tmp_path / "a.jsonl").open("a") as file:
        file.writelines(json.dumps(change) + "\n" for change in changes)
    result = samehand("compare", "a.jsonl", "b.jsonl", "--background", "others.jsonl", code=1)
    assert "and has 2" in result.stderr


def test_an_erased_account_keeps_only_its_later_posts(tmp_path):
    with (tmp_path / "a.jsonl").open("a") as file:
        file.write('{"record": "erase", "account": "heron"}\n{"account": "heron", "text": "hi"}\n')
    result = samehand("compare", "a.jsonl", "b.jsonl", "--background", "others.jsonl", code=1)
    assert "and has 1" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare a.jsonl b.jsonl", "needs --background FILE"),
        ("compare heron stoat --state nowhere", "No service is running"),
        ("compare a.jsonl nobody --background others.jsonl", "neither a file nor an account"),
        ("compare a.jsonl others.jsonl --background others.jsonl", "holds 48 accounts"),
        ("compare a.jsonl a.jsonl --background others.jsonl", "A and B are both"),
        ("pairs others.jsonl", "No post names its thread"),
        ("evaluate a.jsonl", "A trial needs 51 accounts"),
        ("evaluate a.jsonl --method magic", "There is no method 'magic'"),
        ("evaluate a.jsonl --report a.jsonl", "would overwrite"),
        ("evaluate a.jsonl --report no/such/folder.html", "Cannot write"),
    ],
)
def test_mistakes_are_named(arguments, message):
    assert message in samehand(*arguments.split(), code=1).stderr


def test_a_failed_evaluation_leaves_no_report(tmp_path):
    samehand("evaluate", "a.jsonl", "--report", "report.html", code=1)
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize("number", ["0", "-3", "nan", "inf", "many"])
def test_volumes_and_allowances_are_positive_numbers(number):
    samehand("pairs", "a.jsonl", "--false-pairs", number, code=2)
    samehand("evaluate", "a.jsonl", "--accounts-per-day", number, code=2)


def test_pairs_shows_names_as_text(tmp_path):
    posts = [replace(p, account=HOSTILE) if p.account == "asker" else p for p in forum()]
    shown = samehand("pairs", write_posts(tmp_path / "forum.jsonl", posts), "--table").stdout
    assert "4 leads among" in shown
    assert r"[red]\x1b[2J<b> asks 15×" in shown
    assert "crew-1, crew-2, crew-3" in shown


def test_in_an_undated_file_the_first_post_of_a_thread_opens_it(tmp_path):
    rows = [{"account": p.account, "text": p.text, "thread": p.thread} for p in forum()]
    rows.insert(0, {"account": "answerer", "text": "seen before the asker", "thread": "hello"})
    (tmp_path / "forum.json").write_text(json.dumps(rows))
    found = json.loads(samehand("pairs", "forum.json").stdout)["pairs"]
    assert [p["asked"] for p in found if p["accounts"] == ["answerer", "asker"]] == [[0, 15]]


def test_evaluate_replays_and_reports(tmp_path, monkeypatch):
    monkeypatch.setattr(forecast, "RATES", (0.05,))
    posts = [post for n in range(70) for post in Writer(n).posts(f"private-{n}", 60)]
    arguments = "--accounts-per-day", 1000, "--report", "report.html"
    result = samehand("evaluate", write_posts(tmp_path / "all.jsonl", posts), *arguments)
    found = json.loads(result.stdout)["forecast"]
    assert [one["rate"] for one in found["outcomes"]] == [0.01, 0.05]
    assert found["outcomes"][1]["recall"]["value"] > 0.8
    assert found["outcomes"][0]["false_alerts"]["count"] <= 2
    assert (found["suggested"]["rate"], found["daily"][0]["false_alerts"]) == (0.01, 10)
    page = (tmp_path / "report.html").read_text()
    images = [image.attributes["src"] for image in LexborHTMLParser(page).css("img")]
    assert [b"<svg" in base64.b64decode(one.split(",")[1]) for one in images] == [True] * 3
    assert "private-" not in page + result.stdout


def test_the_studies_need_neither_a_trial_nor_plots(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    methods = "--method", "samehand", "--method", "random-forest"
    result = samehand("evaluate", "others.jsonl", *methods, "--report", "report.html", "--table")
    assert "only the closed-set studies were run" in result.stderr
    assert "no plots: matplotlib is not installed" in result.stderr
    for text in (result.stdout, (tmp_path / "report.html").read_text()):
        assert "Closed-set accuracy, by training posts" in text
        assert "character 4-grams" in text


def test_compare_resolves_a_typed_name_as_every_command_does():
    background = ["--background", "others.jsonl"]
    assert (
        "Nearest: watched-1"
        in samehand("compare", "a.jsonl", "wathced-1", *background, code=1).output
    )
    lonely = samehand("compare", "@Heron", "b.jsonl", "--background", "a.jsonl", code=1)
    assert "the background needs" in lonely.output  # so `heron` was found


def test_a_delete_of_an_edited_tweets_later_id_takes_it_out_of_a_study(tmp_path):
    def tweet(*ids):
        fields = {"id": ids[-1], "author_id": "7", "edit_history_tweet_ids": ids}
        return {"data": fields | {"text": f"version {ids[-1]}", "created_at": "2024-03-01"}}

    lines = [tweet("1"), tweet("1", "2"), tweet("3"), {"data": {"delete": {"tweet": {"id": "2"}}}}]
    (tmp_path / "tweets.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert [post.id for post in read_posts(["tweets.jsonl"], ReadOptions())] == ["3"]
