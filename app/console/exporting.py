"""Many alerts as one file, a batch at a time so that pages are served meanwhile."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Iterator

import msgspec

from samehand.console.alert_reader import AlertReader
from samehand.console.responses import AlertSummary
from samehand.display import printable
from samehand.models.schema.alerts import Verdict

_AT_ONCE = 200
_COLUMNS = (
    *("id", "revision", "kind", "account", "handle", "watched", "time", "post_count", "strength"),
    *("score", "false_alert_rate", "extrapolated", "likelihood_ratio", "first_seen"),
    *("state", "assignee"),
)
_BREAKS = re.compile(r"(\r?\n|\t)")
# Some spreadsheets also start a cell at a ; or a break. A dash or an @ there is ordinary prose,
# and is left alone unless a call, a pipe to a program or a link to another file follows.
_FORMULA = re.compile(
    r"""^(?=[\s"]*[=+\-@＝＋－＠])
    | (?<=[;\n\t])(?=[ "]*(?:[=＝]|[+\-@＋－＠][^;\n\t]{0,1000}?(?:\w[(（]|[|\\]|\S!\S)))""",
    re.VERBOSE,
)


async def as_json_lines(reader: AlertReader, ids: list[str]) -> AsyncIterator[bytes]:
    """Yield the alerts, with their evidence, as JSON lines."""
    for batch in _batches(ids):
        yield msgspec.json.Encoder().encode_lines(await reader.leads(batch))


async def as_csv(reader: AlertReader, ids: list[str]) -> AsyncIterator[str]:
    """Yield the alerts as a CSV table that a spreadsheet can open safely."""
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    yield "\ufeff" + _lines([(*_COLUMNS, "judged_by", "note")])
    for batch in _batches(ids):
        yield _lines(_row(*found) for found in await reader.summaries(batch))


def _batches(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE))


def _row(alert: AlertSummary, verdict: Verdict | None) -> list[object]:
    cells = [getattr(alert, column) for column in _COLUMNS]
    cells += [verdict and verdict.by, verdict and verdict.note]
    return [_without_formulas(c) if isinstance(c, str) else msgspec.to_builtins(c) for c in cells]


def _without_formulas(text: str) -> str:
    """Quotes what a spreadsheet would run as a formula, and escapes controls other than breaks."""
    parts = _BREAKS.split(text)
    parts[::2] = map(printable, parts[::2])
    return _FORMULA.sub("'", "".join(parts))


def _lines(rows: Iterable[Iterable[object]]) -> str:
    lines = io.StringIO()
    csv.writer(lines).writerows(rows)
    return lines.getvalue()
