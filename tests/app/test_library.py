import asyncio
import copy
import html
import io
import json
import re
import subprocess
import sys
import zipfile
from contextlib import chdir
from pathlib import Path

import msgspec
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import samehand
from samehand.cli import main
from tests import exports, invented
from tests.reading import POST, POSTS

WATCHED = invented.watchlist()
ROW = exports.flat(POST)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    invented.write_posts(folder / "history.jsonl", invented.history())
    invented.write_posts(folder / "feed.jsonl", invented.feed())
    (folder / "watchlist.txt").write_text("\n".join(WATCHED))
    with chdir(folder):
        yield folder


@pytest.fixture(scope="module")
def printed():
    """The command's alerts, each at its last revision."""
    command = "scan feed.jsonl --history history.jsonl --watchlist watchlist.txt"
    lines = CliRunner().invoke(main, command.split()).stdout.splitlines()
    assert lines
    return [*{alert["id"]: alert for alert in map(json.loads, lines)}.values()]


def dicts(name):
    return [*map(json.loads, Path(name).read_text().splitlines())]


def in_a_zip(name):
    archive = zipfile.ZipFile(io.BytesIO(exports.zipped({name: Path(name).read_bytes()})))
    return archive.open(name)


@pytest.mark.parametrize(
    "load",
    [
        Path,
        dicts,
        in_a_zip,
        lambda name: pd.read_json(name, lines=True),
        lambda name: pl.scan_ndjson(name).with_columns(
            pl.col("time").str.to_datetime(time_zone="UTC")
        ),
    ],
    ids=["path", "dicts", "stream", "pandas", "polars"],
)
def test_the_library_gives_the_commands_alerts_in_an_event_loop(load, printed):
    async def run():
        return samehand.scan(load("feed.jsonl"), history=load("history.jsonl"), watchlist=WATCHED)

    assert json.loads(msgspec.json.encode(asyncio.run(run()).alerts)) == printed


def test_no_argument_is_changed():
    records = [replace(post, id="") for post in invented.history()]
    given = {"posts": dicts("feed.jsonl"), "history": records, "watchlist": [*WATCHED]}
    before = copy.deepcopy(given)
    assert len(samehand.scan(**given).alerts) == 3
    assert given == before


