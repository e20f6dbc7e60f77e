"""`similar` and `crews` in the running service."""

import asyncio
import json
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from samehand.connectors.kafka import clients
from samehand.models.records import Delete, Erase
from samehand.streams.backends.kafka import queries
from samehand.streams.likeness import coordinator
from samehand.streams.likeness.index import PartitionIndex
from tests import invented
from tests.console.running import running, samehand
from tests.crowd import CREW, crowd
from tests.disk import on_disk
from tests.servers import service
from tests.servers.service import until

CROWD = crowd()
POSTS = [post for own in CROWD.values() for post in own]
SECRET = "the kettle is under the ninth floorboard"
PASTED = [
    f"{post.text} {SECRET[: 40 * (n == 0)]}"
    for n, post in enumerate(invented.Writer(7).posts("x", 20))
]
SEEKING = {"crew_search_minutes": 0.01, "false_crew_links_per_day": 57_600}  # 0.4 in each round


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def to_last_digit(match):
    """Sums in batches of other sizes can round the other way."""
    score, chance = pytest.approx(match["score"], abs=0.0011), match["by_chance"]
    return match | {"score": score, "by_chance": pytest.approx(chance, rel=0.011)}


def similar(console, **search):
    return console.api("POST", "/similar", json=search)


def names(answer):
    return [match["account"] for match in answer["results"][0]["matches"]]


def crews(console):
    """The crews found, less any that chance makes of loners."""
    found = console.api("POST", "/crews/search", json={"false_links": 0.4})["found"]["crews"]
    return [one["accounts"] for one in found if {*one["accounts"]} & {*CREW}]


def leads(console):
    return console.api("GET", "/crews")


@contextmanager
def seeking(tmp_path, **settings):
    sinks = [
        {"type": "file", "name": name, "path": str(tmp_path / name), "crews": name == "keen"}
        for name in ("keen", "other")
    ]
    with running(tmp_path / "state", sinks=sinks, **SEEKING, **settings) as console:
        yield console


def sunk(path, type_):
    written = path.read_text().splitlines(True) if path.exists() else []
    messages = [json.loads(line) for line in written if line.endswith("\n")]
    return [one for one in messages if one["type"] == type_]


def test_the_service_answers_as_the_files_do_and_audits_it(console, tmp_path):
    console.service.submit(POSTS)
    worker = console.service.backend.worker
    assert worker._indexer.basis is None
    assert worker.partitions[0].runner.accounts._written is None

    file = invented.write_posts(tmp_path / "posts.jsonl", POSTS)
    for more in ((), ("--since", f"{POSTS[-20].time:.0f}")):
        asked = lines(console.run("similar", "--to", "HERON", "--reason", "ticket 7", *more))
        from_file = lines(samehand("similar", file, "--to", "heron", *more))
        assert asked == [*map(to_last_digit, from_file)]
    assert [one["account"] for one in asked] == ["vole"]
    shown, *_, first = console.audit(action="similar")
    assert ([one["name"] for one in first["subjects"]], first["reason"]) == (["heron"], "ticket 7")
    assert [one["name"] for one in shown["subjects"]] == ["vole"]

    (tmp_path / "pasted.txt").write_text("\n".join(PASTED))
    asked = lines(console.run("similar", "--text", tmp_path / "pasted.txt", "--top", 3))
    assert {one["account"] for one in asked} == set(CREW)
    assert SECRET.encode() not in on_disk(console.folder)

    (crew,) = lines(console.run("crews", "--false-links", 0.4, "--ranking", tmp_path / "best"))
    assert crew["accounts"] == list(CREW)
    assert crew["links"][0]["evidence"]["posts"]
    assert len((tmp_path / "best").read_text().splitlines()) == len(CROWD)
    kept = console.api("GET", "/accounts/posts", params={"account": "Vole", "reason": "a look"})
    assert [post["text"] for post in kept["posts"]] == [post.text for post in CROWD["vole"]]
    assert console.audit(action="posts")[0]["reason"] == "a look"
    assert len(console.audit(action="crews")) == 2

    viewer = console.token("viv", "viewer")
    for path in ("/api/similar", "/api/crews/search"):
        assert console.request("POST", path, viewer, json={}).status_code == 403
    assert console.request("GET", "/api/accounts/posts?account=vole", viewer).status_code == 403
    assert "Nearest: heron" in console.run("similar", "--to", "herron", code=1).stderr
    assert console.request("POST", "/api/similar", json={"texts": [" "]}).status_code == 400


