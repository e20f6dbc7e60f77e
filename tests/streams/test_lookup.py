from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samehand.models.names import name_key, plain_key, search, search_plainly
from samehand.streams.lookup import resolve_in
from samehand.streams.state.store import HEAD, Row, State

NAMES = st.text("aAsSßẞſkK\u212aéÉe\u0301σςΣİi각_@", min_size=1, max_size=4).filter(
    lambda name: name.strip("@") and "@" not in name[1:]
)


def holding(accounts):
    state = State(None)
    state.write([Row(account, HEAD, b"x") for account in accounts])
    return closing(state)


@given(st.sets(NAMES, max_size=40), st.lists(NAMES, max_size=5))
def test_the_search_finds_what_comparing_every_account_would(accounts, typed):
    typed += [account.swapcase() for account in sorted(accounts)[::3]]
    keys = set(map(name_key, typed))
    with holding(accounts) as state:
        found = search(state.first_account_from, typed, suggest=False)
    assert found == {account for account in accounts if name_key(account) in keys}


@given(st.sets(NAMES, max_size=40), NAMES)
def test_the_plain_search_also_passes_over_accents(accounts, typed):
    with holding(accounts | {"Łe\u0301Ø", "@leo", "leon"}) as state:
        assert search_plainly(state.first_account_from, "LÉO") == {"Łe\u0301Ø", "@leo"}
        for name in (typed, *sorted(accounts)[::5]):
            expected = {one for one in accounts if plain_key(one) == plain_key(name)}
            assert search_plainly(state.first_account_from, name.swapcase()) == expected


@pytest.mark.parametrize(
    ("typed", "account"),
    [
        ("heron9", "@Heron9"),
        ("@PIKE", "pike"),
        ("https://www.reddit.com/user/Pike/", "pike"),
        ("STRASSE", "Straße"),
        ("E\u0301LAN", "élan"),
        ("@Reed:example.org", "@reed:example.org"),
        ("twin", "twin"),
        ("@Twin", "Twin"),
    ],
)
def test_a_typed_name_takes_the_spelling_of_the_posts(typed, account):
    with holding(
        ["@Heron9", "pike", "Straße", "élan", "@reed:example.org", "twin", "Twin"]
    ) as state:
        (found,) = resolve_in(state, [typed])
    assert (found.account, found.problem) == (account, "")


@pytest.mark.parametrize(
    "typed", ["uiet_heron", "xquiet_heron", "qiuet_heron", "quiet-heron", "quiet_h"]
)
def test_a_mistyped_name_is_not_held_and_gets_the_nearest(typed):
    with holding(["Quiet_Heron", *(f"user-{n}" for n in range(500))]) as state:
        (found,) = resolve_in(state, [typed])
    assert (found.account, found.is_held, found.nearest) == (typed, False, ["Quiet_Heron"])


def test_an_ambiguous_name_is_not_guessed():
    with holding(["twin", "Twin"]) as state:
        (found,) = resolve_in(state, ["TWIN"])
    assert (found.is_held, found.problem) == (False, "TWIN may be any of Twin, twin: give one.")


def test_the_work_of_a_search_does_not_grow_with_the_accounts():
    def seeks(count):
        starts = []
        with holding(["Quiet_Heron", *(f"user-{n}" for n in range(count))]) as state:
            search(lambda s: starts.append(s) or state.first_account_from(s), ["quiet_heron"], True)
        return len(starts)

    assert seeks(10) == seeks(10_000)
