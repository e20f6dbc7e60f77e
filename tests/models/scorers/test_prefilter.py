import numpy as np
import pytest

from samehand.models.scorers.prefilter import SLOTS, Prefilter, SlotCounts, Windows
from samehand.models.text.flattening import traits
from samehand.models.text.normalising import prepare
from tests.models.fitted import alias, matches, usual


@pytest.mark.parametrize("classes", [5, 64, 191, 300])
def test_a_score_is_the_mean_weight_however_long_the_window(classes):
    rng = np.random.default_rng(0)
    rows = rng.integers(-127, 128, (SLOTS, classes), np.int8)
    rows[:, 0] = 127  # the sum outgrows an int16
    windows = [rng.permutation(SLOTS)[:size].astype(np.uint16) for size in (1, 256, 257, 9000)]
    bounds = np.cumsum([0, *map(len, windows)])
    times = [rng.integers(1, 7, len(slots), np.int16) for slots in windows]
    blank = np.zeros((20, 2, classes), np.float32)
    counts = SlotCounts(np.concatenate(windows), np.concatenate(times), bounds)
    means = [np.average(rows[slots], 0, own) for slots, own in zip(windows, times, strict=True)]
    assert np.allclose(Prefilter(1, rows, blank, blank[:, 0]).scores(counts), means, atol=1e-4)


def test_an_ngram_counts_at_each_power_of_three_in_its_own_window():
    slots = np.array([7, 7, 5, 7, 7, *[5] * 1000], np.uint16)
    starts, ends = np.array([0, 0, 5, 5]), np.array([2, 5, 5, 1005])
    counts = Windows(slots, starts, ends, np.zeros(4, np.uint32)).counts
    windows = (counts.window(at) for at in range(4))
    found = [dict(zip(one.slots, one.times, strict=True)) for one in windows]
    assert found == [{7: 1}, {7: 2, 5: 1}, {}, {5: 6}]


def test_posts_hashed_apart_pool_into_the_same_windows():
    texts, lexicon = ["so it goes", "Well, WELL!", "ok", "and then?"], usual().space.lexicon
    posts = Windows.joined([Windows.of(prepare([text]), lexicon) for text in texts])
    windows = posts.pooled(np.array([0, 3, 3, 4]))
    for at, own in enumerate([texts[:3], [], texts[3:]]):
        slots = windows.slots[windows.starts[at] : windows.ends[at]]
        assert np.array_equal(slots, Windows.of(prepare(own), lexicon).slots)
        assert windows.traits[at] == traits(prepare(own)).sum()


def test_no_account_is_verified_at_a_test_that_cannot_alert():
    detector, posts = usual(), alias()
    each = Windows.of(prepare([post.text for post in posts]), detector.space.lexicon)

    def passes(count, rate):
        return detector.prefilter(each.pooled(np.array([0, count])), np.array([count]), rate)[0]

    for count in range(1, len(posts) + 1):
        assert passes(count, matches(detector, posts[:count])[0].false_alert_rate)
    assert not passes(len(posts) - 1, 1e-15)
    assert passes(len(posts), 1e-15)
