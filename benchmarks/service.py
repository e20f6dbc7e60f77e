"""The live service's CPU time, peak rate and delay, and its memory and disk over time.

Usage: python -m benchmarks.service speed|soak CORPUS
Every part runs as a process of its own, on Linux. On Kafka, posts go to a user's topic, one a
record, and alerts are timed as they are read from the alerts topic. Embedded, a file is followed.
"""

import asyncio
import gc
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack, aclosing, closing, contextmanager
from itertools import count
from pathlib import Path

import click
import numpy as np
from kafka.admin import KafkaAdminClient

from benchmarks.workload import Workload, lines
from samehand import logs
from samehand.connectors.kafka.clients import Producer, ProducerRecord
from samehand.models.schema.alerts import Alert
from samehand.settings import load
from samehand.streams.settings import DAY
from tests.invented import write_posts
from tests.servers.kafka import Broker
from tests.servers.service import Process, client, settings_file, until

TICK_SECONDS = 0.005
WARM_POSTS = 20_000
WARM_SECONDS = 3
REST_SECONDS = 7  # longer than a commit is ever put off
IDLE = 0.07  # of a core
RARELY = 10_000  # posts for each one by an alias
ALIAS_POSTS_PER_SECOND = 100  # while alerts are timed
UNCAPPED = {"false_alerts_per_day": 1e9}  # the same false-alert rate as `scan`

corpus_argument = click.argument("corpus", type=click.Path(exists=True, path_type=Path))


class Service(ExitStack):
    """`scorers` are the processes that score; `parts` names every process."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.state = self.folder / "state"
        self.parts, self.scorers = {}, []

    def start(self, name, *arguments):
        process = Process(self.folder, *arguments, "--state", self.state)
        self.parts[name] = self.enter_context(process)
        return process

    def total(self, metric, **labels):
        return sum(one.metric(metric, **labels) for one in self.scorers)

    def cpu(self):
        return np.array([one.metric("process_cpu_seconds_total") for one in self.parts.values()])

    def flood(self, posts):
        """Posts a second, and each part's CPU time for a post, with all that they leave to do."""
        wanted, before = self.total("samehand_posts_total") + len(posts), self.cpu()
        began = time.monotonic()
        self.send(posts)
        while self.total("samehand_posts_total") < wanted:
            time.sleep(0.25)
        rate = len(posts) / (time.monotonic() - began)
        spent = (self._cpu_at_rest() - before) / len(posts) * 1e6
        return rate, dict(zip(self.parts, spent, strict=True))

    def _cpu_at_rest(self):
        readings = deque(maxlen=REST_SECONDS + 1)
        while (
            len(readings) <= REST_SECONDS or max(readings[-1] - readings[0]) > IDLE * REST_SECONDS
        ):
            readings.append(self.cpu())
            time.sleep(1)
        return readings[0]


class Embedded(Service):
    def open(self, enrolled, **settings):
        shutil.copytree(enrolled, self.state)
        self._feed = self.enter_context((self.folder / "feed.jsonl").open("ab", buffering=0))
        path = settings_file(self.folder, {}, **settings)
        run = self.start("run", "run", "--settings", path, "--source", self._feed.name)
        self.scorers = [run.ready()]
        return self

    def send(self, posts):
        self._feed.write(b"\n".join([*posts, b""]))


class OnKafka(Service):
    def open(self, broker, work, workers, **settings):
        self._topic = self.folder.name
        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            admin.create_topics({self._topic: {"num_partitions": 1}}, wait_for_metadata=True)
        source = f'[[sources]]\ntype = "kafka"\ntopic = "{self._topic}"\n'
        kafka = {"broker": broker.address, "prefix": self._topic}
        path = settings_file(self.folder, kafka, source, **settings)
        self.observer = observer = self.enter_context(client(load(path)))
        self._writer = Producer(observer.backend.settings.kafka)
        self.callback(observer.call, self._writer.aclose)
        self.start("connector", "connect", "--settings", path)
        for number in range(1, workers + 1):
            self.scorers.append(self.start(f"worker {number}", "worker", "--settings", path))
        until(lambda: sum(bool(one.partitions) for one in observer.status().workers) == workers)
        observer.watch(*work.watchlist)
        observer.submit(work.history)
        observer.settle(len(work.history))
        until(lambda: observer.is_scoring(*work.watchlist), "the first model")
        return self

    def send(self, posts):
        for start in range(0, len(posts), WARM_POSTS):
            self.observer.call(self._send, posts[start : start + WARM_POSTS])

    @contextmanager
    def under_load(self, posts, rate):
        sending = self.observer.start(self._send_steadily, posts, rate)
        try:
            yield
        finally:
            if not sending.cancel():
                sending.result()

    async def _send(self, posts):
        await self._writer.send([ProducerRecord(self._topic, post) for post in posts])

    async def _send_steadily(self, posts, rate):
        """Each post bears the time at which it was due, so a late sender hides no delay."""
        began, sent = time.time(), 0
        while True:
            await asyncio.sleep(TICK_SECONDS)
            due = int((time.time() - began) * rate)
            await self._send(lines(posts, due - sent, began + sent / rate))
            sent = due

    async def time_alerts(self, seconds):
        began, delays = time.time() + WARM_SECONDS, []
        async with aclosing(self.observer.backend.notices(0)) as pages:
            async for page in pages:
                now = time.time()
                written = [one.time.timestamp() for one in page.items if isinstance(one, Alert)]
                delays += [now - when for when in written if when > began]
                if max(written, default=0) > began + seconds:
                    break
        return np.array(delays) * 1000

    def time_enrolment(self, name, posts):
        began = time.monotonic()
        self.observer.watch(name)
        self.observer.submit(posts)
        until(lambda: self.observer.is_scoring(name), "the new author")
        return time.monotonic() - began


