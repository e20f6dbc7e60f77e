"""`samehand scan`."""

import gc
import math
import os
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec
from click.core import ParameterSource

from samehand.commands._output import check_output
from samehand.commands._reading import read_options
from samehand.connectors.files import ReadOptions, read_watchlist
from samehand.display import counted, describe, tell
from samehand.models.detection.alpha_spending import DEFAULT_RATE
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Alert
from samehand.models.schema.scores import ScoreNotice
from samehand.progress import progress

if TYPE_CHECKING:
    from samehand.scanning import Scan
    from samehand.summary import Summary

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
    if inputs.count("-") > 1:
        raise UserError("Standard input can be read only once, but - is given more than once.")
    _check_history(feeds, history)
    _check_scores(scores, score_threshold, ranking)
    for option, path in (("--ranking", ranking), ("--scores", scores)):
        if path:
            check_output(option, path, inputs)
    watched = read_watchlist(watchlist, reading.encoding) if watchlist else None

    from samehand.scanning import Scan  # slow to import, so mistakes are caught first
    from samehand.streams.state.store import has_state
    from samehand.summary import Summary

    gc.freeze()  # the collector need never walk the libraries again
    summary, encode = Summary(), msgspec.json.Encoder().encode_lines

    def on_alert(alert: Alert) -> None:
        summary.note_alert(alert)
        click.echo(describe(alert) if sys.stdout.isatty() else msgspec.json.encode(alert))

    def on_scores(notices: Sequence[ScoreNotice]) -> None:
        scores_file.write(encode(notices))
        scores_file.flush()

    # A state's posts are scored only once, so a later scan must not overwrite their scores.
    mode = "ab" if state and has_state(state) else "wb"
    with (
        Scan(
            on_alert,
            rate=false_alert_rate,
            folder=state,
            tell=tell,
            on_scores=on_scores,
            score_threshold=score_threshold if scores else None,
        ) as run,
        Path(scores or os.devnull).open(mode) as scores_file,
    ):
        _read(run, history, reading, summary, history=True)
        if watched is not None:
            run.watch(watched)
        with progress("Learning"):
            run.learn()
            run.commit()
        summary.note_feed_start(run)
        _read(run, feeds, reading, summary, history=False)
        with progress("Testing the last evidence"):
            run.finish()
            if ranking:
                ranked = sorted(run.ranking(), key=lambda pair: -pair[1].score)
                lines = [{"account": n, "watched": m.watched, "score": m.score} for n, m in ranked]
                ranking.write_bytes(encode(lines))
        summary.conclude(run)


def _read(
    run: "Scan", sources: Sequence[str], reading: ReadOptions, summary: "Summary", *, history: bool
) -> None:
    for source in sources:
        size = None if source == "-" else Path(source).stat().st_size or None
        with progress(source, size) as show:
            before = run.counts["posts"]
            for part in run.read(source, reading, history=history):
                summary.note_skipped(part.skipped)
                show(part.bytes_read, counted(run.counts["posts"] - before, "post"))


def _check_scores(scores: Path | None, threshold: float, ranking: Path | None) -> None:
    given = click.get_current_context().get_parameter_source("score_threshold")
    if not scores and given is not ParameterSource.DEFAULT:
        raise UserError("--score-threshold does nothing alone: give --scores too.")
    if math.isnan(threshold):
        raise UserError("--score-threshold is not a number.")
    if scores and ranking and scores.resolve() == ranking.resolve():
        raise UserError("--scores and --ranking are the same file.")


def _check_history(feeds: Sequence[str], history: Sequence[str]) -> None:
    for feed, earlier in product(feeds, history):
        if (
            "-" not in (feed, earlier)
            and Path(feed).samefile(earlier)
            and Path(feed).stat().st_size
        ):
            raise UserError(
                f"{feed} is both feed and history, and history never alerts. Leave out --history:"
                " watched authors are then learned from the feed."
            )
