"""Apache Kafka on loopback: one KRaft node, with a plain, a SASL and a mutual-TLS listener."""

import os
import secrets
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource, KafkaAdminClient

from tests.programs import need

POM = Path(__file__).with_name("kafka-pom.xml")
USER = "monitor"
PASSWORD = "made-up-password-for-tests"

_JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"
_PROPERTIES = """
process.roles=broker,controller
node.id=1
log.dirs={folder}/data
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{controller}
listeners=PLAINTEXT://{plain},SASL_SSL://{sasl},SSL://{mutual},CONTROLLER://{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location={folder}/both.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/certificate.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config={plain_module} required user_{user}="{password}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram_module} required;
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=8000000
log.index.size.max.bytes=1000000
"""


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    for program in ("java", "mvn", "openssl"):
        need(program)
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def kafka(broker):
    """A `[kafka]` table with topics of its own."""
    prefix = f"test-{secrets.token_hex(4)}"
    return {"broker": broker.address, "prefix": prefix, "partitions": 4, "session_seconds": 5}


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


class Broker:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.address, self.sasl_address, self.mutual_address, self._controller = (
            f"127.0.0.1:{port}" for port in free_ports(4)
        )
        self.certificate = self.folder / "certificate.pem"  # its own authority, and a client's too
        self.key = self.folder / "key.pem"
        self._properties = self.folder / "server.properties"
        self._log = self.folder / "broker.log"

    def __enter__(self):
        self._environment = {**os.environ, "CLASSPATH": self._fetch()}
        self._certify()
        self._format()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*_JAVA, "kafka.Kafka", self._properties],
                stdout=log,
                stderr=log,
                env=self._environment,
            )
        deadline = time.monotonic() + 240
        while "Kafka Server started" not in self._log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.2)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def delete(self, *topics):
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            before = {one.get("topic_id") for one in admin.describe_topics(topics)}
            admin.delete_topics(topics)
            while before & {one.get("topic_id") for one in admin.describe_topics(topics)}:
                time.sleep(0.05)

    def trim(self, topic, offset=-1):
        """Deletes each partition's records before an offset, or all of them."""
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:

            def policy():
                found = admin.describe_configs([ConfigResource("topic", topic)])["topic"][topic]
                return found["cleanup.policy"]["value"]

            def set_policy(value):
                admin.alter_configs([ConfigResource("topic", topic, {"cleanup.policy": value})])
                while policy() != value:
                    time.sleep(0.05)

            usual = policy()
            set_policy("delete")  # Kafka does not trim a topic that is only compacted
            time.sleep(0.3)  # its log hears of the change after its description does
            (found,) = admin.describe_topics([topic])
            count = len(found["partitions"])
            admin.delete_records({TopicPartition(topic, n): offset for n in range(count)})
            set_policy(usual)

    def _fetch(self):
        """Maven keeps the jars, so only the first run downloads them."""
        classpath = self.folder / "classpath"
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"
        subprocess.run(
            ["mvn", "-q", "-B", "-f", POM, goal, f"-Dmdep.outputFile={classpath}"],
            check=True,
            env={**os.environ, "MAVEN_OPTS": "-XX:TieredStopAtLevel=1"},
        )
        return classpath.read_text()

    def _certify(self):
        request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test-broker"
        files = ["-keyout", self.key, "-out", self.certificate]
        subprocess.run(
            [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", *files],
            check=True,
            capture_output=True,
        )
        (self.folder / "both.pem").write_text(self.key.read_text() + self.certificate.read_text())

    def _format(self):
        self._properties.write_text(
            _PROPERTIES.format(
                folder=self.folder,
                plain=self.address,
                sasl=self.sasl_address,
                mutual=self.mutual_address,
                controller=self._controller,
                plain_module=_PLAIN,
                scram_module=_SCRAM,
                user=USER,
                password=PASSWORD,
            )
        )
        arguments = ["format", "-t", "c2FtZWhhbmQtdGVzdHMtMQ", "-c", self._properties]
        scram = ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
        subprocess.run(
            [*_JAVA, "kafka.tools.StorageTool", *arguments, *scram],
            check=True,
            capture_output=True,
            env=self._environment,
        )
