"""When an account is tested, and how the false-alert rate is spent over those sequential tests."""

import numpy as np

DEFAULT_RATE = 0.001
WINDOW = 20
MAX_EVIDENCE = 80

# Most goes to the whole window, where most aliases are caught. `benchmarks.quality sequential`
# shows that these hold the rate even for an account that is tested at every count.
_FIRST_SHARES = {1: 0.01, 2: 0.01, 4: 0.02, 8: 0.04, 12: 0.08, 16: 0.15, 20: 0.88}
# Later tests catch few more aliases, while a look-alike gains on every post. With a share of 0.5
# they added half as many false alerts again on chat-ja. Any power over a half has a finite sum.
_LATER_SHARE, _LATER_POWER = 0.3, 0.75
_BETWEEN = 0.5  # an extra test past the first window spends this much of a scheduled one's share
_SHARES = np.exp(np.interp(range(WINDOW + 1), [*_FIRST_SHARES], np.log([*_FIRST_SHARES.values()])))


def is_test(count: int) -> bool:
    """Whether an account is always tested on reaching `count` posts."""
    return count in _FIRST_SHARES or (count > 0 and count % WINDOW == 0)


def share_of_rate(count: int) -> float:
    """Returns the part of the false-alert rate that a test at `count` posts may spend.

    Neighbouring tests share most of their posts and so most of their false alerts, which is why
    the shares may sum to more than one. The sum is finite, however long an account goes on.
    An account that falls silent between two scheduled tests is tested there too.
    """
    if count <= WINDOW:
        return _FIRST_SHARES.get(count) or float(_SHARES[count])
    windows = count / WINDOW
    share = _LATER_SHARE / max(windows * (windows - 1), 1) ** _LATER_POWER
    return float(share if is_test(count) else _BETWEEN * share)


def share_spent(count: int) -> float:
    """Returns the most of the false-alert rate that an account has risked by `count` posts."""
    earlier = sum(share for test, share in _FIRST_SHARES.items() if test < count)
    return min(earlier + share_of_rate(count), 1.0) if count else 0.0
