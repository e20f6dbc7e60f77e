"""`scan` and `Monitor`: finding watched authors under new names."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any, Self, Unpack

from samehand.display import counted, tell
from samehand.library.calls import Call, Options
from samehand.library.inputs import (
    File,
    Posts,
    Watchlist,
    check_stdin,
    open_source,
    path_of,
    sources_of,
    watched_in,
)
from samehand.library.results import ScanResult
from samehand.models.detection.alpha_spending import DEFAULT_RATE
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Alert
from samehand.models.schema.scores import ScoreNotice
from samehand.scanning import Scan
from samehand.summary import Summary, watchlist_problems


class Monitor:
    """Watches a feed that is given to it post by post. The arguments are those of `scan`.

    Each method returns what was found, skipped and noticed since the last result. Any thread may
    call it. Close it, or use it in a `with` block.
    """

    def __init__(
        self,
        *,
        history: Posts = (),
        watchlist: Watchlist | None = None,
        state: File | None = None,
        false_alert_rate: float = DEFAULT_RATE,
        score_threshold: float | None = None,
        on_alert: Callable[[Alert], object] | None = None,
        on_scores: Callable[[Sequence[ScoreNotice]], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        if not 0 < false_alert_rate < 1:
            raise UserError("`false_alert_rate` must be a share between 0 and 1, such as 0.001.")
        if score_threshold is not None and not 0 <= score_threshold <= math.inf:
            raise UserError("The score threshold is not a number of 0 or more.")
        self._call, self._summary, self._lock = Call(options), Summary(), threading.RLock()
        self._alerts: dict[str, Alert] = {}
        self._scores: list[ScoreNotice] = []
        self._unused: Counter[str] = Counter()  # the engine's skipped posts, as last reported
        self._problems: list[str] = []
        self._next_check, self._was_detecting = 0, False
        self._on_alert, self._is_closed = on_alert, False
        with self._running(), ExitStack() as on_error:
            encoding = self._call.reading.encoding
            watched = None if watchlist is None else watched_in(watchlist, encoding)
            self._scan = on_error.enter_context(
                Scan(
                    self._note_alert,
                    rate=false_alert_rate,
                    folder=None if state is None else Path(path_of(state)),
                    tell=tell,
                    on_scores=on_scores or self._scores.extend,
                    score_threshold=score_threshold,
                )
            )
            self._learn(history, watched)
            self._summary.note_feed_start(self._scan)
            on_error.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close(save=error is None)

    @property
    def is_detecting(self) -> bool:
        """Whether some watched author can be looked for. If none can, each result says why."""
        return bool((detector := self._scan.detector) and detector.authors)

    def feed(self, posts: Posts) -> ScanResult:
        """Take one post, edit or delete, or many, and return the alerts that they raise."""
        with self._running():
            self._take(posts, "posts")
            self._tell_problems()
            return self._result()

    def learn(self, history: Posts = (), watchlist: Watchlist | None = None) -> ScanResult:
        """Take more history or a new watchlist, learn now, and search the accounts seen so far."""
        with self._running():
            encoding = self._call.reading.encoding
            self._learn(history, None if watchlist is None else watched_in(watchlist, encoding))
            self._next_check = 0
            self._tell_problems()
            return self._result()

    def finish(self, *, ranking: bool = False) -> ScanResult:
        """Test all evidence that is untested, as at the end of a scan. More posts may follow."""
        with self._running():
            with self._call.progress("Testing the last evidence"):
                self._scan.finish()
                ranked = sorted(self._scan.ranking() if ranking else (), key=lambda r: -r[1].score)
            self._summary.conclude(self._scan)
            rows = [{"account": n, "watched": m.watched, "score": m.score} for n, m in ranked]
            return self._result(rows)

    def close(self, *, save: bool = True) -> None:
        """Save the state, if there is one, and release it."""
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                with self._scan:
                    if save:
                        self._scan.commit()

    @contextmanager
    def _running(self) -> Iterator[None]:
        with self._lock, self._call.running():
            if self._is_closed:
                raise UserError("This monitor is closed.")
            yield

    def _learn(self, history: Posts, watched: Sequence[str] | None) -> None:
        self._take(history, "history")
        if watched is not None:
            self._scan.watch(watched)
        with self._call.progress("Learning"):
            self._scan.learn()
            self._scan.commit()

    def _take(self, posts: Posts, name: str) -> None:
        scan, reading = self._scan, self._call.reading
        for source in sources_of(posts):
            is_path, before = isinstance(source, str), scan.counts["posts"]
            title, size = (source, _size(source)) if is_path else (name, None)
            opened = source if is_path else open_source(source, reading, name)
            with self._call.progress(title, size) as show:
                for part in scan.read(opened, reading, history=name == "history"):
                    self._summary.note_skipped(part.skipped)
                    self._call.skipped.update(one.reason for one in part.skipped)
                    show(part.bytes_read, counted(scan.counts["posts"] - before, "post"))

    def _note_alert(self, alert: Alert) -> None:
        self._summary.note_alert(alert)
        self._alerts[alert.id] = alert
        if self._on_alert:
            self._on_alert(alert)

    def _tell_problems(self) -> None:
        """Checking reads every account's name, so it is done each time the posts have doubled."""
        earlier, posts = self._problems, self._scan.counts["posts"]
        if posts >= self._next_check or self.is_detecting != self._was_detecting:
            self._problems = watchlist_problems(self._scan)
            self._next_check, self._was_detecting = 2 * posts, self.is_detecting
        if not self.is_detecting:
            tell("Nothing is being detected yet. The evidence is held.")
        if not self.is_detecting or self._problems != earlier:
            for line in self._problems:
                tell(line)

    def _result(self, ranking: Sequence[dict[str, Any]] = ()) -> ScanResult:
        self._call.skipped += self._scan.skipped - self._unused
        self._unused = self._scan.skipped.copy()
        alerts, scores = [*self._alerts.values()], [*self._scores]
        self._alerts.clear()
        self._scores.clear()
        return ScanResult(alerts=alerts, scores=scores, ranking=[*ranking], **self._call.report())


