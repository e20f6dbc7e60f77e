import pytest
from msgspec.structs import replace
from scipy.stats import binomtest

from samehand.models.errors import UserError
from samehand.models.evaluation.forecast import Volume, forecast
from samehand.models.evaluation.scoring import recall_at, share, suggested, tally
from samehand.models.evaluation.trial import Trial, by_account, make_trial
from samehand.models.schema.alerts import Alert
from tests import messages
from tests.invented import DAY, START, Writer


def accounts(count=70, posts=80, apart=0):
    return {f"a{n}": Writer(n).posts(f"a{n}", posts, START + n * apart * DAY) for n in range(count)}


def writers(posts):
    return {post.id.split("-")[0] for post in posts}


@pytest.mark.parametrize(("apart", "one_cut"), [(0, True), (10, False)])
def test_a_trial_is_blind(apart, one_cut):
    trial = make_trial(accounts(apart=apart))
    feed, history = by_account(trial.feed), by_account(trial.history)
    assert feed.keys() == trial.aliases.keys() | trial.strangers.keys()
    assert not feed.keys() & history.keys()
    assert len(history.keys() - set(trial.watchlist)) >= 40
    for alias, author in trial.aliases.items():
        assert writers(feed[alias]) == {author}
        assert history[author][-1].time < feed[alias][0].time
    assert not writers(p for name in trial.strangers for p in feed[name]) & history.keys()
    assert (trial.cut is not None) == one_cut
    assert (trial.history[-1].time < trial.feed[0].time) == one_cut


@pytest.mark.parametrize("apart", [0, 10])
def test_a_watchlist_is_watched_whole_and_gives_no_stranger(apart):
    posts = accounts(apart=apart) | {"short": Writer(99).posts("short", 12)}
    trial = make_trial(posts, watchlist={"a3", "a40", "short"})
    assert sorted(trial.watchlist) == ["a3", "a40", "short"]
    assert set(trial.aliases.values()) == {"a3", "a40"}
    assert len(by_account(trial.history)["short"]) == 12
    assert not {*trial.strangers.values()} & {*trial.watchlist}


def test_copies_and_wrong_authors_lower_the_share_of_true_alerts():
    strangers = {f"s{n}": f"s{n}" for n in range(100)}
    trial = Trial([], ["a", "b"], [], {"x": "a", "y": "b"}, strangers, None)
    alerts = [messages.alert("x", "a"), messages.alert("y", "a"), messages.alert("s1", kind="copy")]
    outcome = tally(trial, 0.001, alerts)
    assert (outcome.false_alerts.count, outcome.copy_alerts.count) == (0, 1)
    (daily,) = forecast(trial, [outcome], {}, Volume(1000, 10, 4)).daily
    assert (daily.true_alerts, daily.false_alerts, daily.copy_alerts) == (2, 1, 10)
    assert (daily.true_share, daily.true_share_with_copies) == (2 / 5, 2 / 15)


def test_the_seed_decides_the_trial():
    posts = accounts()
    assert make_trial(posts) == make_trial(dict(reversed(posts.items())))
    assert make_trial(posts).watchlist != make_trial(posts, seed=1).watchlist


def test_undated_posts_are_split_in_their_order():
    undated = {n: [replace(p, time=0.0) for p in posts] for n, posts in accounts().items()}
    trial = make_trial(undated)
    assert trial.aliases
    assert set(list(by_account(trial.feed))[: len(trial.aliases)]) & trial.strangers.keys()
    assert not {post.id for post in trial.history} & {post.id for post in trial.feed}


@pytest.mark.parametrize(("count", "posts"), [(0, 0), (50, 80), (70, 39)])
def test_too_few_posts_are_refused(count, posts):
    with pytest.raises(
        UserError, match="needs 51 accounts with 5 posts or more, one of them with 40"
    ):
        make_trial(accounts(count, posts))


TRIAL = Trial([], ["ann", "bob"], [], {"x": "ann", "y": "bob"}, {n: n for n in "pqrs"}, None)


def alert(account, watched, posts, kind="style"):
    fields = {"id": "", "revision": 1, "time": None, "first_seen": None}
    return Alert(kind=kind, account=account, watched=watched, post_count=posts, **fields)


def test_only_the_right_author_is_a_catch():
    alerts = [alert("x", "ann", 4), alert("x", "ann", 12), alert("y", "ann", 8)]
    outcome = tally(TRIAL, 0.01, [*alerts, alert("p", "bob", 20), alert("q", "bob", 1, "copy")])
    assert (outcome.recall.value, outcome.false_alerts.value) == (0.5, 0.25)
    assert (outcome.misattributed, outcome.median_posts) == (1, 4)
    assert outcome.recall_by_posts[2:4] == (0, 0.5)


def test_wilsons_interval():
    found = share(range(81), {n: n for n in range(263)})
    assert (found.low, found.high) == pytest.approx(
        binomtest(81, 263).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize("hits", [0, 6, 20])
def test_names_that_fare_as_their_writer_does_count_as_one(hits):
    found = share(range(4 * hits), {n: n // 4 for n in range(80)})
    theirs = binomtest(hits, 20).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(theirs, abs=1e-6)


def test_recall_at_a_share_of_strangers():
    ranking = {"x": ("ann", 3), "y": ("bob", 1), "p": ("ann", 3), "q": ("ann", 2)}
    assert [recall_at(TRIAL, ranking, part) for part in (0, 0.25, 0.5)] == [0, 0.5, 1]


def test_a_rate_that_was_not_kept_is_not_suggested():
    quiet, loud = tally(TRIAL, 0.001, []), [alert(name, "ann", 1) for name in "pqr"]
    assert suggested([quiet, tally(TRIAL, 0.01, [])], 0.01).rate == 0.01
    assert suggested([quiet, tally(TRIAL, 0.01, loud)], 0.01).rate == 0.001
