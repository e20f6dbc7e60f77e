"""Hostile sizes, each read in a process with a cap on its memory and its CPU time."""

import gzip
import subprocess
import sys

import pytest

from tests.exports import flat, lines, mail, mbox, zipped
from tests.reading import POST

READER = """
import resource, sys
from samehand.connectors.files import read_feed
from samehand.models.errors import UserError
resource.setrlimit(resource.RLIMIT_AS, (300 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
try:
    for chunk in read_feed(sys.argv[1]):
        print(*("post" for _ in chunk.records), *{s.reason for s in chunk.skipped}, sep="\\n")
except UserError as error:
    print(error)
"""
GOOD = lines([flat(POST)])
MAIL_START = b"From a Mon Mar  4 10:15:00 2024\nFrom: heron9@mail.example\n"
HUGE = 400 << 20


def read_capped(path):
    done = subprocess.run([sys.executable, "-c", READER, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (GOOD + b'{"text": "', b'"}\n' + GOOD, ["post", "post", "record too long"]),
        (b'[\n {"text": "', b'"},\n ' + GOOD + b"]", ["post", "record too long"]),
        (b'user,text\na,"', b'"\na,fine\n', ["post", "record too long"]),
        (mbox([mail(POST)]) + b"a", b"\n" + mbox([mail(POST)]), ["post", "text too long"]),
    ],
    ids=["lines", "array", "table", "mbox"],
)
def test_a_record_larger_than_memory(tmp_path, before, after, expected):
    with (tmp_path / "huge").open("wb") as file:
        file.write(before)
        file.seek(HUGE)  # a hole, which takes no disk
        file.write(after)
    said = read_capped(tmp_path / "huge").split("\n")
    assert sorted(filter(None, said)) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (lambda: gzip.compress(b"\n" * (1 << 22)) * 1000, "compression bomb"),
        (lambda: b"\x28\xb5\x2f\xfd\x00\x38" + b"\x02\x00\x10\n" * 100_000, "compression bomb"),
        (lambda: zipped({"a": b"\n" * (60 << 20)}), "compression bomb"),
        (lambda: b"[" * 5_000_000, "nested too deeply"),
        (lambda: b'{"a":' * 1_000_000, "nested too deeply"),
        (lambda: GOOD + b"[" + b"{}," * 2_500_000 + b"{}]", "record too long"),
        (lambda: b"[[" + b"{}," * 5_000_000 + b"{}]]", "record too long"),
        (lambda: b'user,text\na,"' + b'x","y\n' * 50_000, "malformed row"),
        (
            lambda: MAIL_START + b"Content-Type: multipart/mixed; boundary=b\n\n--b\n" * 999,
            "nested",
        ),
        (lambda: MAIL_START + b'Content-Type: text/plain; a="' + b";" * 10**6 + b"\n\nhi", "post"),
    ],
    ids=[
        "gzip",
        "zstd",
        "zip",
        "arrays",
        "objects",
        "wide line",
        "wide array",
        "quotes",
        "parts",
        "header",
    ],
)
def test_bombs(tmp_path, content, expected):
    (tmp_path / "bomb").write_bytes(content())
    assert expected in read_capped(tmp_path / "bomb")
