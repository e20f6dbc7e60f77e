"""A scan: history, a watchlist and a feed, run through the engine to the end of the input."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import joblib
from msgspec.structs import replace
from typing_extensions import override

from samehand.connectors.files import Feed, ReadOptions, read_feed
from samehand.display import counted
from samehand.models.compiled import COMPILING_THREAD
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.detection.alpha_spending import DEFAULT_RATE
from samehand.models.detection.detector import Detector, Match
from samehand.models.names import Resolution
from samehand.models.records import Record
from samehand.models.schema.alerts import Alert
from samehand.models.schema.ledger import WatchEntry, put, remove
from samehand.models.schema.scores import ScoreNotice
from samehand.reading import Part, as_history, read_parts
from samehand.reading_ahead import read_ahead
from samehand.streams.lookup import resolve_in
from samehand.streams.runner import Output
from samehand.streams.scan.partitioned import PartitionedBackend

_OWNER = "scan"
_LARGE_BYTES = 4_000_000  # it takes longer to read than a process takes to fork


class Scan(PartitionedBackend):
    """Give it history, then the watchlist, then the feed, and call `finish`.

    It starts no event loop, so it also works inside one.
    """

    def __init__(
        self,
        on_alert: Callable[[Alert], None],
        *,
        rate: float = DEFAULT_RATE,
        folder: Path | None = None,
        half_life: float = DEFAULT_HALF_LIFE,
        tell: Callable[[str], None] = lambda message: None,
        on_scores: Callable[[Sequence[ScoreNotice]], object] = lambda scores: None,
        score_threshold: float | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        def publish(output: Output) -> None:
            for notice in output.notices:
                if isinstance(notice, Alert):
                    on_alert(notice)
            on_scores(output.scores)

        super().__init__(folder, publish, rate, half_life, score_threshold, clock)
        self._tell = tell
        self._watchlist: Sequence[str] | None = None
        self._platforms: set[str] = set()
        self._has_forked_reader = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def detector(self) -> Detector | None:
        """The model in use."""
        return self.engine.detector

    def teach(self, records: Sequence[Record]) -> None:
        """Takes history."""
        self.feed(as_history(records))

    def watch(self, accounts: Sequence[str]) -> None:
        """Makes these the watchlist, beside any entries that were made in the service."""
        self.catch_up()
        self._watchlist = accounts
        self._enrol()

    def read(
        self, source: str | Feed, options: ReadOptions, *, history: bool = False
    ) -> Iterator[Part]:
        """Takes a file, standard input for "-", or an open feed, and yields each part it reads."""
        self.catch_up()  # which also leaves no thread holding a lock at a fork
        feed = read_feed(source, options) if isinstance(source, str) else source
        parts = read_parts(feed, self.batcher, self.state.get("platform"), history=history)
        if isinstance(source, str) and _repays_a_process(feed):
            parts = read_ahead(parts, feed.name)
            self._has_forked_reader = True
        with feed, closing(parts):
            for part in parts:
                self._note_platform(part.platform)
                for notice in part.notices:
                    self._tell(notice)
                self.take(part.batches)
                self.batcher.position, self.batcher.limit = part.position, part.batch_limit
                if part.paused:  # a pipe cannot be read again, so its posts are made safe now
                    self.commit()
                yield part
        self.catch_up()

    def ranking(self) -> Iterator[tuple[str, Match]]:
        """Yields the best match of every account that has evidence."""
        return self.runner.maintenance.ranking()

    @override
    def _before_update(self) -> None:
        """Spells the watchlist again, since accounts may have come under another spelling."""
        if self._watchlist is not None:
            self._enrol()

    @override
    def _usable_cores(self) -> int:
        """All of them, where a reader could be forked and no unknown thread is running.

        A lock that such a thread held at the fork, such as Numba's, would never be released.
        """
        others = set(threading.enumerate()) - {threading.current_thread()}
        is_alone = all(
            one.name.startswith(self._thread_name) or _is_harmless(one) for one in others
        )
        return joblib.cpu_count() if self._has_forked_reader and is_alone else 1

    def _enrol(self) -> None:
        names, ledger = self._watchlist or (), self.ledger
        if len(self.runner.accounts.get_all(names)) < len(names):
            names = [found.account for found in self.resolve_watchlist(suggest=False)]
        ours = {name for name, entry in ledger.entries.items() if entry.owner == _OWNER}
        if dropped := sorted(ours.difference(names)):
            self._tell(
                f"No longer watching {counted(len(dropped), 'author')}: not in this watchlist."
            )
        self.runner.record([remove(WatchEntry, name) for name in dropped])
        now, reason = datetime.now(UTC), "listed in a watchlist file"
        entries = [
            WatchEntry(name=name, accounts=(name,), owner=_OWNER, reason=reason, added=now)
            for name in names
            if name not in ledger.author_of and not ledger.is_erased(name)
        ]
        listed = (ledger.entries[ledger.author_of[n]] for n in names if n in ledger.author_of)
        entries += [replace(entry, expires=None) for entry in listed if entry.dormant]
        self.runner.record([*map(put, entries)])
        self.engine.note_changed([name for entry in entries for name in entry.accounts])

    def resolve_watchlist(self, *, suggest: bool = True) -> list[Resolution]:
        """Resolves the watchlist's names against the accounts seen so far."""
        self.runner.accounts.flush()
        return resolve_in(self.state, self._watchlist or (), suggest=suggest)

    def _note_platform(self, platform: str) -> None:
        """The first platform that a state meets keeps its names; those of others get a prefix."""
        if not platform or platform in self._platforms:
            return
        self._platforms.add(platform)
        if (home := self.state.get("platform")) is None:
            self.state.set("platform", platform)
        elif platform != home:
            self._tell(f"Accounts on {platform} are named {platform}:NAME, apart from {home}'s.")


def _repays_a_process(feed: Feed) -> bool:
    is_large = feed.size is None or feed.size >= _LARGE_BYTES
    return is_large and sys.platform == "linux" and bool(joblib.cpu_count() > 1)


def _is_harmless(thread: threading.Thread) -> bool:
    """Whether it only draws a progress bar, or waits for the process that compiles kernels."""
    return type(thread).__module__ == "rich.live" or thread.name == COMPILING_THREAD
