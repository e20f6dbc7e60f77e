"""Catches and false alerts on watchlists of many shards."""

import random
from itertools import islice
from operator import eq
from pathlib import Path

import click
import numpy as np

from benchmarks.quality.running import PATH, accused, best_matches, fitted, header, row
from benchmarks.quality.trials import assemble, read_corpus, stretches
from samehand.models.corpus import Accounts
from samehand.models.detection.alpha_spending import DEFAULT_RATE, WINDOW

WRITERS, BACKGROUND, SAMPLED = 250, 50, 80  # people; the rest of the corpus are tested as strangers
AUTHOR_POSTS, COHORT, COHORT_ALIASES, TESTED = 60, 500, 15, 1800
RATES = DEFAULT_RATE, 0.01


@click.command()
@click.argument("corpus", type=PATH)
@click.option("--draws", default=2, show_default=True)
def watchlists(corpus: Path, draws: int) -> None:
    """Long watchlists. No corpus has thousands of writers, so each is cut into several authors."""
    accounts = read_corpus(corpus)
    if len(accounts) < WRITERS + BACKGROUND + 2 * SAMPLED:
        raise click.UsageError("The corpus has too few writers.")
    header("Authors", *(f"{who} at {r:.1%}" for r in RATES for who in ("Aliases", "Strangers")))
    for parts in (1, 4, 12):
        counts = np.sum([_measure(accounts, parts, seed) for seed in range(draws)], 0)
        row(f"{WRITERS * parts:,}", *(f"{hits:,} of {tested:,}" for hits, tested in counts))


def _measure(accounts: Accounts, parts: int, seed: int) -> list[tuple[int, int]]:
    """How many aliases and then strangers alert, and how many were tested, at each rate."""
    names = sorted(accounts)
    random.Random(seed).shuffle(names)
    left = iter(names)
    watched, background, sampled, tested = (
        [*islice(left, count)] for count in (WRITERS, BACKGROUND, SAMPLED, None)
    )
    authors = {}
    for name in watched:
        posts = accounts[name][:-WINDOW][-AUTHOR_POSTS * parts :]
        size = len(posts) // parts
        authors |= {f"{name}/{at}": posts[at * size :][:size] for at in range(parts)}
    history = authors | {name: accounts[name][:AUTHOR_POSTS] for name in background}
    later = [accounts[name][-WINDOW:] for name in watched]
    cohort = stretches([accounts[name] for name in sampled], WINDOW, COHORT)
    detector = fitted(assemble(history, [*authors], later[:COHORT_ALIASES], cohort))

    aliases = best_matches(detector, later[COHORT_ALIASES:])
    strangers = best_matches(detector, stretches([accounts[n] for n in tested], WINDOW, TESTED))
    counts = []
    for rate in RATES:
        writers = [(accused(match, rate) or "").rpartition("/")[0] for match in aliases]
        counts.append((sum(map(eq, writers, watched[COHORT_ALIASES:])), len(aliases)))
        counts.append((sum(bool(accused(match, rate)) for match in strangers), len(strangers)))
    return counts
