"""Looks up Bluesky's accounts on an AppView, which needs no login."""

import re
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any
from urllib.parse import unquote

from msgspec import Struct
from typing_extensions import override

from samehand.connectors.formats.common import Outcome, gather
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.fields import text_at
from samehand.connectors.formats.jetstream import profile_url, read_post
from samehand.connectors.sources.accounts import AccountLookup, Profile
from samehand.connectors.sources.addresses import address
from samehand.connectors.sources.client import HttpClient, Query, Refused
from samehand.connectors.sources.settings import BlueskySettings
from samehand.models.records import Post

OWN_HANDLES = ".bsky.social"

_PAGE = 100
_PROFILES_A_REQUEST = 25
_DID = re.compile(r"did:(plc|web):[\w.:%-]{1,500}", re.ASCII)
_HANDLE = re.compile(r"([a-z0-9][a-z0-9-]{0,62}\.){1,20}[a-z][a-z0-9-]{0,62}")
_LINK = re.compile(r"(?:at://|(?:https?://)?(?:www\.)?bsky\.app/profile/)([^/?#]+).*", re.I)


class _Identity(Struct):
    did: str
    handle: str = ""

    def profile(self, notice: str = "") -> Profile:
        # An AppView says handle.invalid where the domain no longer vouches for the account.
        valid = self.handle != "handle.invalid" and _HANDLE.fullmatch(self.handle)
        return Profile(self.did, self.handle if valid else "", profile_url(self.did), notice)


class _Identities(Struct):
    profiles: list[_Identity]


class _Feed(Struct):
    feed: list[Any]
    cursor: str | None = None


class BlueskyLookup(AccountLookup):
    """Finds Bluesky accounts. With `only_plain`, it claims no name that could be another's."""

    def __init__(self, settings: BlueskySettings, only_plain: bool) -> None:
        self.platform = settings.platform
        self._only_plain = only_plain
        self._appview = address(settings.appview) / "xrpc"
        self._client = HttpClient(settings.stall_seconds)

    @override
    def name_in(self, text: str) -> str | None:
        link = _LINK.fullmatch(text)
        name = (link[1] if link else text).removeprefix("@")
        if link and not _DID.fullmatch(name):
            name = unquote(name)
        if _DID.fullmatch(name):
            return name
        name = name.lower()
        is_plain = link or name.endswith(OWN_HANDLES)
        return name if _HANDLE.fullmatch(name) and (is_plain or not self._only_plain) else None

    @override
    def is_account(self, name: str) -> bool:
        return bool(_DID.fullmatch(name))

    @override
    async def find(self, name: str) -> Profile | None:
        # A suspended account has no profile, but its handle still resolves.
        did = name if self.is_account(name) else ""
        try:
            if not did:
                url = self._appview / "com.atproto.identity.resolveHandle"
                did = (await self._client.get(url, {"handle": name}, _Identity)).did
            url = self._appview / "app.bsky.actor.getProfile"
            return (await self._client.get(url, {"actor": did}, _Identity)).profile()
        except Refused as refusal:
            if refusal.status != 400:
                raise
            notice = f"Bluesky shows no profile for it ({refusal.error})."
            return _Identity(did, name).profile(notice) if self.is_account(did) else None

    @override
    async def find_many(self, names: Sequence[str]) -> dict[str, Profile]:
        found, url = {}, self._appview / "app.bsky.actor.getProfiles"
        for start in range(0, len(names), _PROFILES_A_REQUEST):
            query = {"actors": names[start : start + _PROFILES_A_REQUEST]}
            answer = await self._client.get(url, query, _Identities)
            for identity in answer.profiles:
                found[identity.did] = found[identity.handle] = identity.profile()
        return {name: found[name] for name in names if name in found}

    @override
    async def pages(self, account: str) -> AsyncIterator[list[Post]]:
        query: Query = {"actor": account, "limit": _PAGE}
        while True:
            page = await self._client.get(
                self._appview / "app.bsky.feed.getAuthorFeed", query, _Feed
            )
            chunk = gather(page.feed, lambda item: _own_post(item, account))
            yield [record for record in chunk.records if isinstance(record, Post)]
            if not page.cursor or page.cursor == query.get("cursor"):
                return
            query = {**query, "cursor": page.cursor}

    @override
    async def close(self) -> None:
        await self._client.close()


def _own_post(item: Any, did: str) -> list[Outcome]:
    if text_at(item, "post.author.did") != did or item.get("reason"):  # such as a repost
        return []
    view = item["post"]
    rkey, cid = text_at(view, "uri").rpartition("/")[2], text_at(view, "cid")
    seen = min(Dates().seconds(view.get("indexedAt")), time.time())
    return [read_post(did, rkey, cid, view.get("record"), seen)]
