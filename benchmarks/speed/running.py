"""Runs `samehand` as a user would, and measures the process. Linux only."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import click

from samehand.models.records import Post
from tests.exports import WRITERS
from tests.invented import write_posts

SAMEHAND = Path(sys.executable).with_name("samehand")
ALIAS_EVERY = 200  # posts
FEW = 2_000  # posts in a scan that is nearly all start-up
_LATER = 1_750_000_000


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float  # of the largest process
    all_megabytes: float  # the rise in the machine's private memory, so of all the processes


def _private_megabytes():
    return int(re.search(r"AnonPages: +(\d+)", Path("/proc/meminfo").read_text())[1]) / 1024


@contextmanager
def _sampling_memory():
    readings, done = [_private_megabytes()], threading.Event()

    def sample():
        while not done.wait(0.1):
            readings.append(_private_megabytes())

    threading.Thread(target=sample).start()
    try:
        yield readings
    finally:
        done.set()


def run(command, folder, cores=None, piped=None):
    """GNU time reads the peak memory, since a child of this process would inherit ours."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    pinned = ["taskset", "-c", ",".join(map(str, allowed))]
    report = folder / "cost"
    timed = ["/usr/bin/time", "-o", report, "-f", "%U %S %M", *pinned, *command]
    if piped:
        timed = ["sh", "-c", 'cat "$0" | "$@"', piped, *timed]
    began = time.perf_counter()
    with (folder / "out").open("wb") as out, _sampling_memory() as memory:
        done = subprocess.run(timed, cwd=folder, stdout=out, stderr=subprocess.PIPE, text=True)
    wall = time.perf_counter() - began
    if done.returncode:
        raise click.ClickException(done.stderr)
    user, system, kilobytes = map(float, report.read_text().split())
    return Cost(user + system, wall, kilobytes / 1024, max(memory) - memory[0])


def least(costs):
    """Noise only ever adds."""
    return Cost(*map(min, zip(*costs, strict=True)))


def feed(workload, size):
    posts = islice(workload.posts("feed", ALIAS_EVERY), size)
    return [Post(str(n), name, _LATER + n, text) for n, (name, _, text) in enumerate(posts, 1)]


class Enrolled:
    """A state folder that has learned a watchlist. Each scan starts from a copy of it."""

    def __init__(self, folder, history, watchlist):
        self.folder = folder
        folder.mkdir()
        write_posts(folder / "history.jsonl", history)
        (folder / "watchlist.txt").write_text("\n".join(watchlist))
        (folder / "empty").touch()
        taught = ["--history", "history.jsonl", "--watchlist", "watchlist.txt"]
        self.cost = run([SAMEHAND, "scan", "empty", *taught, "--state", "enrolled"], folder)

    def copy(self):
        shutil.rmtree(self.folder / "state", ignore_errors=True)
        return shutil.copytree(self.folder / "enrolled", self.folder / "state")

    def write(self, posts, form="JSON lines"):
        path = self.folder / f"{form}-{len(posts)}"
        path.write_bytes(WRITERS[form](posts))
        return path

    def scan(self, path, *, cores=None, repeats=2, pipe=False):
        def once():
            command = [SAMEHAND, "scan", "-" if pipe else path, "--state", self.copy()]
            return run(command, self.folder, cores, pipe and path)

        return least([once() for _ in range(repeats)])

    def per_post(self, posts, form="JSON lines", **how):
        """Microseconds for each post past the first few, which leaves out start-up; and memory."""
        few, whole = (self.scan(self.write(some, form), **how) for some in (posts[:FEW], posts))
        scale = 1e6 / (len(posts) - FEW)
        return Cost((whole.cpu - few.cpu) * scale, (whole.wall - few.wall) * scale, *whole[2:])
