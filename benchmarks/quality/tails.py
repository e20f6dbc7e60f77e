"""The rate far into the tail, and what longer evidence gains, over many drawn watchlists."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.quality.running import (
    PATH,
    Outcomes,
    accused,
    best_matches,
    counted,
    fitted,
    header,
    hits,
    pooled,
    row,
    with_interval,
)
from benchmarks.quality.trials import in_time_order, name_of, read_corpus, split, stretches
from samehand.models.corpus import Accounts
from samehand.models.detection.alpha_spending import DEFAULT_RATE, MAX_EVIDENCE, WINDOW, is_test
from samehand.models.evaluation.trial import by_account

_RATES = (0.01, 0.001, 0.0001)
_LONG_STRANGERS, _STRANGERS_TO_AN_ALIAS = 400, 20


@click.command()
@click.argument("corpora", nargs=-1, required=True, type=PATH)
@click.option("--authors", multiple=True, default=(1, 50), show_default=True)
@click.option("--draws", default=10, show_default=True, help="Watchlists from each corpus.")
def tails(corpora: tuple[Path, ...], authors: tuple[int, ...], draws: int) -> None:
    """False alerts at the test at 20 posts, among writers who had no part in the thresholds."""
    loaded = [*map(read_corpus, corpora)]
    names = map(name_of, corpora)
    header("Authors", "Asked for", *names, "Strangers that alerted", "Their writers", "Watchlists")
    for size in authors:
        found = [[_unseen(one, size, seed) for seed in range(draws)] for one in loaded]
        for rate in _RATES:
            each = [[draw[rate] for draw in some if draw] for some in found]
            every = [draw for some in each for draw in some]
            quiet = f"{sum(not hits(draw) for draw in every)} of {len(every)} had none"
            cells = (counted(pooled(some)) for some in each)
            writers = len({writer for writer, hit in pooled(every) if hit})
            row(size, f"{rate:.2%}", *cells, with_interval(pooled(every)), writers, quiet)


def _unseen(accounts: Accounts, authors: int, seed: int) -> dict[float, Outcomes]:
    """Half of the strangers' writers are the cohort, and the others are tested.

    Each has one account in the cohort, as in a real feed: ten would pass for ten times the sample.
    """
    if not (trial := split(accounts, authors, seed, most=1000)):
        return {}
    feed, writers = by_account(trial.feed), {*sorted({*trial.strangers.values()})[::2]}
    late = {name: writer for name, writer in trial.strangers.items() if writer in writers}
    cohort = [*{w: name for name, w in trial.strangers.items() if w not in writers}.values()]
    cohort += [*trial.aliases][: len(cohort) // _STRANGERS_TO_AN_ALIAS]
    detector = fitted(replace(trial, feed=in_time_order({name: feed[name] for name in cohort})))
    found = [
        *zip(late.values(), best_matches(detector, [feed[name] for name in late]), strict=True)
    ]
    return {rate: [(who, bool(accused(match, rate))) for who, match in found] for rate in _RATES}


@click.command()
@click.argument("corpora", nargs=-1, required=True, type=PATH)
@click.option("--draws", default=4, show_default=True, help="Watchlists from each corpus.")
def lengths(corpora: tuple[Path, ...], draws: int) -> None:
    """Aliases and strangers that have alerted by 20, 40 and 80 posts, at the default rate."""
    header("Corpus", "By post", "Aliases caught", "Strangers that alerted")
    for path in corpora:
        accounts, results = read_corpus(path), defaultdict(list)
        for seed in range(draws):
            for count, outcomes in _by_length(accounts, seed).items():
                results[count].append(outcomes)
        for count in (WINDOW, 2 * WINDOW, MAX_EVIDENCE):
            caught, false = map(pooled, zip(*results[count], strict=True))
            row(name_of(path), count, with_interval(caught), with_interval(false))


def _by_length(accounts: Accounts, seed: int) -> dict[int, tuple[Outcomes, Outcomes]]:
    if not (trial := split(accounts, 50, seed, posts=MAX_EVIDENCE, most=_LONG_STRANGERS)):
        raise click.UsageError(f"A corpus has too few accounts of {MAX_EVIDENCE} posts.")
    history, feed, detector = by_account(trial.history), by_account(trial.feed), fitted(trial)
    later = [accounts[name][len(history[name]) :] for name in trial.watchlist]
    aliases = stretches([posts[:MAX_EVIDENCE] for posts in later], MAX_EVIDENCE, len(later))
    everyone = [in_time_order({"alias": posts}) for posts in aliases]
    everyone += [feed[name] for name in trial.strangers]
    linked: list[set[str | None]] = [set() for _ in everyone]
    results = {}
    for count in filter(is_test, range(WINDOW // 2, MAX_EVIDENCE + 1)):
        for authors, match in zip(linked, best_matches(detector, everyone, count), strict=True):
            authors |= {accused(match, DEFAULT_RATE)} - {None}
        true = zip((posts[0].account for posts in aliases), linked, strict=False)
        false = zip(trial.strangers.values(), linked[len(aliases) :], strict=True)
        results[count] = [(who, who in to) for who, to in true], [(w, bool(to)) for w, to in false]
    return results
