"""Why an account matched: the habits that the scoring weights favour, and where they show."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from operator import attrgetter

import numpy as np

from samehand.models.compiled import Flags, Floats, Indices
from samehand.models.detection import habits
from samehand.models.detection.context import QUOTED_CHARS, Common
from samehand.models.detection.counting import LEAST_POSTS, recount
from samehand.models.detection.shard import Shard
from samehand.models.detection.views import PLAIN, VIEWS
from samehand.models.features import FeatureSpace
from samehand.models.records import Post
from samehand.models.schema.alerts import Explanation, Habit, Quote, Span, when
from samehand.models.text import features as ft
from samehand.models.text.batch import TextBatch
from samehand.models.text.normalising import prepare

WATCHED_POSTS = 30
_FOR, _AGAINST = 8, 4
_CANDIDATES_EACH = 8
_CHARS_A_SIDE = 40_000  # so that an alert fits in a Kafka message
_SPANS, _SPANS_OF_HABIT = 12, 3  # in one post
_LEAST_SHARED = 3  # words in a row
_NOTABLE = 1.5  # times the background's rate, or the other side's
_USUAL = 0.2  # of the background's posts, for a habit's absence to be one
_NEGLIGIBLE = 0.01  # of the heaviest habit's weight
_START = attrgetter("start")
_TOKENS = ft.orders({ft.TOKENS: (1, 1)})
_VISIBLE = re.compile(r" ?[.,!?:;]|[^ \x02]{1,12}(?=\x02)")  # a sign, or else the last word
_PATTERNS = np.array([*habits.PATTERNS], np.uint32)
_STOPS = np.array([*habits.STOPS], np.uint32)
_IS_QUOTABLE = np.isin(ft.FAMILIES, habits.FAMILIES)

_Place = tuple[int, int, int]  # a post, and a start and end among all the codes


class _Side:
    """The account's or the author's posts, with every n-gram's column and place."""

    def __init__(self, batch: TextBatch, space: FeatureSpace, orders: Indices) -> None:
        self.batch, self._vocabulary = batch, space.vocabulary
        self.grams = ft.extract(batch.texts, space.lexicon.common, orders, spans=True)
        self._columns = space.vocabulary.columns(self.grams.keys)
        self.present = space.vocabulary.present(self.grams)
        self.rates = self.present.shares(len(space.vocabulary))
        self.least = (LEAST_POSTS - 0.5) / len(batch.posts)  # the rate of what repeats
        self.text = batch.texts.codes.tobytes().decode("utf-32-le", "replace")  # gaps hold junk
        self.claims = bytearray(len(self.text))  # the habit that shows at each code
        self._places = np.empty((0, 3), np.intp)
        self._rows: dict[int, tuple[int, int]] = {}

    def locate(self, columns: Indices) -> None:
        """Readies `places` for these columns."""
        wanted = np.zeros(len(self.rates) + 1, np.bool_)
        wanted[columns] = True
        at = np.flatnonzero(wanted.take(self._columns))
        found, at = np.divmod(np.sort(self._columns[at].astype(np.intp) << 32 | at), 1 << 32)
        posts = self.grams.bounds.searchsorted(at, "right") - 1
        spans = self.grams.spans[:, at] + self.batch.texts.starts[posts]
        self._places = np.vstack([posts, spans]).T
        starts, ends = (found.searchsorted(columns, side).tolist() for side in ("left", "right"))
        self._rows = dict(zip(columns.tolist(), zip(starts, ends, strict=True), strict=True))

    def places(self, column: int, most: int = _CHARS_A_SIDE) -> list[_Place]:
        """Where a column shows, less any words that it only passes over."""
        first, last = self._rows[column]
        places: list[_Place] = self._places[first : min(last, first + most)].tolist()
        if self._vocabulary.families.item(column) != ft.PUNCTUATION:
            return places
        seen = ((post, _VISIBLE.search(self.text, start, end)) for post, start, end in places)
        return [(post, *found.span()) for post, found in seen if found]

    def last_characters(self, unless: str) -> list[_Place]:
        """Where each post ends, or nothing if one is cut short or ends with these signs."""
        texts = [post.text for post in self.batch.posts]
        if any(len(one) > QUOTED_CHARS or one.rstrip().endswith((*unless,)) for one in texts):
            return []
        bounds = zip(self.batch.texts.starts.tolist(), self.batch.texts.ends.tolist(), strict=True)
        places = [
            (at, end - 2, end - 1) for at, (start, end) in enumerate(bounds) if end > start + 2
        ]
        return places if len(places) == len(texts) else []

    def quotes(self, places: Iterable[list[_Place]], common: Common) -> tuple[Quote, ...]:
        """Every post, marked at each habit's places."""
        texts, posts = self.batch.texts, self.batch.posts
        origin, lasts = texts.origins.item, (texts.ends - 1).tolist()
        spans: list[list[Span]] = [[] for _ in posts]
        for habit, its_places in enumerate(places):
            room = [_SPANS_OF_HABIT] * len(posts)
            for post, first, after in its_places:
                start, end = origin(first), origin(min(after, lasts[post]))
                if room[post] and start < end <= QUOTED_CHARS:
                    room[post] -= 1
                    spans[post].append(Span(start, end, habit))
        return tuple(_quote(post, own, common) for post, own in zip(posts, spans, strict=True))


