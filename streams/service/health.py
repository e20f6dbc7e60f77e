"""Serves /metrics, /healthz and /readyz, and says in them and the log whether posts can alert."""

import asyncio
import errno
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import get_args

import prometheus_client
import structlog
from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from samehand.models.errors import UserError
from samehand.models.schema.status import Problem, Reason, SourceReason, Status
from samehand.streams.service.problems import detection_given
from samehand.streams.service.status import REPORT_SECONDS
from samehand.streams.settings import MetricsSettings

DEFAULT_PORTS = range(9470, 9500)

_PROBLEM = prometheus_client.Gauge(
    "samehand_detection_problem",
    "2 if nothing can alert for this reason, 1 if less can, and otherwise 0.",
    ["reason"],
)

_log = structlog.get_logger()


class Health:
    """Tells whether one process can serve, and whether the service is detecting."""

    def __init__(self, why_not_ready: Callable[[], str]) -> None:
        self._why_not_ready = why_not_ready
        self._status: Callable[[], Status] | None = None
        self._whole = False

    async def watch(self, status: Callable[[], Status], *, whole: bool) -> None:
        """Keeps the log and the metric up to date, for ever.

        `whole` is false in a lone connector, which knows only its own sources.
        """
        self._status, self._whole = status, whole
        seen = logged = None
        while True:
            problems = self._problems()
            levels = {problem.reason: 1 + problem.blind for problem in reversed(problems)}
            for reason in get_args(Reason) if whole else ():
                _PROBLEM.labels(reason).set(levels.get(reason, 0))
            if logged != levels == seen:  # what lasts only a moment is not worth a line
                logged = levels
                self._log(problems)
            seen = levels
            await asyncio.sleep(REPORT_SECONDS)

    async def ready(self, request: web.Request) -> web.Response:
        """Answers /readyz.

        A blind service must stay reachable to be mended, so it gives 503 only to `?detecting`.
        """
        if reason := self._why_not_ready():
            return web.Response(text=f"{reason}\n", status=503)
        problems = self._problems()
        first = "ready" if self._whole and not problems else self._summary(problems)
        lines = [first, *(f"{problem.reason}: {problem.text}" for problem in problems)]
        failed = "detecting" in request.query and any(problem.blind for problem in problems)
        return web.Response(text="\n".join(lines) + "\n", status=503 if failed else 200)

    def _problems(self) -> list[Problem]:
        problems = self._status().problems if self._status else ()
        return [one for one in problems if self._whole or one.reason in get_args(SourceReason)]

    def _summary(self, problems: list[Problem]) -> str:
        if not self._whole:
            blind = any(problem.blind for problem in problems)
            return "not reading its sources" if blind else "reading its sources"
        return detection_given(problems)

    def _log(self, problems: list[Problem]) -> None:
        for problem in problems:
            _log.warning(self._summary(problems), reason=problem.reason, why=problem.text)
        if not problems:
            _log.info(self._summary(problems))


@asynccontextmanager
async def serving_health(
    settings: MetricsSettings, why_not_ready: Callable[[], str]
) -> AsyncIterator[Health]:
    """Serves the three pages. `why_not_ready` returns nothing once the process can serve."""

    async def alive(request: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    app, health = web.Application(), Health(why_not_ready)
    app.router.add_get("/metrics", make_aiohttp_handler())
    app.router.add_get("/healthz", alive)
    app.router.add_get("/readyz", health.ready)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await _listen(runner, settings)
        _log.info("serving metrics", host=settings.host, port=runner.addresses[0][1])
        yield health
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, settings: MetricsSettings) -> None:
    ports = DEFAULT_PORTS if settings.port is None else [settings.port]
    for port in ports:
        try:
            await web.TCPSite(runner, settings.host, port).start()
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE or port == ports[-1]:
                raise UserError(
                    f"cannot serve metrics on {settings.host}:{port}: {error.strerror};"
                    " set metrics.host or --metrics-port"
                ) from None
