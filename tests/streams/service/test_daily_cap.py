import math

import msgspec
import pytest

from samehand.streams.service.daily_cap import NewAccounts, capped_rate, mean_rate
from samehand.streams.settings import DAY, StreamSettings

SETTINGS = StreamSettings()
HOUR = 3_600
START = 1_700_000_000


def rate_at(now, *partitions):
    return capped_rate(sum(one.per_day(now) for one in partitions), [None], SETTINGS)


def risked_by_day(units_a_day, days, partitions=1):
    """Simulates a feed minute by minute. `units_a_day` gives its speed, from the time in days."""
    counts, by_day = [NewAccounts() for _ in range(partitions)], [0.0] * days
    for second in range(0, days * int(DAY), 60):
        units = units_a_day(second / DAY) / 1_440
        by_day[second // int(DAY)] += units * rate_at(START + second, *counts)
        for one in counts:
            one.add(units / partitions, START + second)
    return by_day


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize(("units", "most"), [(20_000, 10.2), (100_000, 11), (1_000_000, 19)])
def test_a_large_feed_is_held_near_the_cap_from_its_first_day(units, most, partitions):
    first, second = risked_by_day(lambda day: units, 2, partitions)
    assert 9.9 < first < most
    assert second == pytest.approx(10, rel=0.01)


def test_a_feed_with_a_daily_rhythm_is_given_its_whole_cap():
    by_day = risked_by_day(lambda day: 100_000 * (1 + 0.7 * math.sin(2 * math.pi * day)), 3)
    assert by_day[2] == pytest.approx(10, rel=0.02)


def test_a_feed_that_grows_twentyfold_is_held_within_twice_the_cap():
    by_day = risked_by_day(lambda day: 5_000 if day < 2 else 100_000, 4)
    assert by_day[2] < 20
    assert by_day[3] == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize("offset", range(0, 300, 60))
def test_a_burst_of_five_minutes_counts_once_and_is_never_multiplied(offset):
    newcomers = NewAccounts()
    for second in range(0, 2 * HOUR, 10):
        if second < 300:
            newcomers.add(300, START + offset + second)
        assert rate_at(START + offset + second, newcomers) == 0.001
    assert newcomers.per_day(START + 2 * HOUR) == 9_000


def test_a_longer_wave_counts_only_as_itself_soon_after_it_ends():
    newcomers = NewAccounts()
    for second in range(0, HOUR, 60):
        newcomers.add(100, START + second)
    assert rate_at(START + HOUR, newcomers) < 1e-4
    assert rate_at(START + HOUR + 1_200, newcomers) == 0.001


def test_the_rate_loosens_a_day_after_a_flood():
    newcomers = NewAccounts()
    newcomers.add(1_000_000, START)
    assert rate_at(START + 12 * HOUR, newcomers) == 1e-5
    assert rate_at(START + DAY, newcomers) == 0.001


def test_the_released_form_of_the_count_loads():
    stored = {"since": START, "by_hour": {str(START // HOUR): 20_000}}
    newcomers = msgspec.convert(stored, NewAccounts, str_keys=True)
    newcomers.add(0.5, START)
    assert newcomers.count(START) == 20_000.5


def test_entries_own_rates_take_their_share_of_the_cap():
    own_rates = [0.005, *[None] * 9]
    rate = capped_rate(10_000, own_rates, SETTINGS)
    assert rate < 0.001
    assert 10_000 * mean_rate(rate, own_rates) == pytest.approx(10)


def test_own_rates_that_exceed_the_cap_do_not_blind_the_other_entries():
    assert capped_rate(10_000, [0.5, None], SETTINGS) == pytest.approx(1e-4)
