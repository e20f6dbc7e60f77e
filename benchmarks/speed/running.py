"""Runs `samehand` as a user would, and measures the process. Linux only."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from samehand.models.records import Post
from tests.exports import WRITERS
from tests.invented import write_posts

SAMEHAND = Path(sys.executable).with_name("samehand")
ALIAS_EVERY = 200  # posts
FEW = 2_000  # posts in a scan that is nearly all start-up
ROUNDS = 5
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


def medians(jobs, rounds=ROUNDS):
    """Returns each job's median figures. They take turns, since a machine's speed drifts."""
    return np.median([[job() for job in jobs] for _ in range(rounds)], axis=0).tolist()


def median_costs(jobs, rounds=ROUNDS):
    return [Cost(*figures) for figures in medians(jobs, rounds)]


def feed(workload, size, seconds_apart=1):
    posts = islice(workload.posts("feed", ALIAS_EVERY), size)
    return [
        Post(str(n), name, _LATER + n * seconds_apart, text)
        for n, (name, _, text) in enumerate(posts, 1)
    ]


class Enrolled:
    """A state folder that has learned a watchlist. Each scan starts from a copy of it."""

    def __init__(self, folder, history, watchlist):
        self.folder, self._numbers = folder, count()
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
        path = self.folder / f"feed-{next(self._numbers)}"
        path.write_bytes(WRITERS[form](posts))
        return path

    def scan(self, path, *, cores=None, pipe=False):
        command = [SAMEHAND, "scan", "-" if pipe else path, "--state", self.copy()]
        return run(command, self.folder, cores, pipe and path)

    def per_post(self, posts, form="JSON lines"):
        """Returns a job that gives the microseconds for each post past the first few, and memory.

        That leaves out start-up.
        """
        paths, scale = self._few_and_all(posts, form)

        def job():
            few, whole = map(self.scan, paths)
            return Cost((whole.cpu - few.cpu) * scale, (whole.wall - few.wall) * scale, *whole[2:])

        return job

    def stages(self, posts, form="JSON lines"):
        """Returns a job that gives the same microseconds for each stage, on one core."""
        paths, scale = self._few_and_all(posts, form)

        def seconds(path):
            arguments = "scan", path, "--state", self.copy()
            return [*json.loads(self.run_module("stages", *arguments, cores=1)[1]).values()]

        def job():
            few, whole = map(seconds, paths)
            return np.subtract(whole, few) * scale

        return job

    def run_module(self, name, *arguments, cores=None):
        """Runs a module of this package, and returns its cost and what it printed."""
        command = [sys.executable, "-m", f"{__package__}.{name}", *arguments]
        cost = run(["env", "-C", Path.cwd(), *command], self.folder, cores)
        return cost, (self.folder / "out").read_text()

    def _few_and_all(self, posts, form):
        return [self.write(some, form) for some in (posts[:FEW], posts)], 1e6 / (len(posts) - FEW)
