import os

from samehand.streams.backends.kafka.folders import clear_abandoned, own_folder


def fill(folder, *, long_ago):
    (folder / "partition-0").mkdir()
    (folder / "partition-0" / "state.sqlite").write_text("posts")
    (folder / "model.npz").write_text("a model")
    for path in folder.rglob("*") if long_ago else ():
        os.utime(path, (0, 0))


def test_only_the_folder_of_a_worker_long_gone_is_emptied(tmp_path):
    with own_folder(tmp_path) as running:
        fill(running, long_ago=True)
        with own_folder(tmp_path) as restarting, own_folder(tmp_path) as gone:
            fill(restarting, long_ago=False)
            fill(gone, long_ago=True)
        clear_abandoned(tmp_path)
    assert [len(list(one.rglob("*"))) for one in (running, restarting, gone)] == [4, 4, 1]
