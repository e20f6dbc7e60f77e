"""Why an account matched: the habits that the scoring weights favour, and where they show."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from samehand.models.compiled import Floats, Indices
from samehand.models.detection.habits import describe
from samehand.models.detection.shard import Shard
from samehand.models.features import FeatureSpace
from samehand.models.records import Post
from samehand.models.schema.alerts import Explanation, Habit, Quote, Span, when
from samehand.models.text import features as ft
from samehand.models.text.batch import TextBatch

WATCHED_POSTS = 50
_FOR, _AGAINST = 8, 4
_CANDIDATES_EACH = 16
_QUOTES, _SPANS, _QUOTED_CHARS = 20, 12, 2000
_PLACES = 40  # of one habit, on one side
_LEAST_SHARED = 3  # words in a row
_TOKENS = ft.orders({ft.TOKENS: (1, 1)})
_SIGNS = re.compile(r"(?:[^\w ]|[\d_])(?:[\W\d_]*(?:[^\w ]|[\d_]))?")

_Place = tuple[int, int, int]  # a post, and a start and end among all the codes


class _Side:
    """The account's or the author's posts, with every n-gram's column and place."""

    def __init__(self, batch: TextBatch, space: FeatureSpace) -> None:
        self.batch, self._vocabulary = batch, space.vocabulary
        self.grams = ft.extract(batch.texts, space.lexicon.common, spans=True)
        self._columns = space.vocabulary.columns(self.grams.keys)
        present = space.vocabulary.distinct(self._columns.copy(), self.grams.bounds)
        self.counts = space.vocabulary.count(present, np.array([0]), np.array([len(present)]))
        self.rates = present.shares(len(space.vocabulary))
        self.claims = bytearray(len(batch.texts.codes))  # the habit that shows at each code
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

    def places(self, column: int, most: int = _PLACES) -> list[_Place]:
        start, end = self._rows[column]
        return self._places[start : min(end, start + most)].tolist()  # type: ignore[no-any-return]

    def marks(self, column: int, most: int = _PLACES) -> list[_Place]:
        """The places, less any words that the habit only passes over."""
        places = self.places(column, most)
        if self._vocabulary.families[column] != ft.PUNCTUATION:
            return places
        return [
            (post, start + signs.start(), start + signs.end())
            for post, start, end in places
            for signs in _SIGNS.finditer(self.batch.texts.text(start, end))
        ]

    def quotes(self, columns: Sequence[int], most: int) -> tuple[Quote, ...]:
        """Posts that show every habit between them, and then the most habits, in their order."""
        texts, posts = self.batch.texts, self.batch.posts
        marks: list[list[tuple[int, int, int]]] = [[] for _ in posts]
        for habit, column in enumerate(columns):
            for post, start, end in self.marks(column):
                marks[post].append((start, end, habit))
        shown = [{mark[2] for mark in own} for own in marks]
        waiting = sorted(range(len(posts)), key=lambda post: -len(shown[post]))

        def spans(post: int) -> Iterator[Span]:
            last, origin = texts.ends.item(post) - 1, texts.origins.item
            return (Span(origin(a), origin(min(b, last)), habit) for a, b, habit in marks[post])

        quotes: dict[int, Quote] = {}
        unseen: set[int | None] = {*range(len(columns))}
        while waiting and len(quotes) < most:
            post = next((one for one in waiting if shown[one] & unseen), waiting[0])
            waiting.remove(post)
            marks[post].sort(key=lambda mark: mark[2] not in unseen)
            quotes[post] = _quote(posts[post], spans(post))
            unseen -= {span.habit for span in quotes[post].spans}
        return tuple(quotes[post] for post in sorted(quotes))


@dataclass
class _Found:
    column: int
    text: str
    weight: float


def style(
    space: FeatureSpace, shard: Shard, watched: str, batch: TextBatch, watched_posts: Sequence[Post]
) -> Explanation:
    """Returns the habits and quotes that explain a match. `batch` is the account's evidence."""

    def weights(columns: Indices, language: int) -> Floats:
        class_, shares = shard.authors.index(watched), {next(iter(shard.weights)): 1.0}
        if calibration := shard.calibrations.get(language):
            moments = calibration.moments_at(np.array([len(batch.posts)]))[0]
            shares = shard.layout.shares(moments, class_)
        parts = (shares[name] * shard.weights[name].of(columns, class_) for name in shares)
        return np.asarray(sum(parts))

    return by_weights(space, weights, batch, watched_posts)


