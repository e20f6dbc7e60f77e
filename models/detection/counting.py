"""Counts what an explanation's quotes show, so that no count can differ from its marks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from samehand.models.detection.context import hours
from samehand.models.schema.alerts import Explanation, Habit, Quote

LEAST_POSTS = 2  # what shows in fewer is no habit

_HABIT = attrgetter("habit")
_Why = TypeVar("_Why", bound=Explanation)


def recount(why: _Why) -> _Why:
    """Returns it with its habits and context counted from its quotes, less what they lack."""
    sides = why.posts, why.watched_posts
    ours, theirs = (Counter([h for q in side for h in {*map(_HABIT, q.spans)}]) for side in sides)
    habits = {
        at: replace(
            habit,
            account_count=ours[at],
            author_count=theirs[at],
            account_rate=round(ours[at] / len(why.posts), 4),
            author_rate=round(theirs[at] / len(why.watched_posts), 4),
        )
        for at, habit in enumerate(why.habits)
        if all(sides) and _repeats(habit, ours[at], theirs[at])
    }
    ours, theirs = (Counter([s.overlap for q in side for s in q.overlaps]) for side in sides)
    overlaps = {
        at: replace(overlap, account_count=ours[at], author_count=theirs[at])
        for at, overlap in enumerate(why.overlaps)
        if ours[at] and theirs[at]
    }
    threads = set(why.shared_threads).intersection(*({q.thread for q in side} for side in sides))
    kept = len(habits), len(overlaps), len(threads)
    if kept != (len(why.habits), len(why.overlaps), len(why.shared_threads)):
        places = [*habits], [*overlaps], threads
        why = replace(
            why, posts=marking(sides[0], *places), watched_posts=marking(sides[1], *places)
        )
    return replace(
        why,
        habits=tuple(habits.values()),
        overlaps=tuple(overlaps.values()),
        shared_threads=tuple(sorted(threads)),
        hours=hours(*sides),
    )


def marking(
    quotes: Iterable[Quote], habits: Sequence[int], overlaps: Sequence[int], threads: Iterable[str]
) -> tuple[Quote, ...]:
    """Returns the quotes marking only these, which are numbered afresh. Copied text stays."""
    return tuple(
        replace(
            quote,
            spans=tuple(
                span if span.habit is None else replace(span, habit=habits.index(span.habit))
                for span in quote.spans
                if span.habit is None or span.habit in habits
            ),
            overlaps=tuple(
                replace(span, overlap=overlaps.index(span.overlap))
                for span in quote.overlaps
                if span.overlap in overlaps
            ),
            thread=quote.thread if quote.thread in threads else "",
        )
        for quote in quotes
    )


def _repeats(habit: Habit, ours: int, theirs: int) -> bool:
    """A habit for the match must repeat on both sides, and one against it on either."""
    return (min if habit.weight > 0 else max)(ours, theirs) >= LEAST_POSTS
