import time

import pytest

from samehand.models.schema.status import WorkerStatus
from samehand.streams.service.daily_cap import NewAccounts, capped_rate
from samehand.streams.service.status import StatusRegistry, key_of
from samehand.streams.settings import DAY, StreamSettings

SETTINGS = StreamSettings()
HOUR = 3_600
START = 1_700_000_000


def report(newcomers, now, name="w", partitions=(0,)):
    return WorkerStatus(
        name=name,
        time=now,
        partitions=partitions,
        ready=True,
        model="",
        model_time=None,
        ledger_position=0,
        lag_seconds=0,
        posts=0,
        posts_per_second=0,
        skipped={},
        last_post=None,
        new_accounts=newcomers.count(now),
        new_accounts_per_day=newcomers.per_day(now),
    )


def expected_false_alerts(accounts_a_day, workers, days):
    counts, by_day = [NewAccounts() for _ in range(workers)], [0.0] * days
    each = accounts_a_day // 1_440 // workers
    for second in range(0, days * int(DAY), 60):
        rate = capped_rate([report(one, START + second) for one in counts], SETTINGS)
        for one in counts:
            one.add(each, START + second)
        by_day[second // int(DAY)] += rate * each * workers
    return by_day


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("accounts_a_day", [43_200, 1_296_000])
def test_the_daily_cap_holds_whatever_the_volume(accounts_a_day, workers):
    first, second = expected_false_alerts(accounts_a_day, workers, days=2)
    assert first < 16
    assert second == pytest.approx(10, rel=0.02)


def test_a_small_burst_does_not_tighten_the_rate():
    newcomers = NewAccounts()
    newcomers.add(3_000, START)
    assert capped_rate([report(newcomers, START + 1)], SETTINGS) == 0.001


def test_the_rate_loosens_a_day_after_a_flood():
    newcomers = NewAccounts()
    newcomers.add(1_000_000, START)
    assert capped_rate([report(newcomers, START + 12 * HOUR)], SETTINGS) < 1e-5
    assert capped_rate([report(newcomers, START + DAY)], SETTINGS) == 0.001


def test_a_worker_that_is_silent_or_replaced_is_not_counted():
    registry, now = StatusRegistry(), time.time()
    for name, age, partitions in [
        ("silent", 60, (5,)),
        ("killed", 8, (0, 1)),
        ("heir", 1, (0, 2)),
        ("idle", 1, ()),
    ]:
        worker = report(NewAccounts(), now - age, name, partitions)
        registry.pin(key_of(worker), worker)
    assert [worker.name for worker in registry.workers()] == ["heir", "idle"]
