from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from samehand.models.detection.packing import pack
from samehand.models.records import Delete, Edit, Erase, Post
from samehand.models.schema.alerts import Alert, Redaction, Verdict, alert_id
from samehand.models.schema.ledger import Erasure, Exemption, WatchEntry, put, remove
from samehand.streams.stages.batching import MicroBatch
from samehand.streams.stages.featurise import PostsBuilder
from samehand.streams.state.accounts import NEWEST_POSTS, Accounts
from samehand.streams.state.windows import hash_names
from tests import invented
from tests.invented import DAY, START, Writer
from tests.streams.partition import LATER, NOW, TODAY, Partition, enrolled, entry, trained


def verdict(account, decision):
    id_ = alert_id("style", account, "watched-0")
    pair = {"kind": "style", "account": account, "watched": "watched-0"}
    return put(Verdict(alert_id=id_, decision=decision, by="b", time=TODAY, **pair))


def pairs(notices, kind="style"):
    return {(n.account, n.watched) for n in notices if isinstance(n, Alert) and n.kind == kind}


def alias(count=20):
    return Writer(0).posts("alias-0", count, LATER)


ALIASES = {(f"alias-{n}", f"watched-{n}") for n in range(3)}


def test_aliases_alert_and_strangers_do_not(ready):
    assert pairs(ready.observe(invented.feed())) == ALIASES


def test_a_pair_alerts_again_only_on_much_stronger_evidence(ready):
    alerts = ready.observe(alias(200))
    assert [alert.revision for alert in alerts] == list(range(1, len(alerts) + 1))
    assert len({alert.id for alert in alerts}) == 1
    rates = [alert.false_alert_rate for alert in alerts]
    assert all(rates[n] * 100 < rates[n - 1] for n in range(1, len(rates)))


def test_a_replay_changes_nothing(ready):
    ready.observe(feed := invented.feed())
    assert ready.observe(feed) == []
    assert ready.skipped["seen before"] == len(feed)
    assert ready.accounts.get("alias-0").count == 20


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("step", [100, 5000])
def test_a_busy_account_replayed_counts_each_post_once(dated, step):
    partition = Partition(cache_bytes=0)
    texts = map("".join, product("abcdefghijklm", repeat=3))
    posts = [Post(text, "busy", dated * (START + n), text) for n, text in enumerate(texts)]
    for start in range(0, 2 * len(posts), step):
        partition.observe((posts + posts)[start : start + step])
    assert partition.accounts.get("busy").count == len(posts)
    partition.observe([Erase("busy")])
    assert partition.state.read("busy", -2) is None


def test_a_delete_with_no_account_may_come_long_before_its_post(tmp_path):
    first, second = (replace(post, indexed=True) for post in alias(2))
    partition = Partition(tmp_path)
    partition.observe([Delete(first.id), *(Delete(f"other-{n}") for n in range(600))])
    partition.state.close()
    partition = Partition(tmp_path)
    partition.observe([first, second])
    assert partition.kept("alias-0") == [second]


def test_alerts_do_not_depend_on_batches_or_the_cache(ready):
    feed = invented.feed(strangers=5, posts=45)
    cramped = trained(cache_bytes=0)  # with no room, windows are lost and rebuilt
    found = []
    for start in range(0, len(feed), 7):
        found += cramped.take(feed[start : start + 7], NOW)
    assert found
    assert found == ready.take(feed, NOW)


def test_a_text_repeated_counts_once(ready):
    ready.observe([replace(alias(1)[0], id=str(n)) for n in range(50)])
    assert ready.accounts.get("alias-0").count == 1


def test_history_reposts_and_quotes_are_not_evidence(ready):
    posts = alias(60)
    records = [replace(post, history=True) for post in posts[:20]]
    records += [replace(post, text=f"RT @someone: {post.text}") for post in posts[20:40]]
    records += [replace(post, text=f"> {post.text}") for post in posts[40:]]
    assert ready.observe(records) == []
    assert ready.accounts.get("alias-0").count == 0


def test_copied_text_is_a_copy_and_no_evidence_of_style(ready):
    originals = [post for post in ready.ledger.posts_of("watched-0") if len(post.text) > 75]
    copies = [replace(post, account="copier", time=LATER, history=False) for post in originals]
    notices = ready.observe(copies)
    assert pairs(notices, "copy") == {("copier", "watched-0")}
    assert pairs(notices) == set()
    assert [(one.post_count, one.strength) for one in notices[:2]] == [(1, "weak"), (5, "moderate")]


def test_a_new_author_is_learned_from_posts_seen_and_backfilled_among_accounts_seen(ready):
    ready.observe(Writer(9).posts("banned", 60, LATER) + Writer(9).posts("return", 20, LATER + DAY))
    ready.change(entry("banned"))
    ready.learn()
    assert pairs(ready.backfill()) == {("return", "banned")}
    assert ready.backfill() == []


