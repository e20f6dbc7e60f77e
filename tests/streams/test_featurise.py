"""However records are gathered into batches and threads, the outcome is that of one at a time."""

from itertools import accumulate, product

from hypothesis import given
from hypothesis import strategies as st

from samehand.models.records import Delete, Edit, Erase, Post
from samehand.scanning import Scan
from samehand.streams.stages import batching, featurise
from samehand.streams.stages.batching import Batcher
from samehand.streams.state import account_batch
from tests import invented
from tests.invented import START
from tests.streams.partition import Partition

NAMES = ["a", "b", "c"]
names, ids = st.sampled_from(NAMES), st.sampled_from("0123456")
posts = st.builds(
    Post, ids, names, st.just(START), st.text("xy ", max_size=3), history=st.booleans()
)
records = st.one_of(
    posts, posts, st.builds(Edit, posts), st.builds(Delete, ids, names), st.builds(Erase, names)
)


def outcome(partition):
    accounts = [partition.accounts.get(name) for name in NAMES]
    counts = [account and (account.count, account.first_seen) for account in accounts]
    return [*map(partition.kept, NAMES)], counts, partition.skipped


@given(st.lists(records, max_size=30))
def test_a_batch_keeps_what_its_records_would_one_by_one(records):
    together, apart = Partition(), Partition()
    together.observe(records)
    for record in records:
        apart.observe([record])
    assert outcome(together) == outcome(apart)


def test_duplicates_are_found_among_many_posts_of_an_account_in_one_batch(monkeypatch):
    monkeypatch.setattr(account_batch, "_PAGES_AT_ONCE", 7)
    texts = ["".join(letters) for letters in product("bcdfghjklm", repeat=3)]
    own = [Post(text, "a", START, text) for text in texts]
    again = [Post(text, "a", START, "other words") for text in texts[::2]]
    again += [Post(f"new {text}", "a", START, text) for text in texts[::4]]
    others = [Post(text, "b", START, text) for text in texts]
    partition = Partition()
    batch = batching.MicroBatch(featurise.PostsBuilder(own + others + again).build())
    assert partition.runner.ingest(batch, 0).skipped == {"seen before": 500, "repeated text": 250}
    account = partition.accounts.get("a")
    kept = partition.kept("a")
    assert [account.position_of(post.id) for post in kept] == [*range(account.kept)]


def test_deletes_of_other_accounts_do_not_cut_a_batch_short():
    mixed = []
    for number, post in enumerate(invented.feed()):
        mixed += [post, Delete("1", f"other-{number}"), Delete("2")]
    batcher = Batcher(position=100_000)
    assert len([*batcher.add(mixed[:2000]), *batcher.flush()]) == 2


@given(st.lists(st.integers(0, 900), max_size=6))
def test_update_points_do_not_depend_on_how_the_records_come(sizes):
    batcher, batches = Batcher(), []
    for size in sizes:
        batches += [*batcher.add([Post("", "a", 0, "x")] * size), *batcher.flush()]
    starts = accumulate((len(batch.posts.columns.ids) for batch in batches), initial=0)
    points = [
        start for start, batch in zip(starts, batches, strict=False) if batch.update_point == start
    ]
    assert points == [at for at in (0, 512, 2048) if at < sum(sizes)]


def test_small_batches_in_threads_raise_the_same_alerts(monkeypatch):
    feed = invented.feed(strangers=19, posts=45)

    def alerts(step):
        found = []
        with Scan(found.append) as scan:
            scan.teach(invented.history())
            scan.watch(invented.watchlist())
            for start in range(0, len(feed), step):
                scan.feed(feed[start : start + step])
            scan.finish()
        return found

    expected = alerts(len(feed))
    monkeypatch.setattr(batching, "_LEAST_RECORDS", 50)
    monkeypatch.setattr(batching, "_MOST_RECORDS", 50)
    monkeypatch.setattr(featurise, "_POSTS_AT_ONCE", 7)
    monkeypatch.setattr(featurise, "_BYTES_AT_ONCE", 1000)
    assert expected
    assert alerts(33) == expected
