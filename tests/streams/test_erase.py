"""An account that its owner deletes leaves no more trace in the model than a forgotten one."""

import pytest
from msgspec.structs import replace

from samehand.models.records import Erase
from tests.invented import DAY, START, Writer
from tests.streams.partition import Partition, enrolled, trained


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
