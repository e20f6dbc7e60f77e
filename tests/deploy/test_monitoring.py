"""The real Prometheus scrapes the service under the demo feed, and tells the real Alertmanager."""

import json
import math
import re
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from prometheus_client import REGISTRY

from deploy.grafana import generate
from samehand.scanning import Scan
from samehand.showcase import chat
from tests.servers.monitoring import alertmanager, get, prometheus, wait_for
from tests.servers.service import Process, settings_file

DEPLOY = Path(__file__).parents[2] / "deploy"
KEPT_BACK = 1_000
ON_KAFKA_ONLY = "samehand_batches_total"
RULES = (DEPLOY / "prometheus" / "rules.yml").read_text()
VARIABLES = {"$__rate_interval": "1h", "$__range": "1h", "$deployment": "demo"}


def config(folder, port, alerts_url):
    """Compose's, on loopback, with the rules' minutes made seconds."""
    (folder / "rules.yml").write_text(re.sub(r"\b(\d+)m\b", r"\1s", RULES))
    table = yaml.safe_load((DEPLOY / "compose" / "prometheus.yml").read_text())
    table["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    alerts = [{"targets": [alerts_url.removeprefix("http://")]}]
    table["alerting"]["alertmanagers"][0]["static_configs"] = alerts
    (job,) = table["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [
        {"targets": [f"127.0.0.1:{port}"], "labels": {"__meta_dns_name": "demo."}}
    ]
    return yaml.safe_dump(table)


def values(url, expression):
    for variable, value in VARIABLES.items():
        expression = expression.replace(variable, value)
    found = get(f"{url}/api/v1/query", query=expression)["data"]["result"]
    return [number for one in found if not math.isnan(number := float(one["value"][1]))]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """The service on the demo's history, watchlist and feed."""
    folder, case = tmp_path_factory.mktemp("monitoring"), chat.build(0)
    case.write(folder)
    with Scan(lambda alert: None, folder=folder / "state") as scan:
        scan.teach(case.history)
        scan.watch(case.watchlist)
        scan.finish()
    feed = folder / "live.jsonl"
    feed.touch()
    lines = iter((folder / "feed.jsonl").read_bytes().splitlines(True))
    sink = f'[[sinks]]\ntype = "file"\npath = "{folder}/alerts.jsonl"'
    settings = settings_file(folder, {}, sink, state=str(folder / "state"), false_alert_rate=0.01)

    def play(posts, more=b""):
        with feed.open("ab") as file:
            file.write(b"".join(islice(lines, posts)) + more)

    with (
        Process(folder, "run", "--settings", settings, "--source", feed) as service,
        alertmanager(folder, (DEPLOY / "compose" / "alertmanager.yml").read_text()) as alerts,
    ):
        port = service.ready().events("serving metrics")[0]["port"]
        with prometheus(folder, config(folder, port, alerts)) as url:
            wait_for(lambda: values(url, "samehand_source_records_total"))
            play(100, b'{"broken\n')
            # The last posts are kept back, so that the feed can go on after it has stopped.
            play(len(case.feed) - 100 - KEPT_BACK)
            yield SimpleNamespace(url=url, alerts=alerts, feed=feed, play=play)


def test_every_panel_and_rule_has_data(watched):
    url = watched.url
    panels = [p for text in generate.dashboards().values() for p in json.loads(text)["panels"]]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    for name in ("alerts", "sink_delivered", "dead_letters"):
        wait_for(partial(values, url, f"sum(increase(samehand_{name}_total[1h])) > 0"))

    # A fallback would hide a wrong name, so it is taken off.
    bare = [query.removesuffix(" or on () vector(0)") for query in queries]
    names = set(re.findall(r"samehand_\w+", RULES + " ".join(queries)))
    for query in [*bare, *names]:
        if ON_KAFKA_ONLY not in query:
            wait_for(partial(values, url, query))
    import_module("samehand.streams.backends.kafka.sequencer")
    assert REGISTRY.get_sample_value(ON_KAFKA_ONLY, {"path": "recovery"}) is not None


def test_a_stopped_feed_raises_its_alert_until_it_goes_on(watched):
    def silent():
        firing = get(f"{watched.alerts}/api/v2/alerts", filter='alertname="SamehandFeedSilent"')
        return [one["labels"] for one in firing]

    (labels,) = wait_for(silent)
    assert (labels["source"], labels["deployment"]) == (f"file:{watched.feed}", "demo")
    wait_for(lambda: watched.play(1) or not silent())


def test_a_deleted_feed_raises_an_alert_that_gives_the_reason(watched):
    watched.feed.unlink()
    alerts = partial(get, f"{watched.alerts}/api/v2/alerts")
    wait_for(partial(alerts, filter='reason="source_disconnected"'))
    assert alerts(filter='alertname="SamehandNotDetecting"')
