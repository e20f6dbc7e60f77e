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


def test_a_damaged_array_is_noticed(tmp_path):
    ModelFile(tmp_path / "model.npz").save({"a": LARGE})
    (path,) = (tmp_path / "model").iterdir()
    path.write_bytes(path.read_bytes().replace(LARGE[500:502].tobytes(), bytes(16)))
    assert ModelFile(tmp_path / "model.npz").load() is None
