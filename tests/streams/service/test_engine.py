"""The embedded service learns and tests at the points that a scan does, and promptly when idle."""

import asyncio
import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from numba.core.dispatcher import Dispatcher

from samehand.connectors.kafka.clients import read_all
from samehand.models.records import Delete, Erase
from samehand.models.schema.alerts import Alert, Redaction
from samehand.models.schema.ledger import Erasure, put
from samehand.scanning import Scan
from samehand.settings import load
from samehand.streams.model_manager import ModelManager
from samehand.streams.service import learning
from samehand.streams.service.rounds import Job
from samehand.streams.service.throughput import Throughput
from tests.invented import DAY, START, Writer, feed, history, in_time_order, watchlist
from tests.servers.service import as_history, client, taught, until

LATER = START + 30 * DAY


def embedded(folder, **settings):
    return client(load(None, {"state": str(folder), "false_alerts_per_day": 1e6, **settings}))


def scores(notices):
    return {(n.id, n.revision): (n.post_count, n.score) for n in notices if isinstance(n, Alert)}


def just_now(posts):
    return [replace(post, time=time.time()) for post in posts]


def test_a_backlog_gives_the_alerts_of_a_scan(tmp_path):
    authors = [Writer(n).posts(f"watched-{n}", 15, LATER) for n in range(8)]
    # These alert only at the end, if at all: most of their evidence comes after their last test.
    brief = [
        Writer(900 + n).posts(f"brief-{n}", 1 + n % 3, LATER)
        + Writer(n % 8).posts(f"brief-{n}", 6 - n % 3, LATER + DAY / 24)
        for n in range(24)
    ]
    posts, found = in_time_order([feed(aliases=8, strangers=150), *authors, *brief]), []
    with Scan(found.append, rate=0.02) as scan:
        scan.teach(history(8))
        scan.watch(watchlist(8))
        scan.feed(posts)
        scan.catch_up()
        before_the_end = len(found)
        scan.finish()
    expected = scores(found)
    assert len(found) > before_the_end >= 8

    with embedded(tmp_path, false_alert_rate=0.02) as service:
        taught(service, 8)
        service.submit(posts)
        until(lambda: len(scores(service.notices())) >= len(expected), "the last alerts")
        served = scores(service.notices())
    assert served.keys() == expected.keys()
    assert all(served[key] == pytest.approx(expected[key], abs=0.02) for key in expected)


def test_a_silent_account_is_tested_while_other_posts_keep_coming(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "SILENT_SECONDS", 1.0)
    monkeypatch.setattr(learning, "PAUSE_SECONDS", 1e9)
    with embedded(tmp_path) as service:
        service.submit(Writer(0).posts("quiet", 7, LATER))

        def is_tested():
            found = service.call(service.backend.worker.query, lambda r: r.accounts.get("quiet"))
            return found[0].tested == 7

        taught(service)
        assert not is_tested()
        for partition in service.backend.worker.partitions.values():
            partition.throughput.imported_at = -1e10
        until(is_tested, "the test")


def test_live_posts_alert_while_the_model_is_learning(tmp_path, monkeypatch):
    began, may_end, learn = threading.Event(), threading.Event(), ModelManager.learn

    def slowly(models, inputs):
        began.set()
        may_end.wait(60)
        return learn(models, inputs)

    with embedded(tmp_path) as service:
        taught(service)
        engine = service.backend.worker.engine
        until(lambda: engine.may_score_while_learning, "the history")
        before = engine.detector.version
        monkeypatch.setattr(ModelManager, "learn", slowly)
        service.submit(just_now(Writer(1).posts("watched-1", 5, LATER)))
        assert began.wait(60)
        service.submit(just_now(Writer(0).posts("alias", 20, LATER)))
        until(lambda: scores(service.notices()), "the alert")
        assert engine.detector.version == before
        may_end.set()
        until(lambda: engine.detector.version != before, "the update")

        # Nor does a service that never catches up with live posts stop learning.
        monkeypatch.setattr(Throughput, "in_backlog", True)
        service.submit(just_now(Writer(2).posts("watched-2", 100, LATER)))
        service.submit(just_now(Writer(80).posts("busy", 600, LATER)))  # past an update point
        until(lambda: engine.authors[engine.ledger.digest("watched-2")].posts > 150, "learning")


def test_a_batch_that_waits_behind_an_interrupted_step_is_dropped_with_its_partition(tmp_path):
    async def lose(worker):
        partition = worker.partitions[0]
        began, may_end = threading.Event(), threading.Event()

        def steps():
            began.set()
            may_end.wait(60)
            yield []

        stepping = asyncio.create_task(partition.run(steps()))
        await asyncio.to_thread(began.wait, 60)
        await worker.submit(Job(partition, Writer(0).posts("late", 1), time.time()))
        stepping.cancel()
        worker.thread.call(partition.runner.published)  # or a checkpoint that comes due would fail
        may_end.set()
        await asyncio.to_thread(until, lambda: not partition.throughput.pending)
        assert await worker.query(lambda runner: runner.accounts.get("late")) == {0: None}
        partition.closed = False  # so that the service can stop

    with embedded(tmp_path) as service:
        service.call(lose, service.backend.worker)


