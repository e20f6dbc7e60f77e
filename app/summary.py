"""What a scan tells its user, besides alerts."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from samehand.display import counted, tell
from samehand.models.corpus import (
    MIN_AUTHOR_POSTS,
    MIN_BACKGROUND_ACCOUNTS,
    MIN_BACKGROUND_POSTS,
    Corpus,
)
from samehand.models.detection.calibration import MIN_STRANGERS
from samehand.models.detection.detector import Detector
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Skipped
from samehand.models.schema.alerts import Alert, when

if TYPE_CHECKING:
    from samehand.scanning import Scan

_NAMED_PER_REASON = 10
_AUTHORS_NAMED = 20
_SEEN = "seen before"


class Summary:
    """Counts what a scan skipped and raised, and tells its user at the end."""

    def __init__(self) -> None:
        self._skipped: Counter[str] = Counter()
        self._alerts: dict[str, str] = {}
        self._history_posts = self._history_seen = 0

    def note_skipped(self, skipped: Iterable[Skipped]) -> None:
        """Counts them all, and names the first few faults of each kind."""
        for one in skipped:
            self._skipped[one.reason] += 1
            if one.faulty and self._skipped[one.reason] <= _NAMED_PER_REASON:
                tell(": ".join(filter(None, (one.where, one.reason, one.detail))))
            elif one.faulty and self._skipped[one.reason] == _NAMED_PER_REASON + 1:
                tell(f"{one.where}: {one.reason} (any more of these are only counted)")

    def note_alert(self, alert: Alert) -> None:
        """Counts an alert once, however often it is revised."""
        self._alerts[alert.id] = alert.kind

    def note_feed_start(self, scan: "Scan") -> None:
        """Notes where the history ended."""
        self._history_posts, self._history_seen = scan.counts["posts"], scan.skipped[_SEEN]

    def conclude(self, scan: "Scan") -> None:
        """Tells the totals, and raises UserError if the feed could not be searched."""
        ledger, detector = scan.ledger, scan.detector
        problems = watchlist_problems(scan)
        drifted = _drift(detector, ledger) if detector else ()
        posts = scan.counts["posts"] - self._history_posts
        # With a state, a scan that is still warming up holds its evidence for the next.
        blind = not (detector and detector.authors) and not (scan.state.folder and ledger.active)
        for line in (*(() if posts and blind else problems), *drifted):
            tell(line)
        for line in self._totals(scan.counts, scan.skipped):
            tell(line)
        if self._alerts and scan.state.folder:
            tell(f"To judge them: samehand console --state {shlex.quote(str(scan.state.folder))}")
        seen = scan.skipped[_SEEN] - self._history_seen
        if 0 < posts == seen and self._history_posts - self._history_seen >= posts:
            raise UserError(
                "Every post of the feed is also in the history, which never alerts. Leave out"
                " --history: watched authors are then learned from the feed."
            )
        if posts and blind:
            kept = " The posts are kept in the state." if scan.state.folder else ""
            raise UserError(f"The feed was not searched. {' '.join(problems)}{kept}")

    def _totals(self, counts: Counter[str], unused: Counter[str]) -> Iterator[str]:
        others = [counted(counts[f"{n}s"], n) for n in ("edit", "delete", "erasure")]
        read = [counted(counts["posts"], "post"), *(n for n in others if not n.startswith("0"))]
        yield f"Read {', '.join(read)}."
        if skipped := self._skipped + unused:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in skipped.most_common())
            yield f"Skipped {skipped.total():,}: {reasons}."
        kinds = Counter(self._alerts.values())
        copies = f" and {kinds['copy']:,} for copied text" if kinds["copy"] else ""
        yield f"Raised {counted(kinds['style'], 'alert')} for style{copies}."


def watchlist_problems(scan: "Scan") -> list[str]:
    """Says which names match no account, and why any watched author cannot be looked for."""
    unknown = [found.problem for found in scan.resolve_watchlist() if found.problem]
    return [*unknown[:_AUTHORS_NAMED], *_readiness(scan.ledger, scan.detector)]


def _readiness(ledger: LedgerView, detector: Detector | None) -> Iterator[str]:
    """Says why some or all watched authors cannot be looked for yet."""
    # Choosing the strangers is slow, and a model shows that there are enough.
    authors = {name: ledger.posts_of(name) for name in ledger.active}
    corpus = Corpus(authors, {}) if detector else ledger.corpus()
    if not corpus.authors:
        yield "Nobody is watched, so nothing can alert: name accounts in a --watchlist file."
        return
    ready = corpus.ready_authors
    learning = [f"{n} ({len(posts)})" for n, posts in corpus.authors.items() if n not in ready]
    if learning:
        yield (
            f"Still learning {counted(len(learning), 'watched author')} with under "
            f"{MIN_AUTHOR_POSTS} posts: {_some(learning)}."
        )
    if detector and (unusable := [name for name in ready if name not in detector.shard_of]):
        yield f"Cannot look for {_some(unusable)}: all their posts are templates or repeats."
    if detector and detector.uncalibrated:
        yield (
            f"Cannot look for {_some(sorted(detector.uncalibrated))}: under {MIN_STRANGERS} "
            "different people seem to write their language. Give other people's posts in --history."
        )
    if detector and detector.attractors:
        named = [f"{name} ({factor:g} times)" for name, factor in detector.attractors.items()]
        yield (
            "Strangers match these authors more than their share, so their alerts need a closer "
            f"match: {_some(named)}."
        )
    if not detector and (strangers := len(corpus.strangers)) < MIN_BACKGROUND_ACCOUNTS:
        yield (
            f"Too little background to set a threshold: {strangers} unwatched accounts with "
            f"{MIN_BACKGROUND_POSTS} or more posts, of {MIN_BACKGROUND_ACCOUNTS} needed. "
            "Give more in --history. With --state, evidence is held until there are enough."
        )


def _drift(detector: Detector, ledger: LedgerView) -> Iterator[str]:
    """Names the watched authors who, in the feed, stopped writing like themselves."""
    active = [n for n in detector.authors if any(not post.history for post in ledger.posts_of(n))]
    if not active:
        return
    from samehand.models.detection.drift import drifted_at  # river is slow to import

    for name in active:
        if since := when(drifted_at(detector, name, ledger.posts_of(name)) or 0):
            yield f"{name} stopped writing like their earlier posts around {since:%Y-%m-%d}."


def _some(names: Sequence[str]) -> str:
    more = len(names) - _AUTHORS_NAMED
    return ", ".join(names[:_AUTHORS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
