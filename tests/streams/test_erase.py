"""An account that its owner deletes leaves no more trace in the model than a forgotten one."""

import pytest
from msgspec.structs import replace

from samehand.models.records import Delete, Erase
from samehand.streams.executor import INLINE
from tests.invented import DAY, START, Writer
from tests.streams.partition import NOW, Partition, enrolled, trained


@pytest.mark.parametrize("name", ["watched-0", "background-0"])
def test_the_epoch_keeps_nothing_of_a_deleted_account(name):
    def epochs(ending):
        partition, posts = enrolled(), Writer(9).posts(name, 20, START + DAY, history=True)
        partition.observe([replace(post, text=post.text + ending) for post in posts])
        partition.learn()
        partition.observe([Erase(name)])
        partition.learn()
        return partition.ledger.epochs

    assert epochs("") == epochs(" zqx!")


def test_deleting_an_account_that_taught_nothing_starts_no_epoch():
    partition = trained()
    before = dict(partition.ledger.epochs)
    partition.observe([*Writer(9).posts("new", 3), Erase("new"), Erase("unknown")])
    partition.learn()
    assert partition.ledger.epochs == before


def test_a_profile_is_erased_even_if_its_partitions_state_was_lost():
    partition = Partition()
    partition.ledger.apply(enrolled().ledger.changes())
    partition.observe([Erase("watched-0")])
    assert partition.ledger.posts_of("watched-0") == ()


def test_an_account_deleted_while_an_epoch_is_fitted_to_it_leaves_no_trace():
    def epochs(ending):
        partition, posts = enrolled(), Writer(9).posts("leaver", 20, START + DAY, history=True)
        partition.observe([replace(post, text=post.text + ending) for post in posts])
        partition.engine.start_update(INLINE)
        partition.observe([Erase("leaver")])
        partition.learn()
        return partition.ledger.epochs

    assert epochs("") == epochs(" zqx!")


@pytest.mark.parametrize("cause", ["deletes", "retention"])
def test_a_handle_goes_with_the_last_post_though_its_account_stays(cause):
    partition = Partition()
    posts = [replace(post, handle="wren") for post in Writer(9).posts("did:7", 2)]
    partition.observe(posts)
    partition.accounts.get("did:7").quotable = True
    assert partition.accounts.with_handle("wren") == ["did:7"]
    if cause == "deletes":
        partition.take([Delete(post.id, post.account) for post in posts])
    else:
        list(partition.runner.maintenance.expire(NOW + 1))
    partition.change()
    assert partition.accounts.with_handle("wren") == []
    assert b"wren" not in partition.state.heads(["did:7"])["did:7"]
