"""POST /api/posts, the webhooks' route, and bans, on one embedded service with no other source."""

import asyncio
import errno
import json
import os
import socket
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from samehand.connectors.sources.registry import configure
from samehand.console.api import posts as route
from samehand.models.records import Post
from samehand.models.schema.ledger import Erasure, put
from samehand.streams.backends import local
from samehand.streams.lookup import Query
from samehand.streams.service.connector import Connector
from tests import invented
from tests.console.running import running, samehand
from tests.disk import on_disk
from tests.servers import webhooks
from tests.servers.service import taught, until
from tests.servers.webhooks import FORUM, SOCIAL

THEN = invented.START


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("posts")
    (feed := folder / "feed.jsonl").touch()
    sources = [{"type": "http", "bans": True}, FORUM | {"bans": True, "platform": "forum"}, SOCIAL]
    with (
        pytest.MonkeyPatch.context() as patch,
        running(folder / "state", sources=sources) as console,
    ):
        patch.setattr(route, "REPORT_SECONDS", 0.05)
        console.sender, console.feed = console.token("site", "ingest"), feed
        taught(console.service)
        yield console


def spelled(post):
    return json.loads(invented.as_line(post))


def post(site, **request):
    return site.request("POST", "/api/posts", site.sender, **request)


def send(site, *records, **params):
    answer = post(site, json=records, params=params)
    assert answer.status_code == 200, answer.text
    return answer.json()


def kept(site, account):
    asked = site.service.call(site.service.backend.ask, Query(posts_of=account))
    return [one.text for one in asked.posts]


def problems(site):
    return {one.reason for one in site.service.status().problems}


@contextmanager
def engine_held(site):
    release = threading.Event()
    site.service.backend.worker.thread.submit(release.wait)
    try:
        yield
    finally:
        release.set()


def test_posts_edits_and_deletes_are_applied_once_however_often_they_come(site):
    first, second, third = map(spelled, invented.Writer(70).posts("wren", 3))
    edit = second | {"record": "edit", "text": "what I meant to say instead"}
    delete = {"record": "delete", "id": third["id"], "account": "wren"}
    records = [first, second, third, edit, delete]
    assert send(site, *records) == {"accepted": 5, "skipped": []}
    assert post(site, content="\r\n".join(map(json.dumps, records))).json()["accepted"] == 5
    last = spelled(Post("last", "wren", THEN + invented.DAY, "and one on several lines"))
    assert post(site, content=json.dumps(last, indent=2)).json()["accepted"] == 1
    until(lambda: last["text"] in kept(site, "wren"))
    assert kept(site, "wren") == [first["text"], edit["text"], last["text"]]
    until(lambda: not any((site.folder / "inbox").iterdir()), "the inbox to be emptied")


def test_each_skipped_item_is_named_with_its_cause(site):
    good = spelled(Post("1", "lark", THEN, "a post in good order"))
    faults = [{"account": ""}, {"time": "soon"}, {"text": " "}, {"text": "\ud800"}]
    records = [*(good | fault for fault in faults), good, 7]
    reasons = ["missing field", "unreadable date", "no text", "broken text", "malformed record"]
    for body in (json.dumps(records), "\n".join(map(json.dumps, records))):
        answer = post(site, content=body).json()
        assert answer["accepted"] == 1, answer
        skipped = {one["index"]: one["reason"] for one in answer["skipped"]}
        assert skipped == dict(zip((0, 1, 2, 3, 5), reasons, strict=True))


def test_a_sender_is_advised_of_settings_and_never_of_flags(site):
    good = spelled(Post("1", "lark", THEN, "a post in good order"))
    odd = [
        {"who": "lark", "says": "this"},
        good | {"time": "03/04/2024"},
        good | {"text": "\ud800"},
    ]
    body = "\n".join(map(json.dumps, odd)).encode() + b'\n{"account": "a", "text": "caf\xe9"}'
    details = [one["detail"] for one in post(site, content=body).json()["skipped"]]
    assert ("`fields`" in details[0], "`date_order`" in details[1]) == (True, True)
    assert ["--" in one for one in details] == [False] * 4


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "JSON array"),
        (b'[{"id": "1"}', 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (b"{}\n" * 50_001, 413, "50,000 records"),
        (b"[" + b"0," * 50_000 + b"0]", 413, "50,000 records"),
        (b"[" + b"0," * 2_000_000 + b"0]", 413, "commas"),
        (iter([b" " * (1 << 20)] * 17), 413, "16 MiB"),
    ],
    ids=range(7),
)
def test_a_broken_or_large_body_is_refused_with_its_cause(site, body, status, cause):
    answer = post(site, content=body)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)


@pytest.mark.parametrize(("size", "status"), [(route.MAX_BYTES + 1, b"413"), (100, b"408")])
def test_a_large_or_stalled_body_is_not_waited_for(site, size, status, monkeypatch):
    monkeypatch.setattr(route, "_READ_SECONDS", 0.05)
    head = f"POST /api/posts HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {site.sender}\r\n"
    with socket.create_connection(("127.0.0.1", int(site.url.rpartition(":")[2])), 60) as link:
        link.sendall(f"{head}Content-Length: {size}\r\n\r\n".encode())
        assert link.recv(12) == b"HTTP/1.1 " + status


