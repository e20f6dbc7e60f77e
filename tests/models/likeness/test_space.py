import numpy as np
import pytest

from samehand.models.likeness import neighbours, scoring
from samehand.models.likeness.chance import Tail
from samehand.models.likeness.scoring import score_pairs
from samehand.models.likeness.sketches import Sketcher, estimates, stacked
from samehand.models.likeness.space import _PENALTY, StyleSpace
from samehand.models.schema.likeness import NO_SCORE
from tests.crowd import CREW, crowd
from tests.invented import Writer

ACCOUNTS = crowd()
GROUPS = [*ACCOUNTS.values(), *(Writer(900 + n).posts(f"new-{n}", 20) for n in range(20))]
PAIRS = np.column_stack(np.triu_indices(len(GROUPS), 1))


def read(rows):
    return [GROUPS[row] for row in rows]


@pytest.fixture(scope="module")
def space():
    return StyleSpace.fit(ACCOUNTS)


@pytest.fixture(scope="module")
def table(space):
    return Sketcher(space).sketches(GROUPS)


def test_every_worker_derives_the_same_space(space, table):
    again = StyleSpace.fit(dict(reversed(ACCOUNTS.items())))
    assert again.version == space.version != StyleSpace.fit(crowd(79)).version
    assert np.array_equal(Sketcher(again).sketches(GROUPS), table)


def test_scores_follow_the_whitened_cosine(space):
    profiles = space.profiles(GROUPS)
    dense = np.zeros((len(GROUPS), len(space.features.vocabulary)))
    dense[profiles.vectors.row_numbers, profiles.vectors.columns] = profiles.vectors.values
    cohort, new = dense[: len(ACCOUNTS)], dense[len(ACCOUNTS) :]
    inverse = np.linalg.inv(cohort @ cohort.T + _PENALTY * np.eye(len(cohort)))
    expected = new @ new.T - new @ cohort.T @ inverse @ cohort @ new.T
    projections = profiles.projections[len(ACCOUNTS) :]
    assert new @ new.T - projections @ projections.T == pytest.approx(expected, abs=2e-3)


def test_stored_sketches_estimate_exact_scores(space, table):
    stored = stacked([row.tobytes() for row in table])
    guesses = np.array([estimates(row, stored) for row in stored])[tuple(PAIRS.T)]
    exact = score_pairs(space, read, PAIRS).scores
    assert np.corrcoef(guesses, exact)[0, 1] > 0.9
    assert abs(np.mean(guesses - exact)) < 0.1 * exact.std()


def test_scores_do_not_depend_on_how_many_profiles_are_held(space, monkeypatch):
    pairs = PAIRS[::97]
    whole = score_pairs(space, read, pairs).scores
    monkeypatch.setattr(scoring, "HELD", 20)
    assert score_pairs(space, read, pairs).scores == pytest.approx(whole, abs=1e-2)


@pytest.mark.parametrize("compared", [40, 5000])
def test_a_crew_are_the_nearest_neighbours(table, compared, monkeypatch):
    monkeypatch.setattr(neighbours, "COMPARED", compared)
    monkeypatch.setattr(neighbours, "_CELL", 8)
    unjudged = np.zeros((300, table.shape[1]), np.uint64)
    rows, nearest, scores = neighbours.neighbours(np.vstack([unjudged, table]))
    best = scores[:, 0].argmax()
    found = np.array([rows[best], *nearest[best, :2]]) - 300
    assert {GROUPS[row][0].account for row in found} == {*CREW}
    assert (rows.min(), np.sum(scores > NO_SCORE, 1).max() <= compared) == (300, True)
    assert scores[best, 0] == pytest.approx(estimates(table[found[0]], table)[found[1]], abs=0.01)


def test_identical_accounts_are_compared_with_a_bounded_number(table, monkeypatch):
    monkeypatch.setattr(neighbours, "COMPARED", 40)
    compared = np.sum(neighbours.neighbours(table[[0] * 500])[2] > NO_SCORE, 1)
    assert 30 <= compared.min() <= compared.max() <= 40


def test_the_tail_is_right_beyond_its_sample_despite_true_links():
    """As among real strangers, one pair in 200 shares a manner and has a wider tail."""
    null = np.random.default_rng(0).exponential(size=1000 * 999 // 2)
    null[::200] *= 2.2
    null[:50] = 40
    scores = np.array([1.0, 5, 12, 14])
    true = 0.995 * np.exp(-scores) + 0.005 * np.exp(-scores / 2.2)
    tail = Tail.fit(null, 1000)
    assert np.log(tail.share_above(scores) * tail.allowance(scores)) == pytest.approx(
        np.log(true), abs=0.69
    )


def test_many_true_links_do_not_raise_the_tail():
    rng = np.random.default_rng(0)
    null = rng.exponential(size=1000 * 999 // 2)
    both = np.append(null, rng.uniform(14, 30, 300))
    assert Tail.fit(both, 1000).scale == pytest.approx(Tail.fit(null, 1000).scale, rel=0.05)


def test_a_large_crew_is_not_taken_for_what_strangers_score():
    rng = np.random.default_rng(0)
    tail = Tail.fit(rng.exponential(size=1000 * 999 // 2), 1000)
    strangers = -np.sort(-rng.exponential(size=5000))[:96]
    crews = [np.append(np.full(size, 20), strangers)[:96] for size in (4, 30, 96)]
    slopes, offsets = tail.corrections(np.array(crews), 5000)
    small, large, filling_the_list = 20 * slopes + offsets
    assert (large, filling_the_list) == pytest.approx((small, 20))
