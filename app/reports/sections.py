"""A report is a list of sections, which the terminal and the HTML file both show."""

import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from samehand.display import printable

_UNWRAPPED = 200


@dataclass(frozen=True)
class Plot:
    """A line chart, as its axes' labels and each named line's points."""

    across: str
    up: str  # a share
    lines: Mapping[str, Sequence[tuple[float, float]]]
    logarithmic: bool = False  # across


@dataclass(frozen=True)
class Section:
    """One part of a report: a title with any notes, table and plot."""

    title: str
    notes: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    plot: Plot | None = None


def percent(share: float) -> str:
    """Format a share as a percentage, which is never rounded to all or none."""
    if 0 < share < 0.1:
        return f"{Decimal(f'{share * 100:.2g}'):f}%"
    return "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def missing_notes(missing: Mapping[str, str]) -> list[str]:
    """Say which methods were left out, in one sentence for each reason."""
    methods: dict[str, list[str]] = {}
    for method, reason in missing.items():
        methods.setdefault(reason, []).append(method)
    return [f"Left out {', '.join(names)}: {reason}." for reason, names in methods.items()]


def show(sections: Iterable[Section]) -> None:
    """Print the sections on standard output. No text is read as markup."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNWRAPPED
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    for section in sections:
        console.print(Text(printable(section.title), "bold"))
        if section.rows:
            columns = (Column(Text(name), overflow="fold") for name in section.header)
            table = Table(*columns, box=SIMPLE_HEAD, show_edge=False)
            for row in section.rows:
                table.add_row(*(Text(printable(cell)) for cell in row))
            console.print(table)
        for note in section.notes:
            console.print(Text(printable(note)), soft_wrap=not sys.stdout.isatty())
        console.print()