def scan(folder, state, posts, *options):
    """Its CPU time."""
    (feed := folder / "scanned.jsonl").write_bytes(b"\n".join(posts))
    command = [sys.executable, "-m", "samehand", "scan", feed, "--state", state, *options]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def enrol(folder, work):
    (watchlist := folder / "watchlist").write_text("\n".join(work.watchlist), "utf-8")
    history = write_posts(folder / "history.jsonl", work.history)
    scan(folder, folder / "enrolled", [], "--history", history, "--watchlist", watchlist)
    return folder / "enrolled"


def report_flood(name, service, warm, posts, yardstick):
    gc.freeze()
    service.flood(warm)
    rate, cpu = service.flood(posts)
    connector = cpu.pop("connector", None)
    scoring = sum(cpu.values())
    print(
        f"{name}: {scoring:.1f} µs a post, {scoring / yardstick:.2f} times scan;"
        + (f" connector {connector:.1f} µs;" if connector else "")
        + f" peak {rate:,.0f} posts/s"
    )
    return rate


def report_disk(broker, service, posts):
    """Before any compaction, so the state topic may hold several versions of a row."""
    for topic in ("posts", "state"):
        logs = broker.folder.rglob(f"{service.folder.name}.{topic}-*/*.log")
        size = sum(path.stat().st_size for path in logs)
        print(f"  the {topic} topic takes {size / posts:.0f} bytes a post")
    size = sum(path.stat().st_size for path in service.state.rglob("*.sqlite"))
    print(f"  the workers' files take {size / posts:.0f}")


def report_delay(service, work, rate, seconds, newcomers):
    posts = work.posts(f"at-{rate}", max(rate // ALIAS_POSTS_PER_SECOND, 2))
    gc.freeze()  # or this process would stop to go through the corpus, and count that as delay
    with service.under_load(posts, rate):
        delays = service.observer.call(service.time_alerts, seconds)
        print(
            f"  at {rate:,} posts/s, post to alert: median {np.median(delays):.0f} ms,"
            f" p99 {np.percentile(delays, 99):.0f} ms, of {len(delays)} alerts"
        )
        if waits := [f"{service.time_enrolment(*one):.1f}" for one in newcomers.items()]:
            print(f"  a new author is scored on every worker after {', '.join(waits)} s")


@click.group()
def main():
    logs.configure()
    sys.stdout.reconfigure(line_buffering=True)


@main.command()
@corpus_argument
@click.option(
    "--posts", "size", default=1_000_000, help="In a flood; with few, no checkpoint falls in it."
)
@click.option("--rate", default=5_000, help="Posts a second, for the first timing of alerts.")
@click.option("--seconds", default=20, help="For how long alerts are timed at each rate.")
@click.option("--workers", "pools", default=(1, 2), multiple=True)
def speed(corpus, size, rate, seconds, pools):
    """Start-up, enrolment and the first 20,000 posts are left out of every figure."""
    work = Workload(corpus, newcomers=3)
    feed = work.posts("flood", RARELY)
    warm, posts = (lines(feed, many, time.time()) for many in (WARM_POSTS, size))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        enrolled = enrol(folder, work)
        few, many = (
            scan(folder, shutil.copytree(enrolled, folder / f"scan-{len(some)}"), some)
            for some in (warm, warm + posts)
        )
        yardstick = (many - few) / size * 1e6
        print(f"{len(work.watchlist)} watched authors, {size:,} posts")
        print(f"scan: {yardstick:.1f} µs a post")
        with Embedded(folder) as service:
            report_flood("run", service.open(enrolled, **UNCAPPED), warm, posts, yardstick)
        with Broker(folder) as broker:
            for workers in pools:
                with OnKafka(folder) as service:
                    service.open(broker, work, workers, **UNCAPPED)
                    peak = report_flood(f"{workers} on Kafka", service, warm, posts, yardstick)
                    report_disk(broker, service, len(warm) + size + len(work.history))
                    for share in (2, 4):
                        report_delay(service, work, round(peak / share), seconds, {})
                    report_delay(service, work, rate, seconds, work.newcomers)


@main.command()
@corpus_argument
@click.option("--minutes", default=20)
@click.option("--rate", default=1_000, help="Posts a second.")
@click.option("--retention", default=120, help="In seconds.")
def soak(corpus, minutes, rate, retention):
    """Feeds `run` and a Kafka worker side by side. Prints memory and disk in MB each minute."""
    work = Workload(corpus, newcomers=0)
    posts = work.posts("soak", RARELY)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder, settings = Path(scratch), {"retention_days": retention / DAY}
        broker = stack.enter_context(Broker(folder))
        services = [
            stack.enter_context(Embedded(folder)).open(enrol(folder, work), **settings),
            stack.enter_context(OnKafka(folder)).open(broker, work, 1, **settings),
        ]
        began = time.time()
        for second in count(1):
            time.sleep(max(began + second - time.time(), 0))
            some = lines(posts, rate, time.time())
            for service in services:
                service.send(some)
            if second % 60 == 0:
                print(f"{second // 60:3} min: " + "; ".join(map(footprint, services)))
            if second == 60 * minutes:
                break


def footprint(service):
    memory = [
        f"{name} {process.metric('process_resident_memory_bytes') / 1e6:.0f}"
        for name, process in service.parts.items()
    ]
    disk = sum(path.stat().st_size for path in service.state.rglob("*.sqlite*"))
    taken = service.total("samehand_posts_total")
    return f"{', '.join(memory)}, disk {disk / 1e6:.0f}, {taken:,.0f} posts"


if __name__ == "__main__":
    main()
