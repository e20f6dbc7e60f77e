import os
import subprocess
import sys

import joblib
import pytest

from samehand.models import compiled

# A first run that compiles one small kernel, and then needs a large one once it is in the cache.
_PROGRAM = """
import os, time, numpy as np
from pathlib import Path
from samehand.models.features import Vocabulary
from samehand.models.text import features
from samehand.models.text.normalising import Texts

Vocabulary.commonest([np.zeros(1, "u4")], 1, 1)
while not any(Path(os.environ["NUMBA_CACHE_DIR"]).rglob("features._extract*.nbc")):
    time.sleep(0.05)
codes = np.array([1, 97, 2], "u4")
texts = Texts(codes, codes, np.array([0]), np.array([3]), np.ones(1, "u8"))
features.extract(texts, features.NO_COMMON_WORDS)
print(len(features._extract.stats.cache_hits), len(features._extract.stats.cache_misses))
"""


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs a second core")
def test_a_first_run_uses_kernels_that_a_second_process_compiled(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", _PROGRAM], env=env, capture_output=True, timeout=90
    )
    assert (done.stdout.split(), done.stderr) == ([b"1", b"0"], b"")


@pytest.mark.parametrize(("frozen", "processes"), [(False, 1), (True, 0)])
def test_a_frozen_application_is_not_started_again(monkeypatch, frozen, processes):
    commands = []

    def refuse(command, **streams):
        commands.append(command)
        raise OSError

    monkeypatch.setattr(sys, "frozen", frozen, raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(compiled, "Popen", refuse)
    compiled._compile_ahead()
    assert len(commands) == processes