def test_removals_reach_an_index_that_is_kept(console, monkeypatch):
    monkeypatch.setattr(coordinator, "_SAMPLE", 60)
    monkeypatch.setattr(coordinator, "_SMALL_SAMPLE", 0)
    console.service.submit(POSTS)
    worker = console.service.backend.worker
    assert set(names(similar(console, to=["heron"], top=2))) == {"stoat", "vole"}
    basis, (index,) = worker._indexer.basis, worker._indexer._indexes.values()

    console.service.submit(invented.Writer(7).posts("late", 20, invented.START + 99 * invented.DAY))
    until(lambda: "late" in index._rows, "the index to follow, with no lookup")
    assert "late" in names(similar(console, to=["heron"], top=3))
    console.service.submit([Erase("late"), *(Delete(one.id, "vole") for one in CROWD["vole"][2:])])
    console.api("POST", "/exemptions", json={"account": "stoat", "reason": "staff"})
    until(lambda: index._rows.keys().isdisjoint({"late", "vole", "stoat"}), "the removals")
    answer = similar(console, to=["heron"], top=100)
    assert (len(names(answer)), answer["results"][0]["searched"], answer["gaps"]) == (80, 80, [])
    assert crews(console) == []
    assert "is exempt" in console.run("similar", "--to", "stoat", code=1).stderr
    console.api("DELETE", "/exemptions", params={"name": "stoat"})
    assert crews(console) == [["heron", "stoat"]]
    assert worker._indexer.basis is basis

    console.run("forget", min(basis.sample - set(CREW)))
    until(lambda: worker._indexer.basis is None, "the space that learned from it to go")
    monkeypatch.setattr(coordinator, "WAIT_SECONDS", 0)
    assert "incomplete. Indexing has yet to reach" in console.run("similar", "--to", "heron").stderr

    (index,), partition = worker._indexer._indexes.values(), worker.partitions[0]
    until(lambda: "heron" in index._rows, "the index to catch up")
    console.service.call(partition.run, partition.runner.maintenance.expire(2**40))
    until(lambda: worker._indexer.basis is None, "retention to take the index")


def test_watched_authors_are_ranked_and_too_few_accounts_are_refused(console):
    console.service.submit(CROWD["heron"])
    assert "There are 1." in console.run("similar", "--to", "heron", code=1).stderr
    assert "There are 1." in console.run("crews", code=1).stderr
    assert (
        "No watched author" in console.run("similar", "--to", "heron", "--watched", code=1).stderr
    )
    service.taught(console.service)
    console.service.submit(invented.feed(aliases=1, strangers=0))
    best = lines(console.run("similar", "--to", "alias-0", "--watched"))[0]
    assert (best["account"], best["stands_out"]) == ("watched-0", True)
    assert "is watched" in console.run("similar", "--to", "watched-0", "--watched", code=1).stderr


def test_a_crew_comes_as_a_lead_that_is_revised_redacted_and_watched(tmp_path, monkeypatch):
    def fault():
        problems = console.service.status().problems
        return "".join(one.text for one in problems if one.reason == "crew_search_failed")

    with seeking(tmp_path) as console:
        until(lambda: "30 accounts" in fault(), "the status to say that there are too few")
        with monkeypatch.context() as patch:
            patch.setattr(coordinator, "_link", lambda *_: {}["heron"])
            console.service.submit([post for post in POSTS if post.account != "vole"])
            until(lambda: "KeyError" in fault(), "the status to say that the search failed")
            assert "heron" not in fault()
        until(lambda: not fault(), "the status to clear")
        (first,) = until(lambda: leads(console), "the lead")
        assert (first["accounts"], first["revision"]) == (["heron", "stoat"], 1)
        console.service.submit(CROWD["vole"])
        until(lambda: len(sunk(tmp_path / "keen", "crew")) == 2, "the revision")
        (lead,) = lines(console.run("crews", "--leads"))
        assert (lead["id"], lead["accounts"], lead["revision"]) == (first["id"], list(CREW), 2)
        (crew,) = lines(console.run("crews", "--lead", lead["id"][:6]))
        assert all(link["evidence"]["posts"] for link in crew["links"])
        (one,) = console.api("GET", f"/crews/{lead['id']}?link=1")["found"]["crews"]
        assert one["links"] == crew["links"][1:2]
        assert console.service.notices() == []

        receipt = json.loads(console.run("forget", "vole").stdout)
        assert receipt["sinks"] == ["keen"]
        (retraction,) = until(lambda: sunk(tmp_path / "keen", "crew_retraction"), "the retraction")
        assert (retraction["crew_id"], retraction["account"]) == (lead["id"], "vole")
        until(lambda: b"vole" not in on_disk(console.folder), "the name to leave the folder")
        console.run("crews", "--watch", lead["id"], "--reason", "a ring")
        members = console.authors()["heron"]["accounts"]
        assert [one["account"] for one in members] == ["heron", "stoat"]
        assert not (tmp_path / "other").exists()
    with seeking(tmp_path) as console:
        assert until(lambda: leads(console))[0]["accounts"] == ["heron", "stoat"]


