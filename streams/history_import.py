"""Follows an import of history, since the model treats a large one as a fresh start."""

from collections.abc import Iterable

_BULK_ACCOUNTS = 20  # with fewer, an import is an update like any other


class HistoryImport:
    """The history that has come since the last live post."""

    def __init__(self) -> None:
        self.is_pending = False  # the model has yet to learn some of it
        self._unwatched: set[str] = set()

    @property
    def is_bulk(self) -> bool:
        """Whether history of many unwatched accounts is yet to be learned."""
        return self.is_pending and len(self._unwatched) >= _BULK_ACCOUNTS

    def add(self, unwatched: Iterable[str]) -> None:
        """Notes more history, and which of its accounts are not watched."""
        self.is_pending = True
        if len(self._unwatched) < _BULK_ACCOUNTS:
            self._unwatched.update(unwatched)

    def note_live_posts(self) -> None:
        """Ends the import, once all of it is learned."""
        if not self.is_pending:
            self._unwatched.clear()
