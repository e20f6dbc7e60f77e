"""Faults in mid-feed. `make faults` runs many at random, in place of one of each."""

import os
import random
import signal
import threading
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from itertools import count

import msgspec
import pytest

from samehand.connectors.kafka import clients
from samehand.models.schema.alerts import Alert
from samehand.settings import load
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.store import HEAD, Row, State
from tests.invented import DAY, START, Writer, as_line, history, in_time_order, watchlist
from tests.servers.service import Process, as_history, client, settings_file, until

AUTHORS = 10


class Feed(threading.Thread):
    """Appends waves of posts to a file: an alias, strangers, and one account that never stops."""

    def __init__(self, path):
        super().__init__(daemon=True)
        self.path = path
        self.counts = Counter()
        self.pairs = set()
        self.ending = threading.Event()
        path.touch()

    def run(self):
        for number in count():
            posts = self._wave(number)
            for start in range(0, len(posts), 20):
                with self.path.open("a", encoding="utf-8") as file:
                    file.writelines(map(as_line, posts[start : start + 20]))
                self.ending.wait(0.1)
            self.counts.update(post.account for post in posts)
            if self.ending.is_set():
                return

    def _wave(self, number):
        start, author = START + (30 + number) * DAY, number % AUTHORS
        self.pairs.add((f"alias-{number}", f"watched-{author}"))
        tireless = Writer(4000).posts("tireless", 40, start)
        for post in tireless:  # so that no two of its thousands are alike
            post.text += " " + "".join(random.Random(post.id).choices("abcdefghij", k=12))
        strangers = [
            Writer(5000 + n).posts(f"stranger-{n}", 20, start)
            for n in range(number * 25, number * 25 + 25)
        ]
        return in_time_order(
            [Writer(author).posts(f"alias-{number}", 20, start), tireless, *strangers]
        )


class Fleet(ExitStack):
    def __init__(self, folder, settings, broker, observer, feed):
        super().__init__()
        self._folder, self._settings = folder, settings
        self._broker, self._observer, self._feed = broker, observer, feed
        self._disks = count()
        self._random = random.Random(0)
        self.workers = {}  # by disk

    def start(self):
        self._start_worker()
        self._start_worker()
        self._start_connector()

    def kill_worker(self):
        disk = self._any_disk()
        self.workers[disk].kill()
        self._start_worker(disk)

    def lose_disk(self):
        self.workers.pop(self._any_disk()).kill()
        self._start_worker()

    def kill_connector(self):
        self.connector.kill()
        self._start_connector()

    def raise_in_agent(self):
        disk = self._any_disk()
        (tripwire := disk.with_suffix(".tripwire")).touch()
        assert self.workers[disk].wait() == 1
        assert "RuntimeError: tripped" in self.workers[disk].log
        tripwire.unlink()
        self._start_worker(disk)

    def join_and_leave(self):
        self._start_worker()
        self.recover()
        self.workers.pop(self._any_disk()).stop()

    def freeze_worker(self):
        """It wakes believing that it still holds partitions that another has taken."""
        disk = self._any_disk()
        frozen = self.workers.pop(disk)
        frozen.send(signal.SIGSTOP)
        self.recover()
        frozen.send(signal.SIGCONT)
        self.workers[disk] = frozen

    def restart_broker(self):
        self._broker.kill()
        self._broker.start()

    def recover(self):
        """Waits until every worker holds a share and is scoring new posts in it."""
        until(lambda: self._shares_all(), "the partitions to be shared out")
        for worker in self.workers.values():
            self._await_posts(worker)

    def _await_posts(self, worker):
        before = worker.metric("samehand_posts_total")
        until(
            lambda: self.connector.check() and worker.metric("samehand_posts_total") > before,
            "new posts",
        )

    def _shares_all(self):
        workers = self.workers.values()
        if any(worker.get("/readyz")[0] != 200 for worker in workers):
            return False
        shares = [worker.metric("samehand_partitions") for worker in workers]
        return all(shares) and sum(shares) == self._observer.backend.topics.partitions

    def _any_disk(self):
        return self._random.choice(sorted(self.workers))

    def _start_worker(self, disk=None):
        disk = disk or self._folder / f"disk-{next(self._disks)}"
        tripwire = {"TRIPWIRE": str(disk.with_suffix(".tripwire"))}
        arguments = ["worker", "--settings", self._settings, "--state", disk]
        worker = Process(
            self._folder, *arguments, environment=tripwire, module="tests.servers.tripwire"
        )
        self.workers[disk] = self.enter_context(worker)

    def _start_connector(self):
        arguments = ["connect", "--settings", self._settings, "--source", self._feed.path]
        self.connector = self.enter_context(Process(self._folder, *arguments))


