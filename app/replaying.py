"""Runs a trial through the same engine as `scan` and the service."""

from collections.abc import Callable

from samehand.models.evaluation.forecast import Forecast, Volume, forecast, rates_for
from samehand.models.evaluation.scoring import Ranking, RateOutcome, tally
from samehand.models.evaluation.trial import Trial
from samehand.models.schema.alerts import Alert
from samehand.scanning import Scan


def replay(trial: Trial, rate: float, *, ranks: bool = True) -> tuple[RateOutcome, Ranking]:
    """Scans a trial at one rate and, if `ranks`, ranks every account."""
    alerts: list[Alert] = []
    with Scan(alerts.append, rate=rate) as scan:
        scan.teach(trial.history)
        scan.watch(trial.watchlist)
        scan.feed(trial.feed)
        scan.finish()
        best = scan.ranking() if ranks else ()
        ranking = {account: (match.watched, match.score) for account, match in best}
    return tally(trial, rate, alerts), ranking


def replay_all(trial: Trial, volume: Volume | None, progress: Callable[[str], None]) -> Forecast:
    """Scans a trial once for each rate, which also decides whom the prefilter lets through."""
    outcomes, rates = [], rates_for(volume)
    for rate in rates:
        progress(f"replaying at a false-alert rate of {rate:g}")
        outcome, ranking = replay(trial, rate, ranks=rate == rates[-1])
        outcomes.append(outcome)
    return forecast(trial, outcomes, ranking, volume)
