"""From a post to a sink, through the real commands."""

import json

import pytest

from samehand.settings import load
from tests import invented
from tests.console.running import samehand
from tests.disk import on_disk
from tests.messages import alert
from tests.servers.receiver import Receiver
from tests.servers.service import Process, client, settings_file, until


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


def webhook(receiver):
    url = f"{receiver.url}/hidden-token"
    return f'[[sinks]]\ntype = "webhook"\nurl = "{url}"\nsecret = "hidden-signing-key"\n'


def about(receiver, account):
    return [body for body in receiver.taken if body.get("account") == account]


def test_run_keeps_an_alert_through_a_kill_and_console_delivers_it(tmp_path, receiver):
    state = tmp_path / "state"
    history = invented.write_posts(tmp_path / "history.jsonl", invented.history(authors=1))
    feed = invented.write_posts(tmp_path / "feed.jsonl", invented.feed(aliases=1, strangers=0))
    (tmp_path / "watchlist.txt").write_text("watched-0\n")
    (tmp_path / "empty.jsonl").touch()
    teach = ["--history", history, "--watchlist", tmp_path / "watchlist.txt"]
    samehand("scan", tmp_path / "empty.jsonl", *teach, "--state", state)
    settings = ["--settings", settings_file(tmp_path, {}, webhook(receiver), state=str(state))]

    receiver.status = lambda body: 503
    with Process(tmp_path, "run", *settings, "--source", feed) as run:
        until(lambda: run.check() and run.events("a sink failed; it will be tried again"))
        assert run.metric("samehand_sink_failures_total", sink="webhook") >= 1

    receiver.status = lambda body: 200
    with Process(tmp_path, "console", *settings) as console:
        console.ready()
        lead = until(lambda: about(receiver, "alias-0"))[0]
        assert (lead["watched"], lead["revision"]) == ("watched-0", 1)
        samehand("alerts", "verdict", lead["id"], "same", *settings)
        until(lambda: about(receiver, "alias-0")[-1].get("decision") == "same")
        receipt = json.loads(samehand("forget", "alias-0", *settings).stdout)
        assert receipt["sinks"] == ["webhook"]
        until(lambda: about(receiver, "alias-0")[-1].get("whole"))
        console.stop()
    assert "hidden" not in run.log + console.log


def test_the_console_delivers_from_kafka(tmp_path, kafka, receiver):
    settings = settings_file(tmp_path, kafka, webhook(receiver), state=str(tmp_path / "state"))
    with client(load(settings)) as service:
        service.publish(alert())
    with Process(tmp_path, "console", "--settings", settings) as console:
        (lead,) = until(lambda: console.check() and receiver.taken)
    assert lead["id"] == alert().id


@pytest.mark.parametrize("on_kafka", [False, True])
def test_scores_reach_their_sink_and_so_do_a_delete_and_forget(tmp_path, on_kafka, request):
    kafka, scores = request.getfixturevalue("kafka") if on_kafka else {}, tmp_path / "scores.jsonl"
    sink = f'[[sinks]]\ntype = "file"\npath = "{scores}"\nscores = true\n'
    file = settings_file(tmp_path, kafka, sink, state=str(tmp_path / "state"), score_threshold=0.5)
    history = invented.write_posts(tmp_path / "history.jsonl", invented.history(authors=1))
    feed = invented.write_posts(tmp_path / "feed.jsonl", [])

    def written(kind):
        lines = scores.read_text().splitlines(True) if scores.exists() else []
        messages = [json.loads(line) for line in lines if line.endswith("\n")]
        return [message for message in messages if message["type"] == kind]

    def append(line):
        with feed.open("a") as followed:
            followed.write(line)

    with Process(tmp_path, "run", "--settings", file, "--source", feed) as run:
        until(lambda: run.check() and run.events("started"))
        watch = ["watch", "add", "watched-0", "--reason", "a test", "--history", history]
        samehand(*watch, "--settings", file)
        run.ready()
        until(lambda: '"ready"' in samehand("watch", "list", "--settings", file).stdout)
        append("".join(map(invented.as_line, invented.feed(aliases=1, strangers=0, posts=3))))
        score = until(lambda: written("score"))[0]
        assert (score["account"], score["watched"]) == ("alias-0", "watched-0")
        assert score["opinions"].keys() == {"linear", "naive_bayes"}

        append(json.dumps({"record": "delete", "id": score["id"], "account": "alias-0"}) + "\n")
        until(lambda: score["id"] in [message["post_id"] for message in written("redaction")])
        receipt = json.loads(samehand("forget", "alias-0", "--settings", file).stdout)
        assert receipt["sinks"] == ["file"]
        until(lambda: None in [message["post_id"] for message in written("redaction")])
        until(lambda: b"alias-0" not in on_disk(tmp_path / "state"), "the name to leave the disk")
