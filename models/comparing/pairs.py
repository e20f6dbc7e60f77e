"""Ishikawa et al.'s detector: accounts that write alike and keep meeting in threads."""

import random
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from scipy.cluster.hierarchy import DisjointSet

from samehand.models.comparing.chance import Values, chances
from samehand.models.comparing.meetings import Meeting, meetings
from samehand.models.compiled import Indices
from samehand.models.corpus import Accounts
from samehand.models.errors import UserError
from samehand.models.evaluation.trial import by_account
from samehand.models.likeness.scoring import score_pairs
from samehand.models.likeness.sketches import in_parts
from samehand.models.likeness.space import LEAST_POSTS, MOST_POSTS, Groups, StyleSpace
from samehand.models.methods import catalogue
from samehand.models.methods.writing import excerpts, normalised
from samehand.models.records import Post
from samehand.models.schema.likeness import NO_SCORE

_LEAST_NULL = 2000
_MOST_OTHERS = 20_000  # pairs that met too seldom, compared only as a yardstick
# An account's mean is shrunk as if by so many usual pairs (5 beat 15 in benchmarks/pairs.py), and
# scores are clipped, so that its twins add little.
_PRIOR_PAIRS, _MOST_USUAL = 5, 3
_IDENTIFIED_PAIRS, _IDENTIFIED_POSTS, _RIVALS = 50, 50, 50


class Pair(Struct, frozen=True, kw_only=True):
    """Two accounts that met: how alike they write, and how often chance would give that."""

    accounts: tuple[str, str]
    lead: bool
    false_pairs: float  # how many unrelated pairs in these posts are expected to rank as high
    likeness: float  # in standard deviations
    threads: tuple[str, ...]
    answered_together: int
    asked: tuple[int, int]  # threads that each opened and the other answered
    identified: bool | None  # the paper's identifier takes one for the other; null if not tried


class Pairs(Struct, frozen=True, kw_only=True):
    """The best pairs in a set of posts, and the groups that they form."""

    accounts: int  # with enough posts to judge
    candidates: int  # pairs of them that met often enough
    pairs: tuple[Pair, ...]  # strongest first
    groups: tuple[tuple[str, ...], ...]  # accounts joined by leads
    missing: dict[str, str]


def find_pairs(
    posts: Sequence[Post],
    *,
    least_threads: int = 2,
    false_pairs: float = 0.1,
    top: int = 20,
    progress: Callable[[str], None] = lambda note: None,
) -> Pairs:
    """Find every lead, and after them the next best pairs, up to `top` in all.

    Of posts with the same time, or with none, the first given counts as the earlier.
    """
    if posts and not any(post.thread for post in posts):
        raise UserError(
            "No post names its thread, so no accounts meet. If a column holds it, "
            "pass --field thread=NAME. `samehand crews` needs no threads."
        )
    accounts = by_account(posts)
    space = StyleSpace.fit(accounts)
    names = list(sizes := _with_enough_posts(space, accounts))
    progress("finding who meets")
    met = meetings(posts, set(names))
    candidates = [pair for pair, threads in met.items() if len(threads) >= least_threads]
    if not candidates:
        return Pairs(accounts=len(names), candidates=0, pairs=(), groups=(), missing={})
    progress("comparing styles")
    others = [pair for pair, threads in met.items() if len(threads) < least_threads]
    compared = candidates + random.Random(0).sample(others, min(len(others), _MOST_OTHERS))
    number = {name: at for at, name in enumerate(names)}
    rows = np.array([(number[a], number[b]) for a, b in compared])
    scores, apart = _likeness(space, [accounts[name] for name in names], [*sizes.values()], rows)
    joined = {name: len({post.thread for post in accounts[name]}) for name in names}
    overlaps = np.array([len(met[a, b]) / (joined[a] * joined[b]) ** 0.5 for a, b in compared])
    # Each pair may spend a part of the error in proportion to its threads.
    weights = np.array([len(met[pair]) for pair in candidates])
    expected = chances(scores, overlaps, apart)[: len(candidates)] * weights.sum() / weights
    scores = scores[: len(candidates)]
    order = np.lexsort((-scores, expected))[: max(top, np.sum(expected <= false_pairs))].tolist()
    progress("asking the paper's identifier")
    identified, missing = _identified([candidates[at] for at in order], names, accounts)
    pairs = [
        _pair(pair, met[pair], expected[at], scores[at], false_pairs, identified.get(pair))
        for at in order
        for pair in [candidates[at]]
    ]
    return Pairs(
        accounts=len(names),
        candidates=len(candidates),
        pairs=tuple(pairs),
        groups=_groups([pair.accounts for pair in pairs if pair.lead]),
        missing=missing,
    )


