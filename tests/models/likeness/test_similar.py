import random

import msgspec
import pytest
from msgspec.structs import replace

from samehand.models.errors import UserError
from samehand.models.likeness import similar
from samehand.models.likeness.similar import Hits, find_similar, merge, search
from samehand.models.likeness.sketches import Sketcher
from samehand.models.likeness.space import StyleSpace
from samehand.models.records import Post
from samehand.models.schema.likeness import NO_SCORE
from tests.crowd import crowd, ring
from tests.invented import Writer

ACCOUNTS = crowd()
HERON = {"heron": ACCOUNTS["heron"]}


def test_crew_mates_stand_out_with_habits_that_show_in_both():
    (found,) = find_similar(ACCOUNTS, HERON, top=5)
    assert found.searched == len(ACCOUNTS) - 1
    assert {one.account for one in found.matches if one.stands_out} == {"stoat", "vole"}
    evidence = found.matches[0].evidence
    assert evidence.habits[0].account_rate > evidence.habits[0].background_rate
    assert {quote.account for quote in evidence.other_posts if quote.spans} == {"heron"}


@pytest.mark.parametrize(("asked", "held"), [(20, 20), (4, 60), (100, 8)])
def test_the_stated_chance_is_right_for_strangers_of_any_length(asked, held, monkeypatch):
    monkeypatch.setattr(similar, "explained", lambda space, match, *_: match)
    queries = {str(n): Writer(3000 + n).posts("query", asked) for n in range(100)}
    accounts = {f"a{n}": Writer(100 + n).posts(f"a{n}", held) for n in range(150)}
    found = find_similar(accounts, queries, top=4)
    assert 25 <= sum(one.by_chance <= 0.5 for result in found for one in result.matches) <= 100


def test_partitions_merge_to_the_same_answer():
    sketcher = Sketcher(space := StyleSpace.fit(ACCOUNTS))
    partitions = []
    for names in ([*ACCOUNTS][::2], [*ACCOUNTS][1::2], []):
        groups = [ACCOUNTS[name] for name in names]
        table = sketcher.sketches(groups)
        (hits,) = search(sketcher, HERON, names, table, lambda r, g=groups: [g[n] for n in r], 5)
        partitions.append(msgspec.json.decode(msgspec.json.encode(hits), type=Hits))
    merged = merge(space, "heron", HERON["heron"], partitions, 5)
    (whole,) = find_similar(ACCOUNTS, HERON, top=5)
    assert merged.searched == whole.searched
    assert [one.account for one in merged.matches] == [one.account for one in whole.matches]


def test_copied_text_is_shown_and_is_not_style():
    copies = [replace(post, account="copier") for post in ACCOUNTS["heron"]]
    mixed = Writer(50).posts("quoter", 10) + [replace(p, account="quoter") for p in copies[:10]]
    (found,) = find_similar(ACCOUNTS | {"copier": copies, "quoter": mixed}, HERON, top=90)
    copier, quoter = (
        next(m for m in found.matches if m.account == n) for n in ("copier", "quoter")
    )
    assert (copier.score, copier.copied_posts, copier.stands_out) == (NO_SCORE, 20, False)
    assert copier.evidence.posts[0].text == copier.evidence.other_posts[0].text
    assert (quoter.copied_posts, quoter.stands_out) == (10, False)


def test_a_rare_language_is_not_taken_for_a_style():
    words = "утро река мост поезд окно сад письмо зима лето музыка".split()  # noqa: SIM905
    posts = [Post(str(n), "a", 1, " ".join(random.Random(n).sample(words, 6))) for n in range(8)]
    with pytest.raises(UserError, match="language of a"):
        find_similar(ACCOUNTS | {"a": posts}, {"a": posts})


def test_every_mate_in_a_large_crew_stands_out():
    accounts = ACCOUNTS | ring(12)
    (found,) = find_similar(accounts, {"ring-0": accounts["ring-0"]}, top=15)
    assert {one.account for one in found.matches if one.stands_out} == {*ring(12)} - {"ring-0"}
