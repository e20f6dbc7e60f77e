"""A scan gives the same output and state with a partition on each core as with one runner."""

import os
import random
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import pytest
from msgspec.structs import replace
from rich.live import _RefreshThread

from samehand.models import params
from samehand.models.errors import UserError
from samehand.models.records import Delete, Edit, Erase
from samehand.models.schema.ledger import Epoch, Sample
from samehand.scanning import Scan
from samehand.streams.runner import Decisions, Runner
from samehand.streams.scan.partition_pool import merged
from samehand.streams.stages.ingest import Ingested, Milestone
from samehand.streams.state.store import State
from tests import invented
from tests.invented import DAY, START, Writer, write_posts
from tests.servers.service import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="partitions are forked")

AUTHORS = 8
LATER = START + 30 * DAY


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """A short feed then has partitions, updates, checkpoints, full caches and compressed rows."""
    for name, value in {
        "scan.partitioned._PARTITIONED_FROM": 256,
        "scan.partitioned._MOST_UNDISTRIBUTED": 1000,
        "scan.partition.CACHE_BYTES": 600_000,
        "scan.backend._CHECKPOINT_POSTS": 1000,
        "schedule._EARLY_POINTS": (0, 256, 1024, 2000, 3000, 4000),
        "stages.sample.reservoir_capacity": lambda authors: 30,
        "stages.batching._LEAST_RECORDS": 150,
        "stages.batching._MOST_RECORDS": 150,
        "state.store._COMPRESSED_FROM": 1_500_000,
    }.items():
        monkeypatch.setattr(f"samehand.streams.{name}", value)


@cache
def eventful_feed():
    """Has all that makes partitions share something, but for some stretches of plain posts."""
    rng, history = random.Random(0), invented.history(AUTHORS)
    groups = [Writer(n).posts(f"alias-{n}", 30, LATER + n * 3600) for n in range(AUTHORS)]
    groups += [Writer(5000 + n).posts(f"s-{n}", 1 + n % 40, LATER + n * 200) for n in range(200)]
    groups += [Writer(n).posts(f"watched-{n}", 30, LATER + 20_000) for n in range(3)]
    hidden = Writer(1).posts("flattened", 30, LATER + 30_000)
    groups.append([replace(post, text=re.sub(r"\W+", " ", post.text.lower())) for post in hidden])
    originals = [post.text for post in history if post.account == "watched-4"]
    for n in range(4):
        copies = zip(Writer(0).posts(f"copier-{n}", 12, LATER + 20_000), originals, strict=False)
        groups.append([replace(post, text=text) for post, text in copies])
    posts = [
        replace(post, indexed=True, handle=f"@{post.account}")
        for post in invented.in_time_order(groups)
    ]
    records = []
    for at, post in enumerate(posts):
        records.append(post)
        if at % 1000 > 600 and rng.random() < 0.1:
            old, coming = rng.choice(posts[:at]), rng.choice(posts[at:])
            records.append(
                rng.choice(
                    [
                        Delete(old.id, old.account),
                        Delete(old.id),
                        Delete(coming.id),
                        Edit(replace(old, text=coming.text)),
                        Erase(f"s-{at % 200}"),
                        replace(coming, id=f"backdated-{at}", time=LATER - at),
                        old,
                    ]
                )
            )
        elif at % 1000 < 500 and rng.random() < 0.05:  # these need no other account
            old = rng.choice(posts[max(at - 300, 0) : at + 50])
            if not old.account.startswith("watched"):
                records.append(rng.choice([Delete(old.id, old.account)] * 9 + [Erase(old.account)]))
    records[3300:3300] = Writer(7).posts("watched-7", 70, LATER, history=True)
    records.insert(1700, Delete(history[0].id, history[0].account))
    return records


def opened(cores, on_alert=lambda alert: None, **options):
    scan = Scan(on_alert, rate=0.02, clock=lambda: LATER, **options)
    scan.teach(invented.history(AUTHORS))
    scan.watch(invented.watchlist(AUTHORS))
    scan.learn()
    scan.commit()
    scan._usable_cores = lambda: cores
    return scan


def forks(pid=None):
    """The live children of a process that have its command line."""
    pid, found = pid or os.getpid(), set()
    command = Path(f"/proc/{pid}/cmdline").read_bytes()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_child = f"PPid:\t{pid}\n" in (folder / "status").read_text()
            if is_child and (folder / "cmdline").read_bytes() == command:
                found.add(int(folder.name))
    return found