def test_posts_that_wait_for_stalled_agents_count_as_lag(tmp_path):
    async def stall(backend):
        worker = backend.worker
        async with worker.thread.turn():
            await worker.submit(Job(worker.partitions[0], Writer(0).posts("ann", 1), time.time()))
            await asyncio.to_thread(until, lambda: service.status().lag_seconds, "some lag", 10)

    with embedded(tmp_path) as service:
        service.call(stall, service.backend)


def test_an_account_forgotten_just_before_a_stop_leaves_the_saved_model(
    kafka, tmp_path, monkeypatch
):
    is_late, nap = threading.Event(), learning.nap

    async def oversleep(*_):
        is_late.set()
        await nap(asyncio.Event(), None)

    with client(load(None, {"state": str(tmp_path), "kafka": kafka}), workers=1) as service:
        taught(service, 4)
        monkeypatch.setattr(learning, "nap", oversleep)
        assert is_late.wait(60)
        service.write(put(Erasure(service.ledger.digest("watched-0"), datetime.now(UTC))))
        position = service.backend.ledger_position
        until(lambda: service.status().workers[0].ledger_position >= position)
    (path,) = tmp_path.rglob("model.npz")
    saved = ModelManager(service.backend.settings.half_life_days * DAY, path)
    assert saved.detector.authors == ("watched-1", "watched-2", "watched-3")


def test_a_watched_authors_new_habit_is_learned_as_it_is_posted(tmp_path):
    with embedded(tmp_path) as service:
        taught(service)
        service.submit(Writer(50).posts("before", 20, LATER))
        assert not service.pairs()
        service.submit([Erase("before")])  # or it would stand for strangers who write so
        before = service.status().workers[0].model
        service.submit(Writer(50).posts("watched-0", 50, LATER))
        until(lambda: service.status().workers[0].model != before, "the update")
        service.submit(Writer(50).posts("after", 20, LATER + DAY))
        assert ("after", "watched-0") in service.pairs()


def test_a_delete_reaches_an_alert_whose_checkpoint_was_lost(tmp_path):
    posts, found = [replace(post, indexed=True) for post in feed(aliases=1, strangers=0)], []
    with Scan(found.append) as scan:
        scan.teach(history())
        scan.watch(watchlist())
        scan.feed(posts)
        scan.finish()
    quoted = found[0].posts[0]
    with embedded(tmp_path) as service:
        service.publish(found[0])  # the state knows nothing of it, as after a crash
    with embedded(tmp_path) as service:
        service.submit([*posts, Delete(quoted.id)])
        alert, redaction = service.notices()
    assert redaction == Redaction("alias-0", quoted.id)
    assert quoted not in alert.posts


def kernels_by_thread(folder):
    loaded, compile_ = [], Dispatcher.compile

    def noting(self, signature):
        loaded.append((threading.get_ident(), self.__name__))
        return compile_(self, signature)

    Dispatcher.compile = noting
    with embedded(folder) as service:
        taught(service)
        service.submit(feed())
        assert service.pairs()
        return loaded, service.call(threading.get_ident)


def test_no_kernel_is_compiled_on_the_event_loop(tmp_path):
    """In a process of its own, since other tests leave kernels loaded."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        loaded, loop = pool.submit(kernels_by_thread, tmp_path).result()
    assert loaded
    assert [name for thread, name in loaded if thread == loop] == []


def test_a_new_authors_history_is_learned_with_no_pause_in_the_input(kafka, tmp_path, monkeypatch):
    with client(load(None, {"state": str(tmp_path), "kafka": kafka}), workers=1) as service:
        taught(service)
        service.submit(feed(aliases=0, strangers=1))
        service.settle(len(history()) + 20)
        monkeypatch.setattr(learning, "PAUSE_SECONDS", 1e9)
        monkeypatch.setattr(learning, "SILENT_SECONDS", 1e9)
        service.watch("late")
        until(
            lambda: service.status().workers[0].ledger_position >= service.backend.ledger_position
        )
        service.submit(as_history(Writer(9).posts("late", 40)))
        until(lambda: service.is_scoring("late"), "the new author")


def test_a_few_posts_are_scored_in_one_round_trip_and_many_alike(kafka, tmp_path):
    with client(load(None, {"state": str(tmp_path), "kafka": kafka}), workers=1) as service:
        taught(service)
        backend, posts = service.backend, Writer(1).posts("alias", 400)
        few = service.call(backend.score_alone, posts[:3])
        sent = service.call(read_all, backend.settings.kafka, backend.topics.queries)
        many = service.call(backend.score_alone, posts)
    assert (len(sent), len(many)) == (2, 400)
    assert [one.score for one in few] == pytest.approx([one.score for one in many[:3]], abs=0.01)
