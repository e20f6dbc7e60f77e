"""A hundred days of service on a simulated clock, with floods, spam waves and retention.

The same aliases and strangers are tried on four days, and erased after each. So the days differ
only in what the monitor has learned.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import count, cycle, groupby, islice
from pathlib import Path

import click
from msgspec.structs import replace

from benchmarks.quality.running import PATH, Outcomes, header, hits, row, with_interval
from benchmarks.quality.trials import Stretch, in_time_order, read_corpus, stretches
from samehand.models.corpus import DEFAULT_HALF_LIFE, Accounts
from samehand.models.detection.alpha_spending import DEFAULT_RATE, WINDOW
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Erase, Post, Record
from samehand.models.schema.alerts import Alert, Notice
from samehand.models.schema.ledger import WatchEntry, put
from samehand.streams.engine import Engine
from samehand.streams.model_manager import ModelManager
from samehand.streams.runner import Runner
from samehand.streams.service.daily_cap import NewAccounts, capped_rate
from samehand.streams.settings import DAY, StreamSettings
from samehand.streams.stages.batching import Batcher
from samehand.streams.state.store import State

_START = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
_TRIED_ON = (1, 31, 60, 100)
_AUTHORS, _HISTORY, _STRANGERS, _BOTS = 50, 200, 1500, 2000
_STEP = DAY / 4  # between pauses in the input
_REUSED_AFTER = 35  # days: by then a stretch's last use has expired
_TEMPLATE = (("WOW!!!", "Hurry!!", "Psst..."), ("get", "grab", "claim"), ("free", "cheap"))


class _Service:
    """A runner under the daily cap, whose clock is the time that it is given."""

    def __init__(self, watchlist: Sequence[str], rate: float) -> None:
        cap = StreamSettings().false_alerts_per_day * rate / DEFAULT_RATE
        self.settings = StreamSettings(false_alert_rate=rate, false_alerts_per_day=cap)
        self.engine = Engine(LedgerView(b"key"), ModelManager(DEFAULT_HALF_LIFE, None))
        self.runner = Runner(State(None), self.engine, rate)
        self.pairs: set[tuple[str, str]] = set()
        self._batcher, self._risked = Batcher(), NewAccounts()
        terms = {"owner": "benchmark", "reason": "benchmark", "added": datetime.now(UTC)}
        self.runner.record([put(WatchEntry(name=n, accounts=(n,), **terms)) for n in watchlist])

    def take(self, records: Sequence[Record], now: float) -> None:
        """Takes records that arrive together, and then does what a pause in the input allows."""
        runner, batcher = self.runner, self._batcher
        for batch in (*batcher.add(records), *batcher.flush()):
            ingested = runner.ingest(batch, now)
            self._risked.add(ingested.risk, now)
            runner.maintenance.rate = capped_rate(self._risked.per_day(now), [], self.settings)
            self._note(runner.alert(runner.score(ingested)).notices)
            runner.published()
        if now % DAY == 0:
            list(runner.maintenance.expire(now - self.settings.retention_days * DAY))
        for alerts in runner.finish():
            self._note(alerts)

    def _note(self, notices: Sequence[Notice]) -> None:
        alerts = [one for one in notices if isinstance(one, Alert) and one.kind == "style"]
        self.pairs |= {(alert.account, alert.watched) for alert in alerts}


class _World:
    """Deals a corpus's writers out as authors, history, daily traffic and strangers to try."""

    def __init__(self, accounts: Accounts, flood: int, seed: int) -> None:
        self._rng, self._numbers, self._flood = random.Random(seed), count(), flood
        names = self._rng.sample(sorted(accounts), len(accounts))
        self.watchlist = [n for n in names if len(accounts[n]) >= _HISTORY + 5 * WINDOW][:_AUTHORS]
        others = [accounts[name] for name in names if name not in self.watchlist]
        known = [accounts[name][:_HISTORY] for name in self.watchlist]
        self.history = {own[0].account: own for own in known + [p[:60] for p in others[::3]]}
        later = [accounts[name][_HISTORY:] for name in self.watchlist]
        self.aliases = stretches([own[: 4 * WINDOW] for own in later], WINDOW, 4 * _AUTHORS)
        self.strangers = stretches(others[1::3], WINDOW, _STRANGERS)
        traffic = stretches(others[2::3], WINDOW, 100 * _REUSED_AFTER)
        traffic += stretches([own[4 * WINDOW :] for own in later], WINDOW, len(traffic) // 100)
        self._rng.shuffle(traffic)
        self._traffic, self._each_day = cycle(traffic), len(traffic) // _REUSED_AFTER
        self._words = [word for own in traffic[:500] for post in own for word in post.text.split()]

    def day(self, day: int) -> Iterator[tuple[str, list[Post]]]:
        """Yields the day's new accounts. Trouble comes two to four days before each trial."""
        for own in islice(self._traffic, self._each_day):
            yield f"traffic-{next(self._numbers)}", self._written(own, day)
        if day in _TRIED_ON:
            for kind, some in (("alias", self.aliases), ("stranger", self.strangers)):
                for at, own in enumerate(some):
                    yield f"{kind}-{day}-{at}", self._written(own, day)
        if day + 2 in _TRIED_ON:
            yield from self._bots(self._flood, 1, self._salad, day)
        if day + 3 in _TRIED_ON:
            yield from self._bots(_BOTS, WINDOW, self._spam, day)
        if day + 4 in _TRIED_ON:
            yield from self._bots(_BOTS, WINDOW, self._salad, day)

    def _bots(
        self, accounts: int, posts: int, text: Callable[[], str], day: int
    ) -> Iterator[tuple[str, list[Post]]]:
        for _ in range(accounts):
            own = [Post(str(at), "", 0, text()) for at in range(posts)]
            yield f"bot-{next(self._numbers)}", self._written(own, day)

    def _spam(self) -> str:
        code = "".join(self._rng.choices("ABCDEFGHJK", k=6))
        return f"{' '.join(map(self._rng.choice, _TEMPLATE))} coins at https://x.example {code}"

    def _salad(self) -> str:
        return " ".join(self._rng.choices(self._words, k=self._rng.randint(4, 12)))

    def _written(self, posts: Stretch, day: int) -> list[Post]:
        """The posts, ten minutes apart, from a random moment of the day."""
        start = _START + (day - 1) * DAY + self._rng.uniform(0, DAY - 600 * len(posts))
        return [replace(post, time=start + 600 * at) for at, post in enumerate(posts)]


@click.command()
@click.argument("corpus", type=PATH)
@click.option("--rate", default=DEFAULT_RATE, show_default=True)
@click.option("--flood", default=200_000, show_default=True, help="Accounts of one post.")
@click.option("--seed", default=0, show_default=True)
def lifetime(corpus: Path, rate: float, flood: int, seed: int) -> None:
    """Catches and false alerts on days 1, 31, 60 and 100."""
    world = _World(read_corpus(corpus), flood, seed)
    service = _Service(world.watchlist, rate)
    service.take([replace(p, history=True) for p in in_time_order(world.history)], _START - 1)
    header("Day", "Aliases caught", "Against day 1", "Strangers that alerted", "Bots in the sample")
    first = 0
    for day in range(1, _TRIED_ON[-1] + 1):
        accounts = dict(world.day(day))
        for step, posts in groupby(in_time_order(accounts), lambda post: post.time // _STEP + 1):
            service.take(list(posts), step * _STEP)
        if day in _TRIED_ON:
            caught, false = _outcome(world, service.pairs, day)
            first = first or hits(caught)
            cohort = service.engine.ledger.corpus().cohort
            bots = f"{sum(name.startswith('bot-') for name in cohort)} of {len(cohort):,}"
            ratio = hits(caught) / max(first, 1)
            row(day, f"{hits(caught)} of {len(caught)}", ratio, with_interval(false), bots)
            tried = [Erase(name) for name in accounts if not name.startswith("traffic-")]
            service.take(tried, _START + day * DAY)


def _outcome(world: _World, pairs: set[tuple[str, str]], day: int) -> tuple[Outcomes, Outcomes]:
    alerted = {account for account, _ in pairs}
    aliases, strangers = (
        [*enumerate(own[0].account for own in some)] for some in (world.aliases, world.strangers)
    )
    return (
        [(writer, (f"alias-{day}-{at}", writer) in pairs) for at, writer in aliases],
        [(writer, f"stranger-{day}-{at}" in alerted) for at, writer in strangers],
    )
