"""Runs `samehand` with these arguments, and prints the CPU seconds of each stage, as JSON.

Usage: taskset -c 0 python -m benchmarks.speed.stages scan FEED --state FOLDER
On one core a scan is one process, so the stages add up to all of its time.
"""

import json
import os
import pkgutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from inspect import isgeneratorfunction
from pathlib import Path

from samehand.cli import main as run_command
from samehand.tuning import tune

# A call counts for its stage, but for any call inside it that is also listed.
STAGES = {
    "Reading": ["scanning:read_parts"],
    "Packing posts": [
        "streams.stages.featurise:PostsBuilder.add",
        "streams.stages.featurise:PostsBuilder.build",
        "streams.stages.featurise:shorten",
    ],
    "Normalising and hashing": ["streams.stages.featurise:_hash"],
    "Keeping accounts": ["streams.runner:Runner.store", "streams.state.accounts:Accounts.load"],
    "Prefilter": ["streams.stages.score:Cascade.score", "streams.stages.score:Cascade.score_now"],
    "Verifying": ["models.detection.detector:Detector.verify"],
    "Explaining and writing alerts": [
        "streams.stages.alert:Alerter.placed_alerts",
        "streams.scan.backend:BatchBackend._emit",
        "streams.scan.backend:BatchBackend._log_notices",
    ],
    "Sampling": ["streams.runner:Runner.note", "streams.stages.sample:Sampler.share"],
    "Learning": ["streams.model_manager:ModelManager.learn"],
    "Calibration": ["models.detection.cohort:CohortScorer.calibrated"],
    "Writing the state": [
        "streams.state.accounts:Accounts._write_heads",
        "streams.state.store:State.write",
        "streams.state.store:State.record",
        "streams.state.store:State.commit",
        "streams.model_manager:ModelManager.save",
    ],
}
OTHER = "Other"

_spent = []  # pairs of a stage and seconds


class _Clock(threading.local):
    """Counts each thread's CPU time for the stage that the thread is in."""

    stage, since = OTHER, 0.0

    @contextmanager
    def within(self, stage):
        outer = self._enter(stage)
        try:
            yield
        finally:
            self._enter(outer)

    def _enter(self, stage):
        last, now = self.stage, time.thread_time()
        _spent.append((last, now - self.since))
        self.stage, self.since = stage, now
        return last


_CLOCK = _Clock()


def timed(function, stage):
    def call(*arguments, **options):
        with _CLOCK.within(stage):
            return function(*arguments, **options)

    def generate(*arguments, **options):
        items = function(*arguments, **options)
        yield from iter(timed(lambda: next(items, None), stage), None)

    return generate if isgeneratorfunction(function) else call


def main():
    tune()
    for stage, functions in STAGES.items():
        for function in functions:
            owner, _, name = function.replace(":", ".").rpartition(".")
            owner = pkgutil.resolve_name(f"samehand.{owner}")
            setattr(owner, name, timed(getattr(owner, name), stage))
    submit = ThreadPoolExecutor.submit  # a job counts for the stage that started it
    ThreadPoolExecutor.submit = lambda threads, job, *arguments, **options: submit(
        threads, timed(job, _CLOCK.stage), *arguments, **options
    )
    with Path(os.devnull).open("w") as alerts, redirect_stdout(alerts):
        run_command(standalone_mode=False)
    seconds = {stage: sum(own for name, own in _spent if name == stage) for stage in STAGES}
    print(json.dumps(seconds | {OTHER: time.process_time() - sum(seconds.values())}))


if __name__ == "__main__":
    main()
