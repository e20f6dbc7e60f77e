"""Marks a trial: who was caught, how soon, and who was wrongly accused."""

from collections.abc import Container, Iterable, Mapping, Sequence
from statistics import median

import numpy as np
from msgspec import Struct

from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.evaluation.trial import Trial
from samehand.models.schema.alerts import Alert

Ranking = Mapping[str, tuple[str, float]]  # each account's best watched author, and its score

_Z = 1.959964  # standard deviations that hold 95%


class Share(Struct, frozen=True):
    """A measured share, with its 95% Wilson interval."""

    count: int
    of: int
    value: float
    low: float
    high: float


class RateOutcome(Struct, frozen=True):
    """What one false-alert rate gave. Alerts of copied text are counted apart."""

    rate: float
    recall: Share  # aliases tied to the right author
    false_alerts: Share  # strangers that alerted
    misattributed: int  # aliases tied only to a wrong author
    median_posts: float | None  # until the first right alert
    recall_by_posts: tuple[float, ...]  # after 1, 2, ... posts
    copy_alerts: Share  # strangers that alerted for copied text


def share(hits: Container[str], writers: Mapping[str, str]) -> Share:
    """Return the share of the names in `writers` that are hits.

    Names of one writer tend to fare alike, so they count for fewer: as many independent names as
    would give the variance seen between writers. With no variance to go by, each writer is one.
    """
    _, writer = np.unique(list(writers.values()), return_inverse=True)
    sizes, counts = np.bincount(writer), np.bincount(writer, [name in hits for name in writers])
    count, of = int(counts.sum()), len(writers)
    value, worth = count / of, float(len(sizes))
    if 0 < count < of:
        variance = np.sum((counts - value * sizes) ** 2) / of**2
        worth = value * (1 - value) / max(variance, value * (1 - value) / of)
    pull = _Z**2 / worth
    middle, reach = value + pull / 2, np.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = np.clip(np.array([middle - reach, middle + reach]) / (1 + pull), 0, 1).tolist()
    return Share(count, of, value, low, high)


def tally(trial: Trial, rate: float, alerts: Iterable[Alert]) -> RateOutcome:
    """Count whom the alerts of one replay caught, missed and wrongly accused."""
    alerted: set[str] = set()
    copied: set[str] = set()
    caught: dict[str, int] = {}
    for alert in alerts:
        if alert.kind == "copy":
            copied.add(alert.account)
        else:
            alerted.add(alert.account)
            if trial.aliases.get(alert.account) == alert.watched:
                caught.setdefault(alert.account, alert.post_count)
    return RateOutcome(
        rate=rate,
        recall=share(caught, trial.aliases),
        false_alerts=share(alerted, trial.strangers),
        misattributed=len((alerted & trial.aliases.keys()) - caught.keys()),
        median_posts=median(caught.values()) if caught else None,
        recall_by_posts=tuple(
            sum(needed <= posts for needed in caught.values()) / len(trial.aliases)
            for posts in range(1, WINDOW + 1)
        ),
        copy_alerts=share(copied, trial.strangers),
    )


def recall_at(trial: Trial, ranking: Ranking, false_share: float) -> float:
    """Return the recall at the lowest threshold that at most this share of strangers pass."""
    scores = sorted((ranking[name][1] for name in trial.strangers if name in ranking), reverse=True)
    allowed = int(false_share * len(trial.strangers) + 1e-9)
    threshold = scores[allowed] if allowed < len(scores) else float("-inf")
    found = ((author, *ranking[name]) for name, author in trial.aliases.items() if name in ranking)
    right = sum(author == watched and score > threshold for author, watched, score in found)
    return right / len(trial.aliases)


def suggested(outcomes: Sequence[RateOutcome], tolerated: float) -> RateOutcome:
    """Choose the loosest rate whose false alerts are tolerated, or else the strictest."""
    within = [one for one in outcomes if expected_false_share(one) <= tolerated * (1 + 1e-9)]
    rate = max(one.rate for one in within) if within else min(one.rate for one in outcomes)
    return next(one for one in outcomes if one.rate == rate)


def expected_false_share(outcome: RateOutcome) -> float:
    """Return the rate asked for, unless the trial shows that more strangers alert."""
    seen = outcome.false_alerts
    return seen.value if seen.low > outcome.rate else outcome.rate
