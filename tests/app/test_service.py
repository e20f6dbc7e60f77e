"""`run`, `connect` and `worker`, as processes."""

import json
import socket
import subprocess
from contextlib import closing
from itertools import chain
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner
from kafka import KafkaProducer
from kafka.admin import KafkaAdminClient

from samehand.cli import main
from samehand.settings import load
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.store import State
from tests.invented import as_line, feed, history, watchlist, write_posts
from tests.programs import need
from tests.servers.kafka import PASSWORD, USER
from tests.servers.service import Process, as_history, client, settings_file, until

ALIASES = {(f"alias-{n}", f"watched-{n}") for n in range(3)}
SCHEMA = Path(__file__).parents[2] / "docs" / "alerts.schema.json"


@pytest.fixture
def scanned(tmp_path):
    """A state folder that `scan` made."""
    (tmp_path / "watchlist").write_text("\n".join(watchlist()))
    (tmp_path / "empty").touch()
    arguments = ["scan", tmp_path / "empty", "--state", tmp_path / "state"]
    arguments += ["--history", write_posts(tmp_path / "history.jsonl", history())]
    arguments += ["--watchlist", tmp_path / "watchlist"]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
    return tmp_path / "state"


def counts(folder):
    with closing(State(folder)) as state:
        accounts = Accounts(state).get_all([*chain.from_iterable(state.accounts())])
    return {account.name: account.count for account in accounts if account.count}


def test_the_embedded_service_survives_being_killed_in_mid_feed(scanned, tmp_path):
    posts, path = feed(strangers=97), tmp_path / "feed.jsonl"
    path.touch()

    def run(**options):
        return Process(tmp_path, "run", "--state", scanned, "--source", path, **options)

    def append(some):
        with path.open("a", encoding="utf-8") as file:
            file.writelines(map(as_line, some))

    with run() as killed, run() as other:
        until(lambda: not (killed.alive and other.alive), "one of the two to be refused")
        killed, refused = (killed, other) if killed.alive else (other, killed)
        assert refused.wait() == 1
        assert "in use by another samehand process" in refused.log
        append(posts[:300])
        until(lambda: killed.ready().metric("samehand_posts_total") == 300, "the first posts")
        append(posts[300:900])
        until(lambda: killed.metric("samehand_source_records_total") > 300, "more to be read")
    with run(module="tests.servers.tripwire", environment={"TRIPWIRE": str(path)}) as tripped:
        append(posts[900:1500])
        assert tripped.wait() == 1
    with run() as last:
        append([*posts[1500:], *history()[:1]])
        until(lambda: last.ready().metric("samehand_posts_skipped_total"), "the last line")
        assert last.metric("samehand_watched_authors") == 3
        last.stop()

    assert counts(scanned) == dict.fromkeys({post.account for post in posts}, 20)
    with client(load(None, {"state": str(scanned)})) as service:
        assert service.pairs() >= ALIASES
        assert [event.action for event in service.audit()] == ["adopt"] * 3
        assert all(entry.expires for entry in service.ledger.entries.values())


def test_standard_input_is_read_and_the_service_outlasts_it(scanned, tmp_path):
    path = write_posts(tmp_path / "feed.jsonl", feed())
    path.write_bytes(path.read_bytes() + b"{not JSON\n")
    with (
        path.open("rb") as piped,
        Process(tmp_path, "run", "--state", scanned, "--source", "-", stdin=piped) as run,
    ):
        until(lambda: run.check() and run.events("the source has ended"), "the end")
        until(lambda: run.metric("samehand_posts_total") == 860, "the count")
        assert run.metric("samehand_alerts_total", kind="style") >= 3
        assert run.metric("samehand_dead_letters_total", source="stdin") == 1
        assert run.metric("samehand_expected_false_alerts_total") == pytest.approx(43 * 0.001)
        assert run.get("/healthz") == (200, "alive\n")
        assert run.events("serving metrics")[0]["host"] == "127.0.0.1"
        run.stop()


def test_a_users_topic_gives_alerts_that_kcat_reads_over_tls_and_sasl(broker, kafka, tmp_path):
    need("kcat")
    prefix = kafka["prefix"]
    signed_in = {"broker": broker.sasl_address, "ca_file": str(broker.certificate)}
    signed_in |= {"sasl": "SCRAM-SHA-512", "username": USER}
    source = f'[[sources]]\ntype = "kafka"\ntopic = "{prefix}"\n'
    settings = settings_file(tmp_path, kafka | signed_in, source, state=str(tmp_path))
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        admin.create_topics({prefix: {"num_partitions": 3}}, wait_for_metadata=True)

    def kcat(topic, *options):
        command = ["kcat", "-b", broker.address, "-t", f"{prefix}.{topic}", "-C", "-e", "-q"]
        return subprocess.check_output([*command, *options], timeout=60).splitlines()

    secret = {"SAMEHAND_KAFKA_PASSWORD": PASSWORD}
    with (
        Process(tmp_path, "run", "--settings", settings, environment=secret) as run,
        client(load(None, {"kafka": kafka})) as observer,
    ):
        observer.watch(*watchlist())
        observer.submit(as_history(history()))
        until(lambda: run.check() and observer.is_scoring(*watchlist()), "a model")
        with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
            producer.send(prefix, b"{not JSON")
            for post in feed():
                producer.send(prefix, as_line(post).encode(), post.account.encode())
        until(lambda: run.check() and observer.pairs() >= ALIASES, "alerts")
        until(lambda: [one.records for one in observer.status().sources] == [860], "its report")
        by_path = [run.metric("samehand_batches_total", path=one) for one in ("agent", "recovery")]
        assert by_path[0] > by_path[1]
        run.stop()

    alerts = [json.loads(line) for line in kcat("alerts")]
    assert {(alert["account"], alert["watched"]) for alert in alerts} >= ALIASES
    for alert in alerts:
        jsonschema.validate(alert, json.loads(SCHEMA.read_text("utf-8")))
    (letter,) = kcat("dead-letters", "-f", "%s %h\n")
    assert letter.startswith(b"{not JSON source=kafka:")
    assert b"reason=malformed JSON" in letter
    assert PASSWORD not in run.log


def test_a_connector_exits_once_its_input_is_safe_in_kafka(kafka, tmp_path):
    settings = settings_file(tmp_path, kafka, state=str(tmp_path))
    with (
        write_posts(tmp_path / "feed.jsonl", feed()).open("rb") as piped,
        Process(tmp_path, "connect", "--settings", settings, "--source", "-", stdin=piped) as run,
    ):
        assert run.wait() == 0
    with client(load(settings), workers=1) as service:
        service.settle(860)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["worker"], "give --broker"),
        (["connect", "--broker", "127.0.0.1:1"], "nothing to read"),
        (["run", "--source", "no-such-file"], "no such file"),
        (["run", "--false-alert-rate", "3"], "false_alert_rate (from the command line)"),
    ],
)
def test_a_mistake_is_named_at_start_up(arguments, message, tmp_path):
    with Process(tmp_path, *arguments, "--state", tmp_path) as process:
        assert process.wait() == 1
    assert message in process.log
    assert "Traceback" not in process.log


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with Process(tmp_path, "run", "--state", tmp_path, "--metrics-port", port) as run:
            assert run.wait() == 1
    assert f"cannot serve metrics on 127.0.0.1:{port}" in run.log
