import gzip
import json
import os
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

from samehand.models.records import Delete
from samehand.models.schema.alerts import Quote, Redaction, RunnerUp, alert_id
from samehand.models.schema.ledger import Erasure, put
from samehand.streams.service import respelling
from tests import invented
from tests.console.running import NOW, alert, running
from tests.disk import on_disk, paused_vacuum
from tests.servers.service import as_history, until


def forget(console, account, *options):
    return json.loads(console.run("forget", account, *options).stdout)


def test_an_account_leaves_the_ledger_the_alerts_the_audit_log_and_the_disk(tmp_path):
    told = tmp_path / "told.jsonl"
    told.touch()
    with running(tmp_path / "state", sinks=[{"type": "file", "path": str(told)}]) as console:
        console.watch("heron", reason="works with zebra-9")
        console.service.submit(invented.Writer(1).posts("zebra-9", 12))
        own = alert("zebra-9", text="a sentence of its own")
        quote = Quote("q", "zebra-9", NOW, "another of its sentences")
        other = alert("egret", watched_posts=(quote,), runners_up=(RunnerUp("zebra-9", 1.0),))
        console.publish(own, other)
        console.run("alerts", "verdict", own.id, "same", "--note", "zebra-9 it is")
        until(lambda: console.authors()["heron"]["posts"] == 12)
        until(lambda: "zebra-9" in told.read_text())

        receipt = forget(console, "@Zebra-9", "--reason", "Zebra-9 asked")
        counts = [receipt[key] for key in ("alerts_removed", "alerts_redacted", "verdicts_removed")]
        assert (counts, len(receipt["sinks"])) == ([1, 1, 1], 1)
        ledger = console.service.ledger
        until(lambda: "zebra-9" not in ledger.samples)
        assert "zebra" not in repr((ledger.entries, ledger.verdicts, ledger.author_of))
        assert [one["account"] for one in console.alerts(state="any")] == ["egret"]
        assert "retraction" in told.read_text()
        assert b"sentence" not in console.on_disk()
        assert "zebra" not in json.dumps(console.audit()).lower()
        assert own.id not in repr(console.service.audit())
        last, judged = console.audit(subject=receipt["digest"])
        assert (last["reason"], judged["action"]) == (f"#{receipt['digest']} asked", "verdict")
        (subject,) = last["subjects"]
        assert subject == {"digest": receipt["digest"], "name": None, "handle": "", "erased": True}


def test_a_forgotten_account_does_not_return(console, tmp_path):
    console.watch("zebra-9", reason="zebra-9 was banned")
    console.publish(alert("zebra-9"), alert("egret", "zebra-9"))
    assert forget(console, "zebra-9")["entries_removed"] == 1
    console.publish(alert("zebra-9", revision=2), alert("crane", "zebra-9"))
    assert "was erased" in console.run("watch", "add", "zebra-9", "--reason", "x", code=1).stderr
    posts = invented.write_posts(tmp_path / "h.jsonl", invented.Writer(1).posts("zebra-9", 3))
    assert "Skipped 3: forgotten account" in console.run("watch", "history", posts).stderr
    assert (console.alerts(state="any"), console.authors()) == ([], {})
    assert b"zebra" not in console.on_disk()
    assert "zebra" not in repr(console.service.audit())
    assert "already erased" in console.run("forget", "zebra-9", "--table").stdout


def test_a_group_outlives_the_account_that_it_was_named_after(console):
    console.watch("zebra-9", "heron", false_alert_rate=0.01)
    console.publish(alert("egret", "zebra-9"), alert("crane", "zebra-9"))
    console.run("alerts", "verdict", alert("egret", "zebra-9").id, "same")
    console.run("alerts", "verdict", alert("crane", "zebra-9").id, "different")
    assert forget(console, "zebra-9")["entries_changed"] == 1
    ledger = console.service.ledger
    assert ledger.accounts_of == {"heron": ["heron", "egret"]}
    assert ledger.entries["heron"].false_alert_rate == 0.01
    assert ledger.verdicts[alert_id("style", "crane", "heron")].decision == "different"
    assert b"zebra" not in console.on_disk()


