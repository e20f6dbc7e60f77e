"""Shows that a command is at work."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from typing_extensions import override

from samehand.display import printable, tell

COMPILER_LOG = logging.getLogger("samehand.models.compiled")


class _Telling(logging.Handler):
    @override
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


@contextmanager
def telling_of_compilation() -> Iterator[None]:
    """Print a notice if kernels must be compiled during the block."""
    COMPILER_LOG.setLevel(logging.INFO)
    COMPILER_LOG.addHandler(handler := _Telling())
    try:
        yield
    finally:
        COMPILER_LOG.removeHandler(handler)
        COMPILER_LOG.setLevel(logging.NOTSET)


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[int, str], None]]:
    """Show a bar on a terminal. Yields a function that takes how much is done, and a note."""
    if not sys.stderr.isatty():
        yield lambda done, note: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(printable(title), total=total, note="")
        yield lambda done, note: bar.update(task, completed=done, note=note)