def test_evidence_is_held_until_there_is_a_model():
    partition = enrolled()
    assert partition.observe(invented.feed()) == []
    partition.learn()
    assert pairs(partition.backfill()) == ALIASES


@pytest.mark.parametrize(
    "change",
    [
        remove(WatchEntry, "watched-0"),
        put(Exemption(account="alias-0", owner="o", reason="r", added=TODAY)),
        verdict("alias-0", "different"),
        entry("watched-0", banned=TODAY, only_since_ban=True),
        entry("watched-0", false_alert_rate=1e-300),
    ],
)
def test_what_silences_a_pair(ready, change):
    ready.change(change)
    assert pairs(ready.observe(invented.feed(strangers=0))) == ALIASES - {("alias-0", "watched-0")}


def test_verdicts_change_what_is_learned_and_can_be_undone(ready):
    ready.observe(alias(9))
    before = ready.ledger.corpus()
    ready.change(verdict("alias-0", "same"))
    assert len(ready.ledger.corpus().authors["watched-0"]) == len(before.authors["watched-0"]) + 9
    ready.change(verdict("alias-0", "different"))
    assert ready.ledger.corpus().hard_negatives == {"alias-0"}
    assert ready.ledger.corpus().authors == before.authors
    ready.change(verdict("alias-0", "undone"))
    assert ready.ledger.corpus() == before


def test_a_delete_leaves_the_sample_and_stored_alerts(ready):
    post = ready.ledger.posts_of("watched-0")[3]
    assert ready.observe([Delete(post.id, "watched-0")]) == [Redaction("watched-0", post.id)]
    ready.observe([post])
    assert post not in ready.ledger.posts_of("watched-0")
    assert len(ready.ledger.posts_of("watched-0")) == 59


@pytest.mark.parametrize(("text", "history"), [("new", False), ("new", True), ("", False)])
def test_an_edit_at_once_replaces_a_post_that_only_the_ledger_holds(text, history):
    partition = Partition()
    partition.ledger.apply(enrolled().ledger.changes())
    old = partition.ledger.posts_of("watched-0")[0]
    partition.take([Edit(replace(old, text=text, history=history))])
    texts = [post.text for post in partition.ledger.posts_of("watched-0") if post.id == old.id]
    assert texts == ([text] if text else [])


def test_a_delete_with_no_account_finds_its_post_even_after_it_is_no_longer_kept(ready):
    posts = [replace(post, indexed=True) for post in alias(400)]
    ready.observe(posts[:20])
    ready.observe(posts[20:])
    deletes = [Delete(posts[0].id), Delete(posts[-1].id), Delete("unknown")]
    assert ready.observe(deletes) == [Redaction("alias-0", posts[n].id) for n in (0, -1)]
    assert ready.kept("alias-0")[-1] == posts[-2]


def test_an_erased_watched_account_says_why_it_is_empty(ready):
    assert ready.observe([Erase("watched-1")]) == [Redaction("watched-1")]
    assert ready.ledger.posts_of("watched-1") == ()
    assert "deleted the account" in ready.ledger.samples["watched-1"].emptied


def test_an_author_whose_posts_are_all_gone_raises_no_alert_before_the_next_update(ready):
    ready.observe([Erase("watched-0")])
    assert pairs(ready.observe(invented.feed(strangers=0))) == ALIASES - {("alias-0", "watched-0")}


def test_a_forgotten_account_leaves_the_disk_and_stays_out(tmp_path):
    partition = Partition(tmp_path)
    partition.observe(posts := Writer(1).posts("unmistakable-name", 50))
    partition.change(put(Erasure(partition.ledger.digest("unmistakable-name"), TODAY)))
    partition.observe(posts)
    partition.state.commit()
    assert partition.ledger.samples == {}
    assert partition.skipped == {"forgotten account": 50}
    assert not any(b"unmistakable-name" in path.read_bytes() for path in tmp_path.iterdir())


def test_retention_counts_from_arrival_and_spares_watched_accounts(ready):
    posts = Writer(77).posts("someone", 50)
    ready.observe(posts[:30])
    ready.observe(posts[30:], NOW + DAY)
    list(ready.runner.maintenance.expire(NOW + 1))
    ready.change()
    assert ready.kept("someone") == posts[30:]
    assert ready.kept("background-0") is None
    assert ready.ledger.corpus().background == {}
    assert len(ready.kept("watched-0")) == 60


