"""The deployment files pass their own tools' checks, and samehand accepts all that they give it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import get_args
from unittest import mock

import click
import pytest
import yaml
from kafka.admin import ConfigResource, KafkaAdminClient
from structlog.testing import capture_logs

from deploy.grafana import generate
from samehand.cli import main
from samehand.models.schema.status import Reason
from samehand.settings import load
from tests.programs import need

TOP = Path(__file__).parents[2]
DEPLOY = TOP / "deploy"
CHART = DEPLOY / "helm" / "samehand"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
IMAGE_ENVIRONMENT = dict(re.findall(r"(SAMEHAND_\w+)=(\S+)", DOCKERFILE))
RULES = yaml.safe_load((DEPLOY / "prometheus" / "rules.yml").read_text())


def run(*command, status=0, **environment):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def accepted(arguments, environment, file=None):
    """The settings that a process would run with. The command is parsed, and not started."""
    top = click.Context(main)
    with mock.patch.dict(os.environ, environment), capture_logs() as warnings:
        main.get_command(top, arguments[0]).make_context(arguments[0], arguments[1:], top)
        settings = load(file)
        settings.configured_sources()
    assert not warnings
    return settings


@pytest.fixture(scope="module")
def compose():
    command = [need("docker-compose"), "-f", DEPLOY / "compose.yaml", "--env-file", os.devnull]
    command += ["--profile", "demo", "config", "--format", "json"]
    assert "choose a password" in run(*command, status=1, GRAFANA_PASSWORD="")
    return json.loads(run(*command, GRAFANA_PASSWORD="invented"))


def test_compose_publishes_on_loopback_and_mounts_what_exists(compose):
    services = compose["services"].values()
    assert {port["host_ip"] for one in services for port in one.get("ports", ())} == {"127.0.0.1"}
    assert "ports" not in compose["services"]["kafka"]
    binds = [v["source"] for one in services for v in one.get("volumes", ()) if v["type"] == "bind"]
    assert binds
    assert all(Path(source).exists() for source in binds)
    assert not any("." in one.get("image", "").split("/")[0] for one in services)


@pytest.mark.parametrize("name", ["connect", "worker", "console", "demo"])
def test_samehand_accepts_each_compose_service(compose, name):
    service = compose["services"][name]
    environment = IMAGE_ENVIRONMENT | service["environment"]
    mounted = {
        c["target"]: compose["configs"][c["source"]]["file"] for c in service.get("configs", ())
    }
    file = Path(mounted[environment["SAMEHAND_SETTINGS"]]) if mounted else None
    settings = accepted(service["command"], environment, file)
    assert settings.kafka.broker == ("" if name == "demo" else "kafka:9092")
    assert all(port["target"] == settings.console.port for port in service.get("ports", ()))
    scrape = yaml.safe_load((DEPLOY / "compose" / "prometheus.yml").read_text())["scrape_configs"]
    (found,) = scrape[0]["dns_sd_configs"]
    assert f"{name}." in found["names"]
    assert (settings.metrics.host, settings.metrics.port) == ("0.0.0.0", found["port"])


def test_kafka_knows_each_of_its_compose_settings(compose, broker):
    """Kafka ignores a setting that it does not know."""
    given = [name for name in compose["services"]["kafka"]["environment"] if name != "CLUSTER_ID"]
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        known = admin.describe_configs([ConfigResource("broker", "1")], config_filter="all")
    assert given
    assert set(given) <= {f"KAFKA_{key}".upper().replace(".", "_") for key in known["broker"]["1"]}


def test_prometheus_and_alertmanager_accept_their_settings():
    run(need("promtool"), "check", "config", "--syntax-only", DEPLOY / "compose" / "prometheus.yml")
    run(need("amtool"), "check-config", DEPLOY / "compose" / "alertmanager.yml")


def test_every_rule_is_tested_both_ways_and_has_a_runbook_entry():
    tests = DEPLOY / "prometheus" / "rules_test.yml"
    run(need("promtool"), "test", "rules", tests)
    cases = [
        c for test in yaml.safe_load(tests.read_text())["tests"] for c in test["alert_rule_test"]
    ]
    runbook = (TOP / "docs" / "runbook.md").read_text()
    for rule in RULES["groups"][0]["rules"]:
        name = rule["alert"]
        assert {bool(c["exp_alerts"]) for c in cases if c["alertname"] == name} == {True, False}
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
        assert f"\n## {name}\n" in runbook
    monitoring = (TOP / "docs" / "monitoring.md").read_text()
    assert all(
        f"`{reason}`" in runbook and f"`{reason}`" in monitoring for reason in get_args(Reason)
    )


def test_the_dashboards_are_as_generated():
    files = {path.name: path.read_text() for path in generate.FOLDER.iterdir()}
    assert files == generate.dashboards(), "run `make dashboards`"


@pytest.mark.parametrize(
    ("values", "parts"),
    [
        (["-f", DEPLOY / "helm" / "example-values.yaml"], {"connect", "worker", "console"}),
        (["--set", "image.repository=a/b,settings.kafka.broker=k:9092"], {"worker", "console"}),
    ],
)
def test_samehand_accepts_each_pod_of_the_chart(tmp_path, values, parts):
    run(need("helm"), "lint", "--strict", CHART, *values)
    objects = list(yaml.safe_load_all(run(need("helm"), "template", "samehand", CHART, *values)))
    spec_of = {one["kind"]: one.get("spec") for one in objects}
    (data,) = [one["data"] for one in objects if one["metadata"]["name"] == "samehand-settings"]
    pods = [one["spec"] for one in objects if one["kind"] in ("Deployment", "StatefulSet")]
    secrets = {"KAFKA_PASSWORD": "invented", "SLACK_WEBHOOK_URL": "https://hooks.example/x"}
    for owner in pods:
        pod = owner["template"]["spec"]
        (container,) = pod["containers"]
        given = {one["name"]: one["value"] for one in container["env"] if "value" in one}
        path = Path(given["SAMEHAND_SETTINGS"])
        (tmp_path / path.name).write_text(data[path.name])
        environment = IMAGE_ENVIRONMENT | given | secrets
        settings = accepted(container["args"], environment, tmp_path / path.name)
        ports = {"metrics": settings.metrics.port, "http": settings.console.port}
        assert all(ports[one["name"]] == one["containerPort"] for one in container["ports"])
        mounts = {one["mountPath"]: one["name"] for one in container["volumeMounts"]}
        assert {settings.state, str(path.parent), "/tmp"} <= mounts.keys()
        claims = [claim["metadata"] for claim in owner.get("volumeClaimTemplates", ())]
        assert sorted(mounts.values()) == sorted(one["name"] for one in pod["volumes"] + claims)
    assert {owner["template"]["spec"]["containers"][0]["args"][0] for owner in pods} == parts
    if "connect" in parts:
        assert spec_of["PrometheusRule"] == RULES
        shown = [one["data"] for one in objects if "grafana_dashboard" in one["metadata"]["labels"]]
        assert shown == [{f"samehand-{name}": text for name, text in generate.dashboards().items()}]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("settings.kafka.broker=", "set settings.kafka.broker"),
        ("workers.replicas=4", "workers"),
        ("console.replicas=2", "replicas"),
        ("settings.kafka.password=plain", "`password` would be readable"),
        ("settings.sinks[0].type=slack,settings.sinks[0].url=plain", "`url` would be readable"),
    ],
)
def test_the_chart_refuses_no_broker_mistyped_keys_and_plain_secrets(value, cause):
    values = ["-f", DEPLOY / "helm" / "example-values.yaml", "--set", value]
    assert cause in run(need("helm"), "template", CHART, *values, status=1)


def test_on_standby_the_chart_starts_nothing_that_would_make_the_topics():
    values = ["-f", DEPLOY / "helm" / "example-values.yaml", "--set", "standby=true"]
    objects = yaml.safe_load_all(run(need("helm"), "template", CHART, *values))
    (owner,) = [one for one in objects if one.get("spec", {}).get("replicas")]
    (container,) = owner["spec"]["template"]["spec"]["containers"]
    assert container["name"] == "console"
    assert "sleep infinity" in container["command"][-1]
    assert not container.keys() & {"args", "startupProbe", "livenessProbe", "readinessProbe"}


def test_systemd_and_samehand_accept_the_unit(tmp_path):
    unit = (DEPLOY / "systemd" / "samehand.service").read_text()
    program, *arguments = shlex.split(re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1])
    accepted(arguments, {})
    (tmp_path / "samehand.service").write_text(unit.replace(program, sys.executable))
    command = [need("systemd-analyze"), "verify", tmp_path / "samehand.service"]
    assert (
        "samehand.service"
        not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    )


def test_the_image_passes_its_arguments_to_samehand_with_the_kernels_in_place(tmp_path):
    entry, default = (
        json.loads(re.search(rf"^{w} (.*)", DOCKERFILE, re.M)[1]) for w in ("ENTRYPOINT", "CMD")
    )
    accepted(default, IMAGE_ENVIRONMENT)
    (tmp_path / "built" / "kernels").mkdir(parents=True)
    entry[2] = entry[2].replace("/tmp", str(tmp_path)).replace("/opt/samehand", f"{tmp_path}/built")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert "Usage: samehand worker" in run(*entry, "worker", "--help", PATH=path)
    assert (tmp_path / "kernels").is_dir()


def test_the_images_build_reaches_every_kernel_of_the_service(tmp_path):
    for name in re.findall(r"^!(\w+/.*)", (TOP / ".dockerignore").read_text(), re.MULTILINE):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(TOP / name, tmp_path / name)
    script = """
import sys
from numba.core.dispatcher import Dispatcher
from deploy import compile_kernels
import samehand.console.server, samehand.streams.backends.kafka.rebalance
compile_kernels.main()
for name, module in list(sys.modules.items()):
    for one in vars(module).values() if name.startswith("samehand") else ():
        if isinstance(one, Dispatcher) and one.targetoptions.get("nogil"):
            print(one.__name__, len(one.signatures))
"""
    lines = run(sys.executable, "-P", "-c", script, PYTHONPATH=str(tmp_path)).splitlines()
    assert lines
    assert [line for line in lines if line.endswith(" 0")] == []
