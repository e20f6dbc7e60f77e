"""The log, `doctor`, /readyz and the metric agree on whether a running service is detecting."""

import asyncio
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

from aiohttp.test_utils import make_mocked_request
from msgspec.structs import replace

from samehand.connectors.sources.base import Batch, SourceSettings, Status
from samehand.scanning import Scan
from samehand.settings import load
from samehand.streams.service import problems
from samehand.streams.service.connector import Connector
from samehand.streams.service.health import Health
from tests import invented
from tests.servers.service import Process, as_history, client, settings_file, until
from tests.streams.service.test_status import source, status_of


def reasons(service):
    return {problem.reason for problem in service.status().problems}


def test_a_deleted_feed_is_reported_everywhere_until_it_is_back(tmp_path):
    with Scan(lambda alert: None, folder=tmp_path / "state") as scan:
        scan.teach(invented.history(background=110))
        scan.watch(invented.watchlist())
        scan.finish()
    feed = invented.write_posts(tmp_path / "feed.jsonl", invented.feed(0, 2))
    settings = settings_file(tmp_path, {}, state=str(tmp_path / "state"))

    def doctor():
        command = [sys.executable, "-m", "samehand", "doctor", "--settings", settings]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, done.stdout

    with Process(tmp_path, "run", "--settings", settings, "--source", feed) as service:
        until(lambda: service.events("detecting"), "its log to say so")
        assert service.get("/readyz") == service.get("/readyz?detecting") == (200, "ready\n")
        assert service.metric("samehand_detection_problem") == 0
        assert doctor()[0] == 0

        feed.unlink()
        until(lambda: service.metric("samehand_detection_problem", reason="source_disconnected"))
        status, text = service.get("/readyz")
        assert status == 200  # or the console would be out of reach
        assert text.startswith(f"not detecting\nsource_disconnected: file:{feed} is not connected")
        assert service.get("/readyz?detecting") == (503, text)
        status, report = doctor()
        assert status == 1
        assert f"detection: not detecting: file:{feed} is not connected" in report
        until(
            lambda: "source_disconnected" in (e["reason"] for e in service.events("not detecting"))
        )

        invented.write_posts(feed, invented.Writer(7).posts("late", 3))
        until(lambda: len(service.events("detecting")) == 2, "its log to say so again")
        assert service.metric("samehand_detection_problem") == 0


def test_a_lone_connector_speaks_only_for_its_sources():
    async def answer(status):
        health = Health(lambda: "")
        with suppress(TimeoutError):
            await asyncio.wait_for(health.watch(lambda: status, whole=False), 0.01)
        return (await health.ready(make_mocked_request("GET", "/readyz"))).text

    assert asyncio.run(answer(status_of(workers=[]))) == "reading its sources\n"
    cut_off = status_of(workers=[], sources=[source(connected=False)])
    assert asyncio.run(answer(cut_off)).startswith("not reading its sources\nsource_disconnected")


def test_an_author_of_templates_and_a_feed_of_repeats_are_reported(tmp_path):
    posts = invented.Writer(3).posts("bot", 30)
    notice = "Your parcel is on its way, and you can follow it in our app. It is for"
    templates = [replace(post, text=f"{notice} {post.text[:12]}") for post in posts]
    with client(load(None, {"state": str(tmp_path)})) as service:
        service.watch("bot")
        service.submit(as_history(templates))
        until(lambda: service.status().authors["bot"].readiness == "only templates")
        assert "posts_skipped" not in reasons(service)
        service.submit([replace(post, account="same", id="one") for post in posts * 3])
        until(lambda: "posts_skipped" in reasons(service))


def test_an_author_in_a_language_that_no_stranger_writes_is_not_ready(tmp_path):
    greek = {ord("a") + n: 0x3B1 + n for n in range(25)}
    posts = invented.Writer(9).posts("lone", 60)
    posts = [replace(post, text=post.text.lower().translate(greek)) for post in posts]
    with client(load(None, {"state": str(tmp_path)})) as service:
        service.watch("watched-0", "lone")
        service.submit(as_history(posts + invented.history(authors=1)))
        until(lambda: service.is_scoring("watched-0"))
        assert service.status().authors["lone"].readiness == "needs background"
        assert "authors_not_ready" in reasons(service)


def test_the_embedded_service_reports_a_backlog_in_its_source_and_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(problems, "_BACKLOG_SECONDS", 0.5)
    posts, feed = invented.feed(0, 30), SimpleNamespace(state="flooding")

    class Flood:
        status = Status(connected=True)

        async def next_batch(self):
            while feed.state == "quiet":  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            await asyncio.sleep(0.05)
            return Batch(posts) if feed.state == "flooding" else None

        async def close(self):
            self.status = Status(last_event=time.time())

    class FloodSettings(SourceSettings, frozen=True):
        name = "flood"

        def open(self, position):
            return Flood()

    with client(load(None, {"state": str(tmp_path)})) as service:
        service.start(Connector(FloodSettings(), service.backend).run)
        until(lambda: "source_backlog" in reasons(service))
        feed.state = "quiet"
        until(lambda: "source_backlog" not in reasons(service))
        feed.state = "ended"
        until(lambda: "source_ended" in reasons(service))
