"""A runner with its own state and ledger, and no service around it."""

from collections import Counter
from datetime import UTC, datetime

from msgspec.structs import replace

from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.ledger import WatchEntry, put
from samehand.streams.engine import Engine
from samehand.streams.model_manager import ModelManager
from samehand.streams.runner import Runner
from samehand.streams.stages.batching import Batcher
from samehand.streams.state.store import State
from tests import invented
from tests.invented import DAY, START

NOW = 1_800_000_000
TODAY = datetime.fromtimestamp(NOW, UTC)
LATER = START + 30 * DAY


def entry(name, **terms):
    return put(WatchEntry(name=name, accounts=(name,), owner="o", reason="r", added=TODAY, **terms))


class Partition:
    """It has no update points: its model changes only at `learn` and `finish`."""

    def __init__(self, folder=None, **options):
        self.state = State(folder)
        self.ledger = LedgerView(b"key")
        self.engine = Engine(self.ledger, ModelManager(DEFAULT_HALF_LIFE, None))
        self.engine.update_due = False
        self.runner = Runner(self.state, self.engine, 0.001, **options)
        self.accounts = self.runner.accounts
        self.skipped, self.scores = Counter(), []

    def take(self, records, now=NOW):
        runner, batcher, notices = self.runner, Batcher(), []
        for batch in (*batcher.add(records), *batcher.flush()):
            batch.update_point = None
            ingested = runner.ingest(batch, now)
            output = runner.alert(runner.score(ingested))
            runner.published()
            notices += output.notices
            self.scores += output.scores
            self.skipped += ingested.skipped
        return notices

    def observe(self, records, now=NOW):
        notices = self.take(records, now)
        self.change()
        return notices

    def change(self, *changes):
        """Changes the ledger, and checkpoints. Returns the rows written, with a journal."""
        self.runner.record(changes)
        return self.runner.checkpoint({}, lambda changes, rows: rows)

    def learn(self):
        self.engine.update_model()

    def kept(self, name):
        account = self.accounts.get(name)
        return self.accounts.kept_posts(account) if account else None

    def backfill(self):
        return [notice for step in self.runner.maintenance.backfill() for notice in step]

    def finish(self, *silent_since):
        self.learn()
        return [notice for step in self.runner.finish(*silent_since) for notice in step]


def enrolled(**options):
    partition = Partition(**options)
    partition.change(*map(entry, invented.watchlist()))
    partition.observe([replace(post, history=True) for post in invented.history()])
    return partition


def trained(**options):
    partition = enrolled(**options)
    assert partition.finish() == []
    return partition
