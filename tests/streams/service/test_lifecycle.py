"""A worker's duties at the edges: with no partition, at a takeover, after a crash, over days."""

import asyncio
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime

import pytest
from anyio.from_thread import start_blocking_portal

from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.records import Delete
from samehand.models.schema.alerts import Redaction
from samehand.models.schema.ledger import Erasure, put
from samehand.scanning import Scan
from samehand.settings import load
from samehand.streams import sqlite
from samehand.streams.backends.event_log import EventLog
from samehand.streams.backends.local import LocalBackend, open_embedded
from samehand.streams.engine import Engine
from samehand.streams.model_file import ModelFile
from samehand.streams.model_manager import ModelManager
from samehand.streams.service import learning
from samehand.streams.service.rounds import Job
from samehand.streams.service.worker import Worker
from samehand.streams.settings import DAY
from samehand.streams.state.store import State
from tests.invented import Writer, feed, history, watchlist
from tests.servers.service import client, entry, until
from tests.streams.partition import LATER, Partition, trained

QUIET = Writer(77).posts("quiet", 7, LATER)  # between two scheduled tests


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Those of a state folder that has a model."""
    monkeypatch.setattr(learning, "PAUSE_SECONDS", 0.2)
    with Scan(print, folder=tmp_path / "state") as scan:
        scan.teach(history())
        scan.watch(watchlist())
        scan.finish()
    return load(None, {"state": str(tmp_path / "state")})


@contextmanager
def spare_worker(settings):
    """Yields a worker with no partition, its backend, a portal, and a way to enter contexts."""
    with ExitStack() as stack:
        state = stack.enter_context(closing(State(settings.folder)))
        log = stack.enter_context(closing(EventLog(settings.folder)))
        portal = stack.enter_context(start_blocking_portal())

        def enter(manager):
            return stack.enter_context(portal.wrap_async_context_manager(manager))

        worker = Worker("spare", backend := LocalBackend(settings, state, log), settings.folder)
        enter(worker.running())
        yield worker, backend, portal, enter


def posts_tested(call, worker, number):
    return call(worker.query, lambda runner: runner.accounts.get("quiet"))[number].tested


def test_a_forgotten_author_leaves_the_saved_model_of_a_worker_with_no_partition(
    settings, monkeypatch
):
    monkeypatch.setattr(ModelFile, "load", ModelFile._read_all)  # or it removes the worker's draft

    def saved():
        path = settings.folder / "model.npz"
        detector = ModelManager(DEFAULT_HALF_LIFE, path, live=False).detector
        return detector and detector.authors

    with spare_worker(settings) as (_, backend, portal, _):
        assert "watched-0" in saved()
        erasure = put(Erasure(backend.ledger.digest("watched-0"), datetime.now(UTC)))
        portal.call(backend.ship, [erasure])
        until(lambda: saved() == ("watched-1", "watched-2"), "a new model", 30)


def test_a_partition_taken_over_in_a_pause_has_its_silent_accounts_tested(settings):
    left = Partition()
    left.observe(QUIET, time.time() - 5)
    with spare_worker(settings) as (worker, backend, portal, enter):
        enter(worker.holding(1, State(None), backend))
        time.sleep(2)  # the pause is dealt with
        enter(worker.holding(2, left.state, backend))
        until(lambda: posts_tested(portal.call, worker, 2) == 7, "the test", 20)


def test_a_pause_tests_posts_whose_connector_has_a_fast_clock(settings):
    with client(settings) as service:
        worker = service.backend.worker
        service.call(worker.submit, Job(worker.partitions[0], QUIET, time.time() + 600))
        service.submit([])
        until(lambda: posts_tested(service.call, worker, 0) == 7, "the test", 20)


def test_a_change_that_the_engine_cannot_apply_stops_the_service(settings, monkeypatch):
    async def serve():
        async with open_embedded(settings) as backend:
            monkeypatch.setattr(Engine, "_model_inputs", lambda self: 1 / 0)
            await backend.write([put(entry("new"))], [])
            await asyncio.sleep(10)
            outlasted.append(True)

    outlasted = []
    with pytest.raises(ZeroDivisionError):
        asyncio.run(serve())
    assert not outlasted


def test_a_change_whose_request_is_cancelled_is_stored_as_it_is_shown(settings):
    async def serve():
        async with open_embedded(settings) as backend:
            busy = threading.Event()
            backend.worker.thread.submit(busy.wait)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(backend.write([put(entry("new"))], []), 0.1)
            busy.set()
            assert "new" in backend.ledger.entries

    asyncio.run(serve())
    with client(settings) as service:
        assert "new" in service.ledger.entries


def test_a_delete_reaches_a_score_whose_checkpoint_was_lost(tmp_path):
    crashed = trained(score_threshold=1.5)
    crashed.take(feed(strangers=0))
    score = crashed.scores[0]
    settings = load(None, {"state": str(tmp_path), "score_threshold": 1.5})
    with client(settings) as service:
        service.call(service.backend.announce_scores, [score])
    with client(settings) as service:
        service.submit([Delete(score.id, score.account)])
        assert service.notices() == [Redaction(score.account, score.id)]


@pytest.mark.parametrize(("days_ago", "rewrites"), [(None, 0), (0.9, 0), (1.1, 1), (-400, 1)])
def test_the_state_is_rewritten_once_a_day(tmp_path, monkeypatch, days_ago, rewrites):
    with closing(State(tmp_path)) as state:
        if days_ago:
            state.set("compacted at", time.time() - days_ago * DAY)
        state.commit()
    compact, done = sqlite.compact, []
    monkeypatch.setattr(sqlite, "compact", lambda db: done.append(db) or compact(db))
    with client(load(None, {"state": str(tmp_path), "retention_days": 1 / DAY})) as service:
        for posts in (QUIET[:1], QUIET[1:2]):  # each goes in a sweep of its own
            service.submit(posts)
            query = service.backend.worker.query, lambda runner: runner.accounts.get("quiet")
            until(lambda query=query: service.call(*query)[0] is None, "a sweep")
    assert len(done) == rewrites
    with closing(State(tmp_path)) as state:
        assert (time.time() - state.get("compacted at") < 600) == (days_ago != 0.9)
