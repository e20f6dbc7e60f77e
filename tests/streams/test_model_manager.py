"""After any update the detector is a function of the ledger, and an epoch's fit is not repeated."""

import gc
import pickle
import random
import string
import weakref
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import chain

import numpy as np
import pytest
from msgspec.structs import replace

from samehand.models import params
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.detection.detector import Evidence
from samehand.models.detection.held_out import writer_id
from samehand.models.detection.packing import pack
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post
from samehand.models.schema.alerts import Verdict
from samehand.models.schema.ledger import Epoch, Erasure, Sample, WatchEntry, put, remove
from samehand.models.scorers.base import Scorer
from samehand.models.text.normalising import prepare
from samehand.models.training.learners import ShardLearner
from samehand.streams.engine import Engine
from samehand.streams.model_manager import ModelManager
from tests.invented import DAY, START, Writer
from tests.models.fitted import LATER, accused, alias, matches, reworded, strangers

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def sample(role, posts):
    return put(Sample(account=posts[0].account, role=role, posts=tuple(posts), joined=0))


def watch(number, posts=40):
    name = f"watched-{number}"
    entry = WatchEntry(name=name, accounts=(name,), owner="ann", reason="banned", added=NOW)
    return [put(entry), sample("watched", Writer(number).posts(name, posts))]


def other(number):
    return sample("background", Writer(1000 + number).posts(f"other-{number}", 25))


def in_greek(text):
    return "".join(chr(ord(one) + 0x350) if one.isalpha() else one for one in text.lower())


def enrolled(authors=6):
    ledger = LedgerView(b"key")
    ledger.apply([change for number in range(authors) for change in watch(number)])
    ledger.apply(map(other, range(70)))
    return ledger


def manager(path=None):
    return ModelManager(DEFAULT_HALF_LIFE, path)


def updated(models, ledger, *changes, **options):
    """Whether an epoch began or ended."""
    ledger.apply(changes)
    ledger.apply(recorded := models.update(ledger, **options))
    return bool(recorded)


def copy_of(ledger):
    copy = LedgerView(b"key")
    copy.apply(ledger.changes())
    return copy


def refitted(ledger):
    models = manager()
    assert not updated(models, copy_of(ledger))
    return models.detector


def assert_same(found, expected):
    assert (found.version, found.authors) == (expected.version, expected.authors)
    for ours, theirs in zip(
        *(chain(*one.views.values()) for one in (found, expected)), strict=True
    ):
        assert (ours.layout, ours.classes) == (theirs.layout, theirs.classes)
        for part in ("strangers", "borrowed", "aliases", "cohort"):
            a, b = getattr(ours, part), getattr(theirs, part)
            np.testing.assert_array_equal(a.writers, b.writers)
            for name in ("scores", "prefiltered"):
                x, y, usual = (getattr(one, name) for one in (a, b, theirs.strangers))
                # Weights are rounded to bytes, and a part of a few rows may have only small scores.
                scale = np.abs(np.vstack([y, usual])).max(0, initial=0)
                assert (np.abs(x - y) <= 0.01 * scale).all()
        for a, b in zip(ours.weights.values(), theirs.weights.values(), strict=True):
            np.testing.assert_array_equal(a.references, b.references)
            for x, y in ((a.authors, b.authors), (a.background, b.background)):
                errors = np.abs(x.rows * x.scales[:, None] - y.rows * y.scales[:, None]).max(1)
                assert (errors <= 1.5 * y.scales + 1e-6).all()
        assert np.abs(ours.prefilter.rows.astype(int) - theirs.prefilter.rows).max() <= 1
    evidence = [Evidence(one, len(one)) for one in [*map(alias, range(10)), *strangers(10)]]
    for ours, theirs in zip(found.verify(evidence), expected.verify(evidence), strict=True):
        assert ours[0].score == pytest.approx(theirs[0].score, abs=0.01)
    for name in ("hashes", "sizes"):
        np.testing.assert_array_equal(*(getattr(one.originals, name) for one in (found, expected)))


