"""Asks the partitions which accounts they hold, and for an account's kept posts."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from samehand.models.names import NameIndex, Resolution, search
from samehand.models.records import Post
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.store import State

NAMES_PER_QUERY = 200  # scoring waits while one is answered


class _Partition(Protocol):
    @property
    def state(self) -> State: ...

    @property
    def accounts(self) -> Accounts: ...


class Answer(Struct, frozen=True):
    """What one partition holds of what was asked."""

    accounts: set[str]
    posts: list[Post]


class Query(Struct, frozen=True, kw_only=True):
    """A question for every partition."""

    names: Sequence[str] = ()  # as typed; the answer has every spelling that is held
    suggest: bool = False  # and the nearest accounts, for a name that matches none
    posts_of: str = ""  # an account, spelled exactly

    def answer(self, partition: _Partition) -> Answer:
        """Answer for one partition, on the thread that runs it."""
        accounts = partition.accounts
        accounts.flush()
        account = accounts.get(self.posts_of) if self.posts_of else None
        found = search(partition.state.first_account_from, self.names, self.suggest)
        return Answer(found, accounts.kept_posts(account) if account else [])


class Answers(NamedTuple):
    """The partitions' answers to one query."""

    parts: Sequence[Answer]
    is_complete: bool = True  # false if a partition has no worker, or it did not answer in time

    @property
    def accounts(self) -> set[str]:
        """The accounts that any partition found."""
        return {account for part in self.parts for account in part.accounts}

    @property
    def posts(self) -> list[Post]:
        """The kept posts that were asked for."""
        return [post for part in self.parts for post in part.posts]


def resolve_in(state: State, names: Sequence[str], *, suggest: bool = True) -> list[Resolution]:
    """Resolve typed names against one flushed state, as a scan does."""
    exact = {name for name in names if state.first_account_from(name) == name}
    others = [name for name in names if name not in exact]
    index = NameIndex(exact | search(state.first_account_from, others, suggest))
    return [index.resolve(name) for name in names]
