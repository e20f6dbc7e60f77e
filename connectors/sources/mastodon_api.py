"""The REST API of the configured Mastodon server."""

from typing import Any
from urllib.parse import quote

from yarl import URL

from samehand.connectors.formats.fields import value_at
from samehand.connectors.formats.mastodon import MastodonAccount, Server
from samehand.connectors.sources.addresses import address, is_private
from samehand.connectors.sources.base import HostError, Secret
from samehand.connectors.sources.client import HttpClient, Refused

PAGE = 40
_TIMELINE = "api/v1/timelines/public"
_PAGING_RESERVE = 0.1  # of a user's 300 paged requests, for fetching a watched author's history

Statuses = list[Any]  # newest first, each left unparsed so that one fault costs no other


class MastodonApi:
    """Asks one server. What `describe` finds is kept in `server`, `streaming` and `feeds_off`."""

    def __init__(self, url: URL, token: Secret, timeout: float) -> None:
        self.timeout = timeout
        self.client = HttpClient(timeout, token)
        # Paged requests have a limit of their own, which must hold up no other request.
        self.pager = HttpClient(timeout, token, _PAGING_RESERVE)
        self.server = Server(url.host_port_subcomponent or "")
        self.streaming = self._url = url
        self.feeds_off: set[str] = set()  # of "local" and "remote": closed to ordinary users

    async def describe(self) -> None:
        """Ask the server for its domain, its streaming address and which feeds are off."""
        try:
            about = await self.client.get(self._url / "api/v2/instance", {}, dict[str, Any])
        except Refused as refusal:
            if refusal.status != 404:
                raise
            about = await self.client.get(self._url / "api/v1/instance", {}, dict[str, Any])
        if not isinstance(domain := about.get("domain") or about.get("uri"), str):
            raise HostError(f"{self.server.host} does not describe itself as Mastodon does")
        self.server = Server(self.server.host, domain.rpartition("://")[2].strip("/"))
        named = value_at(about, "configuration", "urls", "streaming")
        named = named or value_at(about, "urls", "streaming_api")
        self.streaming = self._streaming_host(named) / "api/v1/streaming"
        feeds = value_at(about, "configuration", "timelines_access", "live_feeds")
        self.feeds_off = {one for one in ("local", "remote") if value_at(feeds, one) == "disabled"}

    async def newest(self, feed: str) -> Statuses:
        """Return the newest page of the "local" or "remote" feed or, for "", of both."""
        return await self.client.get(self._url / _TIMELINE, _timeline_query(feed), Statuses)

    async def page_after(self, feed: str, after: str | None) -> Statuses:
        """Return the page just after an id or, with none, the newest. It is asked for once."""
        query = _timeline_query(feed) | ({"min_id": after} if after else {})
        return await self.pager.get(self._url / _TIMELINE, query, Statuses, retries=0)

    async def account(self, name: str) -> MastodonAccount:
        """Look up user@domain."""
        if not self.server.domain:
            await self.describe()
        user, _, domain = name.partition("@")
        query = {"acct": user if domain in (self.server.host, self.server.domain) else name}
        return await self.client.get(self._url / "api/v1/accounts/lookup", query, MastodonAccount)

    async def statuses(self, account: MastodonAccount, before: str | None) -> Statuses:
        """Return the page of an account's statuses just before an id or, with none, the newest."""
        query = {"limit": str(PAGE), "exclude_reblogs": "true"}
        query |= {"max_id": before} if before else {}
        path = f"api/v1/accounts/{quote(str(account.id), safe='')}/statuses"
        return await self.client.get(self._url.joinpath(path, encoded=True), query, Statuses)

    async def close(self) -> None:
        """Close every connection."""
        await self.client.close()
        await self.pager.close()

    def _streaming_host(self, named: object) -> URL:
        host = self.server.host
        try:
            url = address(str(named)).origin() if named else self._url
        except ValueError as error:
            raise HostError(f"{host} names a bad streaming host: {error}") from None
        if url.scheme != "https" and (self._url.scheme == "https" or not is_private(url)):
            fault = f"{host} streams from {url.authority} without TLS, so the token is not sent"
            raise HostError(fault)
        return url


def _timeline_query(feed: str) -> dict[str, str]:
    return {"limit": str(PAGE)} | ({feed: "true"} if feed else {})


def ids_of(page: Statuses) -> list[str]:
    """Return the ids in a page, oldest first."""
    ids = (str(status["id"]) for status in page if isinstance(status, dict) and "id" in status)
    return sorted(ids, key=id_order)


def id_order(status_id: str) -> tuple[int, str]:
    """Return a key that sorts ids, which are opaque text, by time."""
    return len(status_id), status_id
