"""The interface of a source of live posts, whether built in or a third party's."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from samehand.models.records import Record, Skipped

Position = Any  # whatever JSON can hold; only the source that gave it can read it


class Batch(Struct):
    """The records that a source has read, and where to resume once they are stored."""

    records: Sequence[Record] = ()
    skipped: Sequence[Skipped] = ()
    position: Position = None
    unreadable: Mapping[str, bytes] = {}  # the input behind a fault, by `Skipped.where`


class SourceState(Struct):
    """How a source is doing, for metrics and the console."""

    connected: bool = False
    last_event: float | None = None  # when anything last arrived, in seconds since 1970
    warning: str = ""  # what an operator should know; empty while all is well


Status = SourceState  # the name that plug-ins may know it by


class Source(Protocol):
    """Gives records on request, so a slow consumer slows it and nothing is dropped."""

    @property
    def status(self) -> SourceState:
        """How the source is doing now."""

    async def next_batch(self) -> Batch | None:
        """Wait for input, and return None if it has ended for good.

        Passing faults are retried here. A fault that only the user can mend raises UserError.
        After a call has been cancelled, only `close` follows.
        """

    async def close(self) -> None:
        """Release the source's files and connections."""


class SourceSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `[[sources]]` table. Subclasses are the entry points of the group `samehand.sources`."""

    platform: str = ""  # makes each account `platform:name`
    bans: bool = False  # lets its bans and unbans change the watchlist

    @property
    def name(self) -> str:
        """The name that the position is stored under: the same on every start, with no secret."""
        raise NotImplementedError

    def open(self, position: Position) -> Source:
        """Build the source, to resume after `position`, which is None on the first start."""
        raise NotImplementedError


class HostError(Exception):
    """A host gave no usable answer, though it may later."""


class Secret:
    """A setting that no repr, log or error message shows."""

    def __init__(self, value: str) -> None:
        self._value = value

    def reveal(self) -> str:
        """Return the secret's text."""
        return self._value

    def __repr__(self) -> str:
        return "<secret>"
