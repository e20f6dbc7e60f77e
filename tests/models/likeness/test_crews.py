import random
from itertools import combinations

import numpy as np
import pytest
from msgspec.structs import replace

from samehand.models.errors import UserError
from samehand.models.likeness import coincidences as coincidences_module
from samehand.models.likeness import crews as crews_module
from samehand.models.likeness.coincidences import coincidences
from samehand.models.likeness.crews import find_crews, group
from samehand.models.likeness.events import EVENT, KINDS, events_of
from samehand.models.records import Post
from samehand.models.schema.likeness import Link
from tests.crowd import CREW, crowd, ring
from tests.invented import DAY, START, Writer

TEXTS = [post.text for post in Writer(1).posts("source", 60) if len(post.text) > 70]


def planted(names, make, count=6, loners=80):
    """The crowd, where each of these loners adds `make(n, its place among them)` on day n."""
    accounts = crowd(loners)
    for place, name in enumerate(names):
        for n in range(count):
            post = Post(f"planted-{n}", name, START + (n + 1) * DAY, "see")
            accounts[name].append(replace(post, **make(n, place)))
    for name, posts in accounts.items():  # everyone goes on posting meanwhile
        rng = random.Random(name)
        for n in range(12):
            time, text = START + rng.uniform(1, 8) * DAY, f"https://example.org/{name}/{n}"
            posts.append(Post(f"usual-{n}", name, time, text, f"{name}-{n}"))
        posts.sort(key=lambda post: post.time)
    return accounts


def links_of(found):
    return {(*link.accounts, link.kind) for crew in found.crews for link in crew.links}


def chances(accounts, kind):
    found = {one.kind: one for one in coincidences(events_of([*accounts.values()]))}
    return found[kind].by_chance if kind in found else []


def test_a_crew_is_found_by_style_alone():
    found = find_crews(crowd(), false_links=0.5)
    links = {(*link.accounts, link.kind) for link in found.crews[0].links}
    assert links == {(*pair, "style") for pair in combinations(CREW, 2)}
    assert len(found.ranking) == found.judged == 83
    assert {one.account for one in found.ranking[:3]} == {*CREW}


@pytest.mark.parametrize("size", [6, 25])
def test_a_large_crew_is_found_by_style_among_few_accounts(size):
    crews = [{*crew.accounts} for crew in find_crews(crowd() | ring(size)).crews]
    assert {*ring(size)} in crews
    assert {*CREW} in crews


def test_a_minority_with_a_jargon_of_its_own_is_no_crew():
    found = find_crews(crowd() | ring(15, writers=15), false_links=0.5)
    assert found.crews[0].accounts == CREW
    assert not any(name.startswith("ring") for crew in found.crews for name in crew.accounts)


def test_a_score_is_likelier_by_chance_between_long_accounts(monkeypatch):
    def stated(posts):
        monkeypatch.setattr(crews_module, "post_counts", lambda table: np.full(len(table), posts))
        return find_crews(crowd(40)).crews[0].links[0].by_chance

    assert stated(200) == pytest.approx(2 * stated(20), rel=0.02)


def test_a_file_of_little_but_crews_is_still_searched():
    accounts = {f"{n}": Writer(n // 6).posts(f"{n}", 20, START + n * DAY) for n in range(36)}
    assert all(int(one.account) // 6 == int(one.other) // 6 for one in find_crews(accounts).ranking)


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("copy", lambda n, at: {"text": f"{TEXTS[n].upper() if at else TEXTS[n]} #tag{at}"}),
        ("co-link", lambda n, at: {"text": f"https://example.com/{n}?utm_source={at}."}),
        ("co-thread", lambda n, at: {"thread": f"t{n}", "time": START + (n + 1) * DAY + 30 * at}),
    ],
)
def test_each_kind_of_coincidence_links_by_itself(kind, make):
    found = find_crews(planted(["loner-1", "loner-2"], make), false_links=0.1)
    (crew,) = (crew for crew in found.crews if crew.accounts != CREW)
    (link,) = crew.links
    assert (link.accounts, link.kind, link.score) == (("loner-1", "loner-2"), kind, 6)
    assert [one.id for one in link.evidence.posts] == [one.id for one in link.evidence.other_posts]
    assert {one.account for one in link.evidence.posts} == {"loner-1"}


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("co-link", lambda n, at: {"text": f"http://a.org/{n}", "time": START + n * DAY + 99 * at}),
        ("co-link", lambda n, at: {"text": f"http://a.org/{n}", "time": 0}),
        ("co-thread", lambda n, at: {"thread": "one conversation"}),
        ("co-thread", lambda n, at: {"thread": f"t{n}", "time": START + 100 * n}),
        ("copy", lambda n, at: {"text": TEXTS[0]}),
    ],
)
def test_late_undated_or_single_occasions_are_no_coincidence(kind, make):
    assert not len(chances(planted(["loner-1", "loner-2"], make), kind))