def random_change(ledger, rng, step):
    """One of every kind of change that stays within an epoch."""
    watched = rng.choice(sorted(ledger.entries))
    posts, new = ledger.samples[watched].posts, f"new-{step}"
    stranger = rng.choice([one for one in ledger.samples.values() if one.role == "background"])
    later = LATER + step * 40 * DAY
    likeness = Writer(int(watched.split("-")[1])).posts(new, 20, later)

    def verdict(decision, role):
        facts = {"alert_id": new, "kind": "style", "account": new, "watched": watched}
        return [
            put(Verdict(**facts, decision=decision, by="ann", time=NOW)),
            sample(role, likeness),
        ]

    return rng.choice(
        [
            [sample("watched", [*posts, *Writer(step).posts(watched, rng.randint(1, 9), later)])],
            [sample("watched", [one for one in posts if rng.random() < 0.9])],
            watch(100 + step),
            [remove(WatchEntry, watched)],
            verdict("same", "watched"),
            verdict("different", "negative"),
            [sample("background", likeness)],
            [sample("background", stranger.posts[1:])],
            [remove(Sample, stranger.account)],
            [other(rng.randrange(70))],
            [sample("cohort", Writer(7000 + step).posts(new, rng.randint(10, 20), later))],
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_any_run_of_updates_and_restarts_equals_a_refit(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(params, "SHARD_AUTHORS", 6 if seed % 2 else 160)
    monkeypatch.setattr(params, "KEPT_LEARNERS", (1 if seed == 3 else 8, 1))
    rng, ledger, models = random.Random(seed), enrolled(8), manager(tmp_path / "model.npz")
    assert updated(models, ledger)
    for step in range(1, 25):
        assert not updated(models, ledger, *random_change(ledger, rng, step))
        if step % 8 == 0:
            assert_same(models.detector, refitted(ledger))
        if step == 12:
            models.save()
            models = manager(tmp_path / "model.npz")


def test_neither_scoring_nor_an_update_changes_a_published_detector():
    ledger, models = enrolled(), manager()
    updated(models, ledger)
    detector = models.detector
    before = pickle.dumps(pack(detector))
    assert accused(detector, [alias(4), *strangers(3)]) == ["watched-4", None, None, None]
    detector.features(prepare([post.text for post in alias()]))
    assert not updated(models, ledger, other(0))
    assert models.detector is detector
    updated(models, ledger, *watch(0, 50), *watch(9), remove(Sample, "other-1"))
    assert models.detector.version != detector.version
    assert pickle.dumps(pack(detector)) == before


def test_a_new_habit_is_caught_with_only_that_author_learning(monkeypatch):
    ledger, models, learned = enrolled(), manager(), set()
    updated(models, ledger)
    assert accused(models.detector, [alias(77)], 0.01) == [None]
    learn_many = Scorer.learn_many

    def spy(self, vectors, y, times):
        learned.add(y)
        learn_many(self, vectors, y, times)

    monkeypatch.setattr(Scorer, "learn_many", spy)
    posts = [*ledger.posts_of("watched-0"), *Writer(77).posts("watched-0", 40, START + 365 * DAY)]
    assert not updated(models, ledger, sample("watched", posts))
    assert len(learned) == 1
    assert accused(models.detector, [alias(77)], 0.01) == ["watched-0"]


def test_a_new_author_is_caught_and_their_copies_found_at_once():
    ledger, models = enrolled(), manager()
    updated(models, ledger)
    assert not updated(models, ledger, *watch(9))
    assert accused(models.detector, [alias(9)], 0.01) == ["watched-9"]
    post = max(ledger.posts_of("watched-9"), key=lambda post: len(post.text))
    copies = models.detector.features(prepare([post.text])).copies
    assert copies == [(0, "watched-9", "watched-9", post.id)]
    updated(models, ledger, remove(WatchEntry, "watched-9"))
    assert models.detector.features(prepare([post.text])).copies == []


def test_an_alias_in_the_background_does_not_hide_an_author_added_later():
    ledger, models = enrolled(), manager()
    updated(models, ledger, sample("background", Writer(9).posts("hidden", 40)))
    assert not updated(models, ledger, *watch(9, 60))
    assert writer_id("hidden") not in models.detector.shard_of["watched-9"].classes
    assert accused(models.detector, [alias(9)], 0.01) == ["watched-9"]


def test_an_account_that_takes_an_authors_label_as_its_name_is_caught():
    ledger, models = enrolled(), manager()
    labelled = replace(ledger.entries["watched-0"], name="alias-0")
    updated(models, ledger, remove(WatchEntry, "watched-0"), put(labelled))
    assert accused(models.detector, [alias(0)], 0.01) == ["alias-0"]


def test_a_changed_half_life_is_applied_within_the_epoch(tmp_path):
    ledger, first = enrolled(), manager(tmp_path / "model.npz")
    posts = [*ledger.posts_of("watched-0"), *Writer(77).posts("watched-0", 40, START + 365 * DAY)]
    updated(first, ledger, sample("watched", posts))
    first.save()
    undecayed = ModelManager(float("inf"), tmp_path / "model.npz")
    assert not updated(undecayed, ledger)
    before, after = (matches(one.detector, alias(0))[0] for one in (first, undecayed))
    assert after.opinions["linear"] > before.opinions["linear"]


def learners():
    gc.collect()
    return sum(type(one) is ShardLearner for one in gc.get_objects())


def test_a_scan_keeps_learners_only_once_their_shards_change(monkeypatch):
    monkeypatch.setattr(params, "SHARD_AUTHORS", 4)
    before, ledger = learners(), enrolled(13)
    models = ModelManager(DEFAULT_HALF_LIFE, None, live=False)
    updated(models, ledger)
    assert (len(models.detector.shards), learners() - before) == (4, 2)
    updated(models, ledger, remove(Sample, "other-0"))
    assert learners() - before == 4


@pytest.mark.parametrize("live", [False, True])
def test_only_a_service_holds_a_large_model_while_it_learns_another(tmp_path, monkeypatch, live):
    monkeypatch.setattr(params, "SHARD_AUTHORS", 4)
    monkeypatch.setattr(params, "WIDE_SHARDS", 2)
    ledger, path, held = enrolled(13), tmp_path / "model.npz", set()
    updated(first := ModelManager(DEFAULT_HALF_LIFE, path, live=live), ledger)
    first.save()
    engine = Engine(ledger, models := ModelManager(DEFAULT_HALF_LIFE, path, live=live))
    largest = weakref.ref(max(pack(models.detector.shards).values(), key=np.size))
    learn = ShardLearner.update
    monkeypatch.setattr(
        ShardLearner, "update", lambda *given: held.add(largest() is not None) or learn(*given)
    )
    ledger.apply([remove(Sample, "other-0")])
    engine.update_model()
    assert held == {live}
    models.save()
    updated(first, ledger)
    saved = ModelManager(DEFAULT_HALF_LIFE, path, live=live).detector
    assert saved.revision == first.detector.revision
    assert len(engine.authors) == 13


def test_a_scan_keeps_the_shards_of_a_large_model_that_have_not_changed(monkeypatch):
    monkeypatch.setattr(params, "SHARD_AUTHORS", 4)
    monkeypatch.setattr(params, "WIDE_SHARDS", 2)
    ledger, models = enrolled(13), ModelManager(DEFAULT_HALF_LIFE, None, live=False)
    updated(models, ledger)
    before = models.detector.shards
    updated(models, ledger, *watch(20))
    assert len({*map(id, before)} & {*map(id, models.detector.shards)}) == 3


def test_a_service_uses_a_scans_model_only_once_every_view_is_calibrated(tmp_path, monkeypatch):
    ledger, path = enrolled(), tmp_path / "model.npz"
    updated(scan := ModelManager(DEFAULT_HALF_LIFE, path, live=False), ledger)
    scan.save()
    service = manager(path)
    assert service.detector is None
    service.save()  # as at an early stop, which must keep the file
    monkeypatch.setattr(ShardLearner, "__init__", None)  # nothing may need learning again
    updated(service := manager(path), ledger)
    posts = reworded(alias(3), str.lower)
    assert matches(service.detector, posts) == matches(scan.detector, posts)
    assert matches(service.detector, posts)[0].flattened == "case"


def test_threads_change_no_bit_of_the_model(monkeypatch):
    def learned(executor):
        ledger, models = enrolled(), ModelManager(DEFAULT_HALF_LIFE, None, executor)
        updated(models, ledger)
        updated(models, ledger, *watch(0, 50), remove(Sample, "other-0"))
        return pack(models.detector)

    monkeypatch.setattr(params, "SHARD_AUTHORS", 4)
    with ThreadPoolExecutor(3) as threads:
        np.testing.assert_equal(learned(threads), learned(None))


def test_only_the_shards_changed_last_keep_their_learners(monkeypatch):
    monkeypatch.setattr(params, "SHARD_AUTHORS", 4)
    monkeypatch.setattr(params, "KEPT_LEARNERS", (2, 1))
    before, ledger, models = learners(), enrolled(13), manager()
    updated(models, ledger)
    assert (len(models.detector.shards), learners() - before) == (4, 2)
    first = models.detector.shards[0].authors[0]
    updated(models, ledger, sample("watched", ledger.posts_of(first)[1:]))
    monkeypatch.setattr(ShardLearner, "__init__", None)  # a second change must need no new one
    updated(models, ledger, sample("watched", ledger.posts_of(first)[1:]))
    assert learners() - before == 2


def test_a_restart_learns_only_the_shard_that_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(params, "SHARD_AUTHORS", 4)
    ledger, first = enrolled(13), manager(tmp_path / "model.npz")
    updated(first, ledger)
    first.save()
    models = manager(tmp_path / "model.npz")
    saved = models.detector
    assert not updated(models, ledger)
    assert models.detector is saved
    updated(models, ledger, *watch(20))
    changed = [one for one in models.detector.shards if id(one) not in map(id, saved.shards)]
    assert len(saved.shards) > 2
    assert [id(one) for one in changed] == [id(models.detector.shard_of["watched-20"])]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (lambda: map(other, range(70, 90)), "the background has turned over"),
        (lambda: [one for n in range(6, 20) for one in watch(n)], "the watchlist has turned over"),
        (
            lambda: [sample("watched", reworded(Writer(0).posts("watched-0", 40), in_greek))],
            "a watched author writes a script that the vocabulary lacks",
        ),
        (lambda: [put(Erasure("digest", NOW))], "an account was erased"),
        (lambda: [put(Epoch(name="current", data=b"junk"))], "there was none"),
    ],
)
def test_a_new_epoch_starts_once_and_says_why(changes, reason):
    ledger, models, reasons = enrolled(), manager(), []
    updated(models, ledger)
    models.on_epoch = lambda reason, **_: reasons.append(reason)
    assert updated(models, ledger, *changes())
    assert not updated(models, ledger)
    assert reasons == [reason]


def test_an_author_who_writes_two_scripts_does_not_keep_starting_epochs():
    ledger, models, rng = enrolled(1), manager(), random.Random(0)
    posts = Writer(0).posts("watched-0", 56)
    posts = reworded(posts, lambda text: in_greek(text) if rng.random() < 0.5 else text)
    windows = (posts[first : first + 40] for first in range(16))
    assert sum(updated(models, ledger, sample("watched", one)) for one in windows) == 1


def test_a_growing_watchlist_gets_more_shards(monkeypatch):
    monkeypatch.setattr(params, "SHARD_AUTHORS", 4)
    ledger, models = enrolled(4), manager()
    updated(models, ledger)
    assert not updated(models, ledger, *watch(4, 10), *watch(5, 10))
    assert updated(models, ledger, *watch(6, 10))
    assert len(models.detector.shards) == 2


def test_the_epoch_of_a_full_vocabulary_fits_in_a_kafka_record():
    def noise(account):
        rng = random.Random(account)
        texts = ("".join(rng.choices(string.printable, k=150)) for _ in range(25))
        return [Post(str(n), account, START, text) for n, text in enumerate(texts)]

    ledger, models = enrolled(), manager()
    updated(models, ledger, *(sample("background", noise(f"noise-{n}")) for n in range(250)))
    assert len(models.detector.space.vocabulary) == params.VOCABULARY
    assert len(ledger.epochs["current"].data) < 900_000


def test_an_epoch_is_a_function_of_the_corpus():
    ledger, models, fresh = enrolled(), manager(), enrolled(7)
    updated(models, ledger)
    assert updated(models, ledger, *watch(6), new_epoch=True)
    updated(manager(), fresh)
    assert ledger.epochs == fresh.epochs
    assert not updated(models, ledger, new_epoch=True)


def test_workers_that_start_epochs_together_follow_the_last():
    ledgers, workers = (enrolled(6), enrolled(7)), (manager(), manager())
    log = [*workers[0].update(ledgers[0]), *workers[1].update(ledgers[1]), *watch(6)]
    assert len(log) == 4
    for ledger, models in zip(ledgers, workers, strict=True):
        assert not updated(models, ledger, *log)
    assert_same(workers[0].detector, workers[1].detector)


def test_an_epoch_is_offered_until_it_is_recorded():
    ledger, models = enrolled(), manager()
    first = models.update(ledger)
    assert models.update(ledger) == first != []
    ledger.apply(watch(6))
    assert models.update(ledger) == first


@pytest.mark.parametrize("authors", [1, 6])
def test_an_erasure_leaves_no_trace_in_the_epoch_or_the_saved_model(authors, tmp_path):
    def state(folder, *changes):
        ledger, models = enrolled(authors), manager(folder / "model.npz")
        folder.mkdir()
        updated(models, ledger, *changes)
        models.save()
        updated(models, ledger, put(Erasure(ledger.digest("watched-0"), NOW)))
        models.save()
        arrays = [array for path in folder.rglob("*.npz") for array in np.load(path).values()]
        arrays += map(np.load, (folder / "model").iterdir())
        return ledger.epochs, sorted(one.tobytes() for one in arrays if one.dtype.kind != "U")

    secret = reworded(Writer(0).posts("watched-0", 30), "{} zqx!".format)
    assert state(tmp_path / "a") == state(tmp_path / "b", sample("watched", secret))


def test_a_damaged_or_foreign_model_file_is_learned_again(tmp_path):
    ledger, path, rng = enrolled(), tmp_path / "model.npz", random.Random(0)
    updated(models := manager(path), ledger)
    models.save()
    good = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        places = rng.sample(range(archive.start_dir, len(good)), 80)
    for at in [*places, *range(len(good) - 22, len(good))]:
        path.write_bytes(good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :])
        if loaded := manager(path).detector:
            np.testing.assert_equal(pack(loaded), pack(models.detector))
    path.write_bytes(good)
    assert ModelManager(DEFAULT_HALF_LIFE / 2, path).detector is None
    np.savez(path, basis=np.arange(3))
    again = manager(path)
    assert not updated(again, ledger)
    assert again.detector.version == models.detector.version


def test_writers_with_no_words_of_their_own_are_passed_over():
    def emptied(name):
        own = ledger.samples[name]
        return put(replace(own, posts=tuple(reworded(own.posts, lambda _: "http://a.example"))))

    ledger, models = enrolled(1), manager()
    updated(models, ledger, emptied("watched-0"), emptied("other-0"))
    assert models.detector.authors == ()
    updated(models, ledger, *watch(1))
    assert accused(models.detector, [alias(1)], 0.01) == ["watched-1"]
    updated(models, ledger, *(emptied(f"other-{n}") for n in range(70)))
    assert models.detector is None


def test_a_first_update_that_gives_no_model_outdates_the_saved_one(tmp_path):
    updated(models := manager(path := tmp_path / "model.npz"), enrolled())
    models.save()
    restarted = manager(path)
    assert not restarted.is_unsaved
    updated(restarted, LedgerView(b"key"))
    assert restarted.is_unsaved
    restarted.save()
    assert not restarted.is_unsaved
    assert manager(path).detector is None
