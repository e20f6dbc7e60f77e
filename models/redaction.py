"""Takes removed text out of a stored alert, and erased names out of what people have typed."""

import re
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from samehand.models.schema.alerts import Alert, Quote, Redaction

_WORD = re.compile(r"\w(?:[\w.:@/-]*\w)?")


def redact(alert: Alert, redaction: Redaction) -> Alert | None:
    """The alert without what was removed, or None if it is about an account that is gone."""
    if redaction.post_id is None:
        return without_accounts(alert, lambda name: name == redaction.account)
    gone = (redaction.account, redaction.post_id)
    return without_posts(alert, lambda quote: (quote.account, quote.id) == gone)


def without_accounts(alert: Alert, is_gone: Callable[[str], bool]) -> Alert | None:
    if is_gone(alert.account) or is_gone(alert.watched):
        return None
    return replace(
        without_posts(alert, lambda quote: is_gone(quote.account)),
        runners_up=tuple(other for other in alert.runners_up if not is_gone(other.watched)),
        shared_threads=tuple(t for t in alert.shared_threads if not any(map(is_gone, _parts(t)))),
    )


def without_posts(alert: Alert, is_gone: Callable[[Quote], bool]) -> Alert:
    """A habit is a scrap of text, so one that only the removed posts show goes with them."""
    gone = [quote for quote in quotes_in(alert) if is_gone(quote)]
    if not gone:
        return alert
    kept = [quote for quote in quotes_in(alert) if quote not in gone]
    lost = _habits_in(gone) - _habits_in(kept)
    places = [at for at in range(len(alert.habits)) if kept and at not in lost]
    moved: dict[int | None, int] = {old: new for new, old in enumerate(places)}

    def remaining(quotes: tuple[Quote, ...]) -> tuple[Quote, ...]:
        return tuple(
            replace(quote, spans=tuple(replace(s, habit=moved.get(s.habit)) for s in quote.spans))
            for quote in quotes
            if quote not in gone
        )

    return replace(
        alert,
        habits=tuple(alert.habits[at] for at in places),
        posts=remaining(alert.posts),
        watched_posts=remaining(alert.watched_posts),
    )


def quotes_in(alert: Alert) -> tuple[Quote, ...]:
    return alert.posts + alert.watched_posts


def accounts_in(alert: Alert) -> set[str]:
    """Every name whose redaction could change the alert."""
    return {
        alert.account,
        alert.watched,
        *(quote.account for quote in quotes_in(alert)),
        *(other.watched for other in alert.runners_up),
        *(part for thread in alert.shared_threads for part in _parts(thread)),
    }


def words_in(text: str) -> set[str]:
    """All that may be a name: each word, as typed and in lower case, and each part of a link."""
    found = _WORD.findall(text)
    words = {part.removeprefix("@") for word in found for part in (word, *_parts(word))}
    return (words | {word.lower() for word in words}) - {""}


def substitute(text: str, names: Iterable[str], stand_in: Callable[[str], str]) -> str:
    """Replaces each name that stands as a word of its own, in any letter case."""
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


def unnamed(text: str, names: Iterable[str]) -> str:
    return substitute(text, names, lambda name: "[erased]")


def _parts(thread: str) -> list[str]:
    """A thread's id may be a path that names the account which began it."""
    return thread.split("/") if "/" in thread else []


def _habits_in(quotes: list[Quote]) -> set[int | None]:
    return {span.habit for quote in quotes for span in quote.spans}
