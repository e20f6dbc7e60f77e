"""Chooses, from the ledger's samples, the posts that the models learn from."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from operator import attrgetter

import numpy as np

from samehand.models import reservoir
from samehand.models.records import Post
from samehand.models.schema.ledger import Role, Sample

# The least sizes are judgements, and the greatest bound time and memory.
MIN_AUTHOR_POSTS = 10
MIN_BACKGROUND_ACCOUNTS = 40
MIN_BACKGROUND_POSTS = 5
MAX_BACKGROUND_ACCOUNTS = 400
MAX_BACKGROUND_POSTS = 160
MAX_COHORT_ACCOUNTS = 1500
DEFAULT_HALF_LIFE = 90 * 86_400.0
_MEASURED_ACCOUNTS = 50  # enough to estimate the length of a window
_ENDS = 20  # one account in this many is left off each end of the cohort's span, as stray dates
SAMPLE_SIZES = (10, 20, 40, 80)  # the counts of posts at which a live account's sample grows
SKETCH_HASHES = 3  # for each post

_WINDOW = SAMPLE_SIZES[1]
_COHORT_CHARS = 1_300_000  # in first windows: a seventh of a second of scoring
_CAPACITY_STEP = 750  # so coarse that the authors' new posts seldom move the reservoir's capacity
_FEWEST_SCORED = 200  # where posts are long: ten times the fewest that can be calibrated on
_HEAD_START = 14 * 86_400  # of live accounts, before they replace history: half its retention
_MOST_REPEATED = 0.75  # of its posts: drops 99% of template bots, 4 of the cases' 10,046 accounts
_SMALL_COHORT = 100  # so few accounts are cheap to learn again, and each is needed at once
_CUTOFF_RANGE = (0.6, 0.98)  # quantiles of time: it moves about weekly, or as the cohort grows

Accounts = Mapping[str, Sequence[Post]]


@dataclass(frozen=True)
class Corpus:
    """Posts by account, in time order and without repeats.

    `background` is imported history and hard negatives. `cohort` is the first posts of live
    accounts, of which any number of the first are a fair sample. It calibrates the scores, and
    takes the place of history that is scarce, or `outdated` by the live feed.
    """

    authors: Accounts
    background: Accounts
    cohort: Accounts = field(default_factory=dict)
    hard_negatives: frozenset[str] = frozenset()
    outdated: bool = False

    @staticmethod
    def of(authors: Accounts, samples: Sequence[Sample]) -> "Corpus":
        """Builds the corpus from the watched authors' posts and the ledger's samples."""
        negatives, history, live = (
            [one for one in samples if one.role == role]
            for role in ("negative", "background", "cohort")
        )
        background = {one.account: one.posts for one in (*_distinct(history), *negatives)}
        live = _distinct(live)
        cutoff = _cutoff(_ranked(live))
        settled = _ranked([one for one in live if one.joined <= cutoff])
        joined = sorted(one.joined for one in settled if one.joined > 0) or [0]
        outdated = joined[-1 - len(joined) // _ENDS] - joined[len(joined) // _ENDS] >= _HEAD_START
        needed = outdated or len(background) < MIN_BACKGROUND_ACCOUNTS
        cohort = _affordable({one.account: _as_of(one.posts, cutoff) for one in settled}, needed)
        cleared = frozenset(one.account for one in negatives)
        return Corpus(authors, background, cohort, cleared, outdated)

    @property
    def ready_authors(self) -> Accounts:
        """The watched authors who have enough posts to be looked for."""
        return _having(MIN_AUTHOR_POSTS, self.authors)

    @property
    def ready(self) -> bool:
        """Whether there is an author to look for, and enough strangers to set a threshold."""
        return bool(self.ready_authors) and len(self.strangers) >= MIN_BACKGROUND_ACCOUNTS

    @cached_property
    def strangers(self) -> Accounts:
        """The unwatched accounts that the models learn from, hard negatives among them."""
        chosen = known = _having(MIN_BACKGROUND_POSTS, self.background)
        if self.outdated or len(known) < MIN_BACKGROUND_ACCOUNTS:
            live = _having(MIN_BACKGROUND_POSTS, self.cohort)
            everyone = live | known if self.outdated else known | live
            others = [name for name in everyone if name not in self.hard_negatives]
            others.sort(key=lambda name: len(everyone[name]) < _WINDOW)
            names = *sorted(self.hard_negatives & known.keys()), *others[:MAX_BACKGROUND_ACCOUNTS]
            chosen = {name: everyone[name] for name in names}
        return {name: posts[-MAX_BACKGROUND_POSTS:] for name, posts in chosen.items()}

    def role_of(self, stranger: str) -> Role:
        """Returns the role of a stranger's sample."""
        if stranger in self.hard_negatives:
            return "negative"
        return "background" if stranger in self.background else "cohort"


