import errno
import gc
import resource
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from samehand.streams.model_file import ModelFile

SMALL, LARGE, OTHER = np.arange(5), np.arange(100_000), np.ones((400, 400))


def test_a_save_writes_only_new_arrays_and_removes_old_ones(tmp_path):
    ModelFile(tmp_path / "model.npz").save({"a": SMALL, "b": LARGE, "c": OTHER})
    before = set((tmp_path / "model").iterdir())
    file = ModelFile(tmp_path / "model.npz")
    file.save({"first": file.load()["b"], "second": OTHER + 1})
    after = set((tmp_path / "model").iterdir())
    assert (len(before), len(after), len(before & after)) == (2, 2, 1)
    loaded = ModelFile(tmp_path / "model.npz").load()
    np.testing.assert_equal(loaded, {"first": LARGE, "second": OTHER + 1})


def test_a_save_that_failed_is_made_good_by_the_next(tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    file = ModelFile(tmp_path / "model.npz")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        patch.setattr(np, "savez", full_disk)
        file.save({"a": LARGE})
    file.save({"a": LARGE})
    np.testing.assert_equal(ModelFile(tmp_path / "model.npz").load(), {"a": LARGE})


def test_a_write_that_finds_no_room_says_why(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (LARGE.nbytes // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as raised:
            ModelFile(tmp_path / "model.npz").save({"a": LARGE})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG


@pytest.mark.parametrize(("step", "saved"), [("replace", LARGE), ("unlink", OTHER)])
def test_a_load_removes_what_a_crash_left_of_another_model(tmp_path, monkeypatch, step, saved):
    def crash(*_, **__):
        raise KeyboardInterrupt

    file = ModelFile(tmp_path / "model.npz")
    file.save({"a": LARGE})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Path, step, crash)
        file.save({"a": OTHER})
    np.testing.assert_equal(ModelFile(tmp_path / "model.npz").load(), {"a": saved})
    assert {path.name for path in tmp_path.iterdir()} == {"model", "model.npz"}
    (path,) = (tmp_path / "model").iterdir()
    np.testing.assert_equal(np.load(path), saved)


def test_only_its_own_files_are_removed(tmp_path):
    (tmp_path / "model/checkpoints").mkdir(parents=True)
    others = {"weights.npy", ".nfs000000000001a2b300000001"}
    for name in (*others, "0123456789abcdef", "0123456789abcdef.npz"):
        (tmp_path / "model" / name).touch()
    file = ModelFile(tmp_path / "model.npz")
    assert file.load() is None
    file.save({"a": LARGE})
    file.save({})
    assert {path.name for path in (tmp_path / "model").iterdir()} == {"checkpoints", *others}


def test_files_that_were_deleted_meanwhile_are_written_again(tmp_path):
    ModelFile(tmp_path / "model.npz").save({"a": LARGE})
    file = ModelFile(tmp_path / "model.npz")
    loaded = file.load()
    shutil.rmtree(tmp_path / "model")
    assert ModelFile(tmp_path / "model.npz").load() is None
    file.save(loaded)
    np.testing.assert_equal(ModelFile(tmp_path / "model.npz").load(), {"a": LARGE})


@pytest.mark.parametrize(
    "damage",
    [
        lambda good: good.replace(LARGE[500:502].tobytes(), bytes(16)),
        lambda good: good.replace(b"<i8", b"<f8"),
        lambda good: good[:-8],
        lambda good: b"",
    ],
)
def test_a_damaged_array_is_noticed(tmp_path, damage):
    ModelFile(tmp_path / "model.npz").save({"a": LARGE})
    (path,) = (tmp_path / "model").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert ModelFile(tmp_path / "model.npz").load() is None


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_loaded_array_outlives_its_file_keeps_none_open_and_is_freed_with_its_last_view(tmp_path):
    table = LARGE.reshape(200, 500)
    ModelFile(tmp_path / "model.npz").save({"rows": table, "columns": table.T})
    gc.collect()
    descriptors = len([*Path("/proc/self/fd").iterdir()])
    loaded = ModelFile(tmp_path / "model.npz").load()
    assert len([*Path("/proc/self/fd").iterdir()]) <= descriptors
    np.testing.assert_equal(loaded, {"rows": table, "columns": table.T})
    assert loaded["rows"].ctypes.data % 64 == 0
    view = loaded["rows"][3:]
    del loaded
    ModelFile(tmp_path / "model.npz").save({})
    assert np.array_equal(view, table[3:])
    assert Path("/proc/self/maps").read_text().count(str(tmp_path)) == 1
    del view
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
