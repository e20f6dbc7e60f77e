"""The interface for looking up a platform's accounts and their history."""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol

from msgspec import Struct

from samehand.models.records import Post


class Profile(Struct, frozen=True):
    """An account, as its platform describes it."""

    account: str  # spelled as the source spells it
    handle: str = ""
    url: str = ""
    notice: str = ""  # such as that the account is suspended


class History(Struct, frozen=True):
    """An account's earlier posts."""

    posts: list[Post]
    notice: str = ""  # why it is empty or incomplete


class AccountLookup(Protocol):
    """Finds one platform's accounts. A host's failure raises HostError."""

    platform: str  # the source's label, which the names here do not have

    def name_in(self, text: str) -> str | None:
        """Return the name in a handle or link that looks like this platform's. Asks no host."""

    def is_account(self, name: str) -> bool:
        """Say whether the name is already in the form that the source gives."""

    async def find(self, name: str) -> Profile | None:
        """Return the account's profile, or None if the host knows no such name."""

    async def find_many(self, names: Sequence[str]) -> dict[str, Profile]:
        """Return the profiles that one request for many can find, if the API has one."""
        return {}

    def pages(self, account: str) -> AsyncIterator[list[Post]]:
        """Yield the account's own public posts, newest first."""

    async def close(self) -> None:
        """Close every connection."""
