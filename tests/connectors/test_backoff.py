import asyncio

from samehand.connectors.backoff import Backoff


def test_delays_double_to_the_longest_and_start_again_after_a_success():
    backoff = Backoff(1, 5)
    for _ in range(2):
        for full in (1, 2, 4, 5, 5):
            assert 0.75 * full <= backoff.next_delay() <= full
        assert backoff.failures == 5
        backoff.reset()


def test_clients_do_not_retry_in_step():
    assert len({Backoff(1, 5).next_delay() for _ in range(10)}) > 1


def test_a_longer_wait_that_the_server_asks_for_is_kept(monkeypatch):
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    asyncio.run(Backoff(1, 5).wait(at_least=60))
    assert slept == [60]
