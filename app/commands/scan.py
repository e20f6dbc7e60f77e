"""`samehand scan`."""

import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec
from click.core import ParameterSource

from samehand.commands._output import check_output
from samehand.commands._reading import aloud, read_options
from samehand.connectors.files import ReadOptions
from samehand.display import describe
from samehand.models.detection.alpha_spending import DEFAULT_RATE
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Alert
from samehand.models.schema.scores import ScoreNotice

_INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)


def _rate(context: click.Context, option: click.Parameter, text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise click.BadParameter(f"{text!r} is not a share between 0 and 1, such as 0.001 or 0.1%")
    return rate


@click.command()
@click.argument("feeds", metavar="FEED...", nargs=-1, required=True, type=_INPUT)
@click.option(
    "--history",
    multiple=True,
    type=_INPUT,
    help="Earlier posts, by watched authors and others. They teach, and never alert.",
)
@click.option("--watchlist", type=_INPUT, help="The accounts to watch, one a line.")
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder that keeps the watchlist, models and evidence for later scans.",
)
@click.option(
    "--false-alert-rate",
    metavar="R",
    default=str(DEFAULT_RATE),
    show_default=True,
    callback=_rate,
    help="The share of unrelated accounts that may ever alert against the whole watchlist.",
)
@click.option(
    "--ranking",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write every account's best watched author and score here, at the end.",
)
@click.option(
    "--scores",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the score of each post that reaches --score-threshold here, as JSON lines.",
)
@click.option(
    "--score-threshold",
    metavar="N",
    type=click.FloatRange(0),
    default=2.0,
    show_default=True,
    help="The least score for --scores: one stranger's post in 10**N reaches it.",
)
@read_options
def scan(
    feeds: Sequence[str],
    history: Sequence[str],
    watchlist: str | None,
    state: Path | None,
    false_alert_rate: float,
    ranking: Path | None,
    scores: Path | None,
    score_threshold: float,
    reading: ReadOptions,
) -> None:
    """Find watched authors under new names in files of posts; - is standard input.

    Alerts go to standard output: readable on a terminal, and otherwise as JSON lines.
    """
    inputs = [*feeds, *history, *filter(None, [watchlist])]
    _check_scores(scores, ranking)
    for option, path in (("--ranking", ranking), ("--scores", scores)):
        if path:
            check_output(option, path, inputs)

    from samehand.library import scans  # slow to import, so mistakes are caught first
    from samehand.streams.state.store import has_state

    gc.freeze()  # the collector need never walk the libraries again
    encode = msgspec.json.Encoder().encode_lines

    def on_scores(notices: Sequence[ScoreNotice]) -> None:
        scores_file.write(encode(notices))
        scores_file.flush()

    # A state's posts are scored only once, so a later scan must not overwrite their scores.
    mode = "ab" if state and has_state(state) else "wb"
    with click.open_file(scores or os.devnull, mode, lazy=True) as scores_file:
        result = scans.scan(
            feeds,
            history=history,
            watchlist=watchlist,
            state=state,
            false_alert_rate=false_alert_rate,
            ranking=bool(ranking),
            score_threshold=score_threshold if scores else None,
            on_alert=_print_alert,
            on_scores=on_scores,
            **aloud(reading),
        )
        scores_file.flush()  # this makes the file, if nothing was scored
    if ranking:
        ranking.write_bytes(encode(result.ranking))


def _print_alert(alert: Alert) -> None:
    line = describe(alert) if sys.stdout.isatty() else msgspec.json.encode(alert)
    click.echo(line, file=sys.stdout)  # the stream that a progress bar has replaced


def _check_scores(scores: Path | None, ranking: Path | None) -> None:
    given = click.get_current_context().get_parameter_source("score_threshold")
    if not scores and given is not ParameterSource.DEFAULT:
        raise UserError("--score-threshold does nothing alone: give --scores too.")
    if scores and ranking and scores.resolve() == ranking.resolve():
        raise UserError("--scores and --ranking are the same file.")
