"""Names that stay encoded read as the dicts that they stand for."""

import numpy as np

from samehand.streams.state.columns import LazyNames


def test_the_last_name_counts_and_a_blank_one_does_not():
    names = LazyNames()
    names.add(np.array([0, 1]), ["", ""])
    assert not names
    names.add(np.array([0, 1, 2, 1]), ["heron", "wren", "", "finch"])
    names.add(np.array([0, 1]), ["egret", ""])
    assert names
    assert dict(names) == {0: "egret", 1: "finch"}
