"""Runs a trial through `Scan`, and prints what came of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from samehand.models.corpus import DEFAULT_HALF_LIFE, Corpus
from samehand.models.detection.detector import Detector, Evidence, Match
from samehand.models.evaluation.scoring import Ranking, recall_at, share
from samehand.models.evaluation.trial import Trial, by_account
from samehand.models.records import Post
from samehand.models.schema.alerts import Alert
from samehand.models.training.trainer import Trainer
from samehand.scanning import Scan
from samehand.streams.state.accounts import NEWEST_POSTS

PATH = click.Path(exists=True, path_type=Path)
Outcomes = list[tuple[str, bool]]  # for each account: its real writer, and whether it was a hit


@dataclass(frozen=True)
class Run:
    """A trial's alerts, ranking and last model."""

    trial: Trial
    alerts: list[Alert]
    ranking: Ranking
    detector: Detector

    @staticmethod
    def of(trial: Trial, rate: float = 0.01, half_life: float = DEFAULT_HALF_LIFE) -> "Run":
        """Scans a trial."""
        alerts: list[Alert] = []
        with Scan(alerts.append, rate=rate, half_life=half_life) as scan:
            scan.teach(trial.history)
            scan.watch(trial.watchlist)
            scan.feed(trial.feed)
            scan.finish()
            ranking = {account: (match.watched, match.score) for account, match in scan.ranking()}
            assert scan.detector, "the trial has too little background"
            return Run(trial, alerts, ranking, scan.detector)

    def recall(self, false_share: float = 0.01) -> float:
        """The share of aliases ranked above all but this share of strangers."""
        return recall_at(self.trial, self.ranking, false_share)

    def pairs(self, kind: str = "style") -> set[tuple[str, str]]:
        """The accounts that alerted, each with its watched author."""
        return {(alert.account, alert.watched) for alert in self.alerts if alert.kind == kind}

    def alerting(self, accounts: Iterable[str], kind: str = "style") -> Outcomes:
        """Whether each of these accounts alerted."""
        alerted = {account for account, _ in self.pairs(kind)}
        return [(self.trial.strangers.get(name, name), name in alerted) for name in accounts]

    @property
    def false_alerts(self) -> Outcomes:
        """Whether each stranger alerted."""
        return self.alerting(self.trial.strangers)

    @property
    def caught(self) -> Outcomes:
        """Whether each alias alerted for its own author."""
        pairs = self.pairs()
        return [(author, (name, author) in pairs) for name, author in self.trial.aliases.items()]

    def matches_after(self, posts: int) -> dict[str, Match]:
        """Every account's best match on its first posts, by the last model, unfiltered."""
        accounts = by_account(self.trial.feed)
        judged = self.detector.verify([Evidence(own[:posts], posts) for own in accounts.values()])
        return {name: found[0] for name, found in zip(accounts, judged, strict=True) if found}


def fitted(trial: Trial) -> Detector:
    """One model, calibrated on the trial's feed. It costs a fraction of a scan."""
    history, feed = by_account(trial.history), by_account(trial.feed)
    authors = {name: history.pop(name)[-NEWEST_POSTS:] for name in trial.watchlist}
    return Trainer().fit(Corpus(authors, history, feed))


def best_matches(
    detector: Detector, accounts: Sequence[Sequence[Post]], count: int | None = None
) -> list[Match | None]:
    """Each account's best match at one test, of its first `count` posts, with no prefilter."""
    evidence = [Evidence(posts[:count], len(posts[:count])) for posts in accounts]
    return [found[0] if found else None for found in detector.verify(evidence)]


def accused(match: Match | None, rate: float) -> str | None:
    """The watched author for whom the match alerts at this rate, if it does."""
    return match.watched if match and match.false_alert_rate <= rate else None


def pooled(outcomes: Iterable[Outcomes]) -> Outcomes:
    """Joins several trials' outcomes."""
    return [outcome for some in outcomes for outcome in some]


def hits(outcomes: Outcomes) -> int:
    """Counts the hits."""
    return sum(hit for _, hit in outcomes)


def counted(outcomes: Outcomes) -> str:
    """Words the hits as "3 of 20"."""
    return f"{hits(outcomes):,} of {len(outcomes):,}"


def with_interval(outcomes: Outcomes) -> str:
    """Words the hits with their share and its 95% interval."""
    writers = {str(at): writer for at, (writer, _) in enumerate(outcomes)}
    found = share({str(at) for at, (_, hit) in enumerate(outcomes) if hit}, writers)
    return f"{counted(outcomes)}: {found.value:.2%} ({found.low:.2%}–{found.high:.2%})"


def header(*titles: str) -> None:
    """Starts a Markdown table."""
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: object) -> None:
    """Prints a row of the table."""
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def row_with_mean(title: str, values: list[float]) -> None:
    """Prints a row of figures, and their mean."""
    row(title, *values, sum(values) / len(values))
