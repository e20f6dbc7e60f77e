import csv
import io
import json
import os
import re
import shutil
import stat
import subprocess
import sys

import pytest

from samehand.console.local import read_local
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Habit, Verdict
from tests.console.running import alert, running, samehand
from tests.servers.service import Process, until


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_verdicts_are_recorded_published_learned_from_and_undone(console):
    console.watch("heron")
    one, ledger = alert(), console.service.ledger
    console.publish(one)
    console.run("alerts", "verdict", one.id[:6], "same", "--note", "both write well,,")
    assert ledger.author_of["heron-2"] == "heron"
    assert console.authors()["heron"]["confirmed"] == 1
    assert lines(console.run("alerts", "list")) == []

    console.run("alerts", "undo", one.id)
    assert "heron-2" not in ledger.author_of
    assert [found["id"] for found in lines(console.run("alerts", "list"))] == [one.id]
    assert "no verdict" in console.run("alerts", "undo", one.id, code=1).stderr

    console.run("alerts", "verdict", one.id, "different")
    assert ("heron-2", "heron") in ledger.cleared
    decisions = ["same", "undone", "different"]
    published = [notice for notice in console.service.notices() if isinstance(notice, Verdict)]
    assert [verdict.decision for verdict in published] == decisions
    (shown,) = lines(console.run("alerts", "show", one.id))
    assert [verdict["decision"] for verdict in shown["verdicts"]] == decisions
    assert console.audit(action="verdict")[-1]["reason"] == "both write well,,"
    assert "well,," not in repr(console.service.audit())


def test_an_account_cannot_be_confirmed_as_two_authors(console):
    first, second = alert(), alert(watched="stoat")
    console.watch("heron")
    console.watch("stoat")
    console.publish(first, second)
    console.run("alerts", "verdict", first.id, "same")
    assert "already belongs" in console.run("alerts", "verdict", second.id, "same", code=1).stderr


def test_lookups_are_audited_once(console):
    console.publish(alert())
    for _ in range(2):
        console.run("alerts", "show", alert().id)
        console.run("alerts", "list", "--search", "ron-2")
    console.run("alerts", "export", "-o", "-", "--reason", "for the appeal")
    events = [(e["action"], e["subjects"][0]["name"], e["reason"]) for e in console.audit()]
    assert events == [
        ("export", "heron-2", "for the appeal"),
        ("search", "heron-2", ""),
        ("view", "heron-2", ""),
    ]
    assert console.audit(limit=1, before=console.audit()[1]["number"])[0]["action"] == "view"


def test_exports_and_terminals_keep_text_as_text(console, tmp_path):
    names = ["=1+1", "@SUM(A1)", "x;=2", "架空", "\x1b]0;title\x07"]
    alerts = [alert(name, score=9.0 - n, text="\x1b[2J\x9b") for n, name in enumerate(names)]
    console.publish(*alerts)
    console.run("alerts", "verdict", alerts[0].id, "unsure", "--note", '+cmd\n"x"\x1b[2J')
    for name in ("all.csv", "all.jsonl"):
        console.run("alerts", "export", "-o", tmp_path / name)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "all.csv").read_text("utf-8-sig"))))
    assert [row["account"] for row in rows[:4]] == ["'=1+1", "'@SUM(A1)", "x;'=2", "架空"]
    assert (rows[0]["note"][:5], rows[0]["score"]) == ("'+cmd", "9.0")
    assert (rows[0]["first_seen"], rows[0]["likelihood_ratio"]) == ("2026-03-01T12:00:00Z", "850.0")
    assert [row["judged_by"] for row in rows[:2]] == ["admin", ""]
    leads = map(json.loads, (tmp_path / "all.jsonl").read_bytes().splitlines())
    assert [lead["alert"]["account"] for lead in leads] == names
    for command in (("list",), ("show", alerts[0].id), ("show", alerts[-1].id)):
        for style in ("--table", "--json"):
            output = console.run("alerts", *command, style, color=True).stdout
            assert "\x1b[2J" not in output
            assert not {"\x07", "\x9b"} & set(output)


def test_an_export_is_private_and_is_kept_off_a_terminal(console, tmp_path):
    console.publish(alert(text="\x1b[2J"))
    console.run("alerts", "export", "-o", tmp_path / "all.jsonl")
    assert stat.S_IMODE((tmp_path / "all.jsonl").stat().st_mode) == 0o600
    export = ["alerts", "export", alert().id, "-o", "-", "--state", console.folder]
    screen, terminal = os.openpty()
    with os.fdopen(screen), os.fdopen(terminal, "w") as output:
        command = [sys.executable, "-m", "samehand", *export]
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, timeout=120)
    assert b"not for a terminal" in done.stderr