@pytest.mark.parametrize("order", [1, -1])
def test_an_author_is_learned_from_their_newest_posts_in_any_order(order):
    partition = Partition()
    partition.change(entry("prolific"))
    posts = Writer(1).posts("prolific", 1000, history=True)
    for _ in range(2):
        partition.observe(posts[::order])
    assert partition.ledger.posts_of("prolific") == tuple(posts[-NEWEST_POSTS:])
    assert len(partition.kept("prolific")) <= 300


def test_the_journal_rebuilds_the_partition():
    source, copy = Partition(journal=True), Partition()
    posts = Writer(1).posts("someone", 400)
    for batch in (posts[:30], posts[30:], [Delete(posts[350].id, "someone")]):
        source.take(batch)
        copy.state.write(source.change())
    assert copy.kept("someone") == source.kept("someone")


steps = st.tuples(st.sampled_from(["post"] * 4 + ["edit", "delete"]), st.integers(0, 9))


@given(st.lists(steps, max_size=25))
def test_kept_posts_match_a_plain_list(steps):
    partition, expected = Partition(cache_bytes=0), {}
    fresh = iter(Writer(1).posts("someone", 300))
    for step, n in steps:
        ids = list(expected)
        if step == "post":
            posts = [next(fresh) for _ in range(n)]
            partition.observe(posts + posts)
            expected |= {post.id: post for post in posts}
        elif step == "edit" and ids:
            old = expected.pop(ids[n * 7 % len(ids)])
            expected[old.id] = replace(old, text=next(fresh).text)
            partition.observe([Edit(expected[old.id]), old])
        elif step == "delete" and ids:
            old = expected.pop(ids[n * 7 % len(ids)])
            partition.observe([Delete(old.id, "someone"), old])
    assert (partition.kept("someone") or []) == list(expected.values())


def test_a_delete_of_an_edits_later_id_removes_the_post():
    partition, post = Partition(), replace(alias(1)[0], indexed=True)
    partition.observe([post, Edit(replace(post, text="Other words"), aliases=("later",))])
    assert [one.text for one in partition.kept("alias-0")] == ["Other words"]
    partition.observe([Delete("later")])
    assert partition.kept("alias-0") == []


def test_an_account_that_falls_silent_between_two_tests_is_judged_on_all_it_wrote(ready):
    ready.runner.maintenance.rate = 1e-30
    assert ready.observe(alias(19)) == []
    ready.runner.maintenance.rate = 0.001
    finalise = ready.runner.maintenance.finalise
    assert not any(finalise(silent_since=NOW))
    (alert,) = (alert for step in finalise(silent_since=NOW + 1) for alert in step)
    assert (alert.watched, alert.post_count) == ("watched-0", 19)
    assert not any(ready.accounts.to_finalise(ready.engine.detector.revision, 100))


def test_held_evidence_is_tested_again_when_the_rate_loosens(ready):
    ready.runner.maintenance.rate = 1e-30
    assert ready.backfill() + ready.observe(invented.feed()) + ready.finish() == []
    ready.runner.maintenance.rate = 0.001
    assert pairs(ready.backfill()) == ALIASES


def test_an_entrys_own_rate_gets_past_a_stricter_prefilter():
    partition = enrolled()
    partition.runner.maintenance.rate = 1e-30
    partition.change(entry("watched-0", false_alert_rate=0.001))
    partition.learn()
    assert pairs(partition.observe(invented.feed())) == {("alias-0", "watched-0")}


def test_a_delete_reaches_an_alert_that_went_out_just_before_a_crash(ready):
    posts = [replace(post, indexed=True) for post in alias()]
    alerts = ready.take(posts)
    quoted = alerts[0].posts[0].id
    restarted = Partition()  # with no model, so the replay raises nothing
    restarted.runner.recover(alerts, NOW)
    restarted.observe(posts)
    assert restarted.observe([Delete(quoted)]) == [Redaction("alias-0", quoted)]

    erased = Partition()
    erased.runner.recover([*alerts, Redaction("alias-0")], NOW)
    assert erased.kept("alias-0") is None


def test_a_delete_reaches_a_revision_whose_posts_were_lost_in_a_crash(ready):
    (first,) = ready.observe(alias())
    revised = replace(first, revision=2, posts=(replace(first.posts[0], id="lost"),))
    ready.runner.recover([first, revised], NOW)  # standard input does not give the post again
    assert ready.observe([Delete("lost")]) == [Redaction("alias-0", "lost")]


def test_no_checkpoint_follows_a_batch_whose_output_was_not_published(ready):
    ready.runner.ingest(MicroBatch(PostsBuilder(alias()).build()), NOW)
    with pytest.raises(RuntimeError, match="not published"):
        ready.change()