@dataclass
class _Found:
    text: str
    weight: float
    usual_rate: float
    places: list[list[_Place]]  # on each side


def style(
    space: FeatureSpace,
    shard: Shard,
    watched: str,
    batch: TextBatch,
    watched_posts: Sequence[Post],
    view: str = PLAIN,
) -> Explanation:
    """Returns the habits and quotes that explain a match. `batch` is the account's evidence.

    In a flattened view, only habits that flattening leaves as they are can have any weight.
    """
    is_kept = np.array([family in VIEWS[view].habits for family in ft.FAMILIES])

    def weights(columns: Indices, language: int) -> Floats:
        class_, shares = shard.authors.index(watched), {next(iter(shard.weights)): 1.0}
        if calibration := shard.calibrations.get(language):
            moments = calibration.moments_at(np.array([len(batch.posts)]))[0]
            shares = shard.layout.shares(moments, class_)
        parts = (shares[name] * shard.weights[name].authors.of(columns, class_) for name in shares)
        return np.asarray(sum(parts) * is_kept[space.vocabulary.families[columns]])

    return by_weights(space, weights, batch, watched_posts)


def by_weights(
    space: FeatureSpace,
    weights: Callable[[Indices, int], Floats],
    batch: TextBatch,
    watched_posts: Sequence[Post],
) -> Explanation:
    """Explains a linear score. `weights` gives those of some columns, for an account's language."""
    if not batch.posts or not watched_posts:
        return Explanation()
    if (room := _room(batch.posts)) < len(batch.posts):
        batch = batch.only(np.arange(len(batch.posts))[::-1] < room)
    common = Common(batch.posts, watched_posts)
    account = _Side(batch, space, ft.ALL_ORDERS)
    author = _Side(TextBatch.of([_sample(watched_posts, common.witnesses)]), space, habits.ORDERS)
    language = space.lexicon.languages(batch, account.grams).item()
    found = _habits(space, lambda columns: weights(columns, language), account, author)
    return recount(
        Explanation(
            habits=tuple(
                Habit(one.text, round(one.weight, 4), 0, 0, round(one.usual_rate, 4))
                for one in found
            ),
            posts=account.quotes((one.places[0] for one in found), common),
            watched_posts=author.quotes((one.places[1] for one in found), common),
            overlaps=common.overlaps,
            shared_threads=tuple(common.threads),
        )
    )


def copy(post: Post, original: Post) -> Explanation:
    """Returns both posts, with the passages that they share."""
    texts = prepare([post.text, original.text])
    words = ft.extract(texts, ft.NO_COMMON_WORDS, _TOKENS, spans=True)
    keys, middle = words.keys.tolist(), words.bounds.item(1)
    phrases = [
        [*zip(*(own[at:] for at in range(_LEAST_SHARED)), strict=False)]
        for own in (keys[:middle], keys[middle:])
    ]

    def shared(side: int) -> Iterator[Span]:
        origins, other = texts.origins[texts.starts[side] : texts.ends[side]], {*phrases[1 - side]}
        first, reached = side * middle, 0
        for is_shared, run in groupby(map(other.__contains__, phrases[side])):
            after = first + len([*run])
            if is_shared:
                start = origins.item(words.spans.item(0, first))
                end = words.spans.item(1, after + _LEAST_SHARED - 2)
                if (end := origins.item(min(end, len(origins) - 1))) <= QUOTED_CHARS:
                    yield Span(max(start, reached), reached := end)  # passages may share words
            first = after

    quotes = (_quote(one, [*shared(side)][:_SPANS]) for side, one in enumerate((post, original)))
    return Explanation(posts=(next(quotes),), watched_posts=(next(quotes),))


def _room(posts: Sequence[Post]) -> int:
    """How many of the last posts can be quoted."""
    sizes = accumulate(min(len(post.text), QUOTED_CHARS) for post in reversed(posts))
    return sum(size <= _CHARS_A_SIDE for size in sizes)


