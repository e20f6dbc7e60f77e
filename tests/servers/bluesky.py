"""Jetstream, v1 and v2, and the part of an AppView that answers for handles and history."""

import itertools
import json
import time

from aiohttp import WSMsgType, web

from tests.servers.loopback import LoopbackServer, iso

POSTS = "app.bsky.feed.post"
V2 = "network.bsky.jetstream.subscribeEvents"

_serial = itertools.count(1)


def commit(did, operation, rkey=None, record=None, collection=POSTS, seen=None):
    """An event in v1's spelling."""
    rev = f"3r{next(_serial):011}"
    change = {"rev": rev, "operation": operation, "collection": collection, "rkey": rkey or rev}
    if record is not None:
        change |= {"record": {"$type": collection, **record}, "cid": f"bafyrei{rev}"}
    return _event(did, "commit", change, seen)


def post(did, text, rkey=None, seen=None, operation="create", **record):
    record = {"text": text, "createdAt": iso(seen or time.time()), **record}
    return commit(did, operation, rkey, record, seen=seen)


def delete(event):
    return commit(event["did"], "delete", event["commit"]["rkey"])


def account(did, status):
    state = {"did": did, "seq": next(_serial), "time": iso(time.time()), "active": not status}
    return _event(did, "account", state | ({"status": status} if status else {}), None)


def resync(*posts):
    """What v2 sends when an account's chain of commits breaks: #sync, then all its posts again."""
    did, rev, now = posts[0]["did"], f"3r{next(_serial):011}", time.time()
    sync = _event(did, "sync", {"did": did, "rev": rev, "seq": 1, "time": iso(now)}, now)
    again = (_event(did, "commit", one["commit"] | {"rev": rev}, now) for one in posts)
    return [event | {"resync": True} for event in (sync, *again)]


def uri_of(event):
    return f"at://{event['did']}/{POSTS}/{event['commit']['rkey']}"


def as_v2(event, seq):
    kind = event["kind"]
    payload = {"$type": f"{V2}#{kind}", "seq": seq, "did": event["did"]}
    payload |= {"time": iso(event["time_us"] / 1e6), **event.get("commit", {kind: event[kind]})}
    return {"$type": "message", "payload": payload}


def _event(did, kind, body, seen):
    return {"did": did, "time_us": int((seen or time.time()) * 1e6), "kind": kind, kind: body}


def _error(name, message=""):
    return web.json_response({"error": name, "message": message}, status=400)