def reservoir_capacity(authors: Iterable[Sequence[Post]]) -> int:
    """Returns how many live accounts to sample, where posts are as long as the watched authors'.

    It is about twice as many as can be used, so that evictions seldom reach those.
    """
    if not (known := [*islice(filter(None, authors), _MEASURED_ACCOUNTS)]):
        return reservoir.CAPACITY
    wanted = 2 * (_scorable(known) + MAX_BACKGROUND_ACCOUNTS)
    return min(round(wanted / _CAPACITY_STEP) * _CAPACITY_STEP, reservoir.CAPACITY)


def _having(least: int, accounts: Accounts) -> dict[str, Sequence[Post]]:
    return {name: posts for name, posts in accounts.items() if len(posts) >= least}


def _distinct(samples: Sequence[Sample]) -> list[Sample]:
    """Sorts by time of joining, and drops accounts that mostly wrote what earlier ones did."""
    samples = sorted(samples, key=attrgetter("joined", "account"))
    hashes = np.frombuffer(b"".join(one.sketch for one in samples), "<u4")
    sizes = np.array([len(one.sketch) // (4 * SKETCH_HASHES) for one in samples], np.intp)
    owners = np.arange(len(samples)).repeat(sizes * SKETCH_HASHES)
    _, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
    seen = (owners[firsts][places] < owners).reshape(-1, SKETCH_HASHES).any(1)
    repeats = np.bincount(owners[::SKETCH_HASHES], seen, len(samples))
    return [samples[at] for at in np.flatnonzero(repeats <= _MOST_REPEATED * sizes).tolist()]


def _ranked(live: Sequence[Sample]) -> list[Sample]:
    samples = {one.account: one for one in live}
    ranked = reservoir.Reservoir({one.account: one.joined for one in live}).ranked()
    return [*map(samples.__getitem__, ranked)]


def _cutoff(live: Sequence[Sample]) -> float:
    """Returns the time up to which live posts are used: the roundest that is recent, in binary.

    It stands still and then jumps, so the models learn new accounts in chunks.
    """
    if len(live) <= _SMALL_COHORT:
        return math.inf
    times = sorted(max(one.joined, one.posts[-1].time if one.posts else 0) for one in live)
    early, late = (math.ceil(times[int(share * len(times))]) for share in _CUTOFF_RANGE)
    step = 1 << (early ^ late).bit_length() >> 1
    return late - late % step if step else late


def _as_of(posts: Sequence[Post], cutoff: float) -> Sequence[Post]:
    """Returns a sample as it was before it grew past the cutoff."""
    if not posts or posts[-1].time <= cutoff:
        return posts
    written = bisect_right(posts, cutoff, key=attrgetter("time"))
    return posts[: max((size for size in SAMPLE_SIZES if size <= written), default=len(posts))]


def _affordable(cohort: Accounts, with_background: bool) -> Accounts:
    """Returns as many accounts as can be scored, and learned from: whole windows come first."""
    accounts = sorted(cohort.items(), key=lambda one: len(one[1]) < _WINDOW)
    room = _scorable(posts for _, posts in accounts) + MAX_BACKGROUND_ACCOUNTS * with_background
    return dict(accounts[: min(room, MAX_COHORT_ACCOUNTS)])


def _scorable(accounts: Iterable[Sequence[Post]]) -> int:
    """Returns how many first windows can be scored, if posts are as long as these accounts'."""
    measured = islice(accounts, _MEASURED_ACCOUNTS)
    sizes = [len(post.text) for posts in measured for post in posts[:_WINDOW]]
    return max(_COHORT_CHARS * len(sizes) // (_WINDOW * sum(sizes) + 1), _FEWEST_SCORED)