def _sample(posts: Sequence[Post], witnesses: Sequence[Post]) -> list[Post]:
    """The witnesses, and others spread evenly: no post is chosen for its habits."""
    more = min(WATCHED_POSTS - len(witnesses), len(posts))
    spread = {post.text: post for post in (posts[~(n * len(posts) // more)] for n in range(more))}
    chosen = [*{id(post): post for post in (*witnesses, *spread.values())}.values()][::-1]
    return sorted(chosen[-_room(chosen) :], key=lambda post: post.time)


def _habits(
    space: FeatureSpace, weights: Callable[[Indices], Floats], account: _Side, author: _Side
) -> list[_Found]:
    """The visible habits that add most to the score, and then those that take most from it."""
    vocabulary, sides = space.vocabulary, (account, author)
    stops = vocabulary.columns(_STOPS)
    stops = stops[stops < len(vocabulary)]
    columns: Indices = np.append(telling := _telling(space, account, author), stops)
    vector = vocabulary.pool(account.present, np.array([0]), np.array([len(account.present)]))
    values = np.zeros_like(account.rates)
    values[vector.columns] = vector.values
    parts = (values[columns] - space.usual_values[columns]) * weights(columns)
    columns, parts, stop_parts = telling, parts[: len(telling)], parts[len(telling) :]
    shared = _is_shared(space, account, author, columns)
    order = parts.argsort()
    pro = order[(shared & (parts > 0))[order]][::-1][: _FOR * _CANDIDATES_EACH]
    con = order[(~shared & (parts < 0))[order]][: _AGAINST * _CANDIDATES_EACH]
    for side in sides:
        side.locate(columns[np.append(pro, con)])
    found: list[_Found] = []
    for column, part in zip(stops.tolist(), stop_parts.tolist(), strict=True):
        if not found and part > 0 and (usual := space.usual_rates.item(column)) >= _USUAL:
            places = [side.last_characters("".join(habits.STOPS.values())) for side in sides]
            found += [_Found(habits.NO_STOP, part, 1 - usual, places)] if all(places) else []
    for chosen, most in ((pro, _FOR - len(found)), (con, _AGAINST)):
        candidates = zip(columns[chosen].tolist(), parts[chosen].tolist(), strict=True)
        _add_distinct(found, candidates, most, space, sides)
    least = _NEGLIGIBLE * max((one.weight for one in found), default=0)
    found = [one for one in found if abs(one.weight) >= least]
    return sorted(found, key=lambda one: (one.weight < 0, -abs(one.weight)))


def _telling(space: FeatureSpace, account: _Side, author: _Side) -> Indices:
    """The columns that may have words, and that both sides repeat, or that one side lacks."""
    vocabulary = space.vocabulary
    columns = np.flatnonzero((account.rates > account.least) | (author.rates > author.least))
    ours, theirs, usual = (r[columns] for r in (account.rates, author.rates, space.usual_rates))
    more, fewer = np.maximum(ours, theirs), np.minimum(ours, theirs)
    apart = (fewer < usual) & (usual < more) & (more >= 2 * fewer) & (more - fewer >= _USUAL)
    columns = columns[apart | _is_shared(space, account, author, columns)]
    is_pattern = np.zeros(len(vocabulary) + 1, np.bool_)
    is_pattern[vocabulary.columns(_PATTERNS)] = True
    return columns[is_pattern[columns] | _IS_QUOTABLE[vocabulary.families[columns]]]


def _is_shared(space: FeatureSpace, account: _Side, author: _Side, columns: Indices) -> Flags:
    usual = space.usual_rates[columns]
    notable = np.minimum(_NOTABLE * usual, usual + _USUAL)
    ours, theirs = (s.rates[columns] > np.maximum(notable, s.least) for s in (account, author))
    return np.asarray(ours & theirs)


def _add_distinct(
    found: list[_Found],
    candidates: Iterator[tuple[int, float]],
    most: int,
    space: FeatureSpace,
    sides: tuple[_Side, _Side],
) -> None:
    """Takes the best readable candidates. One that overlaps a better adds its weight to that."""
    first, vocabulary = len(found), space.vocabulary
    for column, part in candidates:
        side = sides[sides[0].rates.item(column) < sides[0].least]
        if not (places := side.places(column, LEAST_POSTS)):
            continue
        (_, start, end), (_, later, its_end) = places[0], places[-1]
        if (claim := min(max(side.claims[start:end]), max(side.claims[later:its_end]))) > first:
            found[claim - 1].weight += part
        elif len(found) < first + most:
            around = side.text[start - 1 : start], side.text[end : end + 1]
            text = habits.PATTERNS.get(vocabulary.keys.item(column)) or habits.describe(
                vocabulary.families.item(column), side.text[start:end], *around
            )
            if text and all(text != other.text for other in found):
                every = [one.places(column) for one in sides]
                found.append(_Found(text, part, space.usual_rates.item(column), every))
                mark = bytes([len(found)])
                for one, its_places in zip(sides, every, strict=True):
                    for _, start, end in its_places:
                        one.claims[start:end] = mark * (end - start)


def _quote(post: Post, spans: Iterable[Span], common: Common | None = None) -> Quote:
    text, marks = post.text[:QUOTED_CHARS], tuple(sorted(spans, key=_START))
    overlaps = common.spans(post) if common else ()
    thread = post.thread if common and post.thread in common.threads else ""
    return Quote(
        post.id, post.account, when(post.time), text, post.url, post.cid, marks, overlaps, thread
    )