class Bluesky(LoopbackServer):
    def __init__(self, version=2, first_seq=1):
        super().__init__()
        self.version = version
        self.first_seq = first_seq
        self.events = []
        self.forgotten = 0  # how many of the first events are past replay
        self.sealed = 0  # how many of the first events are in sealed segments, on v2
        self.handles = {}  # by DID
        self.suspended = set()

    def table(self, **more):
        """A `[[sources]]` table that reaches no other host."""
        return {"type": "bluesky", "hosts": [self.url], "appview": self.url, **more}

    def publish(self, *events):
        def run():
            for event in events:
                self.events.append(event)
                for peer in self.peers:
                    peer.offer(len(self.events) - 1)

        self.call(run)

    def routes(self):
        return {
            "/subscribe": self._subscribe_v1,
            "/xrpc/com.atproto.identity.resolveHandle": self._resolve_handle,
            "/xrpc/app.bsky.actor.getProfile": self._profile,
            "/xrpc/app.bsky.actor.getProfiles": self._profiles,
            "/xrpc/app.bsky.feed.getAuthorFeed": self._author_feed,
        } | ({f"/xrpc/{V2}": self._subscribe_v2} if self.version == 2 else {})

    async def _subscribe_v1(self, request):
        collections = request.query.getall("wantedCollections", [])

        def spell(index):
            seq = {"cursor": self.first_seq + index} if self.version == 2 else {}
            return None if "resync" in self.events[index] else self.events[index] | seq

        return await self._stream(request, collections, [], spell)

    async def _subscribe_v2(self, request):
        query = request.query
        if any(name.startswith("wanted") for name in query):
            return _error("InvalidRequest", "v1's parameter")
        cursor, notices = int(query.get("cursor", 1e18)), []
        if self.forgotten and cursor < self.first_seq + self.forgotten:
            return _error("CursorTooOld")
        if self.forgotten and 1e15 <= cursor < self.events[self.forgotten - 1]["time_us"]:
            notice = {"$type": f"{V2}#info", "name": "OutdatedCursor"}
            notices.append({"$type": "message", "payload": notice})
        return await self._stream(
            request,
            query.getall("collections", []),
            query.getall("kinds", []),
            lambda index: as_v2(self.events[index], self.first_seq + index),
            notices,
        )

    async def _stream(self, request, collections, kinds, spell, notices=()):
        cursor = int(request.query.get("cursor", 1e18))
        largest = int(request.query.get("maxMessageSizeBytes", 1e18))

        def greet(peer):
            def offer(index):
                if (spelled := spell(index)) is None:
                    return
                event, frame = self.events[index], json.dumps(spelled).encode()
                collection = event.get("commit", {}).get("collection")
                wanted = not (collection and collections) or collection in collections
                if wanted and (not kinds or event["kind"] in kinds) and len(frame) <= largest:
                    peer.outbox.put_nowait((WSMsgType.TEXT, frame))

            peer.offer = offer
            for notice in notices:
                peer.outbox.put_nowait((WSMsgType.TEXT, json.dumps(notice).encode()))
            for index in range(self._first_from(cursor), len(self.events)):
                offer(index)

        return await self.accept(request, greet)

    def _first_from(self, cursor):
        """v2 starts a time that is past its sealed segments at the open one's first event."""
        is_early = self.version == 2 and 1e15 <= cursor <= time.time() * 1e6
        for index in range(self.forgotten, len(self.events)):
            place = self.events[index]["time_us"] if cursor >= 1e15 else self.first_seq + index
            if place >= cursor or (is_early and index >= self.sealed):
                return index
        return len(self.events)

    def _did(self, actor):
        return next((did for did, name in self.handles.items() if actor in (did, name)), None)

    def _identity(self, did):
        return {"did": did, "handle": self.handles[did]}

    async def _resolve_handle(self, request):
        did = self._did(request.query["handle"])
        return web.json_response({"did": did}) if did else _error("InvalidRequest")

    async def _profile(self, request):
        did = self._did(request.query["actor"])
        if did in self.suspended:
            return _error("AccountTakedown", "Account has been suspended")
        if did is None:
            return _error("InvalidRequest", "Profile not found")
        return web.json_response(self._identity(did))

    async def _profiles(self, request):
        actors = request.query.getall("actors")
        if len(actors) > 25:
            return _error("InvalidRequest", "too many actors")
        dids = [did for did in map(self._did, actors) if did and did not in self.suspended]
        return web.json_response({"profiles": [self._identity(did) for did in dids]})

    async def _author_feed(self, request):
        did, limit = self._did(request.query["actor"]), int(request.query.get("limit", 50))
        if did is None or did in self.suspended or limit > 100:
            return _error("InvalidRequest", "Profile not found")
        own = [e for e in self.events if e["did"] == did and "record" in e.get("commit", {})]
        start = int(request.query.get("cursor", 0))
        page = [self._feed_item(event) for event in own[::-1][start : start + limit]]
        return web.json_response({"feed": page} | ({"cursor": str(start + limit)} if page else {}))

    def _feed_item(self, event):
        reason = {}
        if event["commit"]["collection"] != POSTS:
            reason = {"reason": {"$type": "app.bsky.feed.defs#reasonRepost"}}
            event = post("did:plc:someoneelse", "words that were only reposted")
        view = {"uri": uri_of(event), "author": {"did": event["did"], "handle": "some.example"}}
        view |= {key: event["commit"][key] for key in ("cid", "record")}
        return {"post": view | {"indexedAt": iso(event["time_us"] / 1e6)}} | reason
