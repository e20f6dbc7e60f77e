import asyncio
import gzip
import json
import math
import os
import pty
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from samehand.cli import main
from samehand.connectors.files import ReadOptions
from samehand.models.records import MAX_TEXT_CHARS, Post
from samehand.models.schema.alerts import Redaction
from samehand.scanning import Scan
from samehand.settings import load
from tests import exports, invented
from tests.invented import DAY, START, Writer, as_line, write_posts
from tests.servers.service import client

ALIASES = {(f"alias-{n}", f"watched-{n}") for n in range(3)}
TAUGHT = ("--history", "history.jsonl", "--watchlist", "watchlist.txt")
COMMAND = (sys.executable, "-m", "samehand", "scan")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_posts(tmp_path / "history.jsonl", invented.history())
    write_posts(tmp_path / "feed.jsonl", invented.feed())
    (tmp_path / "watchlist.txt").write_text("\n".join(invented.watchlist()))
    (tmp_path / "empty.jsonl").touch()


def scan(*args, status=0):
    result = CliRunner().invoke(main, ["scan", *args], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def alerts(output):
    return [json.loads(line) for line in output.splitlines()]


def pairs(result):
    return {(alert["account"], alert["watched"]) for alert in alerts(result.stdout)}


def test_it_finds_aliases_and_ranks_them_first(tmp_path):
    result = scan("feed.jsonl", *TAUGHT, "--ranking", "ranking.jsonl")
    assert pairs(result) == ALIASES
    for alert in alerts(result.stdout):
        assert alert["kind"] == "style"
        assert 0 < alert["false_alert_rate"] <= 0.001
        assert {post["account"] for post in alert["posts"]} == {alert["account"]}
    ranking = alerts((tmp_path / "ranking.jsonl").read_text())
    assert {(line["account"], line["watched"]) for line in ranking[:3]} == ALIASES
    assert all(math.isfinite(line["score"]) for line in ranking)
    everyone = {post["account"] for post in alerts((tmp_path / "feed.jsonl").read_text())}
    assert {line["account"] for line in ranking} == everyone
    assert "Raised 3 alerts" in result.stderr


def test_without_state_nothing_is_kept(tmp_path):
    before = set(tmp_path.iterdir())
    scan("feed.jsonl", *TAUGHT)
    assert set(tmp_path.iterdir()) == before


def test_alerts_do_not_depend_on_how_the_feed_is_stored(tmp_path):
    lines = (tmp_path / "feed.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"".join(lines[:333])))
    (tmp_path / "b.jsonl").write_bytes(b"".join(lines[333:]).replace(b"\n", b"\r\n"))
    assert scan("a.gz", "b.jsonl", *TAUGHT).stdout == scan("feed.jsonl", *TAUGHT).stdout


@pytest.fixture
def ahead(monkeypatch):
    """Calling it makes every file count as large."""
    return lambda: monkeypatch.setattr("samehand.scanning._repays_a_process", lambda feed: True)


def test_a_second_process_reads_to_the_same_alerts_while_the_model_is_refitted(tmp_path, ahead):
    posts = invented.history() + invented.feed()
    lines = [*map(as_line, posts), '{"oops\n']
    gone = {"record": "delete", "id": posts[-30].id, "account": posts[-30].account}
    lines.insert(-20, json.dumps(gone) + "\n")
    (tmp_path / "all.jsonl").write_text("".join(lines), "utf-8")
    here = scan("all.jsonl", "--watchlist", "watchlist.txt")
    ahead()
    there = scan("all.jsonl", "--watchlist", "watchlist.txt")
    assert pairs(here) >= ALIASES
    assert "1 delete" in here.stderr
    assert (there.stdout, there.stderr) == (here.stdout, here.stderr)


def test_a_second_process_reports_why_it_cannot_read(tmp_path, ahead):
    (tmp_path / "noise").write_text('{"oops\n{"oops\n')
    ahead()
    assert "no readable post" in scan("noise", status=1).stderr


def test_a_second_process_reads_to_the_end_a_pipe_that_the_first_writes(tmp_path, ahead):
    expected = scan("feed.jsonl", *TAUGHT).stdout
    readable, writable = os.pipe()

    def write():
        with os.fdopen(writable, "wb") as pipe:
            pipe.write((tmp_path / "feed.jsonl").read_bytes())

    ahead()
    threading.Thread(target=write).start()
    assert scan(f"/dev/fd/{readable}", *TAUGHT).stdout == expected != ""
    os.close(readable)


def test_state_keeps_the_watchlist_models_and_evidence(tmp_path):
    assert scan("empty.jsonl", *TAUGHT, "--state", "state").stdout == ""
    assert pairs(scan("feed.jsonl", "--state", "state")) == ALIASES
    again = scan("feed.jsonl", "--state", "state")
    assert again.stdout == ""
    assert "860 seen before" in again.stderr


def test_a_damaged_model_file_is_learned_again(tmp_path):
    scan("empty.jsonl", *TAUGHT, "--state", "state")
    model = tmp_path / "state/model.npz"
    model.write_bytes(model.read_bytes()[:1000])
    assert pairs(scan("feed.jsonl", "--state", "state")) == ALIASES


def test_a_damaged_state_and_a_full_disk_are_named(tmp_path):
    with Path("/dev/full").open("wb") as full:
        command = [*COMMAND, "feed.jsonl", *TAUGHT, "--state", "state"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert "Error: Cannot write: No space left" in done.stderr
    state = tmp_path / "state/state.sqlite"
    state.write_bytes(state.read_bytes()[:16384].ljust(state.stat().st_size, b"\0"))
    assert "malformed" in scan("feed.jsonl", "--state", "state", status=1).stderr


def test_a_new_watchlist_replaces_the_old_and_is_sought_in_past_accounts(tmp_path):
    (tmp_path / "first.txt").write_text("watched-0")
    (tmp_path / "second.txt").write_text("Watched-1")
    first = scan(
        "feed.jsonl", "--history", "history.jsonl", "--watchlist", "first.txt", "--state", "state"
    )
    assert pairs(first) == {("alias-0", "watched-0")}
    write_posts(tmp_path / "more.jsonl", Writer(0).posts("another", 20, START + 40 * DAY))
    second = scan("more.jsonl", "--watchlist", "second.txt", "--state", "state")
    assert pairs(second) == {("alias-1", "watched-1")}
    assert "No longer watching 1 author" in second.stderr


def test_with_no_history_it_learns_from_the_feed(tmp_path):
    write_posts(tmp_path / "all.jsonl", invented.history() + invented.feed())
    found = pairs(scan("all.jsonl", "--watchlist", "watchlist.txt"))
    # One invented stranger shares four of a watched author's few traits, which so small a
    # background cannot show to be chance.
    assert ALIASES <= found <= ALIASES | {("background-1", "watched-2")}


def test_a_watched_authors_new_posts_are_learned_during_the_feed(tmp_path):
    changed = Writer(50).posts("watched-0", 200, START + 20 * DAY)
    alias = Writer(50).posts("new-style", 20, START + 50 * DAY)
    write_posts(tmp_path / "all.jsonl", changed + invented.feed(aliases=0) + alias)
    assert pairs(scan("all.jsonl", *TAUGHT)) == {("new-style", "watched-0")}


def test_evidence_is_held_until_there_is_background(tmp_path):
    write_posts(tmp_path / "history.jsonl", invented.history(background=3))
    write_posts(tmp_path / "few.jsonl", invented.feed(strangers=2))
    first = scan("few.jsonl", *TAUGHT, "--state", "state")
    assert first.stdout == ""
    assert "Too little background" in first.stderr
    write_posts(tmp_path / "more.jsonl", invented.feed(aliases=0, strangers=50))
    assert pairs(scan("more.jsonl", "--state", "state")) == ALIASES


def test_an_author_who_posts_only_a_template_is_named(tmp_path):
    text = "Win a free cruise today, just visit our page and claim your prize now "
    spam = [Post(str(n), "spammer", START + n, text + "abcdefghijklmnopqrst"[n]) for n in range(20)]
    write_posts(tmp_path / "history.jsonl", invented.history() + spam)
    (tmp_path / "watchlist.txt").write_text("spammer")
    assert "Cannot look for spammer" in scan("feed.jsonl", *TAUGHT, status=1).stderr


def test_a_background_by_a_few_people_is_said_to_be_too_little(tmp_path):
    socks = [post for n in range(60) for post in Writer(2000 + n % 6).posts(f"sock-{n}", 20)]
    write_posts(tmp_path / "history.jsonl", invented.history(background=0) + socks)
    write_posts(tmp_path / "few.jsonl", invented.feed(strangers=2))
    assert "under 20 different people" in scan("few.jsonl", *TAUGHT).stderr


def test_an_author_with_few_posts_is_still_learning(tmp_path):
    (tmp_path / "watchlist.txt").write_text("watched-0\nnewcomer\n")
    write_posts(tmp_path / "few.jsonl", Writer(9).posts("newcomer", 3))
    result = scan("few.jsonl", *TAUGHT)
    assert "Still learning 1 watched author with under 10 posts: newcomer (3)" in result.stderr


def test_bad_lines_are_named_and_change_nothing(tmp_path):
    post = invented.history()[0]
    bad = [
        '{"id": "cut short\n',
        '{"id": "1", "account": "watched-0"}\n',
        as_line(replace(post, id="2", text="a\0b")),
        as_line(replace(post, id="3", text="half \ud83d a pair")),
        as_line(replace(post, id="4", time=2e11)),
        as_line(replace(post, id="5", text="a" * (MAX_TEXT_CHARS + 1))),
    ]
    clean = scan("feed.jsonl", *TAUGHT)
    history = tmp_path / "history.jsonl"
    first, *rest = history.read_text().splitlines(keepends=True)
    history.write_text("".join([first, *bad, *rest]))
    result = scan("feed.jsonl", *TAUGHT)
    assert result.stdout == clean.stdout
    assert all(f"history.jsonl:{line}: " in result.stderr for line in range(2, 8))
    assert "Skipped 6" in result.stderr


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["noise"], 1, "no readable post"),
        (["missing.jsonl"], 2, "does not exist"),
        (["feed.jsonl", "--false-alert-rate", "5"], 2, "between 0 and 1"),
        (["feed.jsonl", "--false-alert-rate", "nan"], 2, "between 0 and 1"),
        (["feed.jsonl", "--ranking", "feed.jsonl"], 1, "also an input"),
        (["feed.jsonl", "--ranking", "no/such/folder"], 1, "Cannot write"),
        (["feed.jsonl", "--ranking", "out", "--scores", "./out"], 1, "the same file"),
        (["feed.jsonl", "--score-threshold", "3"], 1, "give --scores"),
        (["feed.jsonl", "--scores", "out", "--score-threshold", "nan"], 1, "not a number"),
        (["-", "--history", "-"], 1, "only once"),
    ],
)
def test_mistakes_are_named(tmp_path, args, status, message):
    (tmp_path / "noise").write_text('{"oops\n{"oops\n')
    assert message in scan(*args, status=status).stderr