def test_a_groups_name_is_too_vague_to_forget(console):
    console.watch("heron", "egret", name="waders")
    assert "any of egret, heron" in console.run("forget", "waders", code=1).stderr
    assert not console.service.ledger.erasures


def test_an_erasure_that_only_the_ledger_tells_of_is_applied(console):
    console.publish(alert("zebra-9"))
    console.service.write(put(Erasure(console.service.ledger.digest("zebra-9"), NOW)))
    until(lambda: not console.alerts() and b"zebra" not in console.on_disk())


def test_a_platforms_delete_reaches_the_stored_alert(console):
    posts = invented.Writer(1).posts("heron", 12)
    console.watch("heron")
    console.service.submit(posts)
    console.publish(alert(watched_posts=(Quote(posts[0].id, "heron", NOW, posts[0].text),)))
    assert posts[0].text[:20].encode() in console.on_disk()
    console.service.submit([Delete(posts[0].id, "heron")])
    until(lambda: console.api("GET", f"/alerts/{alert().id}")["removed_posts"] == 1)
    assert posts[0].text[:20].encode() not in console.on_disk()


def test_its_name_leaves_other_alerts_notes_and_the_reasons_in_a_backup(console):
    other = alert("egret")
    console.watch("heron", reason="reported by Zebra-9")
    console.publish(other, alert("zebra-9", "stoat"))
    for decision in ("unsure", "different"):
        console.run("alerts", "verdict", other.id, decision, "--note", "one crew with Zebra-9?")
    forget(console, "zebra-9")
    notes = [one["note"] for one in console.api("GET", f"/alerts/{other.id}")["verdicts"]]
    assert notes == ["one crew with [erased]?"] * 2
    backup = gzip.decompress(console.request("POST", "/api/backup").content)
    assert b"one crew with" in backup
    assert b"zebra" not in (backup + json.dumps(console.audit()).encode()).lower()


def test_a_reason_is_logged_without_the_name_or_handle_of_an_account_that_alerted(console):
    console.publish(alert("id:9", handle="zebra.example"), alert("egret"))
    reason = "Egret and https://forum.example/@zebra.example appealed"
    console.run("alerts", "export", alert("egret").id, "-o", "-", "--reason", reason)
    assert console.audit()[0]["reason"] == reason.lower()
    assert not re.search("zebra|egret|id:9", repr(console.service.audit()), re.IGNORECASE)
    forget(console, "zebra.example")
    assert "zebra" not in json.dumps(console.audit())
    assert b"zebra" not in console.on_disk()


def files_holding(folder, *names):
    """In any letter case, and also as NumPy stores text."""
    needles = [name.lower().encode(code) for name in names for code in ("utf-8", "utf-32-le")]
    found = []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            content = path.read_bytes().lower()
            found += [path.name] if any(needle in content for needle in needles) else []
    return found


def test_no_byte_of_the_folder_names_a_forgotten_account_once_the_sinks_are_told(tmp_path):
    told, folder = tmp_path / "told.jsonl", tmp_path / "state"
    with running(folder, sinks=[{"type": "file", "path": str(told)}]) as console:
        console.watch("watched-0", "second-account", reason="knows Quiet_Heron and alias-0")
        console.watch("watched-1", reason="reported by quiet_heron")
        console.service.submit(as_history(invented.history(authors=2)))
        until(lambda: console.service.is_scoring("watched-0", "watched-1"))
        silent = invented.Writer(77).posts("Quiet_Heron", 3)
        console.service.submit([*invented.feed(aliases=2, strangers=20), *silent])
        until(lambda: told.exists() and all(f"alias-{n}" in told.read_text() for n in "01"))
        for one in console.alerts(q="alias"):
            console.run("alerts", "verdict", one["id"], "unsure", "--note", "or QUIET_HERON?")
        console.service.submit([Delete(invented.history(authors=1)[0].id, "watched-0")])
        background = max(
            n for n, one in console.service.ledger.samples.items() if one.role != "watched"
        )

        for name in ("quiet_heron", "alias-0", "watched-0", "watched-1"):
            assert files_holding(folder, name)
            assert forget(console, name, "--reason", f"{name} asked")["was_known"]
            with suppress(AssertionError):
                until(lambda name=name: not files_holding(folder, name), seconds=20)
            assert files_holding(folder, name) == [], name
        assert files_holding(folder, background)


