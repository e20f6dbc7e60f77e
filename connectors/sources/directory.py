"""Resolves a handle or link to its account and history, and an account back to its handle."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from samehand.connectors.sources.accounts import AccountLookup, History, Profile
from samehand.connectors.sources.base import HostError, SourceSettings
from samehand.connectors.sources.bluesky_accounts import OWN_HANDLES, BlueskyLookup
from samehand.connectors.sources.client import Refused, printable
from samehand.connectors.sources.mastodon_accounts import ADDRESS, MastodonLookup
from samehand.connectors.sources.platform import label_post, prefixed
from samehand.connectors.sources.settings import BlueskySettings, MastodonSettings
from samehand.models.errors import UserError
from samehand.models.records import Post

MAX_PAGES = 50
MAX_HANDLES = 20_000
HANDLE_WAIT_SECONDS = 2.0
_HANDLE_KEPT_SECONDS = 6 * 3_600
_RETRY_SECONDS = 60
_HANDLES_AT_ONCE = 100
_FALLBACK = "Posts that the service has already seen are used."


class Directory:
    """Looks accounts up on the hosts of the given sources, and on Bluesky's if plainly its own."""

    def __init__(self, sources: Sequence[SourceSettings]) -> None:
        self._bluesky = [
            BlueskyLookup(source, only_plain=False)
            for source in sources
            if isinstance(source, BlueskySettings)
        ]
        mastodon = [MastodonLookup(s) for s in sources if isinstance(s, MastodonSettings)]
        self._platforms: list[AccountLookup] = [*self._bluesky, *mastodon]
        self._has_other_sources = len(self._platforms) < len(sources)
        if not self._bluesky:
            self._platforms.append(BlueskyLookup(BlueskySettings(), only_plain=True))
        self._handles: dict[str, tuple[str, float]] = {}  # with when to ask again
        self._asking = asyncio.Lock()

    async def resolve(self, name: str) -> Profile | None:
        """Return the named account, or None to use the name as typed. UserError if unknown."""
        name = name.strip()
        claims = self._claims(name)
        try:
            if profile := await self._find(claims):
                return profile
        except HostError as fault:
            accounts, plain = claims[0]
            if not accounts.is_account(plain):
                raise UserError(f"Cannot resolve {printable(name)}: {fault}.") from None
            notice = f"The account could not be checked: {fault}."
            return Profile(prefixed(plain, accounts.platform), notice=notice)
        return self._not_found(name, claims)

    async def history(
        self, profile: Profile, limit: int = 200, progress: Callable[[int], None] | None = None
    ) -> History:
        """Fetch the account's latest posts, oldest first. `progress` is told how many have come."""
        posts: dict[str, Post] = {}
        notice = f"No source can fetch this account's history. {_FALLBACK}"
        for accounts, account in self._claims(profile.account):
            notice = await _collect(accounts, account, posts, limit, progress)
            if posts:
                break
        kept = [replace(post, history=True, handle=profile.handle) for post in posts.values()]
        return History(sorted(kept[:limit], key=lambda post: post.time), notice)

    async def resolve_history(self, posts: Sequence[Post]) -> History:
        """Return the posts, with each handle or link replaced by its account's stable id."""
        claims = {name: self._claims(name) for name in {post.account: None for post in posts}}
        claims = {name: found for name, found in claims.items() if found}
        profiles: dict[str, Profile] = {}
        cause = "no such account"
        try:
            await self._resolve_all(claims, profiles)
        except HostError as fault:
            cause = str(fault)
        left = [printable(name) for name in claims if name not in profiles]
        shown = ", ".join(left[:5]) + (f" and {len(left) - 5} more" if len(left) > 5 else "")
        return History(
            [_renamed(post, profiles.get(post.account)) for post in posts],
            f"Kept as spelled, since they could not be resolved ({cause}): {shown}."
            if left
            else "",
        )

    async def handles(self, accounts: Iterable[str]) -> dict[str, str]:
        """Return the handles of those DIDs that are known or can be looked up quickly."""
        wanted = list(dict.fromkeys(accounts))
        with suppress(TimeoutError):
            async with asyncio.timeout(HANDLE_WAIT_SECONDS), self._asking:
                for platform in self._bluesky:
                    await self._refresh_handles(platform, wanted)
        known = {account: self._handles.get(account, ("", 0.0))[0] for account in wanted}
        return {account: handle for account, handle in known.items() if handle}

    async def close(self) -> None:
        """Close every connection."""
        for accounts in self._platforms:
            await accounts.close()

    def _claims(self, text: str) -> list[tuple[AccountLookup, str]]:
        """Each platform that the text may name an account of, with that name."""
        names = ((p, p.name_in(_unlabelled(text, p))) for p in self._platforms)
        return [(accounts, name) for accounts, name in names if name]

    async def _find(self, claims: Sequence[tuple[AccountLookup, str]]) -> Profile | None:
        for accounts, name in claims:
            if profile := await accounts.find(name):
                return self._adopt(profile, accounts)
        return None

    def _not_found(self, name: str, claims: Sequence[tuple[AccountLookup, str]]) -> Profile | None:
        if not claims:
            is_address = name.startswith("@") and ADDRESS.fullmatch(name)
            notice = "No Mastodon source is set up, so the account was not checked."
            return Profile(name[1:], notice=notice) if is_address else None
        accounts, plain = claims[0]
        if accounts.is_account(plain):
            # A server forgets a banned account, whose posts the service may still hold.
            notice = "The server does not know this account: check its spelling and letter case."
            return Profile(prefixed(plain, accounts.platform), notice=notice)
        if self._has_other_sources and name.lower() == plain and not plain.endswith(OWN_HANDLES):
            return None  # such as john.smith in a file of posts
        raise UserError(
            f"Bluesky knows no handle {plain}. If the account is gone, give its DID instead."
        )

    async def _resolve_all(
        self, claims: dict[str, list[tuple[AccountLookup, str]]], profiles: dict[str, Profile]
    ) -> None:
        for accounts in self._platforms:
            names = {text: found[0][1] for text, found in claims.items() if found[0][0] is accounts}
            for text, name in list(names.items()):
                if accounts.is_account(name) and text in (name, prefixed(name, accounts.platform)):
                    profiles[text] = Profile(prefixed(names.pop(text), accounts.platform))
            together = await accounts.find_many(list(dict.fromkeys(names.values())))
            for text, name in names.items():
                if name in together:
                    profiles[text] = self._adopt(together[name], accounts)
                elif profile := await self._find(claims[text]):
                    profiles[text] = profile

    async def _refresh_handles(self, platform: AccountLookup, accounts: Sequence[str]) -> None:
        now = time.monotonic()
        stale = [
            account
            for account in accounts
            if platform.is_account(_unlabelled(account, platform))
            and self._handles.get(account, ("", now))[1] <= now
        ]
        for start in range(0, len(stale), _HANDLES_AT_ONCE):
            dids = {_unlabelled(a, platform): a for a in stale[start : start + _HANDLES_AT_ONCE]}
            for account in dids.values():  # so that a host that is down is not asked on each page
                self._keep(account, "", _RETRY_SECONDS)
            with suppress(HostError):
                found = await platform.find_many(list(dids))
                for did, account in dids.items():
                    handle = found[did].handle if did in found else ""
                    self._keep(account, handle, _HANDLE_KEPT_SECONDS)

    def _adopt(self, profile: Profile, accounts: AccountLookup) -> Profile:
        account = prefixed(profile.account, accounts.platform)
        if profile.handle:
            self._keep(account, profile.handle, _HANDLE_KEPT_SECONDS)
        return replace(profile, account=account)

    def _keep(self, account: str, handle: str, seconds: float) -> None:
        """With no handle, the last one stands: a suspended account no longer has any."""
        last, _ = self._handles.pop(account, ("", 0.0))
        self._handles[account] = (handle or last, time.monotonic() + seconds)
        if len(self._handles) > MAX_HANDLES:
            del self._handles[next(iter(self._handles))]


async def _collect(
    accounts: AccountLookup,
    account: str,
    posts: dict[str, Post],
    limit: int,
    progress: Callable[[int], None] | None,
) -> str:
    """Adds to `posts`, and says why there are no more if the user should know."""
    pages = accounts.pages(account)
    try:
        for _ in range(MAX_PAGES):
            if len(posts) >= limit or (page := await anext(pages, None)) is None:
                break
            posts.update({post.id: label_post(post, accounts.platform) for post in page})
            if progress:
                progress(min(len(posts), limit))
    except HostError as fault:
        if posts:
            return f"The history stops after {len(posts)} posts: {fault}."
        gone = isinstance(fault, Refused) and fault.status in (400, 404, 410)
        return f"The history {'is gone' if gone else 'could not be fetched'}: {fault}. {_FALLBACK}"
    return "" if posts else f"The history is gone, or has no public posts. {_FALLBACK}"


def _unlabelled(name: str, accounts: AccountLookup) -> str:
    return name.removeprefix(f"{accounts.platform}:") if accounts.platform else name


def _renamed(post: Post, profile: Profile | None) -> Post:
    if profile is None:
        return post
    return replace(post, account=profile.account, handle=profile.handle or post.handle)
