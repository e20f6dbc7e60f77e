"""A server on loopback in its own thread, so that any test or subprocess can be its client."""

import asyncio
import math
import threading
import time
from collections import deque
from datetime import UTC, datetime

from aiohttp import WSMsgType, web


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Peer:
    """One client's WebSocket. It is sent what it is given, in order."""

    def __init__(self, request, socket, ping_seconds, cut_after):
        self._ping_seconds = ping_seconds
        self._frames_left = cut_after
        self.outbox = asyncio.Queue()
        self.state = "well"  # or "mute": answers pings alone; or "dead": answers nothing
        self.pongs = 0
        self._request = request
        self._socket = socket

    def cut(self):
        if self._request.transport:
            self._request.transport.abort()

    async def serve(self):
        jobs = asyncio.gather(self._send(), self._ping(), return_exceptions=True)
        try:
            async for message in self._socket:
                self.pongs += message.type is WSMsgType.PONG
                if message.type is WSMsgType.PING and self.state != "dead":
                    await self._socket.pong(message.data)
        finally:
            jobs.cancel()
            await asyncio.gather(jobs, return_exceptions=True)

    async def _ping(self):
        """Drops a client that has not answered one ping by the time of the next."""
        await asyncio.sleep(self._ping_seconds or 0)
        while self._ping_seconds:
            pongs = self.pongs
            if self.state != "dead":
                await self._socket.ping()
            await asyncio.sleep(self._ping_seconds)
            if self.pongs == pongs and self.state != "dead":
                self.cut()

    async def _send(self):
        while self._frames_left > 0:
            self._frames_left -= 1
            kind, data = await self.outbox.get()
            if self.state == "well":
                await self._socket.send_frame(data, kind)
        self._request.transport.close()


class LoopbackServer:
    """A context manager. Subclasses give `routes`."""

    def __init__(self):
        self.requests = []
        self.peers = []
        self.connections = 0
        self.new_peers_are = "well"
        self.ping_seconds = None
        self.cut_after = math.inf  # frames on each connection
        self._refusals = deque()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *exception):
        self.cut()
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def refuse(self, path, status, body=None, headers=None, times=1, after=0):
        """Gives this answer to requests whose path has `path`, once `after` have been served."""
        self._refusals.extend([(path, None)] * after + [(path, (status, body, headers))] * times)

    def asked(self, path):
        return [request for request in self.requests if path in request.path]

    def cut(self):
        """Drops every connection, with no closing handshake."""
        self.call(lambda: [peer.cut() for peer in self.peers])

    def stall(self, state):
        self.call(lambda: [setattr(peer, "state", state) for peer in self.peers])

    def send(self, data, kind=WSMsgType.TEXT):
        self.call(lambda: [peer.outbox.put_nowait((kind, data)) for peer in self.peers])

    def wait_for_client(self, seconds=60):
        deadline = time.monotonic() + seconds
        while not self.peers:
            assert time.monotonic() < deadline, "no client connected"
            time.sleep(0.01)

    def call(self, function):
        """Runs it in the server's thread."""

        async def run():
            return function()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    async def accept(self, request, greet):
        socket = web.WebSocketResponse(autoping=False)
        peer = Peer(request, socket, self.ping_seconds, self.cut_after)
        peer.state = self.new_peers_are
        # Listed before the handshake, so that it misses nothing sent once the client is in.
        greet(peer)
        self.connections += 1
        self.peers.append(peer)
        try:
            await socket.prepare(request)
            await peer.serve()
        except ConnectionError:
            pass
        finally:
            self.peers.remove(peer)
        return socket

    async def _start(self):
        app = web.Application(middlewares=[self._intercept])
        app.add_routes(web.get(path, handler) for path, handler in self.routes().items())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.host = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"http://{self.host}"

    @web.middleware
    async def _intercept(self, request, handler):
        self.requests.append(request)
        refusal = next((r for r in self._refusals if r[0] in request.path), None)
        if refusal:
            self._refusals.remove(refusal)
        if refusal and refusal[1]:
            status, body, headers = refusal[1]
            return web.json_response(body, status=status, headers=headers)
        return await handler(request)