def test_the_same_name_on_two_platforms_is_two_accounts(tmp_path):
    tweets = map(exports.tweet_v1, Writer(1).posts("name", 12))
    comments = map(exports.reddit_comment, Writer(2).posts("name", 15, START + DAY))
    for name, values in (("tweets", tweets), ("comments", comments)):
        (tmp_path / name).write_text("".join(json.dumps(value) + "\n" for value in values))
    with Scan(print) as run:
        for name in ("tweets", "comments"):
            list(run.read(name, ReadOptions()))
        counts = [run.runner.accounts.get(name).count for name in ("name", "reddit:name")]
    assert counts == [12, 15]


def test_a_scan_that_could_find_nothing_fails_and_says_what_to_do(tmp_path):
    shutil.copy("feed.jsonl", "copy.jsonl")
    for history in ("feed.jsonl", "copy.jsonl"):
        result = scan("feed.jsonl", *TAUGHT, "--history", history, status=1)
        assert "Leave out --history" in result.stderr
    assert "--watchlist" in scan("feed.jsonl", status=1).stderr
    assert "kept in the state" in scan("feed.jsonl", "--state", "state", status=1).stderr
    assert pairs(scan("empty.jsonl", *TAUGHT, "--state", "state")) == ALIASES
    assert (
        "Too little background" in scan("history.jsonl", *few_strangers(tmp_path), status=1).stderr
    )