def _with_enough_posts(space: StyleSpace, accounts: Accounts) -> dict[str, int]:
    """Each account that can be judged, with how many distinct n-grams it has."""

    def sizes(groups: Groups) -> Indices:
        profiles = space.profiles(groups)
        return np.diff(profiles.vectors.bounds) * (profiles.posts >= LEAST_POSTS)

    names = sorted(name for name, posts in accounts.items() if len(posts) >= LEAST_POSTS)
    found = np.concatenate([*in_parts(sizes, [accounts[name] for name in names])]).tolist()
    return {name: size for name, size in zip(names, found, strict=True) if size}


def _likeness(
    space: StyleSpace, groups: Groups, sizes: Sequence[int], pairs: Indices
) -> tuple[Values, Values]:
    """The scores of the pairs and of random ones, in the random ones' standard deviations.

    What comes only of how much the two wrote is taken out, and how like each is to others it met.
    """
    both = np.vstack([pairs, _random_pairs(len(groups), _LEAST_NULL)])
    scores = score_pairs(space, lambda rows: [groups[row] for row in rows], both).scores
    a, b = np.log(sizes)[both.T]
    terms, scored = np.column_stack([a**0, a + b, a * b, a * a + b * b]), scores > NO_SCORE
    excess = (scores - terms @ np.linalg.lstsq(terms[scored], scores[scored])[0]) * scored
    met, apart = np.split(excess - np.median(excess[len(pairs) :]), [len(pairs)])
    spread = apart.std() + 1e-6
    return (met - _with_others(met, pairs)) / spread, apart[
        : max(_LEAST_NULL - len(pairs), 0)
    ] / spread


def _with_others(scores: Values, pairs: Indices) -> Values:
    """For each pair, the sum of its two accounts' shrunken mean scores in their other pairs."""
    own = np.clip(scores - np.median(scores), -_MOST_USUAL, _MOST_USUAL)
    totals, counts = (np.bincount(pairs.ravel(), one)[pairs] for one in (own.repeat(2), None))
    return np.asarray(np.sum((totals - own[:, None]) / (counts - 1 + _PRIOR_PAIRS), axis=1))


def _random_pairs(accounts: int, count: int) -> Indices:
    rng = np.random.default_rng(0)
    first = rng.integers(accounts, size=count)
    return np.column_stack([first, (first + rng.integers(1, accounts, count)) % accounts])


def _identified(
    pairs: Sequence[tuple[str, str]], names: Sequence[str], accounts: Accounts
) -> tuple[dict[tuple[str, str], bool], dict[str, str]]:
    """Whether, of all but its own, an account's posts best fit the other's classifier."""
    if not (pairs := pairs[:_IDENTIFIED_PAIRS]):
        return {}, {}
    suspects = list(dict.fromkeys(name for pair in pairs for name in pair))
    known = list(dict.fromkeys([*suspects, *names[:: len(names) // _RIVALS + 1]]))
    latest = (normalised(accounts[name][-MOST_POSTS:])[-_IDENTIFIED_POSTS:] for name in known)
    authors = [excerpts(posts) for posts in latest]
    (result,) = catalogue.run(["max-entropy"], authors, [authors[: len(suspects)]])
    if result.missing:
        return {}, {result.method: result.missing}
    (scores,) = result.scores
    np.fill_diagonal(scores, -1)
    taken_for = {
        n: known[row.argmax()] for n, row in zip(suspects, scores, strict=True) if row.max() > 0
    }
    return {(a, b): taken_for.get(a) == b or taken_for.get(b) == a for a, b in pairs}, {}


def _pair(
    accounts: tuple[str, str],
    met: Sequence[Meeting],
    expected: float,
    likeness: float,
    tolerated: float,
    identified: bool | None,
) -> Pair:
    askers = Counter(meeting.asker for meeting in met)
    return Pair(
        accounts=accounts,
        lead=bool(expected <= tolerated),
        false_pairs=float(expected),
        likeness=float(likeness),
        threads=tuple(meeting.thread for meeting in met),
        answered_together=askers[""],
        asked=(askers[accounts[0]], askers[accounts[1]]),
        identified=identified,
    )


def _groups(leads: Sequence[tuple[str, str]]) -> tuple[tuple[str, ...], ...]:
    joined = DisjointSet(name for pair in leads for name in pair)
    for pair in leads:
        joined.merge(*pair)
    return tuple(
        sorted((tuple(sorted(one)) for one in joined.subsets()), key=lambda g: (-len(g), g))
    )
