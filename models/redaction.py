"""Takes deleted posts and erased accounts out of stored notices, for every store that has any."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from samehand.models.detection.counting import marking, recount
from samehand.models.schema.alerts import Alert, Quote, Redaction, Verdict
from samehand.models.schema.scores import PostScore

Redactable = Alert | Verdict | PostScore

_Item = TypeVar("_Item", bound=Redactable)
_Alert = TypeVar("_Alert", bound=Alert)
_WORD = re.compile(r"\w(?:[\w.:@/-]*\w)?")


def redact(item: _Item, redaction: Redaction) -> _Item | None:
    """Return the item without what was removed, or None if nothing of it may stay."""
    if redaction.post_id is None:
        if isinstance(item, Verdict):
            item = replace(item, note=without_names(item.note, [redaction.account]))
        return without_accounts(item, lambda name: name == redaction.account)
    gone = (redaction.account, redaction.post_id)
    if isinstance(item, Alert):
        return without_posts(item, lambda quote: (quote.account, quote.id) == gone)
    return None if isinstance(item, PostScore) and (item.account, item.id) == gone else item


def without_accounts(item: _Item, is_gone: Callable[[str], bool]) -> _Item | None:
    """Return the item without these accounts' quotes and context, or None if it is about one."""
    if is_gone(item.account) or is_gone(item.watched):
        return None
    if not isinstance(item, Alert):
        return item
    left = without_posts(item, lambda quote: is_gone(quote.account))
    threads = tuple(t for t in left.shared_threads if not any(map(is_gone, _parts(t))))
    overlaps = [at for at, one in enumerate(left.overlaps) if not (one.text and is_gone(one.text))]
    if threads != left.shared_threads or len(overlaps) < len(left.overlaps):
        left = _keeping(left, range(len(left.habits)), overlaps, threads)
    return replace(left, runners_up=tuple(o for o in item.runners_up if not is_gone(o.watched)))


def without_posts(alert: _Alert, is_gone: Callable[[Quote], bool]) -> _Alert:
    """Return the alert without these quotes, with its habits and context counted again."""
    gone = [quote for quote in quotes_in(alert) if is_gone(quote)]
    if not gone:
        return alert
    left = replace(
        alert,
        posts=tuple(quote for quote in alert.posts if quote not in gone),
        watched_posts=tuple(quote for quote in alert.watched_posts if quote not in gone),
    )
    if all(habit.account_count is not None for habit in alert.habits):
        return recount(left)
    # An older alert counted posts that it does not quote, so only what is unmarked can go.
    kept = quotes_in(left)
    lost = _habits_in(gone) - _habits_in(kept)
    habits = [at for at in range(len(alert.habits)) if kept and at not in lost]
    return _keeping(left, habits, [], alert.shared_threads if kept else ())


def quotes_in(alert: Alert) -> tuple[Quote, ...]:
    """Return the posts that an alert quotes, on both sides."""
    return alert.posts + alert.watched_posts


def names_in(item: Redactable) -> set[str]:
    """Return the accounts and authors in the item, for a store to index it by."""
    names = {item.account, item.watched}
    if isinstance(item, Alert):
        names.update(quote.account for quote in quotes_in(item))
        names.update(other.watched for other in item.runners_up)
        names.update(overlap.text for overlap in item.overlaps if overlap.text)
        names.update(part for thread in item.shared_threads for part in _parts(thread))
    return names


def words_in(text: str) -> set[str]:
    """Return all that may be a name: words and parts of links, as typed and in lower case."""
    found = _WORD.findall(text)
    words = {part.removeprefix("@") for word in found for part in (word, *_parts(word))}
    return (words | {word.lower() for word in words}) - {""}


def substitute(text: str, names: Iterable[str], stand_in: Callable[[str], str]) -> str:
    """Replace each name that stands as a word of its own, in any letter case."""
    lowered = text.lower()
    present = sorted((name for name in names if name.lower() in lowered), key=len)[::-1]
    if not present:
        return text
    pattern = "|".join(f"({re.escape(name)})" for name in present)
    return re.sub(
        rf"(?<![\w-])(?:{pattern})(?![\w-])",
        lambda found: stand_in(present[(found.lastindex or 1) - 1]),
        text,
        flags=re.IGNORECASE,
    )


def without_names(text: str, names: Iterable[str]) -> str:
    """Replace each of the names with "[erased]"."""
    return substitute(text, names, lambda name: "[erased]")


def _parts(thread: str) -> list[str]:
    """A thread's id may be a path that names the account which began it."""
    return thread.split("/") if "/" in thread else []


def _keeping(
    alert: _Alert, habits: Sequence[int], overlaps: Sequence[int], threads: tuple[str, ...]
) -> _Alert:
    return replace(
        alert,
        habits=tuple(alert.habits[at] for at in habits),
        overlaps=tuple(alert.overlaps[at] for at in overlaps),
        shared_threads=threads,
        posts=marking(alert.posts, habits, overlaps, threads),
        watched_posts=marking(alert.watched_posts, habits, overlaps, threads),
    )


def _habits_in(quotes: Iterable[Quote]) -> set[int | None]:
    return {span.habit for quote in quotes for span in quote.spans}