def test_the_name_waits_for_a_sink_that_is_down_and_the_receipt_says_so(tmp_path):
    sink, folder = tmp_path / "sink", tmp_path / "state"
    sink.mkdir()
    sinks = [{"type": "file", "name": "archive", "path": str(sink / "told.jsonl")}]
    with running(folder, sinks=sinks) as console:
        console.publish(alert("zebra-9"))
        until(lambda: b"zebra-9" in on_disk(sink))
        console.request("POST", "/api/backup")
    with running(folder) as console:
        remains = " ".join(forget(console, "zebra-9")["remains"])
        assert ("archive" in remains, "1 backup" in remains) == (True, True)
    with running(folder, sinks=sinks):
        until(lambda: b"retraction" in on_disk(sink))
        until(lambda: not files_holding(folder, "zebra-9"))


def test_a_name_that_an_earlier_erasure_left_in_the_log_goes_at_the_next_start(tmp_path):
    with running(tmp_path) as console:
        console.watch("heron", reason="knows zebra-9")
        console.run("watch", "remove", "heron")
        console.publish(Redaction("zebra-9", "p1"), Redaction("zebra-9"))
        console.service.write(put(Erasure(console.service.ledger.digest("zebra-9"), NOW)))
    assert "logs.sqlite" in files_holding(tmp_path, "zebra-9")
    with running(tmp_path):
        until(lambda: not files_holding(tmp_path, "zebra-9"))


def test_a_forgotten_name_that_comes_up_again_is_not_stored(console):
    console.publish(alert("zebra-9"), alert("egret"), Redaction("zebra-9", "at://zebra-9/1"))
    forget(console, "zebra-9")
    console.publish(Redaction("zebra-9", "at://zebra-9/2"))
    console.watch("heron", reason="knew zebra-9")
    console.run("watch", "exempt", "stoat", "--reason", "not zebra-9")
    console.run("alerts", "verdict", alert("egret").id, "unsure", "--note", "like zebra-9")
    console.publish(
        alert("zebra-9", revision=2), alert("crane", runners_up=(RunnerUp("zebra-9", 1),))
    )
    until(lambda: not files_holding(console.folder, "zebra-9"))


def test_a_forgotten_name_or_handle_is_not_stored_again_in_another_spelling(console):
    console.publish(alert("Small_Fry", handle="fry.example"), alert("egret"))
    forget(console, "Small_Fry")
    for _ in range(2):  # a repeat no longer knows the handle
        console.run("watch", "exempt", "stoat", "--reason", "not small_fry, or FRY.example")
        console.run("alerts", "verdict", alert("egret").id, "unsure", "--note", "@SMALL_FRY?")
        for command in ("add", "exempt"):
            said = console.run("watch", command, "small_fry", "--reason", "x", code=1).stderr
            assert "was erased" in said
        pair = {"known": "small_fry", "questioned": "egret"}
        assert console.request("GET", "/api/comparison", params=pair).status_code == 404
        until(lambda: not files_holding(console.folder, "small_fry", "fry.example"), seconds=30)
        forget(console, "Small_Fry")
    assert "already erased" in console.run("forget", "small_fry", "--table").stdout


def test_a_reason_is_logged_without_a_watched_name_in_any_letter_case(console):
    console.watch("Quiet_Heron")
    console.watch("stoat", reason="knows quiet_heron")
    assert "heron" not in repr(console.service.audit()).lower()


def test_a_group_loses_a_name_that_contains_the_account_and_other_such_names_are_listed(console):
    console.watch("zebra-9", "heron", name="The Zebra-9 crew")
    console.watch("stoat", name="friends of zebra-9")
    console.publish(alert("egret", "The Zebra-9 crew"))
    assert (
        "Other names that contain it: friends of zebra-9." in forget(console, "zebra-9")["remains"]
    )
    assert list(console.authors()) == ["friends of zebra-9", "heron"]
    until(lambda: not files_holding(console.folder, "zebra-9 crew"), seconds=30)


