"""Several consoles on real Kafka, with one sink between them."""

import asyncio
import signal
from contextlib import ExitStack, contextmanager

import pytest

from samehand.delivery import delivering, sink_states, sink_worker, sinks_holding
from samehand.models.schema.alerts import Redaction
from samehand.settings import load
from tests.disk import on_disk
from tests.messages import alert, verdict
from tests.servers.receiver import Receiver
from tests.servers.service import Process, client, settings_file, until


class Console:
    url = "https://console.example"

    async def handles(self, accounts, wait):
        return {}


class Cluster:
    def __init__(self, folder, kafka, stack):
        self.folder, self._kafka = folder, kafka
        self.sink = stack.enter_context(Receiver())
        self.service = stack.enter_context(client(self.settings("client")))

    def settings_file(self, name):
        sink = f'[[sinks]]\ntype = "webhook"\nurl = "{self.sink.url}"\nsecret = "{"k" * 16}"\n'
        return settings_file(self.folder, self._kafka, sink, state=str(self.folder / name))

    def settings(self, name):
        return load(self.settings_file(name))

    @contextmanager
    def console(self, name):
        manager = delivering(self.service.backend, self.settings(name), Console())
        with self.service.call.__self__.wrap_async_context_manager(manager):
            yield

    def state(self, name):
        return asyncio.run(sink_states(self.settings(name)))[0]

    def taken(self, count):
        """The type and account of each message, once there are so many."""
        until(lambda: len(self.sink.taken) >= count, f"{count} messages")
        return [(body["type"], body["account"]) for body in self.sink.taken]

    def await_record(self, pending):
        def is_recorded():
            progress = self.service.call(self.service.backend.position_of, "sink/webhook")
            return sum(len(log["pending"]) for log in progress.values()) == pending

        until(is_recorded, "the sink's progress")


@pytest.fixture
def cluster(tmp_path, kafka, monkeypatch):
    monkeypatch.setattr(sink_worker, "FIRST_WAIT", 0.02)
    with ExitStack() as stack:
        yield Cluster(tmp_path, kafka, stack)


def test_a_second_console_repeats_nothing_and_either_goes_on_alone(cluster):
    publish = cluster.service.publish
    with ExitStack() as first, ExitStack() as second:
        stacks = {"first": first, "second": second}
        first.enter_context(cluster.console("first"))
        publish(alert(), alert("heron-3"))
        cluster.taken(2)
        cluster.await_record(pending=0)
        second.enter_context(cluster.console("second"))
        (standby,) = until(lambda: [name for name in stacks if cluster.state(name).standby])
        publish(alert("heron-4"), Redaction("heron-3"))
        cluster.taken(4)
        cluster.await_record(pending=0)
        digest = cluster.service.ledger.digest("heron-4")
        until(lambda: asyncio.run(sinks_holding(cluster.settings(standby), digest)) == ["webhook"])
        until(lambda: not any(b"heron-3" in on_disk(cluster.folder / name) for name in stacks))

        stacks["first" if standby == "second" else "second"].close()
        publish(verdict(alert()), alert("heron-4"), Redaction("heron-4"), alert("heron-5"))
        assert cluster.taken(7)[2:] == [
            ("alert", "heron-4"),
            ("retraction", "heron-3"),
            ("verdict", "heron-2"),
            ("retraction", "heron-4"),
            ("alert", "heron-5"),
        ]
        assert not cluster.state(standby).standby


def test_a_console_that_lost_its_disk_sends_exactly_what_had_not_arrived(cluster):
    sink, publish = cluster.sink, cluster.service.publish
    sink.status = lambda body: 400 if b"heron-3" in body else 200
    with cluster.console("lost"):
        publish(alert(), alert("heron-3"), alert("heron-4"))
        cluster.taken(2)
        sink.status = lambda body: 503
        publish(Redaction("heron-2"), alert("heron-5"))
        until(lambda: sink.requests[-1].status == 503)
    refused = {request.headers["webhook-id"] for request in sink.requests if request.status != 200}

    sink.status = lambda body: 200
    with cluster.console("new"):
        publish(verdict(alert("heron-4")))
        assert cluster.taken(6)[2:] == [
            ("alert", "heron-3"),
            ("retraction", "heron-2"),
            ("alert", "heron-5"),
            ("verdict", "heron-4"),
        ]
    assert {body["message_id"] for body in sink.taken[2:4]} == refused


def test_a_console_that_was_frozen_does_not_send_what_its_successor_did(cluster):
    sink, publish = cluster.sink, cluster.service.publish
    sink.status = lambda body: 503
    publish(alert(), alert("heron-3"))
    with Process(
        cluster.folder, "console", "--settings", cluster.settings_file("frozen")
    ) as frozen:
        until(lambda: frozen.check() and frozen.events("a sink failed; it will be tried again"))
        frozen.send(signal.SIGSTOP)
        sink.status = lambda body: 200
        with cluster.console("successor"):
            cluster.taken(2)
            cluster.await_record(pending=0)
        frozen.send(signal.SIGCONT)
        publish(alert("heron-4"))
        assert [account for _, account in cluster.taken(3)] == ["heron-2", "heron-3", "heron-4"]
