"""The private file by which commands on the console's own machine find it and prove themselves."""

import os
from pathlib import Path

import msgspec

from samehand.models.errors import UserError

LOCAL_TOKEN = "admin"


class Local(msgspec.Struct):
    """Where the console listens, and the admin token."""

    url: str  # empty while no console runs, so that the token goes to no other program on its port
    token: str


def folder_in(state: Path) -> Path:
    """Return the console's folder within a state folder."""
    return state / "console"


def read_local(state: Path) -> Local | None:
    """Return what the console last wrote, or None if it never ran here."""
    path = folder_in(state) / "local.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Local)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def write_local(state: Path, local: Local) -> None:
    """Replace the file, atomically."""
    draft = folder_in(state) / f"local.{os.getpid()}"
    draft.touch(0o600)
    draft.write_bytes(msgspec.json.encode(local))
    draft.replace(draft.with_suffix(".json"))


def withdraw_local(state: Path) -> None:
    """Note that no console is listening, but keep the token."""
    if local := read_local(state):
        write_local(state, Local("", local.token))
