"""The share of strangers that alert, over random splits of corpora."""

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
from benchmarks.quality.trials import name_of, read_corpus, split, without_background
from samehand.models.corpus import Accounts
from samehand.models.detection.alpha_spending import WINDOW

# The authors watched, the posts of a stranger, and how many splits there are of each corpus.
SETTINGS = {
    "one": ("1 author", 1, WINDOW, 6),
    "fifty": ("50 authors", 50, WINDOW, 2),
    "many": ("300 authors", 300, WINDOW, 2),
    "long": ("50 authors; strangers write up to 500 posts", 50, 500, 2),
    "cold": ("10 authors; no background in the history", 10, WINDOW, 2),
}


@click.command()
@click.argument("corpora", nargs=-1, required=True, type=PATH)
@click.option("--only", type=click.Choice(list(SETTINGS)), multiple=True)
@click.option("--rate", default=0.01, show_default=True)
def rates(corpora: tuple[Path, ...], only: tuple[str, ...], rate: float) -> None:
    """False alerts by the size of the watchlist and the length of accounts."""
    loaded = [*map(read_corpus, corpora)]
    header("Watchlist", *map(name_of, corpora), "Strangers that alerted", "Aliases caught")
    for setting in only or SETTINGS:
        results = [_measure(accounts, setting, rate) for accounts in loaded]
        each = (counted(one[0]) if one else "–" for one in results)
        if found := [one for one in results if one]:
            false, caught = map(pooled, zip(*found, strict=True))
            row(SETTINGS[setting][0], *each, with_interval(false), counted(caught))


def _measure(accounts: Accounts, setting: str, rate: float) -> tuple[Outcomes, Outcomes] | None:
    _, authors, posts, splits = SETTINGS[setting]
    if posts > WINDOW:  # as many as most of the corpus's accounts can give
        posts = min(posts, sorted(map(len, accounts.values()))[len(accounts) // 2])
        if posts < 10 * WINDOW:
            return None
    counts = []
    for seed in range(splits):
        trial = split(accounts, authors, seed, posts=posts, most=600 if authors < 50 else 1500)
        if trial is None:
            return None
        if setting == "cold":
            trial = without_background(trial)
        run = Run.of(trial, rate)
        counts.append((run.false_alerts, run.caught))
    false, caught = map(pooled, zip(*counts, strict=True))
    return false, caught
