"""What the library takes as posts and as a watchlist."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, BinaryIO, Protocol, TypeAlias, TypeGuard, cast

from samehand.connectors.files import Feed, ReadOptions, read_feed, read_objects, read_watchlist
from samehand.connectors.files.typed import as_cell, is_frame, is_row
from samehand.models.errors import UserError
from samehand.models.records import Record


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> Any:
        """The table's columns."""


File: TypeAlias = str | os.PathLike[str]
OnePost: TypeAlias = Mapping[str, Any] | Record
Posts: TypeAlias = File | BinaryIO | Frame | OnePost | Iterable["Posts"]
Watchlist: TypeAlias = File | Iterable[str | int]


def sources_of(posts: Posts) -> list[Any]:
    """Split an argument into what is read as one file: paths as text, streams, frames or posts."""
    if isinstance(posts, str | os.PathLike):
        return [path_of(posts)]
    if isinstance(posts, io.TextIOBase):
        raise UserError("A file of posts must be opened with 'rb', or given as its path.")
    if isinstance(posts, io.IOBase) or is_frame(posts):
        return [posts]
    if _is_columns(posts):
        return [[dict(zip(posts, row, strict=True)) for row in zip(*posts.values(), strict=True)]]
    if _is_post(posts):
        return [[posts]]
    if isinstance(posts, bytes) or not isinstance(posts, Iterable):
        kind = type(posts).__name__
        raise UserError(f"Posts must be a path, dicts, a data frame or a list of them, not {kind}.")
    items: Iterator[Any] = iter(posts)
    for first in items:
        if _is_post(first):
            return [chain([first], items)]
        return [source for one in chain([first], items) for source in sources_of(one)]
    return []


def path_of(file: File) -> str:
    """Return a path as text, with `~` expanded, since no shell has done that."""
    return os.path.expanduser(file)  # noqa: PTH111  `Path` would turn "./-" into standard input


def _is_post(value: object) -> bool:
    return isinstance(value, Mapping | Record) or hasattr(value, "_asdict") or is_row(value)


def _is_columns(value: object) -> TypeGuard[Mapping[str, list[Any]]]:
    """Whether it is a table as a list for each column, and not a platform's page of records."""
    columns = [*value.values()] if isinstance(value, Mapping) else []
    if len(columns) < 2 or not all(isinstance(column, list) for column in columns):
        return False
    return len({*map(len, columns)}) == 1 and not any(map(_is_post, chain(*columns)))


def open_source(source: Any, options: ReadOptions, name: str) -> Feed:
    """Open one of `sources_of`. Posts in memory are called `name` in messages."""
    if isinstance(source, str):
        return read_feed(source, options)
    if isinstance(source, io.IOBase):
        return read_feed(cast(BinaryIO, source), options, name)
    return read_objects(source, options, name)


def names_of(names: Iterable[str | int] | str | int) -> list[str]:
    """Return one account's name, or several, as text and each once."""
    if is_frame(names):
        raise UserError('Give a frame\'s column of accounts, such as frame["account"].')
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else [*names]
    for name in listed:
        if not (isinstance(name, str) or hasattr(name, "__index__")) or not str(name).strip():
            raise UserError(f"An account's name must be text or a whole number, not {name!r}.")
    return [*dict.fromkeys(str(name).strip() for name in listed)]


def lines_of(text: str | Iterable[str]) -> list[str]:
    """Return pasted posts, a string each. A frame's missing cells count as blank."""
    if is_frame(text):
        raise UserError('Give a frame\'s column of texts, such as frame["text"].')
    lines = text.splitlines() if isinstance(text, str) else [*map(as_cell, text)]
    for line in lines:
        if not isinstance(line, str):
            raise UserError(f"Each post of `text` must be a string, not {type(line).__name__}.")
    return lines


def watched_in(watchlist: Watchlist, encoding: str | None) -> list[str]:
    """Return the accounts in a watchlist, which is a file or a list of names."""
    if isinstance(watchlist, str | os.PathLike):
        return read_watchlist(path_of(watchlist), encoding)
    return names_of(watchlist)


def check_stdin(*inputs: object) -> None:
    """Refuse to read standard input twice."""
    if sum(isinstance(one, str) and one == "-" for one in inputs) > 1:
        raise UserError("Standard input can be read only once, but - is given more than once.")
