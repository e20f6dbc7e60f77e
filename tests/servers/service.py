"""The service's commands as real processes, and a blocking client of its backend."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, aclosing, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from samehand.models.schema.alerts import Alert
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import WatchEntry, put
from samehand.service import open_backend
from samehand.streams.backends.kafka.rebalance import working
from tests.invented import history, watchlist

DEADLINE_SECONDS = 180
_TOP = Path(__file__).parents[2]
_numbers = count()


def until(condition, what="", seconds=DEADLINE_SECONDS):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.05)
    return value


def entry(name, days=90, **fields):
    now = datetime.now(UTC)
    usual = {"accounts": (name,), "owner": "tester", "reason": "a test", "added": now}
    return WatchEntry(name=name, expires=now + timedelta(days), **usual | fields)


def as_history(posts):
    return [replace(post, history=True) for post in posts]


def taught(service, authors=3):
    """Watches the invented authors, and waits until every worker has learned their history."""
    service.watch(*watchlist(authors))
    service.submit(as_history(history(authors)))
    until(lambda: service.is_scoring(*watchlist(authors)), "a model")
    until(lambda: all(one.partitions for one in service.status().workers), "partitions to settle")


def settings_file(folder, kafka, more="", **settings):
    def lines(table):
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())

    path = folder / f"settings-{next(_numbers)}.toml"
    path.write_text(f"{lines(settings)}[kafka]\n{lines(kafka)}{more}")
    return path


class Process:
    """`samehand ARGUMENTS`, with its log in a file."""

    def __init__(
        self, folder, *arguments, environment=None, module="samehand", stdin=None, cwd=_TOP
    ):
        self._log = folder / f"{arguments[0]}-{next(_numbers)}.log"
        ports = {"SAMEHAND_METRICS_PORT": "0", "SAMEHAND_CONSOLE_PORT": "0"}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, *map(str, arguments)],
                stdin=stdin or subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=cwd,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"} | ports | (environment or {}),
            )
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def alive(self):
        return self._process.poll() is None

    def events(self, name):
        lines = [line for line in self.log.splitlines(True) if line.endswith("}\n")]
        logged = [json.loads(line) for line in lines if line.startswith("{")]
        return [event for event in logged if event["event"] == name]

    def get(self, path):
        """The status and text of one of its health or metrics pages."""
        (serving,) = until(lambda: self.check() and self.events("serving metrics"), "its port")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{serving['port']}{path}", timeout=60) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [one for family in families for one in family.samples if one.name == name]
        assert samples, f"there is no metric {name}"
        return sum(one.value for one in samples if labels.items() <= one.labels.items())

    def check(self):
        assert self.alive, f"the process has exited:\n{self.log[-4000:]}"
        return True

    def ready(self):
        until(lambda: self.get("/readyz")[0] == 200, f"readiness; see {self._log}")
        return self

    def send(self, number):
        self._process.send_signal(number)

    def wait(self):
        return self._process.wait(DEADLINE_SECONDS)

    def stop(self):
        self.send(signal.SIGTERM)
        assert self.wait() == 0, self.log[-4000:]

    def kill(self):
        self._process.kill()
        self._process.wait()


class Client:
    def __init__(self, portal, backend):
        self.call = portal.call
        self.start = portal.start_task_soon
        self.backend = backend
        self.ledger = backend.ledger

    def write(self, *changes):
        self.call(self.backend.write, changes, [AuditEvent(actor="tester", action="test")])

    def watch(self, *names):
        self.write(*(put(entry(name)) for name in names))

    def submit(self, records):
        self.call(self.backend.submit, records)

    def publish(self, *notices):
        self.call(self.backend.publish, notices)

    def status(self):
        return self.call(self.backend.status)

    def is_scoring(self, *names):
        authors = self.status().authors
        return all(name in authors and authors[name].scoring for name in names)

    def settle(self, posts):
        """Waits until the workers have taken this many posts in all."""
        until(lambda: sum(one.posts for one in self.status().workers) >= posts, f"{posts} posts")

    def notices(self, position=0):
        return self.call(_read, self.backend.notices, position)[0]

    def audit(self):
        return self.call(_read, self.backend.audit, 0)[0]

    def pairs(self):
        return {(one.account, one.watched) for one in self.notices() if isinstance(one, Alert)}


@contextmanager
def client(settings, workers=0):
    """With no broker the service itself runs in this process; with one, `workers` do."""
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())

        def enter(manager):
            return stack.enter_context(portal.wrap_async_context_manager(manager))

        for _ in range(workers if settings.kafka.broker else 0):
            enter(working(enter(open_backend(settings))))
        yield Client(portal, enter(open_backend(settings)))


async def _read(follow, position):
    items = []
    async with aclosing(follow(position)) as pages:
        async for page in pages:
            items += page.items
            if page.caught_up:
                return items, page.position
    raise AssertionError("a log never ends")
