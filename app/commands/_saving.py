"""Writes a file that holds people's posts."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path


def save_privately(pieces: Iterable[bytes], path: Path) -> None:
    """Write a file that appears whole or not at all, and that only its owner can read."""
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".samehand-")
    try:
        with os.fdopen(handle, "wb") as draft:
            draft.writelines(pieces)
            draft.flush()
            os.fsync(handle)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
