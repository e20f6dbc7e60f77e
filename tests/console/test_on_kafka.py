import asyncio
import json

from msgspec.structs import replace

from samehand.streams.lookup import Query
from tests import invented
from tests.console.running import running, samehand
from tests.disk import on_disk
from tests.servers import service
from tests.servers.service import Process, until

KEY = "ab" * 32
HTTP = [{"type": "http", "bans": True}]


def test_two_consoles_and_a_worker_agree(kafka, tmp_path, monkeypatch):
    settings = tmp_path / "samehand.toml"
    table = "\n".join(f"{key} = {json.dumps(value)}" for key, value in kafka.items())
    settings.write_text(f'erasure_key = "{KEY}"\n[kafka]\n{table}\n')
    history = invented.write_posts(tmp_path / "history.jsonl", invented.history(authors=1))

    def start(command):
        return Process(tmp_path, command, "--settings", settings, "--state", tmp_path / command)

    def command(*arguments):
        return samehand(*arguments, "--state", tmp_path / "console").stdout

    def alerts():
        return [
            json.loads(line) for line in command("alerts", "list", "--status", "any").splitlines()
        ]

    def overtaken(part, body, action, value):
        """The first console writes after the second has decided, and before it writes."""
        write = second.app.backend.write

        async def late(*arguments):
            monkeypatch.undo()
            await asyncio.to_thread(command, "alerts", action, found["id"], value)
            await write(*arguments)

        monkeypatch.setattr(second.app.backend, "write", late)
        refused = second.request("PUT", f"/api/alerts/{found['id']}/{part}", ana, json=body)
        assert (refused.status_code, "same moment" in refused.text) == (409, True)

    with (
        start("worker") as worker,
        start("console") as first,
        running(tmp_path / "second", kafka=kafka, erasure_key=KEY, sources=HTTP) as second,
    ):
        first.ready()
        worker.ready()
        command("watch", "add", "watched-0", "--reason", "a test", "--history", history)
        until(lambda: '"readiness":"ready"' in command("watch", "list"), "the author")
        second.service.submit(invented.feed(aliases=1, strangers=0))
        (found,) = until(alerts, "the alert")
        assert (found["account"], found["watched"]) == ("alias-0", "watched-0")

        ana = second.token("ana", "analyst")
        until(second.alerts, "the other console")
        overtaken("assignee", {"assignee": "ana"}, "assign", "admin")
        overtaken("verdict", {"decision": "different"}, "verdict", "same")
        until(lambda: [(a["state"], a["assignee"]) for a in alerts()] == [("same", "admin")])
        until(lambda: second.alerts(state="same", assignee="admin"), "the other console")
        until(lambda: second.authors()["watched-0"]["posts"] == 80, "the confirmed account's posts")
        until(lambda: second.alerts(state="same")[0]["account_posts"] == 20, "the worker's count")
        sender, sent = second.token("site", "ingest"), invented.Writer(0).posts("by-http", 20)
        lines = "".join(map(invented.as_line, sent)) + '{"record": "ban", "account": "by-http"}'
        answer = second.request("POST", "/api/posts?scores=true", sender, content=lines).json()
        assert answer["accepted"] == 21
        assert {one["watched"] for one in answer["scores"]} == {"watched-0"}
        until(lambda: second.authors()["by-http"]["posts"] == 20, "the banned account's posts")
        assert "Scoring" in second.request("GET", "/status").text

        receipt = json.loads(command("forget", "alias-0"))
        assert (receipt["alerts_removed"], alerts()) == (1, [])
        assert any("Kafka" in line for line in receipt["lines"])
        until(lambda: "alias-0" not in second.service.ledger.samples, "the worker to drop it")
        until(lambda: b"alias-0" not in second.on_disk(), "the other console to drop it")
        until(lambda: second.audit(action="forget", subject=receipt["digest"]), "the audit log")
        first.stop()


def test_the_console_asks_the_workers_for_names_and_posts(kafka, tmp_path):
    why = ("--reason", "a test")
    with running(tmp_path / "console", kafka=kafka) as console:
        assert "Not every worker" in console.run("watch", "add", "small_fry", *why).stderr
        assert "Nothing was erased" in console.run("forget", "quiet_heron", code=1).stderr
        console.watch("heron", reason="knows Quiet_Heron")
        settings = replace(console.app.settings, state=str(tmp_path / "worker"))
        with service.client(settings, workers=1) as cluster:
            posts = invented.Writer(1).posts("Quiet_Heron", 3)
            cluster.submit([*posts, *invented.Writer(2).posts("Small_Fry", 12)])
            cluster.settle(15)
            until(lambda: console.authors().get("Small_Fry", {}).get("posts") == 12, "a respelling")
            until(lambda: console.service.status().workers)
            asked = console.service.call(console.service.backend.ask, Query(posts_of="Quiet_Heron"))
            assert (asked.posts, asked.is_complete) == (posts, True)
            assert "Nearest: Quiet_Heron" in console.run("forget", "quiet_hron").stderr
            receipt = console.run("forget", "quiet_heron", "--table").stdout
            assert "Erased Quiet_Heron" in receipt
            assert "1 reason in Kafka's audit topic" in receipt
            until(lambda: b"Quiet_Heron" not in on_disk(tmp_path), "every folder to drop it")
