import asyncio
import time

import pytest
from msgspec.structs import replace

from samehand.models.corpus import Corpus
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.ledger import Sample, put
from samehand.streams.model_manager import ModelManager
from samehand.streams.service import teacher
from samehand.streams.service.tasks import background
from samehand.streams.service.teacher import is_urgent
from tests.invented import Writer

POSTS = Writer(0).posts("ann", 41)
OTHERS = {f"other-{n}": Writer(n).posts(f"other-{n}", 8) for n in range(50)}
BEFORE = {"authors": {"ann": POSTS[:20]}, "background": OTHERS}


@pytest.mark.parametrize(
    "change",
    [
        {"authors": {"ann": POSTS[:20], "bob": Writer(1).posts("bob", 20)}},
        {"authors": {}},
        {"authors": {"ann": POSTS[:19]}},
        {"authors": {"ann": POSTS[:5] + POSTS[6:22]}},
        {"authors": {"ann": [*POSTS[:19], replace(POSTS[19], text="edited")]}},
        {"authors": {"ann": POSTS}},
        {"authors": {"ann": POSTS[:20] + Writer(0).posts("confirmed", 4)}},
        {"hard_negatives": frozenset({"other-1"})},
    ],
)
def test_what_people_decide_or_take_back_is_learned_at_once(change):
    assert is_urgent(Corpus(**BEFORE), Corpus(**BEFORE | change))


@pytest.mark.parametrize(
    "change",
    [
        {"authors": {"ann": POSTS[:21]}},
        {"authors": {"ann": POSTS[3:23]}},
        {"authors": {"ann": POSTS[:20], "not ready": POSTS[:2]}},
        {"cohort": {"new": POSTS[:10]}},
    ],
)
def test_the_flow_of_new_posts_can_wait(change):
    assert not is_urgent(Corpus(**BEFORE), Corpus(**BEFORE | change))


def test_strangers_deletes_are_unlearned_together_by_a_deadline(tmp_path, monkeypatch):
    ledger, posts, lessons = LedgerView(b""), tuple(POSTS), []

    def learn(_, corpus, eager):
        lessons.append((len(corpus.cohort["bob"]), eager))
        time.sleep(0.01)

    def keep(size):
        ledger.apply([put(Sample(account="bob", role="cohort", posts=posts[:size], joined=0.0))])

    async def delete_some():
        keep(20)
        one = teacher.Teacher(ledger, 1.0, tmp_path / "model", lambda _: None, asyncio.Lock())
        async with background(one.run()):
            for size, taught in [(19, 1), (18, 1), (17, 1), (16, 2)]:
                if taught == 2:
                    monkeypatch.setattr(teacher, "_TAKEBACK_SECONDS", 0)
                keep(size)
                one.wake.set()
                await asyncio.sleep(0.2)
                while len(lessons) < taught:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)

    monkeypatch.setattr(ModelManager, "learn", learn)
    monkeypatch.setattr(teacher, "_REST", 1e9)
    asyncio.run(asyncio.wait_for(delete_some(), 30))
    assert lessons == [(19, True), (16, True)]
