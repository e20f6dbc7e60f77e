"""`similar`, `crews` and `compare`: the questions about accounts that need no watchlist."""

import math
import os
from collections.abc import Iterable, Sequence
from datetime import date
from numbers import Integral
from pathlib import Path
from typing import Unpack

import joblib

from samehand.connectors.files.pasted import pasted_posts, read_pasted
from samehand.connectors.formats.common import Unreadable
from samehand.connectors.formats.dates import DateOrder, Dates
from samehand.display import counted, tell
from samehand.library.calls import Call, Options
from samehand.library.inputs import (
    Posts,
    Watchlist,
    check_stdin,
    lines_of,
    names_of,
    path_of,
    sources_of,
    watched_in,
)
from samehand.library.results import CompareResult, CrewsResult, SimilarResult
from samehand.models.corpus import Accounts
from samehand.models.errors import UserError
from samehand.models.names import NameIndex
from samehand.models.records import Post


def similar(
    posts: Posts,
    to: str | int | Iterable[str | int] = (),
    *,
    text: str | Iterable[str] | os.PathLike[str] | None = None,
    top: int = 10,
    since: str | date | None = None,
    watchlist: Watchlist | None = None,
    **options: Unpack[Options],
) -> SimilarResult:
    """Rank the accounts in `posts` by how much they write like an account, or like some text.

    Args:
        posts: The posts to search.
        to: The account, or accounts, to find the like of.
        text: Posts to find the like of: a list, lines in one string, or the `Path` of a file.
        top: How many accounts to list for each.
        since: Rank accounts by their posts from then on.
        watchlist: Rank only these accounts, each by a full model.
    """
    from samehand.models.likeness.similar import find_similar, with_pasted
    from samehand.models.likeness.watched import find_watched

    with Call(options).running() as call:
        names, sources, encoding = names_of(to), sources_of(posts), call.reading.encoding
        if not names and text is None:
            raise UserError("Say whose like to find: pass `to`, or `text`.")
        if top < 1:
            raise UserError("`top` must be 1 or more.")
        if watchlist is not None and since:
            raise UserError("A watchlist's authors are learned whole, so `since` cannot apply.")
        check_stdin(*sources, watchlist, isinstance(text, os.PathLike) and os.fspath(text))
        start = seconds_of(since, call.reading.date_order)
        if isinstance(text, os.PathLike):
            pasted = read_pasted(path_of(text), encoding)
        else:
            pasted = [] if text is None else pasted_posts(lines_of(text), "`text`")
        authors = None if watchlist is None else watched_in(watchlist, encoding)
        accounts = call.accounts(sources)
        index = name_index(accounts)
        held = (_held(index, name) for name in names)
        queries = with_pasted({name: [*accounts[name]] for name in held}, pasted)
        with call.steps("Searching") as progress, joblib.parallel_config("threading", n_jobs=-1):
            if authors is None:
                found = find_similar(accounts, queries, top=top, since=start, progress=progress)
            else:
                found = find_watched(accounts, _present(index, authors), queries, top=top)
    return SimilarResult(results=found, **call.report())


def crews(posts: Posts, *, false_links: float = 1, **options: Unpack[Options]) -> CrewsResult:
    """Find groups of accounts that write alike, copy each other, or act within moments.

    `false_links` is how many links between unrelated accounts may be expected among all found.
    """
    from samehand.models.likeness.crews import find_crews

    if not 0 < false_links < math.inf:
        raise UserError("`false_links` must be a number above zero.")
    with Call(options).running() as call:
        accounts = call.accounts(posts)
        with call.steps("Finding crews") as step, joblib.parallel_config("threading", n_jobs=-1):
            found = find_crews(accounts, false_links=false_links, progress=step)
    handles = {name: accounts[name][-1].handle for crew in found.crews for name in crew.accounts}
    return CrewsResult(found=found, handles=handles, **call.report())


def compare(
    known: Posts | int,
    questioned: Posts | int,
    *,
    background: Posts,
    searched: int | None = None,
    **options: Unpack[Options],
) -> CompareResult:
    """Weigh whether the author of `known` also wrote `questioned`.

    Args:
        known: One account's posts, or the name of an account in the background.
        questioned: The same, for the account in question.
        background: Posts by 40 or more other accounts of the site, which show what is usual there.
        searched: How many accounts `questioned` was picked from for its likeness, if it was.
    """
    from samehand.models.comparing import comparison
    from samehand.models.comparing.headlines import after_search

    if searched is not None and searched < 1:
        raise UserError("`searched` must be 1 or more.")
    with Call(options).running() as call:
        others = call.accounts(background, "background")
        a, b = _side(known, "known", others, call), _side(questioned, "questioned", others, call)
        if a and a == b:
            raise UserError("Both sides are the same posts. Give two accounts.")
        with call.steps("Comparing") as progress:
            found = comparison.compare(a, b, others, progress)
    found = after_search(found, searched) if searched else found
    return CompareResult(comparison=found, **call.report())


def seconds_of(since: str | date | None, order: DateOrder | None) -> float | None:
    """Return a date as seconds since 1970, or None for none."""
    try:
        return Dates(order).seconds(str(since)) if since else None
    except Unreadable:
        raise UserError(f"{since!r} is not a date, such as 2026-05-01.") from None


def is_file(name: str) -> bool:
    """Say whether a name is that of a file, or "-" for standard input."""
    try:
        return name == "-" or (Path(name).exists() and not Path(name).is_dir())
    except OSError:  # too long to be a path
        return False


def name_index(accounts: Accounts) -> NameIndex:
    """Return an index that finds each account by its name or its latest handle."""
    index = NameIndex(accounts)
    for name, posts in accounts.items():
        if posts[-1].handle:
            index.add(posts[-1].handle, name)
    return index


def _held(index: NameIndex, name: str) -> str:
    if problem := (found := index.resolve(name)).problem:
        raise UserError(problem)
    return found.account


def _present(index: NameIndex, authors: Sequence[str]) -> list[str]:
    found = [index.resolve(name).unambiguous() for name in authors]
    if absent := [one.typed for one in found if not one.is_held]:
        tell(f"The posts lack {counted(len(absent), 'watched author')}, such as {absent[0]}.")
    return [one.account for one in found]


def _side(side: Posts | int, role: str, background: Accounts, call: Call) -> Sequence[Post]:
    if isinstance(side, int | Integral) or (isinstance(side, str) and not is_file(path_of(side))):
        found = name_index(background).resolve(str(side)).unambiguous()
        if not found.is_held:
            problem = f"{side!r} is neither a file nor an account in the background."
            raise UserError(problem + found.suggestion)
        return background[found.account]
    if isinstance(side, str) and side in background:
        raise UserError(f"{side!r} is both a file and an account. For the file, write ./{side}.")
    accounts = call.accounts(side, role)
    if len(accounts) > 1:
        raise UserError(
            f"{side if isinstance(side, str) else role} holds {len(accounts):,} accounts, and not "
            "one. To compare one of them, give its name, and pass those posts as --background."
        )
    return next(iter(accounts.values()), [])
