import asyncio
import base64
import json
import socket
import stat
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from standardwebhooks import Webhook, WebhookVerificationError

from samehand.connectors.sinks import posting, slack
from samehand.connectors.sinks.base import CrewRetraction, Rejected, Undelivered
from samehand.models.errors import UserError
from samehand.settings import load
from tests.messages import CREW, EVERY_KIND, alert, message, retraction, verdict
from tests.servers.monitoring import alertmanager, get
from tests.servers.receiver import Receiver

SECRET = "whsec_" + base64.b64encode(b"an invented signing key").decode()


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


def send(table, *contents):
    async def run():
        async with aclosing(load(flags={"sinks": [table]}).sinks[0].open()) as sink:
            for content in contents:
                await sink.send(message(content))

    asyncio.run(run())


def webhook(url, **more):
    return {"type": "webhook", "url": url, "secret": SECRET, **more}


def test_the_standards_own_library_verifies_a_webhook(receiver):
    send(webhook(receiver.url, authorization="Bearer abc"), alert(), alert(), alert(revision=2))
    first, repeat, revised = receiver.requests
    assert Webhook(SECRET).verify(first.body, dict(first.headers))["account"] == "heron-2"
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(revised.body, dict(first.headers))
    assert first.headers["Authorization"] == "Bearer abc"
    assert first.headers["webhook-id"] == repeat.headers["webhook-id"]
    assert first.headers["webhook-id"] != revised.headers["webhook-id"]


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(receiver, status):
    with Receiver() as elsewhere:
        receiver.answers.append((status, {"Location": elsewhere.url}))
        with pytest.raises(Undelivered, match="redirects"):
            send(webhook(receiver.url, authorization="Bearer abc"), alert())
        assert not elsewhere.requests


@pytest.mark.parametrize(
    ("status", "after", "kind", "wait"),
    [
        (429, "7", Undelivered, 7),
        (503, "9" * 400, Undelivered, 3600),
        (401, "soon", Undelivered, 0),
        (413, "", Rejected, 0),
    ],
)
def test_a_refusal_gives_its_status_and_no_secret(receiver, status, after, kind, wait):
    receiver.answers.append((status, {"Retry-After": after}))
    with pytest.raises(Undelivered, match=str(status)) as caught:
        send(webhook(f"{receiver.url}/hidden?token=hidden"), alert())
    assert (caught.type, caught.value.wait) == (kind, wait)
    assert "hidden" not in str(caught.value)


def test_an_unreachable_sink_gives_the_cause_and_no_secret(receiver, monkeypatch):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(Undelivered, match=r"^connection refused$"):
            send(webhook(f"http://me:hidden@127.0.0.1:{held.getsockname()[1]}/hidden"), alert())
    receiver.answering.clear()
    monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(Undelivered, match=r"^no answer in time$"):
        send(webhook(f"{receiver.url}/hidden"), alert())


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ([webhook("hooks.example/hidden")], "starts with https"),
        ([webhook("https://hooks.example:hidden/")], "starts with https"),
        ([webhook("http://hooks.example/?token=hidden")], "must be https"),
        ([webhook("http://hooks.example", authorization="hidden")], "must be https"),
        ([webhook("https://hooks.example", authorization="hidden\nX: y")], "header cannot"),
        ([webhook("https://a:hidden@hooks.example", authorization="hidden")], "not both"),
        ([webhook("https://hooks.example", secret="hidden")], "at least 16 bytes"),
        ([webhook("https://hooks.example", secret="whsec_hiddé")], "base64"),
        ([{"type": "webhook", "url": "https://hooks.example/hidden"}], "`secret`"),
        ([{"type": "slack", "url": "http://hooks.example/hidden"}], "must be https"),
        ([{"type": "file", "path": "a"}, {"type": "file", "path": "b"}], "2 sinks are called file"),
        ([{"type": "file", "path": "a", "format": "cef"}], r"sinks\[0\].format"),
        ([{"type": "pager"}], r"sinks\[0\].type"),
    ],
)
def test_wrong_settings_name_the_cause_and_no_secret(tables, cause):
    with pytest.raises(UserError, match=cause) as caught:
        load(flags={"sinks": tables})
    assert "hidd" not in str(caught.value)


def test_slack_gets_text_as_text_one_message_a_second(receiver):
    loud = "<!channel> <https://a.example|b> & *c* \x1b[2J"
    lead = alert(account=loud, text=loud + "&" * 5000)
    send({"type": "slack", "url": receiver.url}, lead, verdict(lead, note=loud))
    for payload in receiver.taken:
        *sections, context = payload["blocks"]
        assert {section["text"]["type"] for section in sections} == {"plain_text"}
        assert "<" not in json.dumps([payload["text"], sections])
        assert "&lt;!channel&gt;" in payload["text"]
        assert "\x1b" not in payload["text"]
        link = f"<https://console.example/alerts/{lead.id}|Open in samehand>"
        assert context["elements"][0]["text"] == link
    assert receiver.taken[0]["blocks"][2]["text"]["text"].endswith("&amp;…")
    assert receiver.requests[1].time - receiver.requests[0].time >= 0.99


@given(st.text("&<a😀"), st.integers(2, 30))
def test_slack_text_is_cut_between_entities(text, room):
    cut = slack._escaped(text, room)
    assert len(cut.encode("utf-16-le")) <= 2 * room
    assert text.startswith(cut.removesuffix("…").replace("&lt;", "<").replace("&amp;", "&"))


def test_a_file_is_private_and_survives_a_torn_line_and_rotation(tmp_path):
    path = tmp_path / "out" / "alerts.jsonl"
    table = {"type": "file", "path": str(path)}
    send(table, alert(text="two\nlines"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text(path.read_text() + '{"type":"al')
    send(table, verdict(alert()))
    first, _, last = path.rename(tmp_path / "rotated").read_text().splitlines()
    assert json.loads(first)["posts"][0]["text"] == "two\nlines"
    assert json.loads(last)["type"] == "verdict"
    send(table, alert())
    assert json.loads(path.read_text())["link"].endswith(alert().id)
    with pytest.raises(Undelivered, match="Is a directory"):
        send({"type": "file", "path": str(tmp_path)}, alert())


def test_alertmanager_keeps_one_alert_for_a_lead_until_it_is_settled(tmp_path):
    with alertmanager(tmp_path) as url:

        def after(*contents):
            send({"type": "alertmanager", "url": url + "/"}, *contents)
            return get(f"{url}/api/v2/alerts")

        lead = alert(watched='鷺 "x" {{ y }}')
        (found,) = after(lead, alert(watched=lead.watched, revision=2, strength="very strong"))
        assert found["labels"]["watched"] == lead.watched
        assert found["annotations"]["strength"] == "very strong"
        assert datetime.fromisoformat(found["endsAt"]) > datetime.now(UTC) + timedelta(hours=23)
        assert datetime.fromisoformat(found["startsAt"]) == message(lead).time
        assert len(after(verdict(lead, "unsure"))) == 1
        assert not after(verdict(lead, "different"))
        assert len(after(verdict(lead, "undone"))) == 1
        assert not after(retraction(lead))
        names = {found["labels"]["alertname"] for found in after(*EVERY_KIND)}
        assert names == {"SamehandLead", "SamehandHeldBack", "SamehandEntry", "SamehandCrew"}
        left = after(CrewRetraction(CREW.id, "stoat"))
        assert "SamehandCrew" not in {found["labels"]["alertname"] for found in left}
