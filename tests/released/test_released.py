"""What each release stored opens whole and still detects. `write.py` tells what is in it."""

import json
import re
import tarfile
from pathlib import Path

import pytest

from tests.released import topics
from tests.released.driving import Api, Samehand, append
from tests.servers.receiver import Receiver
from tests.servers.service import until

WATCHED = ("heron", "stoat", "vole", "wren")
LATER_ALIASES = {"heron-4": "heron", "stoat-4": "stoat"}
TERMS = ("owner", "reason", "added", "expires", "banned", "posts")


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def samehand(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "followed.jsonl").touch()
    return Samehand(tmp_path)


@pytest.fixture
def shown(samehand):
    """What the release showed of its data."""
    return json.loads((samehand.folder / "shown.json").read_text())


def holds(now, then):
    """Whether all that was there still is. A later release may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def alerts_of(scan):
    return [json.loads(line) for line in scan.stdout.splitlines()]


def pairs(alerts):
    return {alert["account"]: alert["watched"] for alert in alerts}


def posts_in(path):
    return sum('"text"' in line for line in path.read_text().splitlines())


def feed(samehand, *names):
    append(samehand.folder / "followed.jsonl", *(samehand.folder / name for name in names))


def check_ledger(api, shown):
    """Checks the watchlist, exemptions, learned posts and audit log."""
    api.await_ready(*WATCHED)
    authors = api.authors()
    for author in shown["watchlist"]["authors"]:
        terms = {term: author[term] for term in TERMS}
        until(lambda terms=terms, name=author["name"]: holds(api.authors()[name], terms), terms)
        assert holds(authors[author["name"]]["accounts"][-1], author["accounts"][-1])
    assert holds(api("GET", "/watchlist")["exemptions"], shown["watchlist"]["exemptions"])

    def acts(events):
        return {
            (event["time"], event["actor"], event["action"], event["detail"], subject["digest"])
            for event in events
            if event["action"] != "view"  # some came after the backup
            for subject in event["subjects"]
        }

    until(lambda: acts(api("GET", "/audit?limit=1000")["events"]) >= acts(shown["audit"]))


def check_detection(samehand, api):
    """Checks that aliases are caught, but for the exempt and the forgotten one."""
    feed(samehand, "later.jsonl")
    alerts = api.await_alerts(*LATER_ALIASES)
    assert pairs(alerts.values()).items() >= LATER_ALIASES.items()
    assert not alerts.keys() & {"friend", "gone"}


def test_a_scans_folder_remembers_every_post_and_alert(samehand, shown):
    again = samehand("scan", "feed.jsonl", "--state", "scan")
    assert f"{posts_in(samehand.folder / 'feed.jsonl'):,} seen before" in again.stderr
    raised = {(alert["id"], alert["revision"]) for alert in shown["scan"]["alerts"]}
    assert not raised & {(alert["id"], alert["revision"]) for alert in alerts_of(again)}

    later = samehand("scan", "later.jsonl", "overtaken.jsonl", "--state", "scan")
    assert pairs(alerts_of(later)).items() >= LATER_ALIASES.items()
    assert re.search(r"\b1 seen before", later.stderr)  # the post that its delete overtook


def test_the_service_takes_a_scans_folder_over_and_learns_from_its_kept_posts(samehand):
    samehand.configure("scan")
    with samehand.serving("followed.jsonl"):
        api = Api(samehand, samehand("token", "create", "new", "--role", "operator").stdout.strip())
        api("POST", "/watchlist", accounts=["sleeper"], reason="a test")
        api.await_ready("sleeper", *WATCHED)
        posts = {name: author["posts"] for name, author in api.authors().items()}
        assert posts == {"sleeper": 45} | dict.fromkeys(WATCHED, 60)
        feed(samehand, "later.jsonl")
        assert api.await_alerts("sleeper-4")["sleeper-4"]["watched"] == "sleeper"


@pytest.mark.parametrize("way", ["service", "kafka"])
def test_a_service_goes_on_where_it_stopped(samehand, shown, way, request):
    shown, kafka = shown[way], {}
    if way == "kafka":
        kafka = {"broker": request.getfixturevalue("broker").address, "prefix": shown["prefix"]}
        topics.load(kafka["broker"], samehand.folder / "topics.msgpack")
    with Receiver() as receiver:
        samehand.configure(way, receiver, **kafka)
        with samehand.serving("followed.jsonl"):
            api = Api(samehand, shown["secret"])
            check_console(api, shown)
            check_ledger(api, shown)
            check_outbox(api, shown, receiver)
            check_accounts(samehand, api)
            check_detection(samehand, api)


def check_console(api, shown):
    roles = {token["name"]: token["role"] for token in api("GET", "/tokens")}
    assert roles == {token["name"]: token["role"] for token in shown["tokens"]}
    for lead in shown["leads"].values():
        now = api("GET", f"/alerts/{lead['alert']['id']}")
        if lead["state"] == "open" and now["alert"]["revision"] > lead["alert"]["revision"]:
            now["alert"] = lead["alert"]  # a better model may find it stronger
        assert holds(now, lead)


def check_outbox(api, shown, receiver):
    """Checks that what waited goes out, that nothing else repeats, and that a retraction comes."""
    until(lambda: len(receiver.taken) >= shown["queued"], "the messages that waited")
    first, *rest = receiver.taken[: shown["queued"]]
    assert holds(first, shown["refused"] | {"link": first["link"]})
    assert (rest[-1]["account"], rest[-1]["decision"]) == ("heron-2", "same")

    assert api("POST", "/forget", account="vole-2", reason="a test")["sinks"] == ["cases"]
    (retraction,) = until(lambda: [m for m in receiver.taken if m["type"] == "retraction"])
    assert retraction["alert_id"] == shown["leads"]["vole-2"]["alert"]["id"]

    def identities(messages):
        return {(one["type"], one["account"], one.get("revision")) for one in messages}

    assert not identities(receiver.taken) & identities(shown["delivered"])


def check_accounts(samehand, api):
    """Checks that a replay brings back no post, and that kept posts can still teach."""
    feed(samehand, "feed.jsonl")
    forgotten = 12 + 20  # the posts of `gone` and `vole-2`
    known = posts_in(samehand.folder / "feed.jsonl") - forgotten
    wanted = {"seen before": known, "forgotten account": forgotten}
    until(lambda: holds(api("GET", "/status")["skipped"], wanted), f"skips of {wanted}")
    api("POST", "/watchlist", accounts=["sleeper"], reason="a test")
    until(lambda: api.authors()["sleeper"]["posts"] == 45, "all but the deleted post")


def test_a_backup_restores(samehand, shown):
    samehand.configure("restored")
    samehand("restore", "backup.gz")
    with samehand.serving("followed.jsonl"):
        api = Api(samehand, samehand("token", "create", "new", "--role", "operator").stdout.strip())
        check_ledger(api, shown["service"])
        feed(samehand, "feed.jsonl")
        check_detection(samehand, api)
        assert "wren-2" not in api.alerts()  # its dismissal stands
