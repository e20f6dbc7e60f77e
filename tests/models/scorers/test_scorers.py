import doctest
import inspect
import random

import pytest
from river import checks

from samehand.models.scorers.naive_bayes import BackgroundBayes
from samehand.models.scorers.ridge import ReplayRidge
from tests.invented import DAY, START

pytestmark = pytest.mark.parametrize("scorer", [BackgroundBayes, ReplayRidge])


def sample(name, rng):
    own = [f"{name}{n}" for n in rng.sample(range(8), 3)]
    return dict.fromkeys(own + [f"usual{n}" for n in rng.sample(range(20), 6)], 1 / 3)


def taught(model, names, seed=0):
    for name in names:
        rng = random.Random(f"{seed} {name}")
        for _ in range(15):
            model.learn_one(sample(name, rng), name)
    return model


def test_passes_rivers_estimator_checks(scorer):
    checks.check_estimator(scorer(width=256, memory=10))


def test_its_example_runs(scorer):
    results = doctest.testmod(inspect.getmodule(scorer))
    assert results.attempted
    assert not results.failed


def test_classes_that_arrive_in_bursts_are_all_remembered(scorer):
    names, rng = list("abcdefghijkl"), random.Random(1)
    model = taught(scorer(), names)
    assert [model.predict_one(sample(name, rng)) for name in names] == names


def test_the_order_of_classes_does_not_matter(scorer):
    x = sample("a", random.Random(1))
    expected = taught(scorer(), "abc").predict_proba_one(x)
    assert taught(scorer(), "cba").predict_proba_one(x) == pytest.approx(expected, abs=1e-3)


def test_a_forgotten_class_leaves_no_trace(scorer):
    x, model = sample("b", random.Random(1)), taught(scorer(), "abc")
    assert model.predict_one(x) == "b"
    model.forget("b")
    expected = taught(scorer(), "ac").predict_proba_one(x)
    assert model.predict_proba_one(x) == pytest.approx(expected, abs=1e-3)


def test_decay_favours_recent_habits(scorer):
    def preference(half_life):
        model = taught(scorer(half_life=half_life), "ab")
        for habit, time in (("old", START), ("new", START + 400 * DAY)):
            for _ in range(10):
                model.learn_one({habit: 1}, "changed", t=time)
        old, new = (model.predict_proba_one({habit: 1})["changed"] for habit in ("old", "new"))
        return new - old

    assert preference(float("inf")) == pytest.approx(0, abs=1e-4)
    assert preference(100 * DAY) > 1e-3
