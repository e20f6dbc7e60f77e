"""False alerts when an account is tested at every count of posts, as on a very slow feed."""

from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from benchmarks.quality.running import PATH, Run, header, row
from benchmarks.quality.trials import name_of, read_case, read_corpus, split
from samehand.models.detection.alpha_spending import WINDOW, is_test, share_of_rate, share_spent
from samehand.models.detection.detector import Evidence
from samehand.models.evaluation.trial import Trial, by_account

_LONG, _LONG_ACCOUNTS, _AUTHORS = 5 * WINDOW, 400, 50


@click.command()
@click.argument("sources", nargs=-1, required=True, type=PATH)
def sequential(sources: tuple[Path, ...]) -> None:
    """Alpha spending, on cases (folders) and on long accounts cut from corpora (files)."""
    found = {name_of(path) + "/" * path.is_dir(): _p_values(_trial(path)) for path in sources}
    header("Strangers alerted", "Asked for", *found, "Most that they can spend")
    for rate in (0.01, 0.001):
        for title, last, tested in (
            ("At scheduled tests", _LONG, is_test),
            ("At every count", _LONG, bool),
            *((f"At every count to {last}", last, bool) for last in (1, 3, 7, 11, 15, 19)),
        ):
            counts = [count for count in range(1, last + 1) if tested(count)]
            cells = (_alerted(table, counts, rate) for table in found.values())
            row(title, f"{rate:.1%}", *cells, f"{rate * share_spent(last):.3%}")


def _p_values(trial: Trial) -> NDArray[np.float64]:
    """Strangers by counts of posts, under the scan's last model and with no prefilter."""
    detector, accounts = Run.of(trial).detector, by_account(trial.feed)
    strangers = [accounts[name] for name in trial.strangers]
    counts = range(1, min(map(len, strangers)) + 1)
    columns = (detector.verify([Evidence(own[:n], n) for own in strangers]) for n in counts)
    return np.array([[10 ** -one[0].score if one else 1 for one in found] for found in columns]).T


def _trial(path: Path) -> Trial:
    if path.is_dir():
        return read_case(path)
    if trial := split(read_corpus(path), _AUTHORS, 0, posts=_LONG, most=_LONG_ACCOUNTS):
        return trial
    raise click.UsageError(f"{path} has too few accounts of {_LONG} posts.")


def _alerted(table: NDArray[np.float64], counts: list[int], rate: float) -> str:
    hits = [table[:, n - 1] <= rate * share_of_rate(n) for n in counts if n <= table.shape[1]]
    return f"{np.any(hits, axis=0).mean():.2%}"