def by_weights(
    space: FeatureSpace,
    weights: Callable[[Indices, int], Floats],
    batch: TextBatch,
    watched_posts: Sequence[Post],
) -> Explanation:
    """Explains a linear score. `weights` gives those of some columns, for an account's language."""
    if not batch.posts:
        return Explanation()
    account = _Side(batch, space)
    author = _Side(TextBatch.of([watched_posts[-WATCHED_POSTS:]]), space)
    language = space.lexicon.languages(batch, account.grams).item()
    columns, parts = _parts(space, lambda columns: weights(columns, language), account, author)
    order = parts.argsort()
    pro, con = order[::-1][: _FOR * _CANDIDATES_EACH], order[: _AGAINST * _CANDIDATES_EACH]
    pro, con = pro[parts[pro] > 0], con[parts[con] < 0]
    for side in (account, author):
        side.locate(columns[np.append(pro, con)])
    found: list[_Found] = []
    for chosen, most in ((pro, _FOR), (con, _AGAINST)):
        candidates = zip(columns[chosen].tolist(), parts[chosen].tolist(), strict=True)
        _add_distinct(found, candidates, most, space, (account, author))
    found.sort(key=lambda one: (one.weight < 0, -abs(one.weight)))
    rates = account.rates, author.rates, space.usual_rates
    return Explanation(
        habits=tuple(
            Habit(one.text, round(one.weight, 4), *(round(r.item(one.column), 4) for r in rates))
            for one in found
        ),
        posts=account.quotes([one.column for one in found], _QUOTES),
        watched_posts=author.quotes([one.column for one in found], _QUOTES // 2),
    )


def copy(post: Post, original: Post) -> Explanation:
    """Returns both posts, with the passages that they share."""
    texts = TextBatch.of([[post, original]]).texts
    words = ft.extract(texts, np.zeros(ft.COMMON_WIDTH, np.uint8), _TOKENS, spans=True)
    sides = [words.keys[words.bounds[at] : words.bounds[at + 1]].tolist() for at in (0, 1)]
    blocks = difflib.SequenceMatcher(None, *sides).get_matching_blocks()

    def shared(side: int) -> Iterator[Span]:
        origins = texts.origins[texts.starts[side] : texts.ends[side]]
        starts, ends = words.spans[:, words.bounds[side] :].clip(max=len(origins) - 1)
        for block in blocks:
            if block.size >= _LEAST_SHARED:
                first, last = block[side], block[side] + block.size - 1
                yield Span(origins.item(starts[first]), origins.item(ends[last]))

    return Explanation(
        posts=(_quote(post, shared(0)),), watched_posts=(_quote(original, shared(1)),)
    )


def _parts(
    space: FeatureSpace, weights: Callable[[Indices], Floats], account: _Side, author: _Side
) -> tuple[Indices, Floats]:
    """What columns add to the score, beyond what a stranger's would.

    Only those are given whose rates bear their weight out: habits that both sides share, and
    habits that one side has and the other lacks.
    """
    vector, values = space.vocabulary.weigh(account.counts), np.zeros_like(account.rates)
    values[vector.columns] = vector.values
    columns = np.flatnonzero((account.rates > space.usual_rates) | (author.rates > 0.15))
    parts = (values[columns] - space.usual_values[columns]) * weights(columns)
    ours, theirs = (side.rates[columns] - space.usual_rates[columns] for side in (account, author))
    rates = account.rates[columns], author.rates[columns]
    apart = (ours * theirs < 0) & (np.maximum(*rates) >= 2 * np.minimum(*rates))
    telling = np.where(parts > 0, (ours > 0) & (theirs > 0), apart)
    return columns[telling], parts[telling]


def _add_distinct(
    found: list[_Found],
    candidates: Iterator[tuple[int, float]],
    most: int,
    space: FeatureSpace,
    sides: tuple[_Side, _Side],
) -> None:
    """Takes the best readable candidates. One that overlaps a better adds its weight to that."""
    first = len(found)
    for column, part in candidates:
        side = sides[0] if sides[0].rates[column] else sides[1]
        marks = side.marks(column, 3)
        claims = sorted(max(side.claims[start:end], default=0) for _, start, end in marks)
        if claims and (claim := claims[(len(claims) - 1) // 2]) > first:
            found[claim - 1].weight += part
        elif marks and len(found) < first + most:
            sample = side.batch.texts.text(*side.places(column, 1)[0][1:])
            text = describe(space.vocabulary.families.item(column), sample)
            if text and all(text != other.text for other in found):
                found.append(_Found(column, text, part))
                for _, start, end in side.marks(column):
                    side.claims[start:end] = [len(found)] * (end - start)


def _quote(post: Post, spans: Iterator[Span]) -> Quote:
    """Where spans overlap, the one given first is kept."""
    kept: list[Span] = []
    for span in spans:
        clear = all(span.end <= other.start or other.end <= span.start for other in kept)
        if clear and span.start < span.end <= _QUOTED_CHARS and len(kept) < _SPANS:
            kept.append(span)
    kept.sort(key=lambda span: span.start)
    text = post.text[:_QUOTED_CHARS]
    return Quote(post.id, post.account, when(post.time), text, post.url, post.cid, tuple(kept))
