"""Fetches newly watched accounts' histories from their platforms, one account at a time."""

import asyncio

from samehand.connectors.sources.accounts import Profile
from samehand.connectors.sources.directory import Directory
from samehand.console.responses import Fetch
from samehand.models.errors import UserError
from samehand.streams.backends.base import Backend


class Fetcher:
    """Fetches histories in the background, since a rate limit can hold one up for minutes."""

    def __init__(self, directory: Directory, backend: Backend) -> None:
        self.progress: dict[str, Fetch] = {}
        self._directory = directory
        self._backend = backend
        self._waiting: asyncio.Queue[tuple[Profile, Fetch]] = asyncio.Queue()

    def ask(self, profile: Profile) -> None:
        """Queue a fetch of the account's history."""
        fetch = self.progress[profile.account] = Fetch()
        self._waiting.put_nowait((profile, fetch))

    async def run(self) -> None:
        """Work through the queue for ever."""
        while True:
            profile, fetch = await self._waiting.get()
            try:
                await self._fetch(profile, fetch)
            except UserError as error:
                fetch.notice = f"The history could not be taken in: {error}"
            fetch.done = True

    async def _fetch(self, profile: Profile, fetch: Fetch) -> None:
        def count(posts: int) -> None:
            fetch.posts = posts

        ledger = self._backend.ledger
        if profile.account in ledger.author_of:
            history = await self._directory.history(profile, progress=count)
            fetch.posts, fetch.notice = len(history.posts), history.notice
            if profile.account in ledger.author_of:  # it may have been removed meanwhile
                await self._backend.submit(history.posts)
