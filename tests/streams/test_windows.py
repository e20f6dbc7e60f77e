import numpy as np
import pytest

from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.scorers.prefilter import SLOTS, Windows, window_sizes
from samehand.streams.state.windows import WindowCache, hash_names


def contents(windows):
    runs = zip(windows.starts, windows.ends, windows.traits, strict=True)
    return [(windows.slots[start:end].tolist(), traits) for start, end, traits in runs]


def posts_of(sizes, rng):
    bounds = np.cumsum([0, *sizes])
    slots = rng.integers(SLOTS, size=bounds[-1], dtype=np.uint16)
    return Windows(slots, bounds[:-1], bounds[1:], rng.integers(9, size=len(sizes), dtype="u4"))


@pytest.mark.parametrize(
    ("cache_bytes", "least", "most"),
    [(0, 1, 1), (4000, 0.5, 0.99), (60_000, 0.01, 0.9), (1 << 22, 0, 0)],
)
def test_a_window_is_right_or_said_to_be_lost(cache_bytes, least, most):
    rng, cache, losses = np.random.default_rng(0), WindowCache(cache_bytes), []
    written = [[] for _ in range(40)]

    def window(name, count):
        own = written[name][(count - 1) // WINDOW * WINDOW : count]
        return [slot for slots, _ in own for slot in slots], sum(traits for _, traits in own)

    def check(names, counts, lasts):
        windows, lost = cache.windows(lasts, window_sizes(counts))
        assert contents(windows[~lost]) == [*map(window, names[~lost], counts[~lost])]
        losses.extend(lost)

    for _ in range(60):
        names, counts = rng.integers(len(written), size=50), []
        posts = posts_of(rng.integers(2, 30, len(names)), rng)
        for name, post in zip(names, contents(posts), strict=True):
            written[name].append(post)
            counts.append(len(written[name]))
        check(names, np.array(counts), cache.add(names, np.array(counts), posts))
        latest = np.array([len(written[name]) for name in names])
        check(names, latest, cache.latest(names, latest))
    assert least <= np.mean(losses) <= most


def test_a_window_is_lost_once_it_is_discarded_or_misses_a_post():
    cache, names = WindowCache(100_000), hash_names(["edited", "skipped", "whole"])
    posts = posts_of([3, 3, 3], np.random.default_rng(0))
    cache.add(names, np.array([1, 1, 1]), posts)
    cache.discard(["edited", "unknown"])
    lasts = cache.add(names, counts := np.array([2, 3, 2]), posts)
    assert cache.windows(lasts, counts)[1].tolist() == [True, True, False]
