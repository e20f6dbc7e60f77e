"""Recall, false alerts and likelihood ratios on ready-made cases."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import click

from benchmarks.quality import ratios
from benchmarks.quality.running import (
    PATH,
    Run,
    counted,
    header,
    hits,
    pooled,
    row,
    row_with_mean,
    with_interval,
)
from benchmarks.quality.trials import (
    in_time_order,
    read_case,
    with_aliases_reworded,
    without_background,
)
from samehand.models import params
from samehand.models.detection.alpha_spending import DEFAULT_RATE, WINDOW
from samehand.models.evaluation.scoring import recall_at
from samehand.models.evaluation.trial import Trial, by_account

cases = click.argument("cases", nargs=-1, required=True, type=PATH)
_PUNCTUATION = re.compile(r"(https?://\S+|[@#]\w+)|[^\w\s]")


@click.command()
@cases
def recall(cases: tuple[Path, ...]) -> None:
    """Recall, false alerts and likelihood ratios."""
    shares, false, judged = defaultdict(list), defaultdict(list), defaultdict(list)
    for trial in map(read_case, cases):
        loose, strict = Run.of(trial), Run.of(trial, DEFAULT_RATE)
        for rate, run in (("1%", loose), ("0.1%", strict)):
            shares[f"Ranked above all but {rate} of strangers"].append(
                loose.recall(float(rate[:-1]) / 100)
            )
            shares[f"Alerted, asked for {rate}"].append(hits(run.caught) / len(run.caught))
            false[rate].append(run.false_alerts)
        for posts in (1, 5, 10, WINDOW):
            matches = loose.matches_after(posts)
            ranking = {name: (match.watched, match.score) for name, match in matches.items()}
            shares[f"Ranked at 1%, at post {posts}"].append(recall_at(trial, ranking, 0.01))
            judged[posts].append((trial, matches))
    names = [case.name for case in cases]
    header("Share of aliases", *names, "Mean")
    for title, values in shares.items():
        row_with_mean(title, values)
    header("Asked for", *names, "Strangers that alerted")
    for rate, counts in false.items():
        row(rate, *map(counted, counts), with_interval(pooled(counts)))
    ratios.report(names, judged)


@click.command()
@cases
def history(cases: tuple[Path, ...]) -> None:
    """Recall when only an author's latest posts are known."""
    trials = [*map(read_case, cases)]
    header("Posts of history", *(case.name for case in cases), "Mean", "Strangers that alerted")
    for size in (20, 50):
        _compare(str(size), [_with_history(trial, size) for trial in trials])


@click.command()
@cases
def background(cases: tuple[Path, ...]) -> None:
    """Catches at the default rate when the history has only the watched authors."""
    trials = [*map(read_case, cases)]
    header("History", *(case.name for case in cases), "Mean", "Strangers that alerted")
    _at_default("All", trials)
    _at_default("Authors only", [*map(without_background, trials)])


@click.command()
@cases
def prefilter(cases: tuple[Path, ...]) -> None:
    """Catches at the default rate when the prefilter passes more accounts, or all."""
    trials = [*map(read_case, cases)]
    header("It passes", *(case.name for case in cases), "Mean", "Strangers that alerted")
    for title, factor in (("As it does", 1), ("Twice as many", 2), ("All", 1e9)):
        with patch.object(params, "PREFILTER_SCALE", factor * params.PREFILTER_SCALE):
            _at_default(title, trials)


@click.command()
@cases
def flattened(cases: tuple[Path, ...]) -> None:
    """Recall when aliases, and only they, give up capitals or punctuation."""
    trials = [*map(read_case, cases)]
    header("Aliases write", *(case.name for case in cases), "Mean", "Strangers that alerted")
    for title, change in (
        ("In lower case", str.lower),
        ("With no punctuation or emoji", _unpunctuated),
        ("With neither", lambda text: _unpunctuated(text.lower())),
    ):
        _compare(title, [with_aliases_reworded(trial, change) for trial in trials])


def _at_default(title: str, trials: list[Trial]) -> None:
    runs = [Run.of(trial, DEFAULT_RATE) for trial in trials]
    caught = [hits(run.caught) / len(run.caught) for run in runs]
    false = with_interval(pooled(run.false_alerts for run in runs))
    row(title, *caught, sum(caught) / len(caught), false)


def _compare(title: str, trials: list[Trial]) -> None:
    recalls, false = zip(*((r.recall(), r.false_alerts) for r in map(Run.of, trials)), strict=True)
    row(title, *recalls, sum(recalls) / len(recalls), with_interval(pooled(false)))


def _with_history(trial: Trial, size: int) -> Trial:
    accounts = by_account(trial.history)
    accounts |= {name: accounts[name][-size:] for name in trial.watchlist}
    return replace(trial, history=in_time_order(accounts))


def _unpunctuated(text: str) -> str:
    """Links, mentions and hashtags stay."""
    return _PUNCTUATION.sub(lambda found: found[1] or "", text)
