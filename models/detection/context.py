"""What two sides have in common besides style. None of it is scored.

All of it is read from the quoted posts, so whatever removes a quote removes what that showed.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise

from samehand.models.records import Post
from samehand.models.schema.alerts import Hours, Overlap, OverlapKind, OverlapSpan, Quote

QUOTED_CHARS = 2000

_MOST_OF_A_KIND, _MOST_THREADS = 3, 10
_DAY, _HOUR, _LEAST_TIMES = 86_400, 3600, 5
_PATTERNS: dict[OverlapKind, re.Pattern[str]] = {  # the groups are what is marked, and the name
    "host": re.compile(r"://(?!t\.co/)(?:www\.)?(([\w-]+(?:\.[\w-]+)+))"),  # every tweet's is t.co
    "tag": re.compile(r"(#(?<![A-Za-z0-9&/]#)([^\W\d]\w*))"),
    "addressee": re.compile(r"(@(?<![A-Za-z0-9/]@)([A-Za-z0-9_]+(?:[.@-][A-Za-z0-9_]+)*|\w+))"),
}
# Calls to a whole room, and what anonymised data has in place of every name.
_NOBODY = {("addressee", name) for name in ("all", "channel", "everyone", "here", "room", "user")}

_Item = tuple[OverlapKind, str]  # the name is in lower case


class Common:
    """The link hosts, tags, people addressed and threads that both sides' posts have."""

    def __init__(self, account: Sequence[Post], author: Sequence[Post]) -> None:
        self._shown = {id(post): _items(post) for post in account}
        ours = Counter(item for shown in self._shown.values() for item in shown)
        self._witness = _latest_with(ours.keys() - _NOBODY, author)
        ranked = sorted(self._witness, key=lambda item: (-ours[item], item))
        by_kind = ([item for item in ranked if item[0] == kind] for kind in _PATTERNS)
        self._items = [item for items in by_kind for item in items[:_MOST_OF_A_KIND]]
        threads = {post.thread for post in account} - {""}
        latest = {post.thread: post for post in author if post.thread in threads}
        self.threads = {thread: latest[thread] for thread in sorted(latest)[:_MOST_THREADS]}

    @property
    def witnesses(self) -> list[Post]:
        """Posts of the author's that show it all between them."""
        return [*(self._witness[item] for item in self._items), *self.threads.values()]

    @property
    def overlaps(self) -> tuple[Overlap, ...]:
        """What `spans` point to, not yet counted. A third person is marked, and never named."""
        return tuple(
            Overlap(kind, "" if kind == "addressee" else name) for kind, name in self._items
        )

    def spans(self, post: Post) -> tuple[OverlapSpan, ...]:
        """Returns where a post first shows each overlap."""
        if not self._items:
            return ()
        places = self._items_of(post).items()
        return tuple(
            [OverlapSpan(*at, self._items.index(i)) for i, at in places if i in self._items]
        )

    def _items_of(self, post: Post) -> dict[_Item, tuple[int, int]]:
        if id(post) not in self._shown:
            self._shown[id(post)] = _items(post)
        return self._shown[id(post)]


def hours(account: Sequence[Quote], author: Sequence[Quote]) -> Hours | None:
    """Compares the sides' times of day, if both have enough. No hour is ever named."""
    ours, theirs = (
        sorted(quote.time.timestamp() % _DAY for quote in side if quote.time)
        for side in (account, author)
    )
    if min(len({*ours}), len({*theirs})) < _LEAST_TIMES:  # as when posts have only dates
        return None
    ring = [theirs[-1] - _DAY, *theirs, theirs[0] + _DAY]
    places = ((time, bisect(ring, time)) for time in ours)
    near = sum(min(time - ring[at - 1], ring[at] - time) <= _HOUR for time, at in places)
    covered = sum(min(later - earlier, 2 * _HOUR) for earlier, later in pairwise(ring[1:]))
    return Hours(near, len(ours), round(covered / _DAY, 2))


def _latest_with(items: set[_Item], posts: Sequence[Post]) -> dict[_Item, Post]:
    """The last of the posts to show each item, if any does."""
    if not items:
        return {}
    whole = "\0".join(texts := [post.text[:QUOTED_CHARS] for post in posts])
    ends = [*accumulate([len(text) + 1 for text in texts])]
    return {
        item: posts[bisect(ends, found.start())]
        for kind in {kind for kind, _ in items}
        for found in _PATTERNS[kind].finditer(whole)
        if (item := (kind, found[2].lower())) in items
    }


def _items(post: Post) -> dict[_Item, tuple[int, int]]:
    """Each of a post's items, with the place where it first stands."""
    items: dict[_Item, tuple[int, int]] = {}
    for kind, pattern in _PATTERNS.items():
        for found in pattern.finditer(post.text, 0, QUOTED_CHARS):
            items.setdefault((kind, found[2].lower()), found.span(1))
    return items
