import threading

import pytest
from mode.threads import WorkerThread

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.clients import Producer, ProducerRecord
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Redaction
from samehand.settings import load
from tests.invented import Writer as Author
from tests.servers.service import client, until

KEY = "ab" * 32


def send(service, *messages):
    writer = Producer(service.backend.settings.kafka)
    service.call(writer.send, messages)
    service.call(writer.aclose)


def read(service, topic):
    return service.call(clients.read_all, service.backend.settings.kafka, topic)


def test_another_process_sees_changes_audit_and_notices_from_any_position(kafka):
    settings = load(None, {"kafka": kafka})
    with client(settings) as one:
        one.watch("ann")
        assert "ann" in one.ledger.entries
        one.publish(Redaction("a"))
        send(one, ProducerRecord(one.backend.topics.alerts, b"somebody else's"))
        one.publish(Redaction("b"))
        with client(settings) as other:
            assert other.ledger.entries == one.ledger.entries
            assert other.ledger.digest("ann") == one.ledger.digest("ann")
            assert [event.actor for event in other.audit()] == ["tester"]
            assert other.notices() == [Redaction("a"), Redaction("b")]
            assert other.notices(other.backend.metadata.bases[other.backend.topics.alerts] + 1) == [
                Redaction("b")
            ]


def test_an_operators_erasure_key_stays_out_of_kafka_and_no_other_will_do(kafka):
    with client(load(None, {"kafka": kafka, "erasure_key": KEY})) as service:
        (record,) = read(service, service.backend.topics.key)
    assert KEY.encode() not in record.value
    for key, message in [("", "set the erasure_key"), ("cd" * 32, "this is not the erasure_key")]:
        settings = load(None, {"kafka": kafka, "erasure_key": key})
        with pytest.raises(UserError, match=message), client(settings):
            pass


def test_a_worker_on_mutual_tls_sets_a_stray_record_aside_and_goes_on(broker, kafka, tmp_path):
    certificate = str(broker.certificate)
    kafka |= {
        "broker": broker.mutual_address,
        "ca_file": certificate,
        "certificate_file": certificate,
        "key_file": str(broker.key),
    }
    with client(load(None, {"kafka": kafka, "state": str(tmp_path)}), workers=1) as service:
        topics = service.backend.topics
        send(service, *(ProducerRecord(topics.posts, b'{"a": 1}', partition=n) for n in range(4)))
        service.watch("ann")
        service.submit(Author(0).posts("ann", 5))
        until(lambda: len(service.ledger.posts_of("ann")) == 5, "its posts")
        letters = until(lambda: read(service, topics.dead_letters), "a dead letter")
    assert letters[0].value == b'{"a": 1}'
    assert dict(letters[0].headers)["reason"] == b"not written by a connector"


def test_fausts_thread_cannot_keep_a_stopped_worker_alive(kafka, tmp_path):
    def threads():
        return [one for one in threading.enumerate() if isinstance(one, WorkerThread)]

    with client(load(None, {"kafka": kafka, "state": str(tmp_path)}), workers=1) as service:
        until(lambda: any(one.ready for one in service.status().workers), "its partitions")
        assert {one.daemon for one in threads()} == {True}


def test_a_posts_topic_that_was_made_anew_is_read_from_its_start(broker, kafka, tmp_path):
    settings = load(None, {"kafka": kafka, "state": str(tmp_path)})
    posts = Author(0).posts("ann", 9)
    with client(settings, workers=1) as service:
        service.watch("ann")
        for post in posts[:5]:
            service.submit([post])
        until(lambda: len(service.ledger.posts_of("ann")) == 5, "its posts")
        topic = service.backend.topics.posts
    broker.delete(topic)
    with client(settings, workers=1) as service:
        service.submit(posts[5:])
        until(lambda: len(service.ledger.posts_of("ann")) == 9, "its later posts")
