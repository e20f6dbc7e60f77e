"""Rounds take all that waits, and share the engine's thread with other work."""

import asyncio
import threading
from contextlib import AsyncExitStack
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import numpy as np
import pytest
from faust.transport.consumer import Consumer

from samehand.settings import load
from samehand.streams.backends.kafka.backend import open_kafka
from samehand.streams.backends.kafka.rebalance import working
from samehand.streams.runner import Output
from samehand.streams.service import partition, rounds, tasks
from samehand.streams.service.learning import FitThreads
from samehand.streams.service.rounds import Job, JobQueue
from samehand.streams.service.tasks import EngineThread, background
from samehand.streams.service.throughput import Throughput
from tests.invented import Writer
from tests.servers.service import until


class Held:
    def __init__(self, number):
        self.number, self.throughput = number, Throughput()


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(tasks, "time", clock)
    return clock


def turns(clock, thread, *loops):
    """Each loop is a letter, the milliseconds that its turn takes, and how many it wants.

    R stands for a round, and j for a step of a partition's long job.
    """
    order = []

    async def take(letter, milliseconds, times):
        for _ in range(times):
            async with thread.step_turn() if letter == "j" else thread.turn(is_round=letter == "R"):
                order.append(letter)
                await asyncio.sleep(0)
                clock.now += milliseconds / 1000

    async def run():
        await asyncio.gather(*(take(*loop) for loop in loops))

    asyncio.run(run())
    return "".join(order)


def test_rounds_catch_up_between_checkpoints_that_fall_due_together(clock):
    checkpoints = [("c", 18, 1)] * 5
    assert turns(clock, EngineThread(), *checkpoints, ("R", 20, 7)) == "cRRRcRRRcRcc"


def test_endless_long_rounds_leave_other_work_a_share(clock):
    assert turns(clock, EngineThread(), ("R", 80, 3), ("s", 10, 6)) == "RsssRsssR"


def test_the_long_jobs_of_many_partitions_get_that_share_too(clock):
    assert turns(clock, EngineThread(), ("R", 80, 3), *[("j", 10, 2)] * 3) == "RjjjRjjjR"


@pytest.mark.parametrize("letters", ["js", "sj"])
def test_work_that_gives_way_to_rounds_keeps_its_place_in_line(clock, letters):
    order = turns(clock, EngineThread(), ("R", 10, 100), *[(one, 10, 5) for one in letters])
    assert order.replace("R", "") == letters * 5


def test_one_very_long_step_does_not_hold_back_the_next(clock):
    assert turns(clock, EngineThread(), ("s", 60_000, 2), ("R", 200, 4)) == "sRRsRR"


def test_a_checkpoints_turns_do_not_each_wait_for_every_partitions_backfill():
    thread, order = EngineThread(), []

    async def backfill():
        held = partition.Partition.__new__(partition.Partition)
        held.thread, held._backend = thread, AsyncMock()
        held.runner = Mock(step=lambda steps: order.append("s") or next(steps, None))
        await held.run(iter([Output()] * 4))

    async def checkpoint():
        for _ in range(3):
            await thread.call_in_turn(order.append, "c")

    async def run():
        await asyncio.gather(*(backfill() for _ in range(8)), checkpoint())

    asyncio.run(run())
    assert "".join(order).rstrip("s") == "scscsc"


def test_an_update_beside_a_busy_engine_has_one_thread_and_holds_back_other_work(clock):
    thread = EngineThread()
    turns(clock, thread, ("R", 10, 5))
    assert not thread.is_busy
    turns(clock, thread, ("R", 100, 5))
    assert thread.is_busy
    clock.now += 3
    assert not thread.is_busy

    thread = EngineThread()
    thread.is_contended = True
    assert FitThreads(thread).submit(threading.get_ident).result() == threading.get_ident()
    assert turns(clock, thread, ("R", 80, 3), ("s", 10, 2)) == "RsRsR"


