"""A scan: one partition, run to the end of its input, learning at points fixed by post count.

Nothing hangs on the clock or on how the input was cut up, so the same posts give the same alerts.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from samehand.connectors.files import ReadOptions, respell
from samehand.connectors.sources.platform import label
from samehand.display import counted
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.detection.alpha_spending import DEFAULT_RATE
from samehand.models.detection.detector import Detector, Match
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Edit, Post, Record
from samehand.models.schema.alerts import Alert, Notice
from samehand.models.schema.ledger import Change, WatchEntry, put, remove
from samehand.models.spreading import start_in
from samehand.reading_ahead import Part, Task, read_ahead
from samehand.streams import schedule
from samehand.streams.agents import EmbeddedAgent
from samehand.streams.model_manager import ModelManager
from samehand.streams.monitor import Monitor
from samehand.streams.pipeline import Pipeline
from samehand.streams.stages.featurise import Batch
from samehand.streams.state.store import State

SCAN_OWNER = "scan"
_THREADS = 2


class Scan:
    """Give it history, then the watchlist, then the feed, and call `finish`."""

    def __init__(
        self,
        on_alert: Callable[[Alert], None],
        *,
        rate: float = DEFAULT_RATE,
        folder: Path | None = None,
        half_life: float = DEFAULT_HALF_LIFE,
        tell: Callable[[str], None] = lambda message: None,
    ) -> None:
        self._on_alert = on_alert
        self._tell = tell
        self._exits = ExitStack()
        self._state = State(folder)
        self._exits.callback(self._state.close)
        self.ledger = LedgerView(self._state.erasure_key())
        self.ledger.apply(self._state.ledger())
        threads = self._exits.enter_context(ThreadPoolExecutor(_THREADS))
        self._models = ModelManager(half_life, folder and folder / "model.npz", threads)
        self._monitor = Monitor(self._state, self.ledger, rate, start=start_in(threads))
        self._monitor.use(self._models.detector)
        self._pipeline = Pipeline(self._monitor, start_in(threads))
        self._watchlist: Sequence[str] | None = None
        self._platforms: set[str] = set()
        self._unsaved: dict[str, Change] = {}
        self._fed = 0

    def __enter__(self) -> Self:
        self._agent = self._exits.enter_context(EmbeddedAgent(self._observe))
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    @property
    def detector(self) -> Detector | None:
        return self._models.detector

    @property
    def counts(self) -> Counter[str]:
        return self._monitor.counts

    @property
    def skipped(self) -> Counter[str]:
        return self._monitor.skipped

    def teach(self, records: Sequence[Record], platform: str = "") -> None:
        """Takes history, whose posts it marks as such."""
        for record in records:
            post = record.post if isinstance(record, Edit) else record
            if isinstance(post, Post):
                post.history = True
        self._agent.process(self._named(records, platform))

    def watch(self, accounts: Sequence[str]) -> None:
        """Makes these the watchlist, beside any entries that were made in the service."""
        self.catch_up()
        self._watchlist = accounts
        self._enrol(accounts)

    def feed(self, records: Sequence[Record], platform: str = "") -> None:
        """Alerts come some thousands of posts late, or at `catch_up`."""
        records = self._named(records, platform)
        start = 0
        while start < len(records):
            some = records[start : start + schedule.room(self._fed)]
            self._process(some, len(some))
            start += len(some)

    def feed_file(self, path: str, options: ReadOptions) -> Iterator[Part]:
        """Like `feed`, with the reading done by another process. Yields each part that it took."""
        self.catch_up()
        task = Task(Path(path).resolve(), path, options, self._fed, self._state.get("platform"))
        with closing(read_ahead(task, lambda: self.detector)) as parts:
            for part in parts:
                self._named((), part.platform)
                if part.batch:
                    self._process(part.batch, part.batch.size)
                yield part

    def catch_up(self) -> None:
        """Raises the alerts of all the posts given so far."""
        self._emit(self._pipeline.catch_up(time.time()))

    def learn(self, *, eager: bool) -> None:
        """Brings the model up to date, and seeks any new author among the accounts seen."""
        self.catch_up()
        if self._watchlist is not None:
            self._enrol(self._watchlist)
        self._share()
        self._monitor.use(self._models.learn(self.ledger.corpus(), eager))
        for notices in self._monitor.seek():
            self._emit(notices)

    def commit(self) -> None:
        """Alerts have gone out before this, so a crash can repeat one but never lose it."""
        self.catch_up()
        self._share()
        if self._state.folder is not None:
            self._state.record(self._unsaved.values())
            self._monitor.flush()
            self._state.commit()
            self._models.save()
        self._unsaved.clear()

    def finish(self) -> None:
        """Judges all evidence that is still unjudged."""
        self.catch_up()
        self._share()
        if self.ledger.entries and not self.ledger.corpus().ready:
            self._monitor.widen_cohort()
        self.learn(eager=True)
        for notices in self._monitor.settle():
            self._emit(notices)
        self.commit()

    def ranking(self) -> Iterator[tuple[str, Match]]:
        return self._monitor.ranking()

    def _process(self, work: Sequence[Record] | Batch, size: int) -> None:
        if schedule.is_lesson(self._fed):
            self.learn(eager=self._fed == 0)
        self._agent.process(work)
        self._fed += size
        if schedule.is_commit(self._fed):
            self.commit()

    def _observe(self, records: Sequence[Record] | Batch) -> None:
        self._emit(self._pipeline.push(records, time.time()))

    def _emit(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            if isinstance(notice, Alert):
                self._on_alert(notice)

    def _share(self) -> None:
        self._record(self._monitor.share())

    def _record(self, changes: Sequence[Change]) -> None:
        self.ledger.apply(changes)
        self._unsaved.update((change.key, change) for change in changes)

    def _enrol(self, accounts: Sequence[str]) -> None:
        names = self._as_spelled_in_posts(accounts)
        entries, now = self.ledger.entries, datetime.now(UTC)
        listed = set(names)
        dropped = [n for n, one in entries.items() if one.owner == SCAN_OWNER and n not in listed]
        if dropped:
            self._tell(
                f"No longer watching {counted(len(dropped), 'author')}: not in this watchlist."
            )
        self._record([remove(WatchEntry, name) for name in dropped])
        reason = "listed in a watchlist file"
        self._record(
            [
                put(
                    WatchEntry(
                        name=name, accounts=(name,), owner=SCAN_OWNER, reason=reason, added=now
                    )
                )
                for name in names
                if name not in self.ledger.author_of and not self.ledger.is_erased(name)
            ]
        )

    def _as_spelled_in_posts(self, names: Sequence[str]) -> list[str]:
        unseen = [name for name in names if self._monitor.accounts.get(name) is None]
        if not unseen:
            return list(names)
        self._monitor.flush()
        seen = (account for some in self._state.accounts() for account in some)
        return respell(names, seen)

    def _named(self, records: Sequence[Record], platform: str) -> Sequence[Record]:
        """The first platform that a state meets keeps its names; those of others get a prefix."""
        if not platform:
            return records
        home = self._state.get("platform")
        if home is None:
            self._state.set("platform", home := platform)
        if platform == home:
            return records
        if platform not in self._platforms:
            self._platforms.add(platform)
            self._tell(f"Accounts on {platform} are named {platform}:NAME, apart from {home}'s.")
        return [label(record, platform) for record in records]
