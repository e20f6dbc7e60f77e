"""A monitor with its own state and ledger, and no service around it."""

from datetime import UTC, datetime

from msgspec.structs import replace

from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.ledger import WatchEntry, put
from samehand.streams.model_manager import ModelManager
from samehand.streams.monitor import Monitor
from samehand.streams.state.store import State
from tests import invented
from tests.invented import DAY, START

NOW = 1_800_000_000
TODAY = datetime.fromtimestamp(NOW, UTC)
LATER = START + 30 * DAY


def entry(name, **terms):
    return put(WatchEntry(name=name, accounts=(name,), owner="o", reason="r", added=TODAY, **terms))


class Partition:
    def __init__(self, folder=None, **options):
        self.state = State(folder)
        self.ledger = LedgerView(b"key")
        self.monitor = Monitor(self.state, self.ledger, 0.001, **options)

    def observe(self, records, now=NOW):
        notices = self.monitor.observe(records, now)
        self.change()
        return notices

    def change(self, *changes):
        self.ledger.apply(changes)
        self.ledger.apply(self.monitor.share())

    def learn(self):
        self.monitor.use(ModelManager(DEFAULT_HALF_LIFE, None).learn(self.ledger.corpus(), True))

    def kept(self, name):
        account = self.monitor.accounts.get(name)
        return self.monitor.accounts.kept_posts(account) if account else None

    def seek(self):
        return [notice for step in self.monitor.seek() for notice in step]


def enrolled(**options):
    partition = Partition(**options)
    partition.change(*map(entry, invented.watchlist()))
    partition.observe([replace(post, history=True) for post in invented.history()])
    return partition
