"""`evaluate`: what to expect on one's own posts."""

import math
from collections.abc import Sequence
from typing import Unpack

from samehand.display import tell
from samehand.library.calls import Call, Options
from samehand.library.inputs import Posts, Watchlist, watched_in
from samehand.library.likeness import name_index
from samehand.library.results import EvaluateResult
from samehand.models.corpus import MIN_AUTHOR_POSTS, Accounts
from samehand.models.errors import UserError
from samehand.models.evaluation import closed_set
from samehand.models.evaluation.forecast import Evaluation, Volume
from samehand.models.evaluation.trial import make_trial
from samehand.replaying import replay_all
from samehand.streams.settings import StreamSettings

_NAMED = 10
_FALSE_ALERTS_PER_DAY = StreamSettings().false_alerts_per_day


def evaluate(
    posts: Posts,
    *,
    authors: int = 50,
    watchlist: Watchlist | None = None,
    accounts_per_day: float | None = None,
    returning_per_day: float = 1,
    false_alerts_per_day: float = _FALSE_ALERTS_PER_DAY,
    methods: bool | Sequence[str] = False,
    filter_posts: bool = False,
    seed: int = 0,
    **options: Unpack[Options],
) -> EvaluateResult:
    """Measure recall and false alerts, by replaying some accounts' later posts under new names.

    Args:
        posts: Posts from the site that is to be watched.
        authors: How many accounts to watch, drawn by `seed`, if so many wrote enough.
        watchlist: Watch these instead.
        accounts_per_day: How many new accounts the feed brings, to forecast alerts a day.
        returning_per_day: How many watched authors return a day, for the share of true alerts.
        false_alerts_per_day: How many false alerts a day the suggested setting may give.
        methods: Also run the papers' closed-set studies: of all methods, or of those named.
        filter_posts: Leave out of the studies posts under four words, or in another language.
    """
    volume = None
    if accounts_per_day is not None:
        volume = Volume(accounts_per_day, false_alerts_per_day, returning_per_day)
    numbers = authors, accounts_per_day, false_alerts_per_day, returning_per_day
    if not all(number is None or 0 < number < math.inf for number in numbers):
        raise UserError("`authors`, and each number a day, must be above zero.")
    names = _chosen(methods) if methods else []
    with Call(options).running() as call:
        listed = None if watchlist is None else watched_in(watchlist, call.reading.encoding)
        accounts = call.accounts(posts)
        watched = set() if listed is None else _watched(listed, accounts)
        study = forecast = None
        if names:
            with call.steps("Studying the methods") as progress:
                study = closed_set.study(
                    accounts, names, seed=seed, filtered=filter_posts, progress=progress
                )
        try:
            trial = make_trial(accounts, authors=authors, seed=seed, watchlist=watched)
        except UserError as error:
            if study is None:
                raise
            tell(f"{error} So only the closed-set studies were run.")
        else:
            with call.steps("Evaluating") as progress:
                forecast = replay_all(trial, volume, progress)
    count = sum(map(len, accounts.values()))
    found = Evaluation(
        posts=count, accounts=len(accounts), seed=seed, forecast=forecast, study=study
    )
    return EvaluateResult(evaluation=found, **call.report())


def _chosen(methods: bool | Sequence[str]) -> list[str]:
    from samehand.models.methods import catalogue, fusion

    known = [*catalogue.METHODS, catalogue.FUSION]
    if isinstance(methods, bool):
        return known
    wanted = [methods] if isinstance(methods, str) else methods
    if unknown := [name for name in wanted if name not in known]:
        raise UserError(f"There is no method {unknown[0]!r}. There are: {', '.join(known)}.")
    needed = {*wanted, *(fusion.MEMBERS if catalogue.FUSION in wanted else ())}
    return [name for name in known if name in needed]


def _watched(listed: Sequence[str], accounts: Accounts) -> set[str]:
    """The listed accounts, as the posts spell them. Those too short to learn are named."""
    index = name_index(accounts)
    names = dict.fromkeys(index.resolve(name).unambiguous().account for name in listed)
    short = [name for name in names if len(accounts.get(name, ())) < MIN_AUTHOR_POSTS]
    if len(short) == len(names):
        raise UserError(f"No account on the watchlist has {MIN_AUTHOR_POSTS} posts here.")
    if short:
        more = f" and {len(short) - _NAMED:,} more" * (len(short) > _NAMED)
        tell(
            f"Not watched, with under {MIN_AUTHOR_POSTS} posts: {', '.join(short[:_NAMED])}{more}."
        )
    return names.keys() - short
