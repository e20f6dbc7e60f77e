from dataclasses import replace

from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.training import trainer
from samehand.streams.model_manager import ModelManager
from tests.invented import Writer
from tests.streams.partition import enrolled


def test_a_new_author_refits_only_their_own_panel_even_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_SHARD_AUTHORS", 4)
    authors = {f"author-{n}": Writer(n).posts(f"author-{n}", 30) for n in range(13)}
    corpus = replace(enrolled().ledger.corpus(), authors=authors)
    first = ModelManager(DEFAULT_HALF_LIFE, tmp_path / "model.npz")
    first.learn(corpus, True)
    first.save()
    learner = ModelManager(DEFAULT_HALF_LIFE, tmp_path / "model.npz")
    before = learner.detector.shards
    corpus = replace(corpus, authors=authors | {"new": Writer(20).posts("new", 30)})
    after = learner.learn(corpus, True)
    assert len(before) > 2
    assert [one for one in after.shards if not any(one is old for old in before)] == [
        after.shard_of["new"]
    ]
    assert after.version == ModelManager(DEFAULT_HALF_LIFE, None).learn(corpus, True).version
