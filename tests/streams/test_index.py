"""The index of ids and handles is the same whether it is kept up or made when first needed."""

import pytest

from samehand.models.records import Delete, Post
from samehand.streams.state.accounts import Accounts
from tests.invented import START
from tests.streams.partition import Partition


def posts(account, count):
    return [
        Post(f"{account}{n}", account, START + n, "x" * (n + 1), handle=f"Wren{n}", indexed=n != 3)
        for n in range(count)
    ]


POSTS = [*posts("a", 45), *posts("b", 20), *posts("c", 1), Post("d0", "d", START, "plain")]


def deferring(folder=None):
    partition = Partition(folder, live=False)
    partition.observe(POSTS)
    assert not partition.state.has_owners
    return partition


def stored(state):
    return [state.rows(name) for name in "abcd"]


def test_a_late_index_equals_one_that_was_kept_up():
    kept_up, late = Partition(), deferring()
    kept_up.observe(POSTS)
    assert late.accounts.with_handle("wren19") == ["b"]
    assert stored(late.state) == stored(kept_up.state)


@pytest.mark.parametrize("live", [True, False])
def test_a_later_run_finds_the_posts_that_an_earlier_one_left_out(tmp_path, live):
    deferring(tmp_path).state.close()
    later = Partition(tmp_path, live=live)
    assert later.state.has_owners == live
    assert [one.name for one in later.accounts.owners("a7")] == ["a"]


def test_deletes_that_name_no_account_reach_posts_from_before_and_after_the_first():
    partition = deferring()
    partition.observe([Delete("a7"), Delete("c0")])
    partition.observe(posts("e", 2))
    partition.observe([Delete("e1")])
    assert [len(partition.kept(name)) for name in "abce"] == [44, 20, 0, 1]


def test_other_caches_stop_deferring_once_an_empty_index_has_been_used():
    partition = Partition(live=False)
    other = Accounts(partition.state)
    other.defer_index()
    partition.observe([Delete("a7")])
    other.defer_index()
    assert not other.skip_indexing()