def few_strangers(folder):
    write_posts(folder / "history.jsonl", invented.history(background=3))
    return "--watchlist", "watchlist.txt"


def test_a_looser_rate_on_saved_state_tests_the_held_evidence_again():
    assert scan("feed.jsonl", *TAUGHT, "--state", "s", "--false-alert-rate", "1e-30").stdout == ""
    assert pairs(scan("empty.jsonl", "--state", "s")) == ALIASES


def test_each_posts_score_can_be_written(tmp_path):
    plain = scan("feed.jsonl", *TAUGHT)
    assert scan("feed.jsonl", *TAUGHT, "--scores", "scores.jsonl").stdout == plain.stdout
    scores = alerts((tmp_path / "scores.jsonl").read_text())
    assert {(one["account"], one["watched"]) for one in scores} >= ALIASES
    assert all(one["score"] >= 2 and one["stranger_rate"] <= 0.01 for one in scores)


def test_scores_outlast_a_resumed_or_refused_scan_but_not_a_new_state(tmp_path):
    def scores(*args, status=0):
        scan("feed.jsonl", "--scores", "scores.jsonl", *args, status=status)
        return (tmp_path / "scores.jsonl").read_text()

    assert (first := scores(*TAUGHT, "--state", "state"))
    assert scores("--state", "state") == first
    with Scan(print, folder=tmp_path / "state"):
        assert scores("--state", "state", status=1) == first
    assert scores(*TAUGHT, "--state", "other") == first