def test_a_busy_workers_partitions_checkpoint_apart_and_every_four_seconds(clock, monkeypatch):
    async def nap(wake, seconds):
        clock.now += seconds + 1e-6

    def checkpoints(number):
        clock.now, times = 0.0, []
        held = partition.Partition.__new__(partition.Partition)
        held.number, held.throughput, held._hurry = number, Throughput(), None
        held.thread = SimpleNamespace(is_busy=True, is_contended=False)
        held._backend = SimpleNamespace(partitions=8)
        for _ in range(3):
            asyncio.run(held._wait_for_checkpoint())
            times.append(clock.now)
        return times

    monkeypatch.setattr(partition, "time", clock)
    monkeypatch.setattr(partition, "nap", nap)
    times = np.array([checkpoints(number) for number in range(8)])
    assert np.diff(times) == pytest.approx(4)
    assert np.diff(np.sort(times, axis=None)).min() > 0.1


def test_a_round_joins_each_partitions_jobs_of_one_second(monkeypatch):
    monkeypatch.setattr(rounds, "_MOST_JOBS", 4)
    first, second, posts, sent = Held(0), Held(1), Writer(0).posts("ann", 5), []
    places = [(first, 7.1), (second, 7.2), (first, 7.9), (first, 8.0), (second, 8.1)]

    async def agent(round_):
        sent.append([(job.partition, job.value, job.offsets) for job in round_.jobs])
        round_.done.set()

    async def run():
        queue = JobQueue(EngineThread())
        queue.first_stage = agent
        async with background(queue.keep_sending()):
            for at, (held, arrived) in enumerate(places):
                await queue.put(Job(held, [posts[at]], arrived, {"position": at}))
            await asyncio.to_thread(until, lambda: not second.throughput.pending)

    asyncio.run(run())
    assert sent == [
        [
            (first, [[posts[0]], [posts[2]]], {"position": 2}),
            (first, [[posts[3]]], {"position": 3}),
            (second, [[posts[1]]], {"position": 1}),
        ],
        [(second, [[posts[4]]], {"position": 4})],
    ]


def test_a_worker_that_falls_behind_pauses_no_partition_and_loses_nothing(
    kafka, tmp_path, monkeypatch
):
    """Its checkpoints are written in steps, and another worker restores them from Kafka."""
    monkeypatch.setattr(rounds, "_MOST_JOBS", 1)
    monkeypatch.setattr(partition, "_WRITE_ROWS", 8)
    monkeypatch.setattr(EngineThread, "is_busy", True)
    posts = [Writer(n).posts(f"account-{n}", 1)[0] for n in range(100)]
    full = []
    monkeypatch.setattr(Consumer, "on_buffer_full", lambda *_: full.append("paused"))
    monkeypatch.setattr("faust.Monitor.on_topic_buffer_full", lambda *_: full.append("full"))

    async def start(stack, folder):
        settings = load(None, {"state": str(tmp_path / folder), "kafka": kafka | {"partitions": 1}})
        backend = await stack.enter_async_context(open_kafka(settings))
        worker = await stack.enter_async_context(working(backend))
        await asyncio.to_thread(until, lambda: worker.partitions)
        return backend, worker

    async def run():
        async with AsyncExitStack() as stack:
            backend, worker = await start(stack, "first")
            async with worker.thread.turn():
                for post in posts:
                    await backend.submit([post])
                await asyncio.to_thread(until, lambda: full)
            held = worker.partitions[0]
            await asyncio.to_thread(until, lambda: held.get("position") == len(posts))
        async with AsyncExitStack() as stack:
            _, worker = await start(stack, "second")
            assert worker.partitions[0].get("position") == len(posts)
            names = [post.account for post in posts]
            return await worker.query(lambda runner: runner.accounts.peek_posts(names))

    assert asyncio.run(run()) == {0: {post.account: [post] for post in posts}}
    assert set(full) == {"full"}
