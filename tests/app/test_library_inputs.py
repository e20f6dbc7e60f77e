"""The shapes that a notebook has at hand."""

import numpy as np
import pandas as pd
import pytest

import samehand
from tests import invented
from tests.crowd import CREW, crowd

POSTS = invented.in_time_order(crowd(45).values())
FRAME = samehand.read(POSTS).to_pandas()
FEW = FRAME.head(3)


@pytest.mark.parametrize(
    "posts",
    [
        lambda: (row for _, row in FEW.iterrows()),
        lambda: FEW.to_dict("list"),
        lambda: samehand.read(FEW).to_dict(),
    ],
)
def test_a_frames_rows_and_columns_are_posts(posts):
    assert samehand.read(posts()).posts == POSTS[:3]


def test_a_monitor_takes_one_row_of_a_frame():
    with samehand.Monitor(watchlist=["heron"]) as monitor:
        assert not monitor.feed(FEW.iloc[0]).skipped
        assert monitor.feed(FEW.iloc[0]).skipped == {"seen before": 1}


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    invented.write_posts(tmp_path / "posts.jsonl", POSTS[:3])
    (tmp_path / "watched.txt").write_text("heron")
    samehand.Monitor(history="~/posts.jsonl", watchlist="~/watched.txt", state="~/state").close()
    assert (tmp_path / "state").is_dir()


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_column_of_texts_may_have_gaps(missing):
    text = pd.Series([*FRAME.text[FRAME.account == "heron"], missing], dtype=object)
    assert samehand.similar(POSTS, text=text, top=1).matches[0].account in CREW


@pytest.mark.parametrize(
    ("text", "message"), [(FEW, "column of texts"), (FEW.to_dict("records"), "not dict")]
)
def test_whole_posts_are_refused_as_text(text, message):
    with pytest.raises(samehand.UserError, match=message):
        samehand.similar(POSTS, text=text)


def test_a_number_from_a_frame_names_an_account():
    with pytest.raises(samehand.UserError, match="neither a file nor an account"):
        samehand.compare(np.int64(7), "heron", background=FEW)