def test_a_scans_deletes_reach_the_alerts_of_the_service_that_shares_its_state(tmp_path):
    scan("empty.jsonl", *TAUGHT, "--state", "state")
    settings = load(None, {"state": "state"})
    with client(settings) as service:
        service.submit(invented.feed(aliases=1, strangers=0))
        quoted = service.notices()[0].posts[0]
    gone = {"record": "delete", "id": quoted.id, "account": quoted.account}
    (tmp_path / "deletes.jsonl").write_text(json.dumps(gone) + "\n")
    scan("deletes.jsonl", "--state", "state")
    with client(settings) as service:
        *found, redaction = service.notices()
    assert redaction == Redaction(quoted.account, quoted.id)
    assert quoted.id not in {post.id for alert in found for post in alert.posts}


def test_a_scan_works_inside_a_running_event_loop_and_leaves_its_posts_alone():
    history, found = invented.history(), []

    async def run():
        with Scan(found.append) as scan:
            scan.teach(history)
            scan.watch(invented.watchlist())
            scan.feed(invented.feed())
            scan.finish()

    asyncio.run(run())
    assert {(alert.account, alert.watched) for alert in found} == ALIASES
    assert history == invented.history()


def test_a_resumed_scan_gives_the_alerts_of_one_that_was_not_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr("samehand.streams.scan.backend._CHECKPOINT_POSTS", 500)
    monkeypatch.setattr("samehand.streams.schedule._EARLY_POINTS", (0, 512, 1024, 2048))
    authors = [Writer(n).posts(f"watched-{n}", 30, START + 30 * DAY) for n in range(8)]
    feed = invented.in_time_order([invented.feed(aliases=8, strangers=150), *authors])

    def run(folder, posts):
        found = []
        with Scan(found.append, rate=0.02, folder=tmp_path / folder) as scan:
            scan.teach(invented.history(8))
            scan.watch(invented.watchlist(8))
            scan.learn()
            scan.commit()
            scan.feed(posts)
            scan.finish() if posts is feed else scan.catch_up()
        return {(one.id, one.revision): (one.post_count, one.score) for one in found}

    whole, before = run("whole", feed), run("resumed", feed[:2000])
    resumed = before | run("resumed", feed)
    assert len(before) < len(whole)
    assert resumed.keys() == whole.keys()
    assert all(resumed[key] == pytest.approx(whole[key], abs=0.02) for key in whole)


def test_state_survives_a_kill_in_mid_feed(tmp_path):
    feed = (tmp_path / "feed.jsonl").read_bytes()
    command = [*COMMAND, "/dev/stdin", *TAUGHT, "--state", "state"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(feed[: len(feed) * 9 // 10])
        process.stdin.flush()
        first = process.stdout.readline()
        assert "in use by another" in scan("empty.jsonl", "--state", "state", status=1).stderr
        process.kill()
        before = alerts(first + process.stdout.read().rpartition(b"\n")[0])
    found = before + alerts(scan("feed.jsonl", "--state", "state").stdout)
    assert {(alert["account"], alert["watched"]) for alert in found} == ALIASES
    assert len({alert["id"] for alert in found}) == 3


def test_a_terminal_gets_progress_and_readable_alerts_with_no_escapes_from_posts(tmp_path):
    hostile = "\x1b]0;title\x07"
    feed = [replace(post, account=post.account + hostile) for post in invented.feed()]
    write_posts(tmp_path / "feed.jsonl", feed)
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    command = [*COMMAND, "feed.jsonl", *TAUGHT]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # how a terminal ends  # noqa: PT012
            while True:
                shown += os.read(screen, 65536)
    assert b"writes like" in shown
    assert b"Learning" in shown
    assert hostile.encode() not in shown
    plain = re.sub(rb"\x1b\[[\d;?]*[a-zA-Z]", b"", shown)
    assert not re.search(rb"[^\r\n]ALERT", plain), "an alert shares the progress bar's line"


def test_a_file_whose_posts_are_all_undated_is_named(tmp_path):
    lines = [{"id": one.id, "account": one.account, "text": one.text} for one in invented.feed()]
    (tmp_path / "undated.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert "No post in undated.jsonl has a time" in scan("undated.jsonl", *TAUGHT).stderr


def test_a_new_author_is_found_in_a_long_past_account(tmp_path):
    write_posts(tmp_path / "long.jsonl", Writer(2).posts("alias-2", 200, START + 30 * DAY))
    (tmp_path / "two.txt").write_text("watched-0\nwatched-1")
    write_posts(tmp_path / "early.jsonl", invented.history(2))
    state = "--state", "state"
    assert not pairs(
        scan("long.jsonl", "--history", "early.jsonl", "--watchlist", "two.txt", *state)
    )
    assert pairs(scan("empty.jsonl", *TAUGHT, *state)) == {("alias-2", "watched-2")}
