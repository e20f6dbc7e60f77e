import socket
from contextlib import closing

import pytest
from kafka.admin import KafkaAdminClient

from samehand.connectors.kafka import clients
from samehand.operations import probes
from samehand.settings import Settings, load
from samehand.streams.state.store import State
from tests import invented
from tests.servers.receiver import Receiver
from tests.servers.service import client, settings_file, until


@pytest.fixture
def doctor(samehand, tmp_path, monkeypatch):
    """Gives the lines of the report, with single spaces."""
    monkeypatch.setattr(probes, "PROBE_SECONDS", 1.0)

    def examine(more="", *flags, kafka=None, status=0):
        settings = settings_file(tmp_path, kafka or {}, more, state=str(tmp_path / "state"))
        result = samehand("doctor", "--settings", settings, *flags, status=status)
        return "\n".join(" ".join(line.split()) for line in result.stdout.splitlines())

    return examine


@pytest.fixture
def closed():
    """An address of ours at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_a_sound_deployment_that_is_not_running_passes_and_is_sent_nothing(doctor, state, tmp_path):
    feed = invented.write_posts(tmp_path / "feed.jsonl", invented.feed())
    with Receiver() as receiver:
        report = doctor(f'[[sinks]]\ntype = "slack"\nurl = "{receiver.url}"', "--source", feed)
    stopped, thin = [line for line in report.splitlines() if not line.startswith("ok")]
    assert stopped.startswith("warn detection: not detecting: no worker is running")
    assert thin.startswith("warn detection: degraded: thresholds rest on only")
    assert "enough posts for 3 authors" in report
    assert "ok sink slack" in report
    assert not receiver.requests


def test_before_the_first_start_it_warns_and_makes_nothing(doctor, tmp_path):
    report = doctor('[console]\nhost = "0.0.0.0"')
    for warning in ("settings: the console listens", "state: there is none", "sources: there are"):
        assert f"warn {warning}" in report
    assert not (tmp_path / "state").exists()


def test_it_says_what_the_model_lacks(doctor, tmp_path):
    with client(Settings(state=str(tmp_path / "state"))) as service:
        service.watch("heron\x1b[2J")
    report = doctor()
    assert "warn detection: not detecting: nothing can alert until 40" in report
    assert "too few posts by heron\\x1b[2J, repeats aside: give past" in report


def test_broken_sources_and_sinks_fail_with_their_causes(doctor, tmp_path, closed):
    (tmp_path / "bad.jsonl").write_text('{"id": 1, "acc\n')
    report = doctor(
        f"""
        [[sources]]
        type = "file"
        path = "{tmp_path}/bad.jsonl"
        [[sources]]
        type = "file"
        path = "{tmp_path}/absent.jsonl"
        [[sources]]
        type = "bluesky"
        hosts = ["http://{closed}"]
        [[sinks]]
        type = "slack"
        url = "http://{closed}/hidden"
        [[sinks]]
        type = "file"
        path = "{tmp_path}/bad.jsonl/alerts.jsonl"
        """,
        status=1,
    )
    assert report.count("fail source") == 3
    assert "1 unreadable" in report
    assert "fail sink slack: connection refused" in report
    assert "fail sink file: cannot write" in report
    assert "hidden" not in report
    assert "fail settings" in doctor('[[sources]]\ntype = "pigeon"', status=1)


def test_a_locked_or_damaged_state_fails(doctor, state):
    with closing(State(state)):
        assert "in use by another samehand process" in doctor(status=1)
    (state / "state.sqlite").write_bytes(b"scribble" * 2000)
    assert "fail state: cannot open" in doctor(status=1)


def test_a_lone_broker_with_kafkas_defaults_is_named():
    defaults = {"offsets.topic.replication.factor": "3", "transaction.state.log.min.isr": "2"}
    (finding,) = probes.judge_replication(2, defaults)
    assert "2 brokers, too few for offsets.topic.replication.factor=3, so" in finding.text
    assert probes.judge_replication(3, defaults) == []


def test_on_kafka_it_checks_the_broker_topics_and_workers(
    doctor, tmp_path, kafka, closed, monkeypatch
):
    assert "warn topics" in doctor(kafka=kafka)
    with closing(KafkaAdminClient(bootstrap_servers=kafka["broker"])) as admin:
        assert not any(name.startswith(kafka["prefix"]) for name in admin.list_topics())
    with client(load(settings_file(tmp_path, kafka))):
        pass
    report = doctor('[[sources]]\ntype = "kafka"\ntopic = "absent"', kafka=kafka, status=1)
    assert "ok topics" in report
    assert "warn broker" not in report
    assert "fail detection: not detecting: no worker is running" in report
    assert "there is no topic absent" in report
    monkeypatch.setattr(probes, "_BROKERS_NEEDED", ["num.network.threads"])  # known to be over 1
    report = doctor(kafka=kafka | {"partitions": 6}, status=1)
    assert "has 4 partitions and needs 6" in report
    assert "warn broker: the cluster has 1 broker, too few for num.network.threads=3" in report
    with closing(KafkaAdminClient(bootstrap_servers=kafka["broker"])) as admin:
        admin.delete_topics([state := f"{kafka['prefix']}.state"])
        until(lambda: state not in admin.list_topics())
    assert f"fail topics: {state} lost" in doctor(kafka=kafka, status=1)
    monkeypatch.setattr(clients, "REACH_SECONDS", 0)
    assert "fail broker: cannot reach" in doctor(kafka={"broker": closed}, status=1)
