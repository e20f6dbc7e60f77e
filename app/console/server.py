"""Runs the console on the service's event loop."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager

import uvicorn
from typing_extensions import override

from samehand.connectors.sources.base import SourceSettings
from samehand.connectors.sources.directory import Directory
from samehand.console import projections, store, tokens
from samehand.console.api.access import admit_local_commands, sign_in_link
from samehand.console.api.posts import receiving
from samehand.console.context import AppContext
from samehand.console.local import LOCAL_TOKEN, folder_in, withdraw_local
from samehand.console.settings import ConsoleSettings
from samehand.console.web import HEADERS, create_app
from samehand.display import tell
from samehand.models.errors import UserError
from samehand.settings import Settings
from samehand.streams.backends.base import Backend
from samehand.streams.service.tasks import background
from samehand.streams.sqlite import Database

_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Server(uvicorn.Server):
    @override
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the service's to handle."""
        yield


@asynccontextmanager
async def serving(
    backend: Backend, settings: Settings, sources: Sequence[SourceSettings] = ()
) -> AsyncIterator[AppContext]:
    """Serve the console and the API until the block ends."""
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(settings.console))
        folder = folder_in(settings.folder)
        alerts = stack.enter_context(closing(Database(folder / "alerts.db", store.SCHEMA)))
        secrets = stack.enter_context(closing(Database(folder / "tokens.db", tokens.SCHEMA)))
        app = AppContext(backend, settings, Directory(sources), alerts, secrets)
        stack.push_async_callback(app.directory.close)
        app.local_url = _address(listener)
        app.url = settings.console.url.rstrip("/").lower() or app.local_url
        await stack.enter_async_context(receiving(app, sources))
        server = _Server(_configure(app))
        answering = asyncio.ensure_future(server.serve([listener]))
        failure = asyncio.wait_for(asyncio.shield(answering), None)  # `_stop` ends it gently
        await stack.enter_async_context(background(*projections.jobs(app), failure))
        stack.push_async_callback(_stop, server, answering)
        await admit_local_commands(app)
        stack.callback(withdraw_local, settings.folder)
        await _announce(app)
        yield app


def _listen(settings: ConsoleSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise UserError(
            f"The console cannot listen on {settings.host} port {settings.port}: "
            f"{error.strerror}. Choose another with --port."
        ) from error
    # asyncio does this only for sockets of its own. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = _EVERYWHERE.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _configure(app: AppContext) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(app),
        headers=list(HEADERS.items()),
        log_config=None,
        log_level="error",
        access_log=False,  # its lines would name accounts
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=3,
    )


async def _stop(server: uvicorn.Server, task: asyncio.Task[None]) -> None:
    server.should_exit = True
    await asyncio.wait([task])


async def _announce(app: AppContext) -> None:
    """Says how to sign in. A link is as good as the admin's token, so no log may get one."""
    if not sys.stderr.isatty() or any(token.signed_in for token in await app.tokens.all()):
        tell(f"The console is at {app.url} (`samehand token link` signs you in).")
    else:
        link = await sign_in_link(app, LOCAL_TOKEN)
        tell(f"Sign in to the console with this link, which works once, for an hour: {link}")
