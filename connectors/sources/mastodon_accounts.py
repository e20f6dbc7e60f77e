"""Looks up Mastodon accounts on the configured server. No other server is asked."""

import re
import time
from collections.abc import AsyncIterator
from typing import Any

from typing_extensions import override

from samehand.connectors.formats.common import Outcome, Unreadable, gather
from samehand.connectors.formats.mastodon import outcome_of, read_status
from samehand.connectors.sources.accounts import AccountLookup, Profile
from samehand.connectors.sources.base import HostError
from samehand.connectors.sources.client import Refused
from samehand.connectors.sources.mastodon_api import MastodonApi, ids_of
from samehand.connectors.sources.settings import MastodonSettings
from samehand.models.records import Edit, Post

_USER = r"(?P<user>\w[\w.-]{0,99})"
_DOMAIN = r"[\w-][\w.-]{0,252}(?::\d+)?"
ADDRESS = re.compile(rf"@?{_USER}@(?P<domain>{_DOMAIN})")
_LINK = re.compile(
    rf"https?://(?P<host>{_DOMAIN})(?:/web|/deck)?/(?:@|users/){_USER}"
    rf"(?:@(?P<domain>{_DOMAIN}))?(?:[/?#].*)?"
)


class MastodonLookup(AccountLookup):
    """Finds the accounts that one Mastodon server knows."""

    def __init__(self, settings: MastodonSettings) -> None:
        self.platform = settings.platform
        self._api = MastodonApi(settings.url, settings.token, settings.stall_seconds)

    @override
    def name_in(self, text: str) -> str | None:
        found = ADDRESS.fullmatch(text) or _LINK.fullmatch(text)
        return f"{found['user']}@{(found['domain'] or found['host']).lower()}" if found else None

    @override
    def is_account(self, name: str) -> bool:
        return bool(ADDRESS.fullmatch(name)) and not name.startswith("@")

    @override
    async def find(self, name: str) -> Profile | None:
        try:
            account = await self._api.account(name)
            spelled = self._api.server.name_of(account)
        except Unreadable as error:
            raise HostError(f"the server's answer has {error.detail}") from None
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise
        notice = "The account is suspended." if account.suspended else ""
        return Profile(spelled, url=account.url or "", notice=notice)

    @override
    async def pages(self, account: str) -> AsyncIterator[list[Post]]:
        found, before = await self._api.account(account), None
        while page := await self._api.statuses(found, before):
            chunk = gather(page, self._public_post)
            yield [record for record in chunk.records if isinstance(record, Post)]
            if (oldest := next(iter(ids_of(page)), before)) == before:
                return
            before = oldest

    @override
    async def close(self) -> None:
        await self._api.close()

    def _public_post(self, value: Any) -> list[Outcome]:
        if not (status := read_status(value)).public:  # the token's user may see private posts
            return []
        outcome = outcome_of(status, self._api.server, seen=time.time())
        return [outcome.post if isinstance(outcome, Edit) else outcome]
