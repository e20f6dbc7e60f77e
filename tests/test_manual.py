"""The manual's links resolve, and its guides work as they are written, on the demo's files."""

import doctest
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest

from samehand.showcase import chat
from tests.programs import need
from tests.servers.service import Process, until

TOP = Path(__file__).parents[1]
DOCS = TOP / "docs"
PAGES = [TOP / "README.md", TOP / "CHANGELOG.md", *DOCS.glob("*.md")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guides")
    chat.build(0).write(folder / "chat")
    return folder


def blocks(guide):
    return re.findall(r"^```sh\n(.*?)^```", (DOCS / f"guide-{guide}.md").read_text(), re.M | re.S)


def shell(folder, script):
    command = f'samehand() {{ {shlex.quote(sys.executable)} -m samehand "$@"; }}\n{script}'
    environment = os.environ | {"no_proxy": "127.0.0.1"}
    done = subprocess.run(
        ["bash", "-ec", command], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def started(folder, block):
    """Runs a block whose last line starts the service."""
    *before, last = block.splitlines()
    shell(folder, "\n".join(before))
    return Process(folder, *shlex.split(last)[1:], cwd=folder)


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page.resolve(), anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", one.lower()).replace(" ", "-") for one in headings}


def test_every_link_resolves_and_the_readme_lists_every_page():
    broken = [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken
    listed = {target for target, _ in links(TOP / "README.md")}
    assert {page.resolve() for page in DOCS.glob("*.md")} <= listed


def test_the_banned_user_stands_out(folder):
    read, rank, _ = blocks("banned-user")  # the second opinions are slow, and have their own tests
    shell(folder, read)
    best = json.loads(shell(folder, rank).splitlines()[0])
    assert (best["account"], best["stands_out"]) == ("account-420", True)


def test_a_crew_is_found(folder):
    crews = [json.loads(line) for line in shell(folder, blocks("crews")[0]).splitlines()]
    assert ["account-102", "watched-25"] in [crew["accounts"] for crew in crews]


def test_a_forums_ban_leads_to_an_alert(folder):
    for program in ("curl", "openssl"):
        need(program)
    start, send, show = blocks("forum")
    with started(folder, start) as service:
        until(lambda: service.check() and service.events("started"), "the start")
        (url,) = re.findall(r"console is at (\S+)", service.log)
        shell(folder, send.replace("http://127.0.0.1:8470", url))
        until(lambda: "account-102" in shell(folder, show), "the alert")


def test_alerts_reach_the_socs_file(folder):
    start, check = blocks("soc")
    sent = folder / "soc.ndjson"
    with started(folder, start) as service:
        until(lambda: service.check() and service.events("detecting"), "detection")
        until(lambda: sent.exists() and "\n" in sent.read_text(), "an alert")
        assert json.loads(shell(folder, check).splitlines()[-1])["event"]["kind"] == "alert"


@pytest.mark.parametrize("page", ["guide-python.md", "library.md"])
def test_the_python_examples_run_and_print_nothing_else(folder, page, capfd):
    with chdir(folder):
        outcome = doctest.testfile(str(DOCS / page), module_relative=False, verbose=False)
    assert tuple(capfd.readouterr()) == ("", "")
    assert outcome.attempted
    assert not outcome.failed
