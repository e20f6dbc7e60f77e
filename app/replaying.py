"""Runs a trial through the same pipeline as `scan`."""

from collections.abc import Callable

from samehand.models.evaluation.forecast import Forecast, Volume, forecast, rates_for
from samehand.models.evaluation.scoring import Outcome, Ranking, tally
from samehand.models.evaluation.trial import Trial
from samehand.models.schema.alerts import Alert
from samehand.scanning import Scan


def replay(trial: Trial, rate: float) -> tuple[Outcome, Ranking]:
    alerts: list[Alert] = []
    with Scan(alerts.append, rate=rate) as scan:
        scan.teach(trial.history)
        scan.watch(trial.watchlist)
        scan.feed(trial.feed)
        scan.finish()
        ranking = {account: (match.watched, match.score) for account, match in scan.ranking()}
    return tally(trial, rate, alerts), ranking


def replay_all(trial: Trial, volume: Volume | None, progress: Callable[[str], None]) -> Forecast:
    """Each rate has a run of its own, because the rate also decides whom the screen lets by."""
    outcomes = []
    for rate in rates_for(volume):
        progress(f"replaying at a false-alert rate of {rate:g}")
        outcome, ranking = replay(trial, rate)
        outcomes.append(outcome)
    return forecast(trial, outcomes, ranking, volume)  # the loosest rate ranks the most accounts