def test_scores_and_durability_wait_for_no_scoring_or_learning(site):
    alias, stranger = invented.Writer(1).posts("thrush", 8), invented.Writer(71).posts("tern", 8)
    with engine_held(site):
        scores = send(site, *map(spelled, alias + stranger), scores=True)["scores"]
        assert alias[0].text.encode() in on_disk(site.folder)
    assert [(one["id"], one["account"]) for one in scores] == [
        (one.id, one.account) for one in alias + stranger
    ]
    assert max(scores, key=lambda one: one["score"])["watched"] == "watched-1"
    assert sum(one["score"] for one in scores[:8]) > 2 * sum(one["score"] for one in scores[8:])


def test_requests_that_come_together_share_one_write(site):
    posts, backend = invented.Writer(74).posts("linnet", 10), site.service.backend

    async def together():
        await asyncio.gather(*(backend.enqueue([one]) for one in posts))

    with engine_held(site):
        site.service.call(together)
        files = [path.read_bytes() for path in (site.folder / "inbox").iterdir()]
    assert sum(b"linnet" in one for one in files) == 1
    until(lambda: kept(site, "linnet") == [one.text for one in posts])


def test_a_failed_write_is_refused_and_reported_and_leaves_no_text(site, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        answer = post(site, json=[spelled(Post("1", "lark", THEN, "this was never taken"))])
    assert (answer.status_code, "No space left" in answer.text) == (503, True)
    assert b"never taken" not in on_disk(site.folder)
    until(lambda: any("No space left" in one.text for one in site.service.status().problems))


def test_an_erasure_is_done_only_once_its_posts_have_left_the_inbox(site, monkeypatch):
    accept = site.service.backend.accept

    async def late(*arguments):
        await asyncio.sleep(1)
        await accept(*arguments)

    monkeypatch.setattr(site.service.backend, "accept", late)
    send(site, spelled(Post("1", "petrel", THEN, "a line that must leave no trace")))
    site.service.write(put(Erasure(site.service.ledger.digest("petrel"), datetime.now(UTC))))
    assert b"must leave no trace" not in on_disk(site.folder)


def test_a_post_with_no_score_says_why(site):
    site.api("POST", "/exemptions", json={"account": "tern", "reason": "staff"})
    sent = [*invented.Writer(1).posts("tern", 1), Post("1", "lark", THEN, "https://a.invalid")]
    scores = send(site, *map(spelled, sent), scores=True)["scores"]
    assert [(one["watched"], one["score"], one["reason"][:8]) for one in scores] == [
        (None, None, "exempt a"),
        (None, None, "no words"),
    ]


def test_a_backlog_refuses_programs_but_not_webhooks_which_may_not_retry(site, monkeypatch):
    monkeypatch.setattr(local, "_MOST_WAITING", 1)
    monkeypatch.setattr(route, "_WAIT_SECONDS", 0.05)
    waiting = iter(invented.Writer(72).posts("swift", 500))
    with engine_held(site):
        answers = (post(site, json=[spelled(one)]) for one in waiting)
        refused = until(lambda: (answer := next(answers)).status_code != 200 and [answer])[0]
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        event = webhooks.mastodon("status.created", webhooks.status(next(waiting)))
        assert site.http.post(**event).json()["accepted"] == 1
    until(lambda: post(site, json=[]).status_code == 200)
    until(lambda: kept(site, "swift@social.invalid"))


@pytest.mark.parametrize("event", [webhooks.discourse, webhooks.mastodon])
def test_a_bad_signature_is_refused_and_reported_until_a_good_one_comes(site, event):
    def warned():
        return any("signature" in one.warning for one in site.service.status().sources)

    good = event("ping", {})
    altered = good | {"content": good["content"] + b" "}
    for bad in (event("ping", {}, secret="another secret"), altered, good | {"headers": {}}):
        assert site.http.post(**bad).status_code == 401
    until(warned)
    good["headers"]["Host"] = "behind-a-proxy.invalid"
    assert site.http.post(**good).json()["skipped"][0]["reason"] == "not a post"
    until(lambda: not warned())


def ban(site, account, kind="ban", **fields):
    """Why it changed nothing, if it did not."""
    answer = send(site, {"record": kind, "account": account, **fields})
    assert answer["accepted"] + len(answer["skipped"]) == 1
    return "".join(one["detail"] for one in answer["skipped"])


def test_a_ban_watches_and_an_unban_releases_in_the_audit_log(site):
    assert not ban(site, "kite", time=THEN, reason="Kite is spamming with watched-0")
    entry = site.service.ledger.entries["kite"]
    assert (entry.owner, entry.reason) == ("source:http", "Kite is spamming with watched-0")
    assert (entry.banned.timestamp(), (entry.expires - datetime.now(UTC)).days) == (THEN, 89)
    until(lambda: site.service.call(site.app.audit.knows, "kite"))
    assert not ban(site, "kite", "unban", time=THEN, reason="appeal")
    assert "kite" not in site.service.ledger.entries
    until(lambda: site.audit(subject="kite", action="unban"))
    assert [(one["actor"], one["action"], one["reason"]) for one in site.audit(subject="kite")] == [
        ("site", "unban", "appeal"),
        ("site", "ban", "kite is spamming with watched-0"),
    ]
    assert not any("watched-0" in event.reason for event in site.service.audit())


def test_replayed_and_late_bans_change_nothing(site):
    kinds = ("ban", "unban", "ban")
    records = [
        {"record": kind, "account": "rook", "time": THEN + n} for n, kind in enumerate(kinds)
    ]
    assert [send(site, *records)["accepted"], send(site, *records[:2])["accepted"]] == [3, 0]
    assert "rook" in site.service.ledger.active
    site.api("DELETE", "/watchlist", params={"name": "rook", "reason": "no need"})
    assert "repeated" in ban(site, "rook", time=THEN + 2)
    assert "repeated" in ban(site, "rook")
    assert not ban(site, "rook", time=THEN + 3)
    assert ban(site, "jay", "unban", time=THEN + 1)
    assert "outdated" in ban(site, "jay", time=THEN)


def test_bans_undo_nothing_that_an_operator_did(site):
    ledger, why = site.service.ledger, {"reason": "ours"}
    before = ledger.entries["watched-2"]
    assert "operator" in ban(site, "watched-2")
    assert "operator" in ban(site, "watched-2", "unban")
    assert ledger.entries["watched-2"] == before
    assert not ban(site, "crow")
    site.watch("crow", **why)
    assert "operator" in ban(site, "crow", "unban")
    site.api("POST", "/exemptions", json={"account": "dove"} | why)
    assert "exempt" in ban(site, "dove")
    site.api("POST", "/forget", json={"account": "gull", "reason": "asked"})
    assert "forgotten" in ban(site, "Gull")
    assert not {"dove", "Gull"} & ledger.entries.keys()


def test_a_suspension_is_watched_until_it_ends_and_only_where_bans_are_allowed(site):
    def suspend(until):
        user = {"username": "owl", "suspend_reason": "abuse", "suspended_till": webhooks.iso(until)}
        return site.http.post(**webhooks.discourse("user_suspended", user)).json()["accepted"]

    soon = round(time.time()) + 3_600
    assert [suspend(THEN), suspend(soon), suspend(soon), suspend(soon + 60)] == [0, 1, 0, 1]
    assert site.service.ledger.active["forum:owl"].expires.timestamp() == soon + 60
    event = webhooks.mastodon("account.updated", webhooks.admin_account("owl", True))
    assert "bans = true" in site.http.post(**event).json()["skipped"][0]["reason"]
    assert "owl@social.invalid" not in site.service.ledger.entries


def test_read_and_a_followed_file_treat_bans_as_documented(site):
    site.feed.write_text('{"record": "ban", "account": "emu", "reason": "spam"}\n')
    result = samehand("read", site.feed)
    assert (result.stdout, "1 ban or unban" in result.stderr) == ("", True)
    table = {"type": "file", "path": str(site.feed), "bans": True, "platform": "log"}
    reading = site.service.start(Connector(*configure([table]), site.service.backend).run)
    until(lambda: "log:emu" in site.service.ledger.active)
    reading.cancel()


def test_http_counts_as_a_source_while_a_sender_has_a_token(tmp_path, monkeypatch):
    monkeypatch.setattr(route, "REPORT_SECONDS", 0.05)
    with running(tmp_path, silence_minutes=0.015) as site:
        assert "no_source" in problems(site)
        site.sender = site.token("site", "ingest")
        until(lambda: "source_silent" in problems(site))
        sent = invented.Writer(1).posts("wren", 1)[0]
        (score,) = send(site, spelled(sent), scores=True)["scores"]
        assert (score["watched"], score["score"]) == (None, None)
        assert score["reason"].startswith("no model: nobody is watched")
        assert (
            "bans = true" in send(site, {"record": "ban", "account": "x"})["skipped"][0]["reason"]
        )
        until(lambda: not {"no_source", "source_silent"} & problems(site))
        site.run("token", "revoke", "site")
        until(lambda: "no_source" in problems(site))


def test_what_was_answered_for_outlives_a_crash(site, tmp_path):
    first, second = invented.Writer(73).posts("heron", 2)
    with engine_held(site):
        send(site, spelled(first), spelled(second))
        send(site, spelled(replace(second, text="as it was edited")) | {"record": "edit"})
        (inbox := tmp_path / "inbox").mkdir()
        for path in (site.folder / "inbox").iterdir():
            (inbox / path.name).write_bytes(path.read_bytes())
    (inbox / "draft").write_bytes(b"half a requ")
    with running(tmp_path) as restarted:
        until(lambda: kept(restarted, "heron") == [first.text, "as it was edited"])
    assert not any(inbox.iterdir())
