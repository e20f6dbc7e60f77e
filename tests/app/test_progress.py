import json
import os
import pty
import subprocess
import sys
from contextlib import redirect_stderr

import pytest

from samehand.display import tell
from samehand.progress import progress

# A command that runs the two kernels that are quickest to compile.
_PROGRAM = """
import sys, click, numpy as np
from samehand import cli, logs
from samehand.models.scorers.vectors import Vectors

@click.command()
def work():
    if sys.argv[1] == "service":
        logs.configure()
    vectors = Vectors(np.ones(1, "f"), np.zeros(1, "u4"), np.arange(2))
    vectors.count_into(np.zeros(1, "f"))
    vectors.total(np.ones(1, "f"), 1)

cli.main.get_command = lambda context, name: work
work([]) if sys.argv[1] == "library" else cli.main(["work"])
"""


@pytest.fixture
def notices(tmp_path):
    def run(way):
        command, env = [sys.executable, "-c", _PROGRAM, way], {"NUMBA_CACHE_DIR": str(tmp_path)}
        done = subprocess.run(command, env=os.environ | env, capture_output=True, check=True)
        return done.stderr.decode().splitlines()

    return run


def test_only_a_commands_first_run_says_that_it_is_compiling(notices):
    assert notices("command") == ["Compiling kernels, which only a command's first run does."]
    assert notices("command") == []


def test_a_notice_takes_a_line_of_its_own_above_the_bar(monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with os.fdopen(terminal, "w") as stream, os.fdopen(screen, "rb", 0) as shown:
        with redirect_stderr(stream), progress("Working"):
            tell("A notice")
        text = b""
        while b"A notice" not in text:
            text += shown.read(65536)
    assert b"\r\x1b[2KA notice" in text


def test_the_service_logs_that_it_is_compiling(notices):
    (line,) = notices("service")
    assert json.loads(line)["event"].startswith("Compiling kernels")


def test_the_library_compiles_in_silence(notices):
    assert notices("library") == []