def test_the_status_page_shows_a_failing_sink_and_its_recovery(tmp_path):
    (tmp_path / "blocked").mkdir()
    sinks = [{"type": "file", "name": "siem", "path": str(tmp_path / "blocked")}]
    with running(tmp_path / "state", sinks=sinks) as console:
        assert "Nothing sent yet" in console.request("GET", "/status").text
        console.publish(alert())
        until(lambda: "Is a directory" in console.request("GET", "/status").text)
        assert console.api("GET", "/sinks")[0]["queued"] == 1
        (tmp_path / "blocked").rmdir()
        until(lambda: "Working" in console.request("GET", "/status").text)
        (sink,) = console.api("GET", "/sinks")
        assert (sink["name"], sink["queued"], sink["failure"]) == ("siem", 0, "")


def test_a_failed_export_leaves_the_file_alone(console, tmp_path):
    (tmp_path / "report.html").write_text("kept")
    refused = console.run("alerts", "export", "abcdef", "-o", tmp_path / "report.html", code=1)
    assert "no such alert" in refused.stderr
    assert (tmp_path / "report.html").read_text() == "kept"


def test_an_export_is_not_saved_under_another_formats_name(console, tmp_path):
    console.publish(alert())
    for arguments in (("-o", tmp_path / "a.html"), (alert().id, "-o", tmp_path / "a.csv")):
        assert "HTML" in console.run("alerts", "export", *arguments, code=2).stderr
    assert not list(tmp_path.glob("a.*"))


def test_a_terminal_shows_what_speaks_against_a_match(console):
    habits = (Habit("two commas", 0.8, 0.6, 0.7, 0.01), Habit("shouts", -0.3, 0.5, 0.0, 0.1))
    console.publish(alert(habits=habits, shared_threads=("bridge",), seen_before_ban=True))
    shown = console.run("alerts", "show", alert().id, "--table").stdout
    for line in (
        "against: shouts: 50% of posts",
        "stoat 1.0",
        "both wrote in: bridge",
        "before the ban",
    ):
        assert line in shown


def test_listing_goes_past_one_page(console):
    console.publish(*(alert(f"a-{n}") for n in range(1050)))
    found = lines(console.run("alerts", "list", "--limit", 2000))
    assert len({one["id"] for one in found}) == 1050
    assert "strongest 100 of 1,050" in console.run("alerts", "list").stderr


def test_following_prints_what_comes_next(console, tmp_path):
    console.publish(alert("earlier"))
    with Process(tmp_path, "alerts", "follow", "--state", console.folder) as following:
        until(lambda: following.check() and "Following" in following.log)
        console.publish(alert("later"))
        until(lambda: "later" in following.log)
        console.run("alerts", "verdict", alert("later").id, "unsure")
        until(lambda: '"unsure"' in following.log)
        assert "earlier" not in following.log


def test_a_console_that_lost_its_folder_is_rebuilt_from_the_logs(tmp_path):
    def seen(console):
        return [
            (one["account"], one["state"], one["assignee"]) for one in console.alerts(state="any")
        ]

    expected = [("first", "different", ""), ("second", "open", "ana")]
    with running(tmp_path) as console:
        console.token("ana", "analyst")
        console.publish(alert("first", score=6.0), alert("second"))
        console.run("alerts", "verdict", alert("first").id, "different")
        console.run("alerts", "assign", alert("second").id, "admin")
        console.run("alerts", "assign", alert("second").id, "Ana")
        assert "no token" in console.run("alerts", "assign", alert("first").id, "bo", code=1).stderr
        assert seen(console) == expected
    assert read_local(tmp_path).url == ""
    assert "No service is running" in samehand("alerts", "list", "--state", tmp_path, code=1).stderr

    with running(tmp_path) as again:
        assert (seen(again), again.secret) == (expected, console.secret)
    shutil.rmtree(tmp_path / "console")
    with running(tmp_path) as rebuilt:
        until(lambda: seen(rebuilt) == expected)
        assert len(rebuilt.audit(action="assign")) == 2


def test_a_sign_in_link_is_printed_only_on_a_terminal_until_someone_signs_in(
    tmp_path, capsys, monkeypatch
):
    with running(tmp_path):
        logged = capsys.readouterr().err
    assert ("samehand token link" in logged, "samehand_" in logged) == (True, False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with running(tmp_path) as console:
        code = re.search(r"/sign-in#(\S+)", capsys.readouterr().err)[1]
        assert console.http.post("/api/session", json={"secret": code}).is_success
    with running(tmp_path):
        assert "/sign-in#" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "name",
    [
        "state.sqlite",
        "logs.sqlite",
        "console/alerts.db",
        "console/tokens.db",
        "sinks/outbox.sqlite",
    ],
)
def test_a_lost_file_stops_the_start_and_after_the_remedy_alerts_flow(tmp_path, name):
    with running(tmp_path) as console:
        console.publish(alert("first"), alert("second"))
    (tmp_path / name).unlink()
    with (
        pytest.RaisesGroup(UserError, allow_unwrapped=True, flatten_subgroups=True),
        running(tmp_path),
    ):
        pass
    (tmp_path / name).with_name(f".{(tmp_path / name).name}.new").touch()
    with running(tmp_path) as console:
        console.publish(alert("third"))
        assert "third" in [one["account"] for one in console.alerts()]