def test_a_popular_text_is_weak_evidence():
    def shared_by(count):
        names = [f"loner-{n}" for n in range(count)]
        return min(chances(planted(names, lambda n, at: {"text": TEXTS[n]}, 4), "copy"))

    assert shared_by(2) < 0.1
    assert shared_by(50) > 10


@pytest.mark.parametrize("kind", range(len(KINDS)), ids=KINDS)
def test_the_stated_chance_of_coincidences_is_right(kind, monkeypatch):
    """Accounts of very different activity pick keys of very different popularity, each on a day."""
    monkeypatch.setattr(coincidences_module, "_PERMUTATIONS", (6, 6))
    rng, stated = np.random.default_rng(0), []
    for _ in range(8):
        accounts = [np.zeros(size, EVENT) for size in rng.geometric(1 / 15, 300)]
        for own in accounts:
            own["kind"], own["key"] = kind, 3000 * rng.random(len(own)) ** 3
            own["time"] = START + own["key"] % 30 * DAY + rng.exponential(300, len(own))
        stated += [chance for one in coincidences(accounts) for chance in one.by_chance]
    for level in (10, 40) if KINDS[kind] == "copy" else (2, 20):  # see `_EXCESS_BELOW`
        assert level / 2 <= np.sum(np.array(stated) <= level) / 8 <= level * 2


def test_among_many_accounts_every_link_is_still_scored_exactly(monkeypatch):
    twins = {f"twin-{n}": Writer(100 + n).posts(f"twin-{n}", 20, START + DAY) for n in range(20)}
    accounts = crowd(200) | twins
    monkeypatch.setattr(crews_module, "explained", lambda crews, *_: crews)
    exact = links_of(find_crews(accounts))
    monkeypatch.setattr(crews_module, "HELD", 50)
    monkeypatch.setattr(crews_module, "_HOPELESS", 5)
    assert len(links_of(find_crews(accounts)) & exact) >= 0.8 * len(exact) > 5


def test_a_large_crew_that_posts_the_same_texts_stays_whole():
    names = [f"loner-{n}" for n in range(30)]
    found = find_crews(planted(names, lambda n, at: {"text": TEXTS[n]}, 12, 400), false_links=0.1)
    assert {*found.crews[0].accounts} == {*names}


def test_few_accounts_are_still_linked_by_copies():
    accounts = planted(["loner-1", "loner-2"], lambda n, at: {"text": TEXTS[n]}, 8, loners=10)
    found = find_crews(accounts)
    assert links_of(found) == {("loner-1", "loner-2", "copy")}
    assert "30 accounts" in found.no_style
    with pytest.raises(UserError, match="30 accounts"):
        find_crews(crowd(10))


@pytest.mark.parametrize(
    ("between", "crews"),
    [
        ({"bc": 0.5}, ["ab", "cd"]),
        ({"bx": 0.4, "cx": 0.5}, ["abx", "cd"]),
        ({"bc": 0.5, "ad": 0.5}, ["abcd"]),
        ({"bc": 1e-4}, ["abcd"]),
        ({"bc": 0.1, "cd": 0.2}, ["ab", "cd"]),
        ({"bc": 0.1, "cd": 0.2, "de": 0.3, "ef": 0.3, "cf": 0.3}, ["ab", "cdef"]),
    ],
)
def test_one_weak_link_does_not_chain_two_crews(between, crews):
    found = group(
        [
            Link(accounts=tuple(pair), kind="style", score=1, by_chance=chance)
            for pair, chance in ({"ab": 1e-6, "cd": 1e-5} | between).items()
        ]
    )
    assert ["".join(crew.accounts) for crew in found] == crews
    assert [len(crew.bridges) for crew in found] == [len(crews) - 1] * len(crews)