FAULTS = [
    Fleet.kill_worker,
    Fleet.kill_connector,
    Fleet.raise_in_agent,
    Fleet.join_and_leave,
    Fleet.lose_disk,
    Fleet.freeze_worker,
    Fleet.restart_broker,
]


@pytest.fixture
def faults():
    many = int(os.environ.get("FAULTS", "0"))
    return random.Random(os.environ.get("SEED", "0")).choices(FAULTS, k=many) or FAULTS


def committed_accounts(observer):
    """The evidence as a worker with an empty disk would find it."""
    backend = observer.backend
    rows = {}
    for number in range(backend.topics.partitions):
        for record in observer.call(
            clients.read_all, backend.settings.kafka, backend.topics.state, number
        ):
            key = msgspec.msgpack.decode(record.key)
            if isinstance(key, list) and key[1] == HEAD:
                rows[key[0]] = msgspec.msgpack.decode(record.value, type=Row)
    with closing(State(None)) as state:
        state.write([*rows.values()])
        return Accounts(state).get_all([row.account for row in rows.values()])


def counts(accounts):
    return {account.name: account.count for account in accounts if account.count}


def test_every_post_counts_once_and_no_alert_is_lost(faults, broker, kafka, tmp_path):
    kafka["partitions"] = 6  # a share for each of two workers or three
    settings = settings_file(tmp_path, kafka, false_alert_rate=0.01, false_alerts_per_day=1e6)
    feed = Feed(tmp_path / "feed.jsonl")
    with (
        client(load(settings)) as observer,
        Fleet(tmp_path, settings, broker, observer, feed) as fleet,
    ):
        fleet.callback(feed.ending.set)
        fleet.start()
        observer.watch(*watchlist(AUTHORS))
        observer.submit(as_history(history(AUTHORS)))
        until(lambda: observer.is_scoring(*watchlist(AUTHORS)), "the first model")
        feed.start()
        fleet.recover()
        for number, fault in enumerate(faults, 1):
            fault(fleet)
            fleet.recover()
            print(f"recovered from fault {number}: {fault.__name__}")
        feed.ending.set()
        feed.join()

        def total():
            return sum(counts(committed_accounts(observer)).values())

        until(lambda: total() >= feed.counts.total(), "every post to be committed")
        for process in (fleet.connector, *fleet.workers.values()):
            process.stop()
        accounts = committed_accounts(observer)
        alerts = [notice for notice in observer.notices() if isinstance(notice, Alert)]

    assert counts(accounts) == feed.counts
    assert feed.pairs <= {(alert.account, alert.watched) for alert in alerts}
    sent = {(alert.id, alert.revision) for alert in alerts}
    raised = {(id_, last.revision) for one in accounts for id_, last in one.details.raised.items()}
    assert raised <= sent
    ids = defaultdict(set)
    for alert in alerts:
        ids[alert.kind, alert.account, alert.watched].add(alert.id)
    assert all(len(same) == 1 for same in ids.values())
    print(
        f"{len(faults)} faults; {feed.counts.total()} posts, each counted once;"
        f" {len(feed.pairs)} aliases, all found; {len(alerts) - len(sent)} alerts repeated"
    )