def test_posts_are_scored_alone_above_the_threshold_and_their_scores_redacted():
    partition = trained(score_threshold=1.5)
    partition.observe(invented.feed())
    scores = partition.scores.copy()
    assert min(one.score for one in scores) >= 1.5
    right = [one for one in scores if (one.account, one.watched) in ALIASES]
    assert len(right) > len(scores) / 4  # aliases write a fourteenth of the posts
    last = max(right, key=lambda one: one.account_posts)
    assert last.account_score > last.score
    assert set(last.opinions) == {"linear", "naive_bayes"}

    stranger = next(one for one in scores if one.account.startswith("stranger"))
    assert partition.observe([Delete(stranger.id, stranger.account)]) == []
    assert partition.scores[len(scores) :] == [Redaction(stranger.account, stranger.id)]


def test_learning_changes_no_array_of_the_model_that_is_scoring_meanwhile(ready):
    for number in range(2):  # the second update works in place
        in_use = ready.engine.detector
        before = {name: array.tobytes() for name, array in pack(in_use).items()}
        ready.observe(Writer(50 + number).posts(f"watched-{number}", 20, LATER))
        ready.observe(Writer(60 + number).posts(f"stranger-{number}", 20, LATER))
        ready.observe([Delete(ready.kept("background-0")[0].id, "background-0")])
        ready.learn()
        assert ready.engine.detector is not in_use
        assert {name: array.tobytes() for name, array in pack(in_use).items()} == before


@pytest.mark.parametrize(
    ("position", "lacks", "learns"),
    [
        (8192, None, True),
        (32_768, None, False),
        (32_768, "an author", True),
        (32_768, "an author, but no author has posted", False),
        (32_768, "imported strangers", True),
    ],
)
def test_only_a_model_that_lacks_something_learns_at_an_optional_point(
    ready, position, lacks, learns
):
    if lacks and "author" in lacks:
        ready.change(entry("yet to post"))
    elif lacks:
        strangers = {post.account for post in invented.history()} - {*invented.watchlist()}
        ready.observe([*map(Erase, sorted(strangers))])
        ready.observe([p for n in range(50) for p in Writer(200 + n).posts(f"s{n}", 20, LATER)])
    ready.learn()
    if "no author has posted" not in (lacks or ""):
        ready.observe(Writer(0).posts("watched-0", 5, LATER + DAY))
    ready.observe(Writer(300).posts("one more stranger", 20, LATER + DAY))
    before = ready.engine.detector
    ready.runner.ingest(MicroBatch(update_point=position), NOW)
    assert (ready.engine.detector is not before) == learns


def test_an_author_who_takes_anothers_place_is_learned_at_an_optional_point(ready):
    ready.change(remove(WatchEntry, "watched-0"), entry("newcomer"))
    ready.observe(Writer(300).posts("newcomer", 40, LATER))
    ready.runner.ingest(MicroBatch(update_point=512), NOW)
    assert "newcomer" in ready.engine.detector.authors


def test_only_posts_may_overlap_the_last_batch_and_only_by_one(ready):
    runner = ready.runner

    def posts(**terms):
        return MicroBatch(PostsBuilder(alias()).build(), **terms)

    last = runner.score(runner.ingest(posts(), NOW))
    assert runner.may_overlap(posts(), last)
    assert not runner.may_overlap(posts(update_point=0), last)
    assert not runner.may_overlap(MicroBatch(amendments=[Erase("alias-0")]), last)
    backdated = PostsBuilder(Writer(0).posts("alias-0", 1, LATER - DAY)).build()
    assert not runner.may_overlap(MicroBatch(backdated), last)  # the alert says when it was seen
    runner.ingest(posts(), NOW, overlapping=True)
    with pytest.raises(RuntimeError, match="not published"):
        runner.ingest(posts(), NOW, overlapping=True)
    runner.published()
    with pytest.raises(RuntimeError, match="not published"):
        ready.change()


@pytest.mark.parametrize(("rate", "waits"), [(1e-30, {"longer"}), (0.5, {"short", "longer"})])
def test_an_account_too_short_to_alert_does_not_wait_for_a_last_test(ready, rate, waits):
    ready.runner.maintenance.rate = rate
    ready.observe([*Writer(300).posts("short", 3, LATER), *Writer(301).posts("longer", 7, LATER)])
    waiting = ready.accounts.to_finalise(ready.engine.detector.revision, 100)
    assert {name for names in waiting for name in names} == waits


def test_a_released_account_is_read_afresh_with_its_window(ready):
    ready.observe(Writer(300).posts("stranger", 5, LATER))
    ready.runner.release(["stranger", "nobody"])
    other = Accounts(ready.state)
    other.remove_posts(other.get("stranger"), 0, 1)
    other.flush()
    assert ready.accounts.get("stranger").count == 4
    assert ready.runner._cascade._cache.latest(hash_names(["stranger"]), np.array([5])) < 0
