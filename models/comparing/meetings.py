"""Which accounts meet in threads, found without looking at every pair of accounts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from samehand.models.records import Post

REACH = 50  # an account meets the asker, and so many of those who joined the thread before it


class Meeting(NamedTuple):
    """One thread in which two accounts both wrote."""

    thread: str
    asker: str  # which of the two opened the thread; empty if both answered


def meetings(posts: Iterable[Post], among: set[str]) -> dict[tuple[str, str], list[Meeting]]:
    """Return each pair of these accounts that met, sorted, with its threads in time order."""
    threads: dict[str, dict[str, None]] = defaultdict(dict)
    for post in sorted(posts, key=attrgetter("time")):
        if post.thread:
            threads[post.thread][post.account] = None
    met = defaultdict(list)
    for thread, (asker, *others) in threads.items():
        answerers = [account for account in others if account in among]
        for answerer in answerers if asker in among else ():
            met[_ordered(asker, answerer)].append(Meeting(thread, asker))
        together = Meeting(thread, "")
        for pair in _neighbours(answerers):
            met[pair].append(together)
    return dict(met)


def _neighbours(accounts: Sequence[str]) -> Iterator[tuple[str, str]]:
    for at, account in enumerate(accounts):
        for earlier in accounts[max(at - REACH, 0) : at]:
            yield _ordered(earlier, account)


def _ordered(first: str, second: str) -> tuple[str, str]:
    return (first, second) if first < second else (second, first)
