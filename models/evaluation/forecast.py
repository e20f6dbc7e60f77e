"""What a trial's replays add up to: the figures that `evaluate` reports."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from msgspec import Struct

from samehand.models.evaluation.closed_set import Study
from samehand.models.evaluation.scoring import (
    Ranking,
    RateOutcome,
    expected_false_share,
    recall_at,
    suggested,
)
from samehand.models.evaluation.trial import Trial
from samehand.models.schema.alerts import when

RATES = (0.0001, 0.001, 0.01, 0.05)
TOLERATED = 0.001  # of strangers, when the volume of accounts is not known


class Volume(Struct, frozen=True):
    """How many new accounts a feed brings, and how many false alerts can be read."""

    accounts_per_day: float
    false_alerts_per_day: float  # that the analysts can bear
    returning_per_day: float = 1  # watched authors who come back under a new name

    @property
    def tolerated(self) -> float:
        """The share of accounts that may alert falsely."""
        return min(self.false_alerts_per_day / self.accounts_per_day, max(RATES))


class Point(Struct, frozen=True):
    """One point on the curve of recall against false alerts."""

    false_share: float
    recall: float


class Daily(Struct, frozen=True):
    """What one false-alert rate gives in a day, at the user's volume."""

    rate: float
    false_alerts: float  # to plan for
    false_alerts_as_seen: float  # if strangers alert as they did in the trial
    recall: float
    true_alerts: float
    copy_alerts: float  # by strangers
    true_share: float  # of the alerts of style
    true_share_with_copies: float


class Forecast(Struct, frozen=True, kw_only=True):
    """A trial's results at each rate, with the rate to use."""

    authors: int
    returning: int  # the authors who have enough posts to come back
    aliases: int
    strangers: int
    people: int  # how many real accounts the strangers were cut from
    cut: datetime | None  # when history ends; null if each account was split at its own middle
    outcomes: tuple[RateOutcome, ...]
    curve: tuple[Point, ...]  # with each threshold set after the fact
    suggested: RateOutcome
    volume: Volume | None
    daily: tuple[Daily, ...]


class Evaluation(Struct, frozen=True, kw_only=True):
    """All that `evaluate` reports."""

    posts: int
    accounts: int
    seed: int
    forecast: Forecast | None  # null if there are posts enough only for the study
    study: Study | None


def rates_for(volume: Volume | None) -> list[float]:
    """List the rates to try: the usual ones, and the one that the daily cap would set."""
    return sorted({*RATES, volume.tolerated if volume else TOLERATED})


def forecast(
    trial: Trial, outcomes: Sequence[RateOutcome], ranking: Ranking, volume: Volume | None
) -> Forecast:
    """Sum up a trial's outcomes, and suggest a rate."""
    strangers = len(trial.strangers)
    allowed = np.unique(np.geomspace(1, max(max(RATES) * strangers, 2), 24).astype(int))
    daily = [_daily(one, volume) for one in outcomes if volume]
    return Forecast(
        authors=len(trial.watchlist),
        returning=len(set(trial.aliases.values())),
        aliases=len(trial.aliases),
        strangers=strangers,
        people=len(set(trial.strangers.values())),
        cut=when(trial.cut or 0),
        outcomes=tuple(outcomes),
        curve=tuple(Point(p, recall_at(trial, ranking, p)) for p in (allowed / strangers).tolist()),
        suggested=suggested(outcomes, volume.tolerated if volume else TOLERATED),
        volume=volume,
        daily=tuple(daily),
    )


def _daily(outcome: RateOutcome, volume: Volume) -> Daily:
    """An alert that ties a returning author to another is not true."""
    false = volume.accounts_per_day * expected_false_share(outcome)
    true = volume.returning_per_day * outcome.recall.value
    style = true + false + volume.returning_per_day * outcome.misattributed / outcome.recall.of
    copies = volume.accounts_per_day * outcome.copy_alerts.value
    return Daily(
        rate=outcome.rate,
        false_alerts=false,
        false_alerts_as_seen=volume.accounts_per_day * outcome.false_alerts.value,
        recall=outcome.recall.value,
        true_alerts=true,
        copy_alerts=copies,
        true_share=true / style,
        true_share_with_copies=true / (style + copies),
    )
