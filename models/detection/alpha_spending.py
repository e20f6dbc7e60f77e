"""When an account is judged, and how the false-alert rate is spread over those looks."""

DEFAULT_RATE = 0.001
WINDOW = 20
MAX_EVIDENCE = 80

_FIRST_SHARES = {1: 0.01, 2: 0.01, 4: 0.03, 8: 0.08, 12: 0.15, 16: 0.25, 20: 0.8}
_LATER_SHARE = 0.5


def is_test(count: int) -> bool:
    """Whether an account is judged on reaching `count` posts."""
    return count in _FIRST_SHARES or (count > 0 and count % WINDOW == 0)


def share_of_rate(count: int) -> float:
    """The part of the false-alert rate that the look at `count` posts may spend.

    Neighbouring looks share most of their posts and so most of their false alerts, which is why
    the shares may sum to more than one. The sum is finite, however long an account goes on.
    An account that ends between two looks takes the share of the one it did not reach.
    """
    if count <= WINDOW:
        return _FIRST_SHARES[min(look for look in _FIRST_SHARES if look >= count)]
    windows = count / WINDOW
    return float(_LATER_SHARE / max(windows * (windows - 1), 1) ** 0.75)


def share_spent(count: int) -> float:
    """The most of the false-alert rate that an account has risked once it has `count` posts."""
    return min(sum(share for test, share in _FIRST_SHARES.items() if test <= count), 1.0)
