"""Drives any release of samehand from outside: by its commands, settings and API."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx

from tests.servers.kafka import free_ports
from tests.servers.service import DEADLINE_SECONDS, until

THIS_CHECKOUT = (sys.executable, "-m", "samehand")
_CENTURY = 36_500  # days, so that nothing in a fixture passes retention or expires


class Samehand:
    """One release's command, run in a folder."""

    def __init__(self, folder, command=THIS_CHECKOUT):
        self.folder = folder
        self._command = command
        self._settings = folder / "settings.toml"
        self._environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}

    def configure(self, state, receiver=None, **kafka):
        (self.port,) = free_ports(1)
        self._environment["SAMEHAND_SETTINGS"] = str(self._settings)
        lines = [
            f'state = "{state}"',
            f"retention_days = {_CENTURY}",
            f"entry_days = {_CENTURY}",
            "false_alerts_per_day = 1e9",  # the cap depends on the clock
            f"console.port = {self.port}",
            "metrics.port = 0",
            *(f"kafka.{key} = {json.dumps(value)}" for key, value in kafka.items()),
        ]
        if receiver:
            lines += ["[[sinks]]", 'type = "webhook"', 'name = "cases"']
            lines += [f'url = "{receiver.url}"', 'secret = "an invented signing key"']
        self._settings.write_text("\n".join(lines))

    def __call__(self, *arguments):
        done = subprocess.run(
            [*self._command, *arguments],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )
        assert done.returncode == 0, done.stderr
        return done

    @contextmanager
    def serving(self, source):
        """Runs the whole service on a followed file, and stops it as an operator would."""
        log = self.folder / "run.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*self._command, "run", "--source", source],
                cwd=self.folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            until(lambda: process.poll() is not None or '"started"' in log.read_text())
            assert process.poll() is None, log.read_text()
            yield
            process.terminate()
            assert process.wait(DEADLINE_SECONDS) == 0, log.read_text()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            process.wait()


class Api:
    """The console's API, as one token's holder."""

    def __init__(self, samehand, secret):
        self._url = f"http://127.0.0.1:{samehand.port}/api"
        self._headers = {"Authorization": f"Bearer {secret}"}

    def __call__(self, method, path, **body):
        answer = httpx.request(
            method,
            self._url + path,
            json=body or None,
            headers=self._headers,
            timeout=DEADLINE_SECONDS,
            trust_env=False,
            verify=False,  # plain HTTP: this only spares loading certificates at each call
        )
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def alerts(self):
        """By account."""
        listed = self("GET", "/alerts?state=any&limit=1000")["alerts"]
        return {alert["account"]: alert for alert in listed}

    def authors(self):
        return {author["name"]: author for author in self("GET", "/watchlist")["authors"]}

    def await_ready(self, *names):
        def is_ready():
            authors = self.authors()
            return all(authors[name]["readiness"] == "ready" for name in names)

        until(is_ready, f"a model of {names}")

    def await_alerts(self, *accounts):
        until(lambda: self.alerts().keys() >= set(accounts), f"alerts on {accounts}")
        return self.alerts()

    def queued(self):
        (sink,) = self("GET", "/sinks")
        return sink["queued"]


def append(path, *files):
    """Adds the files' posts to a followed file."""
    with path.open("ab") as followed:
        followed.write(b"".join(file.read_bytes() for file in files))
