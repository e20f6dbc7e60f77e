"""`samehand scan`."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from samehand.commands._reading import read_options
from samehand.connectors.files import Chunk, Feed, ReadOptions, read_feed, read_watchlist
from samehand.display import counted, describe, tell
from samehand.models.detection.alpha_spending import DEFAULT_RATE
from samehand.models.errors import UserError
from samehand.models.records import Record
from samehand.models.schema.alerts import Alert
from samehand.progress import progress

if TYPE_CHECKING:
    from samehand.scanning import Scan
    from samehand.summary import Summary

_LARGE_BYTES = 64_000_000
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
    help="Write each candidate account's best watched author and score here, at the end.",
)
@read_options
def scan(
    feeds: Sequence[str],
    history: Sequence[str],
    watchlist: str | None,
    state: Path | None,
    false_alert_rate: float,
    ranking: Path | None,
    reading: ReadOptions,
) -> None:
    """Find watched authors under new names in files of posts; - is standard input.

    Alerts go to standard output: readable on a terminal, and otherwise as JSON lines.
    """
    inputs = [*feeds, *history, *filter(None, [watchlist])]
    if inputs.count("-") > 1:
        raise UserError("Standard input can be read only once, but - is given more than once.")
    if ranking:
        _check_ranking(ranking, inputs)
    watched = read_watchlist(watchlist, reading.encoding) if watchlist else None

    from samehand.scanning import Scan  # slow to import, so mistakes are caught first
    from samehand.summary import Summary, drift, readiness

    gc.freeze()  # the collector need never walk the libraries again
    summary = Summary()

    def on_alert(alert: Alert) -> None:
        summary.note_alert(alert)
        click.echo(describe(alert) if sys.stdout.isatty() else msgspec.json.encode(alert))

    with Scan(on_alert, rate=false_alert_rate, folder=state, tell=tell) as run:
        for source in history:
            _read(source, reading, run.teach, run, summary)
        if watched is not None:
            run.watch(watched)
        with progress("Learning"):
            run.learn(eager=True)
            run.commit()
        for source in feeds:
            if _is_large(source):
                _read_ahead(source, reading, run, summary)
            else:
                _read(source, reading, run.feed, run, summary)
        with progress("Judging the last evidence"):
            run.finish()
            if ranking:
                _write_ranking(ranking, run)
        drifted = drift(run.detector, run.ledger) if run.detector else ()
        for line in (
            *readiness(run.ledger, run.detector),
            *drifted,
            *summary.lines(run.counts, run.skipped),
        ):
            tell(line)


def _read(
    source: str,
    reading: ReadOptions,
    take: Callable[[Sequence[Record], str], None],
    run: "Scan",
    summary: "Summary",
) -> None:
    with read_feed(source, reading) as feed, progress(feed.name, feed.size) as show:
        read = 0
        for chunk in _chunks(feed, run):
            summary.note_skipped(chunk.skipped)
            take(chunk.records, feed.platform)
            read += len(chunk.records)
            show(feed.position, counted(read, "post"))
            if feed.pauses(0):
                run.catch_up()
                # A pipe cannot be read again, so a pause in it is the time to make its posts safe.
                if feed.pauses(0.05):
                    run.commit()


def _is_large(source: str) -> bool:
    """Whether a second process would repay its start."""
    if source == "-" or Path(source).stat().st_size < _LARGE_BYTES:
        return False
    import joblib  # it knows the cores that this process may use

    return bool(joblib.cpu_count() > 1)


def _read_ahead(source: str, reading: ReadOptions, run: "Scan", summary: "Summary") -> None:
    with progress(source, Path(source).stat().st_size) as show:
        before = run.counts["posts"]
        try:
            for part in run.feed_file(source, reading):
                summary.note_skipped(part.skipped)
                show(part.position, counted(run.counts["posts"] - before, "post"))
        except UserError:
            run.commit()
            raise


def _chunks(feed: Feed, run: "Scan") -> Iterator[Chunk]:
    """If the reading fails or is interrupted, what was read is kept."""
    try:
        yield from feed
    except (UserError, KeyboardInterrupt):
        run.commit()
        raise


def _check_ranking(path: Path, inputs: Sequence[str]) -> None:
    if path.exists() and any(path.samefile(name) for name in inputs if name != "-"):
        raise UserError(f"--ranking would overwrite {path}, which is also an input.")
    try:
        path.open("ab").close()
    except OSError as error:
        raise UserError(f"Cannot write the ranking to {path}: {error.strerror}.") from error


def _write_ranking(path: Path, run: "Scan") -> None:
    ranked = sorted(run.ranking(), key=lambda pair: -pair[1].score)
    lines = [{"account": name, "watched": m.watched, "score": m.score} for name, m in ranked]
    path.write_bytes(msgspec.json.Encoder().encode_lines(lines))
