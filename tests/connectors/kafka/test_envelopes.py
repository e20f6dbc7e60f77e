from hypothesis import given
from hypothesis import strategies as st

from samehand.connectors.kafka.envelopes import (
    MAX_ENVELOPE_BYTES,
    Envelope,
    pack,
    partition_of,
    unpack,
)
from samehand.models.records import MAX_TEXT_CHARS, Delete, Edit, Erase, Post

accounts = st.text(min_size=1, max_size=2)
posts = st.builds(Post, st.text(max_size=3), accounts, st.floats(0, 1e9), st.text(max_size=9))
records = posts | st.builds(Edit, posts) | st.builds(Delete, st.just("1"), accounts)


@given(st.lists(records | st.builds(Erase, accounts)), st.integers(1, 9))
def test_each_partition_gets_its_accounts_records_in_order(records, partitions):
    envelopes = {number: unpack(data) for number, data in pack(Envelope(7.0, records), partitions)}
    assert sum(len(envelope.records) for envelope in envelopes.values()) == len(records)
    for number, envelope in envelopes.items():
        own = [one for one in records if partition_of(one.account, partitions) == number]
        assert (envelope.arrived, list(envelope.records)) == (7.0, own)


def test_a_delete_that_names_no_account_goes_to_every_partition():
    assert sorted(number for number, _ in pack(Envelope(0, [Delete("1")]), 5)) == [0, 1, 2, 3, 4]


def test_the_longest_posts_are_split_under_the_record_limit():
    texts = ["short"] * 50 + ["🙂" * MAX_TEXT_CHARS] * 9
    records = [Post(str(n), "one", 0, text) for n, text in enumerate(texts)]
    envelopes = [data for _, data in pack(Envelope(0, records), 3)]
    assert max(map(len, envelopes)) <= MAX_ENVELOPE_BYTES
    assert [post for data in envelopes for post in unpack(data).records] == records


def test_accounts_spread_evenly():
    numbers = [partition_of(f"account-{n}", 8) for n in range(8_000)]
    assert all(900 < numbers.count(number) < 1_100 for number in range(8))
