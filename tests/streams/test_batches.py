"""However records are gathered into batches and threads, the outcome is that of one at a time."""

from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from samehand.models.records import Delete, Edit, Erase, Post
from samehand.models.spreading import start_in
from samehand.streams import pipeline
from samehand.streams.stages import featurise as batches
from samehand.streams.stages.featurise import Batch
from tests import invented
from tests.invented import START
from tests.streams.partition import NOW, Partition, enrolled

NAMES = ["a", "b", "c"]
names, ids = st.sampled_from(NAMES), st.sampled_from("0123456")
posts = st.builds(
    Post, ids, names, st.just(START), st.text("xy ", max_size=3), history=st.booleans()
)
records = st.one_of(
    posts, posts, st.builds(Edit, posts), st.builds(Delete, ids, names), st.builds(Erase, names)
)


def outcome(partition):
    accounts = [partition.monitor.accounts.get(name) for name in NAMES]
    counts = [account and (account.count, account.first_seen) for account in accounts]
    return [*map(partition.kept, NAMES)], counts, partition.monitor.skipped


@given(st.lists(records, max_size=30))
def test_a_batch_keeps_what_its_records_would_one_by_one(records):
    together, apart = Partition(), Partition()
    together.observe(records)
    for record in records:
        apart.observe([record])
    assert outcome(together) == outcome(apart)


def test_deletes_of_other_accounts_do_not_cut_a_batch_short():
    mixed = []
    for number, post in enumerate(invented.feed()):
        mixed += [post, Delete("1", f"other-{number}"), Delete("2")]
    assert len(Batch(None).add(mixed).sub_batches) == 1


def test_the_pipeline_raises_the_same_alerts_with_little_room_for_tallies(
    ready, detector, monkeypatch
):
    feed = invented.feed(strangers=9, posts=45)
    expected = ready.observe(feed)
    monkeypatch.setattr(batches, "_LEAST_RECORDS", 50)
    monkeypatch.setattr(batches, "_MOST_RECORDS", 50)
    monkeypatch.setattr(batches, "_POSTS_AT_ONCE", 7)
    monkeypatch.setattr(batches, "_CHARS_AT_ONCE", 1000)
    with ThreadPoolExecutor(2) as threads:
        monitor = enrolled(cache_bytes=5000, start=start_in(threads)).monitor
        monitor.use(detector)
        line = pipeline.Pipeline(monitor, start_in(threads))
        found = [one for at in range(0, len(feed), 33) for one in line.push(feed[at:][:33], NOW)]
        found += line.catch_up(NOW)
    assert found
    assert found == expected