def test_an_account_is_forgotten_while_it_is_still_listed_in_another_spelling(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(respelling, "_ROUND_SECONDS", 3600)
    with running(tmp_path) as console:
        console.watch("small_fry")
        console.run("watch", "exempt", "small_fry", "--reason", "a test")
        console.service.submit(invented.Writer(1).posts("Small_Fry", 3))
        assert forget(console, "small_fry")["entries_removed"] == 1
        until(lambda: not files_holding(tmp_path, "small_fry"), seconds=30)


def test_the_receipt_names_a_sink_that_had_only_a_handle_and_a_note_is_retracted(tmp_path):
    terse, full = tmp_path / "terse.jsonl", tmp_path / "full.jsonl"
    sinks = [
        {"type": "file", "name": "terse", "path": str(terse), "quotes": False},
        {"type": "file", "name": "full", "path": str(full)},
    ]
    with running(tmp_path / "state", sinks=sinks) as console:
        console.watch("id:9", name="zebra.example")
        console.publish(one := alert("egret", "zebra.example"))
        console.run("alerts", "verdict", one.id, "unsure", "--note", "or small_FRY?")
        until(lambda: all(s.exists() and '"verdict"' in s.read_text() for s in (terse, full)))
        assert forget(console, "Small_Fry")["sinks"] == ["full"]
        until(lambda: b'"account":"Small_Fry"' in full.read_bytes(), seconds=30)
        assert forget(console, "id:9")["sinks"] == ["full", "terse"]


def test_a_forget_that_a_crash_cut_short_is_finished_at_the_next_start(tmp_path):
    told, folder = tmp_path / "told.jsonl", tmp_path / "state"
    sinks = [{"type": "file", "path": str(told)}]
    told.touch()
    with running(folder, sinks=sinks) as console:
        console.publish(alert("zebra-9"))
        until(lambda: "zebra-9" in told.read_text())
        console.service.write(put(Erasure(console.service.ledger.digest("zebra-9"), NOW)))
    with running(folder, sinks=sinks):
        until(lambda: "retraction" in told.read_text(), seconds=30)
        until(lambda: not files_holding(folder, "zebra-9"), seconds=30)


def test_a_console_rewrites_its_file_even_if_the_redaction_came_before_the_erasure(console):
    console.publish(alert("zebra-9"), Redaction("zebra-9"))
    with closing(sqlite3.connect(console.folder / "console/alerts.db", timeout=60)) as db:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'verdicts'"
        gap = (db.execute(query).fetchone()[0] - 1) * 1024 + 100  # in an empty table's page
    with (console.folder / "console/alerts.db").open("r+b") as file:
        os.pwrite(file.fileno(), b"a scrap of zebra-9", gap)
    console.service.write(put(Erasure(console.service.ledger.digest("zebra-9"), NOW)))
    until(lambda: b"zebra" not in console.on_disk(), seconds=30)


def test_pages_are_served_while_the_file_is_rewritten_and_an_assignment_waits(console, monkeypatch):
    def take(name):
        path = f"/api/alerts/{other.id}/assignee"
        return console.request("PUT", path, secrets[name], json={"assignee": name}).status_code

    monkeypatch.setattr("samehand.console.races._WAIT_SECONDS", 0.01)
    console.publish(alert("zebra-9"), other := alert("egret"))
    secrets = {name: console.token(name, "analyst") for name in ("ana", "bo")}
    with ThreadPoolExecutor(3) as threads:
        with paused_vacuum() as paused:
            about = {"account": "zebra-9", "reason": "a test"}
            forgetting = threads.submit(console.api, "POST", "/forget", json=about)
            assert paused.wait(60)
            for path in ("/alerts?q=egret", f"/alerts/{other.id}", "/account?name=egret", "/audit"):
                assert console.request("GET", path, timeout=20).is_success
            taking = [threads.submit(take, name) for name in secrets]
            assert not wait(taking, timeout=0.5).done
        assert sorted(one.result() for one in taking) == [204, 409]
        assert not any("scraps" in line for line in forgetting.result()["remains"])
    assert len(console.audit(action="view", subject="egret")) == 2
