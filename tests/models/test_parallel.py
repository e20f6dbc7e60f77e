import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from samehand.models.parallel import each, using


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_calls_within_calls_keep_their_order_and_never_wait_for_each_other(threads):
    with ThreadPoolExecutor(threads) as pool, using(pool):
        found = each(lambda n: each(lambda m: each(pow, [n, m], [m, n]), range(4)), range(6))
    assert found == [[[n**m, m**n] for m in range(4)] for n in range(6)]


def test_an_idle_thread_takes_a_share_of_an_inner_call():
    both = threading.Barrier(2, timeout=30)
    with ThreadPoolExecutor(2) as pool, using(pool):
        none, inner = each(lambda n: each(lambda _: both.wait(), range(n)), [0, 2])
    assert (none, sorted(inner)) == ([], [0, 1])


def test_an_inner_error_reaches_the_caller():
    with ThreadPoolExecutor(2) as pool, using(pool), pytest.raises(ZeroDivisionError):
        each(lambda n: each(divmod, [1, 1], [1, n]), [1, 0, 1])
