"""Recall by half-life, for authors whose history runs over years, and notices of drift."""

import random
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.quality.running import (
    PATH,
    Outcomes,
    Run,
    counted,
    header,
    pooled,
    row,
    with_interval,
)
from benchmarks.quality.trials import assemble, read_case, read_corpus, stretches
from samehand.models.corpus import Accounts
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.drift import drifted_at
from samehand.models.evaluation.trial import Trial, by_account
from samehand.models.records import Post

DAY = 86_400
HALF_LIVES = (30, 90, 365, float("inf"))
_AUTHORS, _BACKGROUND, _LATER, _SPLITS = 60, 100, 4 * WINDOW, 2


@click.command()
@click.argument("corpus", type=PATH)
def decay(corpus: Path) -> None:
    """Recall by half-life."""
    accounts = read_corpus(corpus)
    header("Aliases appear", "Aliases", *(f"{days:g} days" for days in HALF_LIVES[:-1]), "No decay")
    for title, silence in (("At once", 0), ("After a year of silence", 365 * DAY)):
        trials = [_trial(accounts, silence, seed) for seed in range(_SPLITS)]
        recalls = [
            sum(Run.of(trial, half_life=days * DAY).recall() for trial in trials) / _SPLITS
            for days in HALF_LIVES
        ]
        row(title, sum(len(trial.aliases) for trial in trials), *recalls)


def _trial(accounts: Accounts, silence: float, seed: int) -> Trial:
    """Authors' last posts are the aliases', and 200 posts spread over the rest are the history."""

    def earlier(name: str) -> list[Post]:
        *posts, first = accounts[name][: 1 - _LATER]
        return [post for post in posts if post.time <= first.time - silence]

    names = sorted(name for name in accounts if len(accounts[name]) > 2 * _LATER)
    random.Random(seed).shuffle(names)
    watched = [name for name in names if len(earlier(name)) >= 100][:_AUTHORS]
    others = [name for name in names if name not in watched]
    history = {name: earlier(name)[:: -1 - len(earlier(name)) // 220][::-1] for name in watched}
    history |= {name: accounts[name][:-_LATER][-60:] for name in others[:_BACKGROUND]}
    aliases, strangers = (
        stretches([accounts[name][-_LATER:] for name in some], WINDOW, 1500)
        for some in (watched, others[_BACKGROUND:])
    )
    return assemble(history, watched, aliases, strangers)


@click.command()
@click.argument("cases", nargs=-1, required=True, type=PATH)
def drift(cases: tuple[Path, ...]) -> None:
    """How often authors are said to have drifted, with and without a change of hands."""
    steady, changed = zip(*(_drifted(read_case(case)) for case in cases), strict=True)
    header("An author's history", *(case.name for case in cases), "Said to have drifted")
    for title, outcomes in (("As it is", steady), ("With another's last 60 posts", changed)):
        row(title, *map(counted, outcomes), with_interval(pooled(outcomes)))


def _drifted(trial: Trial) -> list[Outcomes]:
    posts, detector = by_account(trial.history), Run.of(replace(trial, feed=[])).detector
    names = [name for name in trial.watchlist if len(posts[name]) >= 120]
    return [
        [
            (name, drifted_at(detector, name, posts[name][:-60] + posts[then][-60:]) is not None)
            for name, then in zip(names, successors, strict=True)
        ]
        for successors in (names, names[1:] + names[:1])
    ]
