"""The real embedded service with its console, in this process and on a loopback port."""

from contextlib import aclosing, closing, contextmanager

import httpx
import msgspec
from click.testing import CliRunner

from samehand.cli import main
from samehand.connectors.sources.registry import read_secret
from samehand.console.local import read_local
from samehand.console.server import serving
from samehand.delivery import delivering
from samehand.models.schema.alerts import Habit, Quote, Span, Step, alert_id
from samehand.settings import Settings
from tests import messages
from tests.disk import on_disk
from tests.messages import NOW
from tests.servers import service
from tests.servers.service import until


def alert(account="heron-2", watched="heron", score=4.2, text=None, **changes):
    fields = {
        "id": alert_id(changes.get("kind", "style"), account, watched),
        "score": score,
        "false_alert_rate": score and 3 * 10**-score,
        "likelihood_ratio": score and 850.0,
        "strength": score and "strong",
        "naive_bayes": score and 3.1,
        "linear": score and 5.4,
        "habits": (Habit("two commas", 0.8, 0.6, 0.7, 0.01),),
        "posts": (Quote("p1", account, NOW, text or "well,, that settles it", spans=_COMMAS),),
        "watched_posts": (Quote("w1", watched, NOW, "well,, as I said", spans=_COMMAS),),
        "growth": (Step(1, 0.5), Step(12, score)) if score else (),
    }
    return messages.alert(account, watched, **fields | changes)


_COMMAS = (Span(4, 6, 0),)


class Console:
    def __init__(self, client, app):
        self.service = client
        self.app = app
        self.folder = app.settings.folder
        local = read_local(self.folder)
        self.url, self.secret = local.url, local.token
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=120)

    def request(self, method, path, secret=None, **request):
        headers = {"Authorization": f"Bearer {secret or self.secret}"}
        return self.http.request(method, path, headers=headers, **request)

    def api(self, method, path, **request):
        answer = self.request(method, f"/api{path}", **request)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def token(self, name, role):
        return self.api("POST", "/tokens", json={"name": name, "role": role})["secret"]

    def watch(self, *accounts, **terms):
        author = {"accounts": accounts, "reason": "a test"} | terms
        return self.api("POST", "/watchlist", json=author)

    def authors(self):
        return {one["name"]: one for one in self.api("GET", "/watchlist")["authors"]}

    def alerts(self, **search):
        return self.api("GET", "/alerts", params=search)["alerts"]

    def audit(self, **search):
        return self.api("GET", "/audit", params=search)["events"]

    def publish(self, *notices):
        """Returns once the console has taken them in."""
        self.service.publish(*notices)
        end = self.service.call(self._end_of_notices)
        until(lambda: self.service.call(self.app.store.position) >= end, "the notices")

    async def _end_of_notices(self):
        async with aclosing(self.service.backend.notices(0)) as pages:
            return await anext(page.position async for page in pages if page.caught_up)

    def run(self, *arguments, **options):
        return samehand(*arguments, "--state", self.folder, **options)

    def on_disk(self):
        return on_disk(self.folder / "console")


def samehand(*arguments, code=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


@contextmanager
def running(folder, url="", **settings):
    table = {"state": str(folder), "console": {"port": 0, "url": url}} | settings
    settings = msgspec.convert(table, Settings, dec_hook=read_secret)
    with service.client(settings) as client:
        front = serving(client.backend, settings, settings.configured_sources())
        enter = client.call.__self__.wrap_async_context_manager
        with enter(front) as app, enter(delivering(client.backend, settings, app)):
            console = Console(client, app)
            with closing(console.http):
                yield console
