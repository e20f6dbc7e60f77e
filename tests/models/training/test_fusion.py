"""Every scorer counts in the fitted detector's score, and another can be added."""

import numpy as np
import pytest

from samehand.models.scorers.fusion import FUSED, Member
from samehand.models.scorers.ridge import ReplayRidge
from tests.invented import Writer
from tests.models.fitted import accused, alias, fit, matches, reworded, usual


@pytest.mark.parametrize("scorer", ["linear", "naive_bayes"])
def test_a_higher_raw_score_from_either_model_raises_the_match(scorer):
    shard, sizes = usual().shards[0], np.array([20])
    (calibration,) = shard.calibrations.values()
    scores = shard.strangers.scores[shard.strangers.sizes == 20].astype(np.float32)
    raised = scores.copy()
    column = shard.layout.split(raised)[scorer][:, 0]
    column += 3 * column.std()
    before, after = (
        calibration.normalised(one, sizes.repeat(len(one)), 0, [0]).scores.mean()
        for one in (scores, raised)
    )
    assert after > before + 0.15


def test_each_model_alone_recognises_an_alias():
    best = matches(usual(), alias())[0]
    assert best.opinions.keys() == {"linear", "naive_bayes"}
    assert min(best.opinions.values()) > 3


def test_another_scorer_needs_only_a_name_in_the_list(monkeypatch):
    monkeypatch.setitem(FUSED, "third", Member(ReplayRidge, 0.3, references=50))
    detector = fit()
    assert accused(detector, [alias()]) == ["watched-0"]
    assert matches(detector, alias())[0].opinions["third"] > 3


def test_an_author_whose_language_no_stranger_writes_is_named():
    cyrillic = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхижклмнопщрстувшчыз")
    posts = reworded(Writer(9).posts("alone", 40), lambda text: text.lower().translate(cyrillic))
    assert fit({"alone": posts}).uncalibrated == {"alone"}