def test_importing_loads_no_library():
    script = "import sys, samehand; sys.exit(bool({'numpy', 'msgspec', 'click'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_script_needs_no_main_guard(folder):
    (folder / "script.py").write_text(
        "import samehand.scanning\n"
        "samehand.scanning._LARGE_BYTES = 0\n"
        "found = samehand.scan('feed.jsonl', history='history.jsonl', watchlist='watchlist.txt')\n"
        "print(len(found.alerts))\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("3\n", "")


def test_every_export_exists_and_is_declared_to_type_checkers():
    declared = re.findall(r"import (\w+) as \1", Path(samehand.__file__).read_text())
    assert sorted(declared) == sorted(getattr(samehand, n).__name__ for n in samehand.__all__)


@pytest.mark.parametrize(
    "posts",
    [
        lambda rows: iter(rows),
        lambda rows: io.BytesIO(exports.lines(rows)),
        lambda rows: [pd.DataFrame(rows[:1]), pl.DataFrame(rows[1:])],
        lambda rows: pd.DataFrame(rows).itertuples(),
        lambda rows: pd.DataFrame(rows).set_index("id"),
        lambda rows: pl.DataFrame(rows).to_arrow(),
        lambda rows: samehand.read(rows),
        lambda rows: samehand.read(rows).to_pandas(),
        lambda rows: samehand.read(rows).to_polars(),
    ],
)
def test_posts_come_in_many_shapes(posts):
    assert samehand.read(posts([*map(exports.flat, POSTS)])).posts == POSTS


def test_the_same_name_on_two_platforms_is_two_accounts():
    found = samehand.read([[exports.tweet_v1(POST)], [exports.reddit_comment(POST)]])
    assert [post.account for post in found.posts] == ["heron9", "reddit:heron9"]
    assert "reddit:NAME" in found.notices[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: samehand.scan("missing.jsonl"), "Cannot read missing.jsonl"),
        (lambda: samehand.read(3), "not int"),
        (lambda: samehand.read(io.StringIO()), "'rb'"),
        (lambda: samehand.read([{"by": "a", "text": "b"}]), 'pass fields={"account": "NAME"}'),
        (lambda: samehand.read(ROW, format="doc"), "one of json"),
        (lambda: samehand.read(ROW, date_order="us"), "dmy"),
        (lambda: samehand.scan(ROW, false_alert_rate=5), "between 0 and 1"),
        (lambda: samehand.scan(ROW, watchlist=pd.DataFrame([ROW])), "column of accounts"),
        (lambda: samehand.scan(ROW, watchlist=["a", float("nan")]), "not nan"),
        (lambda: samehand.scan(ROW, watchlist=["heron9"]), "not searched.* more in `history`"),
        (lambda: samehand.similar(ROW), "pass `to`"),
        (lambda: samehand.similar(ROW, "heron8"), "Nearest: heron9"),
        (lambda: samehand.crews(ROW, false_links=0), "above zero"),
        (lambda: samehand.compare("heron9", "@Heron9", background=ROW), "the same posts"),
        (lambda: samehand.evaluate(ROW, accounts_per_day=0), "above zero"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(samehand.UserError, match=message):
        call()


def test_a_scan_carries_what_it_skipped_and_whom_it_could_not_seek():
    feed = [*dicts("feed.jsonl"), {"account": "a"}, dicts("feed.jsonl")[0]]
    found = samehand.scan(feed, history="history.jsonl", watchlist=[*WATCHED, "nobody"])
    assert found.skipped == {"missing field": 1, "seen before": 1}
    assert "No account called nobody has been seen." in found.notices
    assert "nobody" in found._repr_html_()
    assert "nobody" in repr(found)


def test_a_monitor_says_while_it_is_blind_and_keeps_the_evidence(tmp_path):
    with samehand.Monitor(watchlist=WATCHED, state=tmp_path) as monitor:
        assert "Still learning 3 watched authors" in " ".join(monitor.feed("feed.jsonl").notices)
        assert not monitor.is_detecting
    with pytest.raises(samehand.UserError, match="closed"):
        monitor.feed(ROW)
    with samehand.Monitor(state=tmp_path) as monitor:
        found = asyncio.run(asyncio.to_thread(monitor.learn, "history.jsonl"))
        assert {alert.account for alert in found.alerts} == {"alias-0", "alias-1", "alias-2"}
        assert monitor.is_detecting
        assert monitor.feed(ROW).notices == []


def test_a_monitor_names_once_a_watched_account_that_it_has_not_seen():
    with samehand.Monitor(history="history.jsonl", watchlist=[*WATCHED, "nobody"]) as monitor:
        first, second = (monitor.feed(exports.flat(post)).notices for post in POSTS[:2])
    assert "No account called nobody has been seen." in first
    assert second == []


def test_every_result_is_a_frame_and_shows_users_text_as_text():
    hostile = "<img src=x onerror=alert(1)>\u202e"
    posts = [
        replace(post, account=post.account.replace("alias", hostile))
        for post in invented.history() + invented.feed()
    ]
    results = [
        samehand.read(posts[::-1]),
        samehand.scan(posts, watchlist=WATCHED),
        samehand.similar(posts, "watched-0"),
        samehand.crews(posts),
    ]
    for result in results:
        assert result.to_pandas().shape == result.to_polars().shape
        assert f"{hostile}-0" in result.to_pandas()["account"].tolist()
        assert "&lt;img" in (page := result._repr_html_())
        assert "<img" not in page
        assert "\u202e" not in page + repr(result)
    assert samehand.scan([]).to_pandas().columns.equals(results[1].to_pandas().columns)


def test_a_comparison_and_an_evaluation_are_frames_too(monkeypatch):
    monkeypatch.setattr("samehand.models.comparing.second_opinions.METHODS", ("scap",))
    monkeypatch.setattr("samehand.models.evaluation.forecast.RATES", (0.001,))
    alias = [row for row in dicts("feed.jsonl") if row["account"] == "alias-0"]
    found = samehand.compare("watched-0", pl.DataFrame(alias), background="history.jsonl")
    assert found.to_polars().select("method", "stance").rows() == [("scap", "same")]
    assert found.comparison.summary in html.unescape(found._repr_html_())
    posts = [post for n in range(56) for post in invented.Writer(n).posts(f"a{n}", 80)]
    measured = samehand.evaluate(posts, authors=3)
    assert measured.to_pandas()[["rate", "recall"]].values.tolist() == [[0.001, 1]]
    assert "<table>" in measured._repr_html_()