def outcome(cores, folder=None, **options):
    alerts, scores = [], []
    with opened(cores, alerts.append, on_scores=scores.extend, folder=folder, **options) as scan:
        notices, emit = [], scan._on_output
        scan._on_output = lambda output: (notices.extend(output.notices), emit(output))
        for start in range(0, len(eventful_feed()), 100):
            scan.feed(eventful_feed()[start : start + 100])
        assert len(forks()) == (cores if cores > 1 else 0)
        scan.finish()
        assert not forks()
        scan.runner.accounts.flush()
        samples = [one.entry for one in scan.ledger.changes()]
        return {
            "alerts": alerts,
            "scores": scores,
            "notices": notices,
            "totals": (scan.counts, scan.skipped),
            "samples": {one.account: one for one in samples if isinstance(one, Sample)},
            "epoch": [one for one in samples if isinstance(one, Epoch) and one.name == "current"],
            "ranking": [*scan.ranking()],
            "rows": rows_of(scan.state),
        }


def rows_of(state):
    return {name: state.rows(name) for names in [[""], *state.accounts()] for name in names}


def stored(folder):
    with closing(State(folder)) as state:
        return rows_of(state)


def test_alerts_and_state_are_the_same_on_any_number_of_cores(tmp_path):
    alone = outcome(1, tmp_path / "1")
    alerts = alone["alerts"]
    assert {(one.account, one.watched) for one in alerts} >= {("alias-0", "watched-0")}
    assert {(one.kind, bool(one.flattened)) for one in alerts} == {
        ("style", False),
        ("style", True),
        ("copy", False),
    }
    for cores in (2, 3):
        assert outcome(cores, tmp_path / str(cores)) == alone
        assert stored(tmp_path / str(cores)) == stored(tmp_path / "1")


def test_so_are_scores_and_the_ranking_of_a_scan_that_keeps_no_state():
    alone = outcome(1, score_threshold=2)
    assert len(alone["scores"]) > 50
    assert outcome(2, score_threshold=2) == alone


def test_posts_that_a_partition_erased_are_not_in_a_window_that_the_scan_reads():
    names = [f"x-{n}" for n in range(16)]
    old = [post for n, name in enumerate(names) for post in Writer(300 + n).posts(name, 3, LATER)]
    new = [Writer(n % AUTHORS).posts(name, 4, LATER + DAY) for n, name in enumerate(names)]
    imported = Writer(400).posts("imported", 2, history=True)  # which keeps a batch in the scan
    steps = [
        invented.feed(0, 20),
        [*old, imported[0]],
        [*map(Erase, names)],
        [post for posts in new for post in posts[:3]],
        [*(posts[3] for posts in new), imported[1]],
    ]

    def rows_on(cores):
        with opened(cores) as scan:
            for records in steps:
                scan.feed(records)
                scan.catch_up()
            scan.runner.accounts.flush()
            return rows_of(scan.state)

    assert rows_on(2) == rows_on(1)


def test_partitions_stop_while_too_many_batches_cannot_be_shared(monkeypatch):
    monkeypatch.setattr("samehand.streams.scan.partitioned._MOST_UNDISTRIBUTED", 2)
    posts, running = invented.feed(strangers=110), []
    edits = [Edit(replace(post, text="changed")) for post in posts[:4]]
    mixed = [one for at, edit in enumerate(edits) for one in (edit, *posts[300 + at * 150 :][:150])]
    with opened(2) as scan:
        for records in (posts[:300], mixed + posts[900:1100], posts[1100:]):
            scan.feed(records)
            scan.catch_up()
            running.append(len(forks()))
        scan.finish()
        kept = sum(one.count for one in scan.runner.accounts.get_all([*{p.account for p in posts}]))
    assert (running, kept) == ([2, 0, 2], len(posts))


