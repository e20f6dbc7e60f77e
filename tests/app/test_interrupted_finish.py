from threading import Event

import pytest

from samehand.models import params
from samehand.models.training.learners import ShardLearner
from samehand.scanning import Scan
from samehand.streams import engine
from samehand.streams.state.store import State
from tests import invented


def interrupt(*arguments):
    raise KeyboardInterrupt


@pytest.fixture
def scan(tmp_path):
    with Scan(lambda alert: None, folder=tmp_path) as scan:
        scan.teach(invented.history())
        scan.watch(invented.watchlist())
        yield scan


def test_accounts_are_not_committed_without_the_ledger(scan, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(State, "record", interrupt)
        with pytest.raises(KeyboardInterrupt):
            scan.finish()
    with pytest.raises(RuntimeError, match="not published"):
        scan.commit()


def test_a_commit_waits_for_the_model_that_was_being_learned(scan, monkeypatch):
    learn, interrupted = scan.engine.models.learn, Event()
    monkeypatch.setattr(scan.engine.models, "learn", lambda one: interrupted.wait() and learn(one))
    with monkeypatch.context() as patch:
        patch.setattr(engine, "wait", interrupt)
        with pytest.raises(KeyboardInterrupt):
            scan.finish()
    interrupted.set()
    scan.commit()
    assert {one.name for one in scan.engine.authors.values()} == {*invented.watchlist()}
    assert not scan.engine.models.is_unsaved


def test_posts_are_scored_after_an_interrupt_left_no_model(scan, monkeypatch):
    monkeypatch.setattr(params, "WIDE_SHARDS", 0)
    scan.learn()
    scan.feed(invented.feed(aliases=0, strangers=5))
    scan.teach(invented.history(background=90))
    with monkeypatch.context() as patch:
        patch.setattr(ShardLearner, "update", interrupt)
        with pytest.raises(KeyboardInterrupt):
            scan.learn()
    assert scan.detector is None
    scan.feed(invented.feed(strangers=0))
    scan.catch_up()
    assert scan.detector
