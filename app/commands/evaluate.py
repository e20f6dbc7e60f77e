"""`samehand evaluate`."""

from collections.abc import Sequence
from pathlib import Path

import click

import samehand
from samehand.commands._client import json_option
from samehand.commands._output import check_output
from samehand.commands._posts import POSTS_FILE, positive, write
from samehand.commands._reading import aloud, read_options
from samehand.connectors.files import ReadOptions
from samehand.display import tell
from samehand.streams.settings import StreamSettings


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
    if filter_posts and not (methods or method):
        raise click.UsageError("--filter-posts applies to the studies, so it needs --methods.")
    if returning_per_day and not accounts_per_day:
        raise click.UsageError("--returning-per-day needs --accounts-per-day.")
    if report:
        check_output("--report", report, [*files, *filter(None, [watchlist])])
    result = samehand.evaluate(
        files,
        authors=authors,
        watchlist=watchlist,
        accounts_per_day=accounts_per_day,
        returning_per_day=returning_per_day or 1,
        false_alerts_per_day=false_alerts_per_day,
        methods=method or methods,
        filter_posts=filter_posts,
        seed=seed,
        **aloud(reading),
    )
    write(result.evaluation, result.sections(), as_json)
    if report:
        from samehand.reports.page import html

        page, missing = html("What to expect of samehand", result.sections())
        report.write_text(page, "utf-8")
        tell(missing or f"Wrote {report}.")
