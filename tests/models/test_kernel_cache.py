import importlib.util
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from samehand.models import compiled

_SOURCE = """
from samehand.models.compiled import kernel

@kernel
def times(number):
    return number * {}
"""


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Gives the kernel as a new process would find it, with a constant from another file."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(factor, elsewhere=None):
        path, source = tmp_path / "kernels.py", _SOURCE.format(factor)
        if not path.exists() or path.read_text() != source:
            path.write_text(source)
        spec = importlib.util.spec_from_file_location("kernels", path)
        monkeypatch.setitem(sys.modules, "kernels", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        module.ELSEWHERE = elsewhere
        return module.times

    return load


def test_a_process_killed_while_it_saves_a_changed_kernel_leaves_no_stale_one(
    imported, monkeypatch
):
    def killed(*_):
        raise KeyboardInterrupt

    assert imported(2)(1) == 2
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(IndexDataCacheFile, "_save_data", killed)
        imported(30)(1)
    assert imported(30)(1) == 30
    cached = imported(30)
    assert (cached(1), len(cached.stats.cache_hits)) == (30, 1)


def test_two_signatures_that_are_saved_at_once_are_kept_apart(imported, monkeypatch):
    save = IndexDataCacheFile._save_index

    def overtaken(self, index):
        """Another process saves its signature, and its data lands after ours."""
        monkeypatch.setattr(IndexDataCacheFile, "_save_index", save)
        with monkeypatch.context() as patch:
            patch.setattr(IndexDataCacheFile, "_save_data", lambda *call: late.append(call))
            imported(2)(0.25)
        save(self, index)

    late = []
    monkeypatch.setattr(IndexDataCacheFile, "_save_index", overtaken)
    imported(2)(1)
    IndexDataCacheFile._save_data(*late[0])
    assert repr(imported(2)(1)) == "2"


def test_a_new_release_compiles_a_kernel_whose_own_file_is_unchanged(imported, monkeypatch):
    assert imported("ELSEWHERE", 2)(1) == 2
    monkeypatch.setattr(compiled, "_release", lambda: "the next", raising=False)
    assert imported("ELSEWHERE", 3)(1) == 3