def test_a_crew_found_in_files_is_watched_with_its_posts_alone(console, tmp_path):
    file = invented.write_posts(tmp_path / "posts.jsonl", POSTS)
    command = "crews", file, "--false-links", 0.4, "--watch-crew-of"
    assert "pass --reason" in console.run(*command, "Stoat", code=1).stderr
    assert "none of these" in console.run(*command, "loner-1", "--reason", "a", code=1).stderr
    assert "the crew as stoat" in console.run(*command, "Stoat", "--reason", "a ring").stderr
    assert {one["account"] for one in console.authors()["stoat"]["accounts"]} == {*CREW}
    until(lambda: console.authors()["stoat"]["posts"] == 60, "the history")
    assert b"loner-" not in on_disk(console.folder)


def test_two_workers_on_kafka(kafka, tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "_PART_BYTES", 20_000)
    settings = service.settings_file(tmp_path, kafka, **SEEKING)

    def worker(name):
        return service.Process(
            tmp_path, "worker", "--settings", settings, "--state", tmp_path / name
        )

    with seeking(tmp_path, kafka=kafka) as console, worker("a") as a, worker("b") as b:
        a.ready()
        b.ready()
        status, backend = console.service.status, console.service.backend
        until(lambda: sum(bool(one.partitions) for one in status().workers) == 2, "both to work")
        console.service.submit(POSTS)
        console.service.settle(len(POSTS))
        answer = similar(console, texts=PASTED, top=3)
        assert (set(names(answer)), answer["gaps"]) == (set(CREW), [])
        assert answer["results"][0]["searched"] == len(CROWD)
        assert crews(console) == [list(CREW)]
        kept = console.api("GET", "/accounts/posts", params={"account": "vole"})["posts"]
        assert len(kept) == len(CROWD["vole"])
        records = asyncio.run(clients.read_all(backend.settings.kafka, backend.topics.queries))
        stored = b"".join(record.value for record in records)
        assert len(stored) > 100_000
        assert not any(text.encode() in stored for text in (SECRET, "heron", kept[0]["text"]))

        until(lambda: [one["accounts"] for one in leads(console)] == [list(CREW)], "the lead")
        until(lambda: any("vole" in one["accounts"] for one in sunk(tmp_path / "keen", "crew")))
        console.service.submit([Erase("vole")])
        until(lambda: leads(console)[0]["accounts"] == ["heron", "stoat"], "the redaction")
        until(lambda: sunk(tmp_path / "keen", "crew_retraction"), "the retraction")
        a.stop()
        until(lambda: [len(one.partitions) for one in status().workers] == [backend.partitions])
        answer = similar(console, to=["heron"], top=1)
        assert (names(answer), answer["gaps"]) == (["stoat"], [])


def test_a_partition_that_does_not_answer_is_reported(console, monkeypatch):
    console.service.submit(POSTS)
    monkeypatch.setattr(console.service.backend, "partitions", 2)  # no worker holds the second
    answer = similar(console, texts=PASTED)
    assert answer["gaps"] == ["1 of 2 partitions did not answer, and were not searched."]
    assert "incomplete. 1 of 2 partitions" in console.run("crews").stderr


def test_an_account_that_goes_during_a_search_is_left_out(console, monkeypatch):
    console.service.submit(POSTS)

    def erase_before(method, account):
        real = getattr(PartitionIndex, method)

        def late(*arguments):
            console.service.submit([Erase(account)])
            return real(*arguments)

        monkeypatch.setattr(PartitionIndex, method, late)

    erase_before("search", "vole")
    erase_before("export", "stoat")
    shown = names(similar(console, to=["heron"]))
    assert (shown[0], "vole" in shown) == ("stoat", False)
    assert not any("stoat" in crew for crew in crews(console))


def test_copies_are_found_among_too_few_accounts_for_style(console):
    assert "There are 0." in console.run("crews", code=1).stderr
    copies = [replace(post, account="parrot") for post in CROWD["heron"]]
    console.service.submit([*POSTS[:200], *CROWD["heron"], *copies])
    result = console.run("crews")
    assert [crew["accounts"] for crew in lines(result)] == [["heron", "parrot"]]
    assert "Style was not compared" in result.stderr
