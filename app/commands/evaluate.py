"""`samehand evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from samehand.commands._client import json_option
from samehand.commands._output import check_output
from samehand.commands._posts import POSTS_FILE, positive, read_accounts, steps, write
from samehand.commands._reading import read_options
from samehand.connectors.files import ReadOptions, read_watchlist
from samehand.display import tell
from samehand.models.corpus import MIN_AUTHOR_POSTS, Accounts
from samehand.models.errors import UserError
from samehand.models.names import NameIndex
from samehand.streams.settings import StreamSettings

if TYPE_CHECKING:
    from samehand.models.evaluation.forecast import Forecast, Volume

_NAMED = 10


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=POSTS_FILE)
@click.option(
    "--authors",
    type=click.IntRange(1),
    default=50,
    show_default=True,
    metavar="N",
    help="How many authors to watch, if so many wrote enough.",
)
@click.option(
    "--watchlist",
    type=click.Path(exists=True, dir_okay=False),
    help="Watch these accounts, one a line, in place of --authors drawn at random.",
)
@click.option(
    "--accounts-per-day",
    metavar="N",
    callback=positive,
    help="How many new accounts your feed brings, to forecast alerts a day.",
)
@click.option(
    "--returning-per-day",
    metavar="N",
    callback=positive,
    help="How many watched authors return a day, for the share of true alerts.  [default: 1]",
)
@click.option(
    "--false-alerts-per-day",
    metavar="N",
    callback=positive,
    default=f"{StreamSettings().false_alerts_per_day:g}",
    show_default=True,
    help="How many false alerts a day the suggested setting may give.",
)
@click.option("--methods", is_flag=True, help="Also run the papers' closed-set studies.")
@click.option("--method", multiple=True, metavar="NAME", help="Study only these methods.")
@click.option(
    "--filter-posts",
    is_flag=True,
    help="Leave out of the studies posts under four words, or in another language.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Decides who is watched.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write one HTML file, with plots.",
)
@json_option
@read_options
def evaluate(
    files: Sequence[str],
    authors: int,
    watchlist: str | None,
    accounts_per_day: float | None,
    returning_per_day: float | None,
    false_alerts_per_day: float,
    methods: bool,
    method: Sequence[str],
    filter_posts: bool,
    seed: int,
    report: Path | None,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Measure what to expect on your own posts, before you trust an alert.

    Some accounts are watched, and their later posts are replayed under new names among strangers.
    """
    from samehand.models.evaluation import closed_set
    from samehand.models.evaluation.forecast import Evaluation, Volume
    from samehand.reports.evaluation import sections

    names = _chosen(method) if methods or method else []
    if filter_posts and not names:
        raise click.UsageError("--filter-posts applies to the studies, so it needs --methods.")
    if returning_per_day and not accounts_per_day:
        raise click.UsageError("--returning-per-day needs --accounts-per-day.")
    if report:
        check_output("--report", report, [*files, *filter(None, [watchlist])])
    listed = read_watchlist(watchlist, reading.encoding) if watchlist else None
    accounts = read_accounts(files, reading)
    watched = set() if listed is None else _watched(listed, accounts)
    volume = None
    if accounts_per_day:
        volume = Volume(accounts_per_day, false_alerts_per_day, returning_per_day or 1)
    study = None
    if names:
        with steps("Studying the methods") as progress:
            study = closed_set.study(
                accounts, names, seed=seed, filtered=filter_posts, progress=progress
            )
    evaluation = Evaluation(
        posts=sum(map(len, accounts.values())),
        accounts=len(accounts),
        seed=seed,
        forecast=_forecast(accounts, authors, watched, seed, volume, is_required=study is None),
        study=study,
    )
    write(evaluation, sections(evaluation), as_json)
    if report:
        from samehand.reports.page import html

        page, missing = html("What to expect of samehand", sections(evaluation))
        report.write_text(page, "utf-8")
        tell(missing or f"Wrote {report}.")


def _chosen(wanted: Sequence[str]) -> list[str]:
    from samehand.models.methods import catalogue, fusion

    known = [*catalogue.METHODS, catalogue.FUSION]
    if unknown := [name for name in wanted if name not in known]:
        raise UserError(f"There is no method {unknown[0]!r}. There are: {', '.join(known)}.")
    needed = {*wanted, *(fusion.MEMBERS if catalogue.FUSION in wanted else ())}
    return [name for name in known if name in needed or not wanted]


def _watched(listed: Sequence[str], accounts: Accounts) -> set[str]:
    """The listed accounts, as the posts spell them. Those too short to learn are named."""
    index = NameIndex(accounts)
    names = dict.fromkeys(index.resolve(name).unambiguous().account for name in listed)
    short = [name for name in names if len(accounts.get(name, ())) < MIN_AUTHOR_POSTS]
    if len(short) == len(names):
        raise UserError(f"No account on the watchlist has {MIN_AUTHOR_POSTS} posts in these files.")
    if short:
        more = f" and {len(short) - _NAMED:,} more" * (len(short) > _NAMED)
        tell(
            f"Not watched, with under {MIN_AUTHOR_POSTS} posts: {', '.join(short[:_NAMED])}{more}."
        )
    return names.keys() - short


def _forecast(
    accounts: Accounts,
    authors: int,
    watched: set[str],
    seed: int,
    volume: "Volume | None",
    is_required: bool,
) -> "Forecast | None":
    from samehand.models.evaluation.trial import make_trial
    from samehand.replaying import replay_all

    try:
        trial = make_trial(accounts, authors=authors, seed=seed, watchlist=watched)
    except UserError as error:
        if is_required:
            raise
        tell(f"{error} So only the closed-set studies were run.")
        return None
    with steps("Evaluating") as progress:
        return replay_all(trial, volume, progress)
