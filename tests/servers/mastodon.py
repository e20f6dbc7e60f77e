"""A Mastodon server: its description, public timeline, accounts and streaming API."""

import html
import itertools
import json
import time

from aiohttp import web

from tests.servers.loopback import LoopbackServer, iso

TOKEN = "invented-token"

_ids = itertools.count(99_950)  # they soon gain a digit, which sorting as text gets wrong


def status(acct, text="", written=None, **more):
    """`acct` has no domain if the account is local."""
    user, _, domain = acct.partition("@")
    number, profile = str(next(_ids)), f"https://{domain or 'home.example'}/@{user}"
    return {
        "id": number,
        "uri": f"{profile}/statuses/{number}",
        "url": f"{profile}/{number}",
        "created_at": iso(written or time.time()),
        "edited_at": None,
        "in_reply_to_id": None,
        "visibility": "public",
        "in_reply_to_account_id": None,
        "reblog": None,
        "content": "<p>" + html.escape(text).replace("\n", "<br />") + "</p>",
        "account": {"id": acct.encode().hex(), "username": user, "acct": acct, "url": profile},
        **more,
    }


def edited(original, text):
    return original | {"content": f"<p>{html.escape(text)}</p>", "edited_at": iso(time.time())}


def frame(event, payload):
    payload = payload if isinstance(payload, str) else json.dumps(payload)
    return {"stream": ["public"], "event": event, "payload": payload}


def _feed_of(one):
    return "remote" if "@" in one["account"]["acct"] else "local"


def _order(number):
    return len(number), number


class Mastodon(LoopbackServer):
    def __init__(self, domain="home.example", version=4):
        super().__init__()
        self.domain = domain
        self.version = version
        self.streaming = self  # the server that it names as its streaming host
        self.streaming_url = None  # or any address to name in its place
        self.statuses = {}
        self.feeds_off = set()  # of "local" and "remote"
        self.may_view_feeds = False  # the token's role sees them even so
        self.ping_seconds = 30
        self.paging_limit, self.paging_seconds = 300, 900
        self._paged, self._paging_reset = 0, 0
        self.suspended = set()

    def table(self, **more):
        return {"type": "mastodon", "server": self.url, "token": TOKEN, **more}

    def publish(self, *statuses):
        for one in statuses:
            self.call(lambda one=one: self.statuses.update({one["id"]: one}))
            if self._is_listed(one):
                self.emit("status.update" if one["edited_at"] else "update", one)

    def delete(self, one):
        self.call(lambda: self.statuses.pop(one["id"], None))
        self.emit("delete", one["id"])

    def emit(self, event, payload):
        self.streaming.send(json.dumps(frame(event, payload)).encode())

    def routes(self):
        return {
            "/api/v1/instance": self._instance_v1,
            "/api/v1/streaming": self._stream,
            "/api/v1/timelines/public": self._timeline,
            "/api/v1/accounts/lookup": self._lookup,
            "/api/v1/accounts/{id}/statuses": self._history,
        } | ({"/api/v2/instance": self._instance_v2} if self.version >= 4 else {})

    def _is_listed(self, one):
        """The public timeline has no boosts, and no replies to other people."""
        is_open = self.may_view_feeds or _feed_of(one) not in self.feeds_off
        is_own_thread = one["in_reply_to_account_id"] in (None, one["account"]["id"])
        return is_open and is_own_thread and one["visibility"] == "public" and not one["reblog"]

    def _named_streaming(self):
        return self.streaming_url or f"ws://{self.streaming.host}"

    async def _instance_v1(self, request):
        urls = {"streaming_api": self._named_streaming()}
        return web.json_response({"uri": self.domain, "urls": urls})

    async def _instance_v2(self, request):
        feeds = {f: "disabled" if f in self.feeds_off else "public" for f in ("local", "remote")}
        configuration = {
            "urls": {"streaming": self._named_streaming(), "status": None},
            "timelines_access": {"live_feeds": feeds},
        }
        return web.json_response({"domain": self.domain, "configuration": configuration})

    async def _stream(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.json_response({"error": "Invalid access token"}, status=401)
        return await self.accept(request, lambda peer: None)

    async def _timeline(self, request):
        feeds = {"local", "remote"} & set(request.query) or {"local", "remote"}
        shown = [s for s in self.statuses.values() if self._is_listed(s) and _feed_of(s) in feeds]
        return self._page(shown, request.query)

    async def _lookup(self, request):
        acct = request.query["acct"].removesuffix(f"@{self.domain}").lower()
        for one in self.statuses.values():
            if one["account"]["acct"].lower() == acct:
                suspended = {"suspended": True} if acct in self.suspended else {}
                return web.json_response(one["account"] | suspended)
        return web.json_response({"error": "Record not found"}, status=404)

    async def _history(self, request):
        own = [s for s in self.statuses.values() if s["account"]["id"] == request.match_info["id"]]
        own = [one for one in own if one["account"]["acct"].lower() not in self.suspended]
        return self._page(own, request.query)

    def _page(self, statuses, query):
        """`min_id` gives the page just after that id. Every page is newest first."""
        headers = self._count_paging() if {"min_id", "max_id"} & set(query) else {}
        if headers and self._paged > self.paging_limit:
            return web.json_response({"error": "Too many requests"}, status=429, headers=headers)
        limit = min(int(query.get("limit", 20)), 40)
        statuses = sorted(statuses, key=lambda one: _order(one["id"]), reverse=True)
        if "max_id" in query:
            statuses = [one for one in statuses if _order(one["id"]) < _order(query["max_id"])]
        if "min_id" in query:
            statuses = [one for one in statuses if _order(one["id"]) > _order(query["min_id"])]
            return web.json_response(statuses[-limit:], headers=headers)
        return web.json_response(statuses[:limit], headers=headers)

    def _count_paging(self):
        if time.time() >= self._paging_reset:
            self._paged, self._paging_reset = 0, time.time() + self.paging_seconds
        self._paged += 1
        return {
            "X-RateLimit-Limit": str(self.paging_limit),
            "X-RateLimit-Remaining": str(max(self.paging_limit - self._paged, 0)),
            "X-RateLimit-Reset": iso(self._paging_reset),
        }
