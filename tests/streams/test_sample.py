import random
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from samehand.models import reservoir
from samehand.models.corpus import MAX_BACKGROUND_ACCOUNTS
from samehand.models.records import Delete, Edit, Erase
from samehand.models.reservoir import Reservoir
from samehand.models.schema.ledger import Sample, put
from tests import invented
from tests.invented import DAY, START, Writer
from tests.streams.partition import NOW, Partition, enrolled, entry

HOUR = 3600


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(reservoir, "CAPACITY", 150)


def people(count, start=START, days=10, posts=10, name="person"):
    """Accounts that begin at even steps over so many days."""
    step = days * DAY / count
    accounts = (
        Writer(5000 + n).posts(f"{name}-{n}", posts, start + n * step) for n in range(count)
    )
    return invented.in_time_order(accounts)


def wave(count, time, text=None):
    """Bots that all post at one moment. Unless `text` makes it, their text never repeats."""
    posts = [post for n in range(count) for post in Writer(1).posts(f"bot-{n}", 10)]
    return [replace(post, time=time, text=text() if text else post.text) for post in posts]


def kinds(names):
    return Counter(name.partition("-")[0] for name in names)


def copy_of(partition):
    """A partition with the same ledger, and no accounts."""
    other = Partition()
    other.ledger.apply(partition.ledger.changes())
    return other


def test_the_samples_are_bounded(small):
    partition = Partition()
    history = people(MAX_BACKGROUND_ACCOUNTS + 20, posts=5, name="old")
    partition.observe([replace(post, history=True) for post in history] + people(200))
    assert kinds(partition.ledger.samples) == {"old": MAX_BACKGROUND_ACCOUNTS, "person": 150}


def test_the_ledger_does_not_depend_on_checkpoints_or_restarts(small, tmp_path):
    regulars = people(20, posts=250, name="regular")
    history = [replace(post, history=True) for post in people(10, START - 30 * DAY, name="regular")]
    feed = history + invented.in_time_order([people(300, posts=25), regulars, wave(100, START)])
    once, often, rng = Partition(), Partition(tmp_path), random.Random(0)
    once.observe(feed)
    while feed:
        cut = rng.choice([1, 30, 400])
        often.observe(feed[:cut])
        del feed[:cut]
        if rng.random() < 0.2:
            often.state.close()
            changes, often = often.ledger.changes(), Partition(tmp_path)
            often.ledger.apply(changes)
    assert often.ledger.samples == once.ledger.samples


def test_partitions_with_stale_ledgers_keep_one_bounded_fair_sample(small):
    partitions, feed = [Partition(), Partition()], people(400)
    for first in range(0, len(feed), 200):
        changes = []
        for number, partition in enumerate(partitions):
            posts = feed[first : first + 200]
            partition.take([post for post in posts if int(post.account[-1]) % 2 == number])
            changes += partition.runner.checkpoint({}, lambda changes, rows: changes)
        for partition in partitions:
            partition.ledger.apply(changes)
    samples = partitions[0].ledger.samples
    assert samples == partitions[1].ledger.samples
    assert 140 <= len(samples) <= 160
    assert 0.3 < sum(int(name[-1]) % 2 for name in samples) / len(samples) < 0.7


@pytest.mark.parametrize("day", [0, 5, 11])
def test_a_wave_with_varied_text_gets_the_places_of_its_hour(day):
    partition = Partition()
    partition.observe(invented.in_time_order([people(200), wave(600, START + day * DAY)]))
    found = kinds(partition.ledger.corpus().cohort)
    assert found["person"] > 130
    assert found["bot"] <= 4


