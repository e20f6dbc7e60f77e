"""Checks an output file before the work that will fill it."""

import os
from collections.abc import Sequence
from pathlib import Path

from samehand.models.errors import UserError


def check_output(option: str, path: Path, inputs: Sequence[str]) -> None:
    """Raise `UserError` if the option's file is also an input, or cannot be written."""
    if path.exists() and any(path.samefile(name) for name in inputs if name != "-"):
        raise UserError(f"{option} would overwrite {path}, which is also an input.")
    is_new = not os.path.lexists(path)
    try:
        path.open("ab").close()
        if is_new:  # work that fails must leave no empty file
            path.unlink()
    except OSError as error:
        raise UserError(f"Cannot write {option} to {path}: {error.strerror}.") from error