@pytest.mark.parametrize(("shards", "partitions"), [(2, 3), (4, 0)])
def test_a_large_model_gets_no_partitions(monkeypatch, shards, partitions):
    monkeypatch.setattr(params, "SHARD_AUTHORS", AUTHORS // shards)
    with opened(3) as scan:
        scan.feed(invented.feed(strangers=30))
        scan.catch_up()
        assert (len(scan.detector.shards) > 2, len(forks())) == (shards > 2, partitions)


@pytest.mark.parametrize("more_posts", [0, 100])
def test_a_model_that_outgrows_the_partitions_is_not_copied_to_them(monkeypatch, more_posts):
    monkeypatch.setattr(params, "SHARD_AUTHORS", AUTHORS)
    monkeypatch.setattr("samehand.streams.scan.partitioned._MOST_SHARDS", 1)
    posts, found = invented.feed(AUTHORS, strangers=30), []
    with opened(2, found.append) as scan:
        scan.feed(posts[:-100])
        scan.catch_up()
        assert len(forks()) == 2
        monkeypatch.setattr("samehand.streams.scan.partition_pool._Process.update", None)
        scan.teach([post for post in invented.history(2 * AUTHORS) if "watched" in post.account])
        scan.watch(invented.watchlist(2 * AUTHORS))
        scan.learn()
        scan.feed(posts[-100:][:more_posts])
        scan.catch_up()
        assert len(forks()) == (0 if more_posts else 2)
        scan.finish()
    assert ("alias-0", "watched-0") in {(one.account, one.watched) for one in found}


def test_an_error_in_a_partition_is_raised_in_the_scan(monkeypatch):
    def fail(*_):
        raise ZeroDivisionError

    monkeypatch.setattr("samehand.streams.scan.partition.PostBatch", fail)
    with opened(2) as scan, pytest.raises(ZeroDivisionError) as raised:
        scan.feed(eventful_feed()[:2000])
    assert "partition.py" in raised.value.__notes__[0]


def test_nothing_is_committed_once_a_partition_has_died(tmp_path):
    with opened(2, folder=tmp_path) as scan:
        scan.feed(eventful_feed()[:600])
        scan.catch_up()
        os.kill(min(forks()), signal.SIGKILL)
        with pytest.raises(UserError, match="has died"):
            scan.commit()
        with pytest.raises(RuntimeError, match="not published"):
            scan.commit()
    assert not forks()
    assert not [name for name in stored(tmp_path) if name.startswith("alias")]


def test_one_runner_goes_on_if_there_is_no_room_for_a_process(monkeypatch):
    def no_room():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", no_room)
    found = []
    with opened(2, found.append) as scan:
        scan.feed(invented.feed(AUTHORS))
        scan.finish()
    assert ("alias-0", "watched-0") in {(one.account, one.watched) for one in found}


def test_no_process_is_forked_beside_a_thread_that_may_hold_a_lock(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    with Scan(print) as scan, Scan(print) as other:
        scan._has_forked_reader = True
        own, others = (
            one._threads.submit(threading.current_thread).result() for one in (scan, other)
        )
        harmless = [threading.current_thread(), own, _RefreshThread(None, 1)]
        for extra, cores in ([], 2), ([others], 1), ([threading.Thread(daemon=True)], 1):
            with monkeypatch.context() as patch:
                patch.setattr(threading, "enumerate", [*harmless, *extra].copy)
                assert scan._usable_cores() == cores


def test_a_default_timeout_of_sockets_does_not_end_an_idle_partition():
    socket.setdefaulttimeout(0.001)
    try:
        with opened(2) as scan:
            scan.feed(invented.feed())
            scan.finish()
    finally:
        socket.setdefaulttimeout(None)
    assert scan.counts["new accounts"] == 43


def test_nothing_is_committed_after_a_write_failed_at_the_start_of_the_partitions(monkeypatch):
    def fail(_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(Runner, "release_all", fail)
    with opened(2) as scan:
        with pytest.raises(sqlite3.OperationalError):
            scan.feed(invented.feed())
        with pytest.raises(RuntimeError, match="not published"):
            scan.finish()


def test_a_search_that_pauses_finds_the_same_accounts_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr("samehand.streams.runner._BACKFILL_STEPS", 1)
    known = [Writer(n).posts(f"a-{n}", 1, LATER) for n in range(900)]
    grown = Writer(0).posts("watched-0", 120, LATER)
    later = invented.in_time_order(
        [Writer(n % AUTHORS).posts(f"z-{n}", 10, LATER + DAY) for n in range(110)]
    )

    def alerts_on(cores):
        with opened(cores, (alerts := []).append) as scan:
            for posts in invented.in_time_order(known), grown, later:
                scan.feed(posts)
            scan.finish()
            scan.runner.accounts.flush()
            return alerts, rows_of(scan.state)

    assert alerts_on(2) == alerts_on(1)


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z " not in stat.read_text()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs a second core")
def test_the_command_partitions_a_long_pipe_and_its_processes_end_with_it(tmp_path):
    write_posts(tmp_path / "history", invented.history())
    (tmp_path / "watchlist").write_text("\n".join(invented.watchlist()))
    line = b'{"id": "%d", "account": "s", "time": "2024-04-01T00:00:00Z", "text": "hello"}\n'
    feed = b"".join(line % n for n in range(1 << 19))
    feed += write_posts(tmp_path / "feed", Writer(0).posts("alias-0", 20, LATER)).read_bytes()
    command = [sys.executable, "-m", "samehand", "scan", "-", "--history", "history"]
    command += ["--watchlist", "watchlist"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdin.write(feed)
        process.stdin.flush()
        alert, forked = process.stdout.readline(), forks(process.pid)
        process.kill()
        assert b'"account":"alias-0"' in alert
        assert len(forked) >= 3  # the reader too
        until(lambda: not any(map(is_running, forked)), "the end of the scan's processes")


def test_accounts_are_offered_to_the_cohort_in_the_order_of_the_input():
    def result(*rows):
        return Ingested(milestones=[Milestone(row, "a", 5, 0) for row in rows]), Decisions([], [])

    whole, _ = merged([result(1, 7), result(0, 4)])
    assert [one.row for one in whole.milestones] == [0, 1, 4, 7]