@pytest.mark.parametrize("date", [lambda n: NOW - n * HOUR, lambda n: NOW + n * HOUR, lambda n: 0])
def test_forged_or_missing_dates_win_a_wave_no_more_places(date):
    partition = Partition()
    for post in (feed := people(200, NOW - 11 * DAY))[::100]:
        partition.observe(feed[feed.index(post) :][:100], post.time + DAY / 2)
    bots = [replace(post, time=date(n // 10 + 40)) for n, post in enumerate(wave(250, 0))]
    partition.observe(bots, NOW - DAY / 2)
    assert kinds(partition.ledger.corpus().cohort)["bot"] <= 8


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("source", ["template", "pool"])
def test_accounts_that_write_the_same_text_count_as_about_one(source, history):
    rng = random.Random(0)
    pool = [post.text for post in Writer(1).posts("source", 15)]

    def text():
        if source == "pool":
            return rng.choice(pool)
        first, second = rng.choice(["Get", "Grab", "Claim"]), rng.choice(["free", "cheap"])
        return f"{first} your {second} coins here today, code {''.join(rng.choices('ABCD', k=6))}"

    partition, bots = Partition(), wave(200, START, text)
    posts = people(50) + [replace(post, time=START + n * 300) for n, post in enumerate(bots)]
    partition.observe([replace(post, history=history) for post in posts])
    found = kinds(partition.ledger.corpus().strangers)
    assert found["person"] == 50
    assert 1 <= found["bot"] <= 3


def test_new_accounts_replace_old_ones_in_a_full_sample(small):
    partition = Partition()
    partition.observe(people(200, name="old") + people(200, START + 30 * DAY, name="new"))
    assert kinds(partition.ledger.corpus().cohort)["new"] > 100


def test_the_corpus_changes_in_chunks():
    partition, feed, seen = Partition(), people(600, days=30, posts=20), []
    partition.observe(feed[:6000])
    for first in range(6000, len(feed), 60):
        partition.observe(feed[first : first + 60])
        if (corpus := partition.ledger.corpus()) not in seen[-1:]:
            seen.append(corpus)
    assert 2 <= len(seen) <= 8


def test_history_is_a_head_start_and_its_expiry_changes_nothing():
    partition, feed = enrolled(), people(600, START + 30 * DAY, days=25, posts=20)
    partition.observe(feed[:3000], NOW + DAY)
    assert kinds(partition.ledger.corpus().strangers) == {"background": 60}
    partition.observe(feed[3000:], NOW + DAY)
    before = partition.ledger.corpus()
    list(partition.runner.maintenance.expire(NOW + 1))
    partition.change()
    after = partition.ledger.corpus()
    assert not after.background
    assert (after.strangers, after.cohort) == (before.strangers, before.cohort)


def test_accounts_whose_history_expires_stay_as_strangers_with_their_live_posts():
    partition = enrolled()
    before = partition.ledger.corpus().strangers
    partition.observe(people(60, START + 30 * DAY, posts=20, name="background"), NOW + DAY)
    assert partition.ledger.corpus().strangers == before
    list(partition.runner.maintenance.expire(NOW + 1))
    partition.change()
    strangers = partition.ledger.corpus().strangers
    assert len(strangers) == 60
    assert not any(post.history for posts in strangers.values() for post in posts)


def test_samples_hold_only_posts_that_are_kept():
    partition = Partition()
    partition.observe(Writer(1).posts("known", 200, START - 9 * DAY, history=True))
    feed = invented.in_time_order([people(8, days=1, posts=500), Writer(1).posts("known", 500)])
    for first in range(0, len(feed), 150):
        posts = feed[first : first + 150]
        partition.observe([*posts, Delete(posts[0].id, posts[0].account)])
        for name, sample in partition.ledger.samples.items():
            assert {post.id for post in sample.posts} <= {post.id for post in partition.kept(name)}
    assert len(partition.ledger.samples) == 9


def test_a_profile_outlives_its_partitions_state_and_shrinks_only_by_request():
    partition = copy_of(enrolled())
    old, new = partition.ledger.posts_of("watched-0"), Writer(0).posts("watched-0", 1, NOW - DAY)
    partition.observe(new)
    assert partition.ledger.posts_of("watched-0") == (*old, *new)
    partition.observe([Delete(old[0].id, "watched-0"), Edit(replace(new[0], text=""))])
    assert partition.ledger.posts_of("watched-0") == old[1:]
    later = Writer(0).posts("watched-0", 1, NOW)
    partition.observe([Erase("watched-0"), *later])
    assert partition.ledger.posts_of("watched-0") == tuple(later)


@pytest.mark.parametrize(("old", "new"), [(START, 0), (NOW + 999 * DAY, START)])
def test_missing_or_forged_dates_do_not_stop_a_profile_from_learning(old, new):
    partition = Partition()
    partition.change(entry("watched"))
    partition.observe(Writer(0).posts("watched", 300, old))
    partition.observe(latest := [replace(p, time=new) for p in Writer(1).posts("watched", 30, 1)])
    profile = partition.ledger.posts_of("watched")
    assert len(profile) == 200
    assert {post.id for post in latest} <= {post.id for post in profile}


def test_samples_stored_without_a_sketch_are_used():
    partition = Partition()
    partition.change(entry("watched"))
    for n in range(50):
        posts = tuple(Writer(n).posts(f"person-{n}", 20))
        fields = msgspec.to_builtins(
            Sample(account=f"person-{n}", role="cohort", posts=posts, joined=START)
        )
        del fields["sketch"]
        partition.change(put(msgspec.convert(fields, Sample)))
    assert len(partition.ledger.corpus().strangers) == 50


def test_a_reservoir_that_is_reset_goes_on_like_a_new_one(monkeypatch):
    monkeypatch.setattr("samehand.models.reservoir.CAPACITY", 30)
    rng, kept = random.Random(0), Reservoir({})

    def accounts(many):
        return {f"name-{rng.randrange(90)}": START + 3600 * rng.randrange(4) for _ in range(many)}

    for _ in range(200):
        joined = dict(rng.sample(sorted(kept.joined.items()), max(len(kept.joined) - 2, 0)))
        kept.reset(joined := joined | accounts(2))
        new = Reservoir(joined)
        for name, time in accounts(5).items():
            kept.offer(name, time)
            new.offer(name, time)
        assert (kept.joined, kept.ranked()) == (new.joined, new.ranked())


def test_fewer_accounts_are_sampled_where_the_authors_posts_are_long(monkeypatch):
    monkeypatch.setattr(reservoir, "CAPACITY", 150)
    monkeypatch.setattr("samehand.models.corpus._CAPACITY_STEP", 10)
    monkeypatch.setattr("samehand.models.corpus.MAX_BACKGROUND_ACCOUNTS", 10)
    monkeypatch.setattr("samehand.models.corpus._FEWEST_SCORED", 10)

    def sampled(repeats):
        partition, posts = Partition(), Writer(1).posts("author", 20, START - DAY)
        partition.change(entry("author"))
        partition.observe([replace(p, text=p.text * repeats, history=True) for p in posts])
        partition.observe(people(200))
        return kinds(partition.ledger.samples)["person"]

    assert sampled(1) == 150 > sampled(100) > 20