def scan(
    posts: Posts,
    *,
    history: Posts = (),
    watchlist: Watchlist | None = None,
    state: File | None = None,
    false_alert_rate: float = DEFAULT_RATE,
    ranking: bool = False,
    score_threshold: float | None = None,
    on_alert: Callable[[Alert], object] | None = None,
    on_scores: Callable[[Sequence[ScoreNotice]], object] | None = None,
    **options: Unpack[Options],
) -> ScanResult:
    """Find the accounts in `posts` that write like those on the watchlist.

    Args:
        posts: The feed to search.
        history: Earlier posts, by watched authors and others. They teach, and never alert.
        watchlist: A list of accounts, or the path of a file of them.
        state: A folder that keeps the watchlist, models and evidence for later scans.
        false_alert_rate: The share of unrelated accounts that may ever alert.
        ranking: Also give every account's best watched author.
        score_threshold: Also give each post that scores this: one stranger's post in 10**n does.
        on_alert: Is called with each alert, and each revision, as it is raised.
        on_scores: Is given the posts' scores as they come, in place of the result.

    Raises:
        UserError: The input is unusable, or too little to search the feed with.
    """
    feeds, earlier = sources_of(posts), sources_of(history)
    with Call(options).running():
        check_stdin(*feeds, *earlier, watchlist)
        _check_files(feeds, earlier)
    monitor = Monitor(
        history=earlier,
        watchlist=watchlist,
        state=state,
        false_alert_rate=false_alert_rate,
        score_threshold=score_threshold,
        on_alert=on_alert,
        on_scores=on_scores,
        **options,
    )
    try:
        with monitor._running():
            monitor._take(feeds, "posts")
        return monitor.finish(ranking=ranking)
    finally:
        monitor.close(save=False)  # `finish` has saved


def _size(path: str) -> int | None:
    """The file's size, if it has one. It raises UserError if there is no such file."""
    try:
        return None if path == "-" else Path(path).stat().st_size or None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _check_files(feeds: Sequence[object], history: Sequence[object]) -> None:
    files = (
        [s for s in sources if isinstance(s, str) and _size(s)] for sources in (feeds, history)
    )
    for feed, earlier in product(*files):
        if Path(feed).samefile(earlier):
            raise UserError(
                f"{feed} is both feed and history, and history never alerts. Leave out --history:"
                " watched authors are then learned from the feed."
            )
