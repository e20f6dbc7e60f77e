import os
import subprocess
import sys

import pytest

from samehand.models.errors import UserError
from tests.servers.reading import Reader

LINE = b'{"id": "1", "account": "wren", "time": 1700000000, "text": "hello"}\n'

READ_ONE_AND_STOP = """
from tests.servers.reading import Reader
with Reader({"type": "stdin"}) as reader:
    reader.take(1)
    reader.idle(0.05)
print(*reader.texts)
"""


@pytest.fixture
def writer(monkeypatch):
    out, into = os.pipe()
    with os.fdopen(out) as stdin, os.fdopen(into, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield writer


def test_a_line_is_given_as_soon_as_it_arrives_and_the_end_is_told(writer):
    with Reader({"type": "stdin"}) as reader:
        writer.write(LINE)
        reader.take(1)
        assert reader.status.connected
        writer.close()
        reader.until(lambda: reader.ended)
        assert not reader.status.connected
    assert (reader.texts, reader.position) == (["hello"], None)


def test_unreadable_input_is_an_error(writer):
    writer.write(b"{oops\n")
    writer.close()
    with Reader({"type": "stdin"}) as reader, pytest.raises(UserError, match="standard input"):
        reader.take(1)


def test_a_named_pipe_is_read_as_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with Reader({"type": "file", "path": str(path)}) as reader:
        reader.until(lambda: "waiting for a program" in reader.status.warning)
        assert not reader.status.connected
        path.write_bytes(LINE)
        reader.until(lambda: reader.ended)
    assert (reader.texts, reader.status.warning) == (["hello"], "")


def test_the_process_can_stop_while_its_input_stays_open(request):
    with subprocess.Popen(
        [sys.executable, "-c", READ_ONE_AND_STOP],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        cwd=request.config.rootpath,
    ) as process:
        process.stdin.write(LINE)
        assert process.wait(60) == 0
        assert process.stdout.read() == b"hello\n"
