"""Reads a partition's accounts from another thread, in steps between which scoring goes on."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import TypeVar

import numpy as np

from samehand.models.detection.held_out import writer_id
from samehand.models.ledger_view import LedgerView
from samehand.models.likeness.space import LEAST_POSTS, MOST_POSTS
from samehand.streams.lookup import PostsByAccount
from samehand.streams.service.partition import Partition

STEP = 64  # accounts

_Result = TypeVar("_Result")


class PartitionGone(Exception):
    """The partition has gone to another worker."""


class AccountReader:
    """Gives the posts of one partition's accounts, but never an exempt or erased one's."""

    def __init__(self, partition: Partition, ledger: LedgerView) -> None:
        self.partition, self.ledger = partition, ledger
        self._accounts = partition.runner.accounts

    def on_engine(self, work: Callable[[], _Result]) -> _Result:
        """Does a short piece of work on the engine's thread, and waits for it."""

        def if_held() -> _Result:
            if self.partition.closed:
                raise PartitionGone
            return work()

        if self.partition.closed:
            raise PartitionGone
        return self.partition.thread.submit(if_held).result()

    def names(self) -> Iterator[str]:
        """Yields the name of every account."""
        steps = self.on_engine(self._accounts.names)
        while some := self.on_engine(lambda: next(steps, None)):
            yield from some

    def posts(self, names: Sequence[str]) -> PostsByAccount:
        """Returns the posts of those of the accounts that have any."""
        ledger, found = self.ledger, PostsByAccount()
        names = [
            name for name in names if not (name in ledger.exemptions or ledger.is_erased(name))
        ]
        for start in range(0, len(names), STEP):
            found |= self._read(names[start : start + STEP])
        return {name: sorted(own, key=attrgetter("time")) for name, own in found.items() if own}

    def sample(self, size: int) -> PostsByAccount:
        """Returns up to so many accounts that have enough posts, lowest hash first."""
        names, sample = [*self.names()], PostsByAccount()
        order = np.argsort([writer_id(name) for name in names])  # `sorted` would hold the GIL
        for start in range(0, len(names), STEP):
            found = self.posts([names[at] for at in order[start : start + STEP]]).items()
            sample |= {name: own[-MOST_POSTS:] for name, own in found if len(own) >= LEAST_POSTS}
            if len(sample) >= size:
                break
        return sample

    def mark_named(self, names: Sequence[str]) -> list[str]:
        """Makes these accounts' erasures reach the logs, and returns those that are held."""

        def mark() -> list[str]:
            for account in (held := self._accounts.get_all(names)):
                account.quotable = True
                self._accounts.touch(account)
            return [account.name for account in held]

        return self.on_engine(mark)

    def _read(self, names: Sequence[str]) -> PostsByAccount:
        return self.on_engine(lambda: self._accounts.peek_posts(names))
