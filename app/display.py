"""Alerts and other people's text, as a terminal may safely show them."""

import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import click

from samehand.models.schema.alerts import Alert, Explanation, Habit, Overlap, Quote

VERBS = {"style": "writes like", "copy": "copies text from"}

# Controls, and the characters that reorder text or hide it.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_OVERLAPS = {"host": "links to {}", "tag": "tags #{}", "addressee": "addresses the same person"}
_HABITS_SHOWN = 4
_POSTS_SHOWN = 2
_COLLECTOR = ContextVar[tuple[Callable[[str], None] | None, bool]]("notices", default=(None, True))


def printable(text: str) -> str:
    """Return the text as one line, with whatever a terminal would act on spelled as an escape."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def tell(message: str) -> None:
    """Print a notice on standard error, or pass it to whoever is collecting notices."""
    collect, echo = _COLLECTOR.get()
    if collect:
        collect(message)
    if echo:
        # A progress bar replaces the stream, and click's own would write past it.
        click.echo(printable(message), file=sys.stderr)


@contextmanager
def collecting_notices(collect: Callable[[str], None], *, echo: bool) -> Iterator[None]:
    """Pass this thread's or task's notices to `collect`, and print them only if `echo`."""
    token = _COLLECTOR.set((collect, echo))
    try:
        yield
    finally:
        _COLLECTOR.reset(token)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1,200 posts"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_in(rate: float) -> str:
    """Return a rate as odds, as in "1 in 2,500"."""
    return f"1 in {float(f'{1 / rate:.2g}'):,.0f}" if rate > 1e-6 else "under 1 in a million"


def describe(alert: Alert) -> str:
    """Return an alert as a few lines with colour, which `click.echo` drops off a terminal."""
    account = click.style(printable(alert.handle or alert.account), bold=True)
    watched = click.style(printable(alert.watched), bold=True)
    update = f", revision {alert.revision}" if alert.revision > 1 else ""
    mark = click.style("ALERT", fg="yellow", bold=True)
    lines = [f"{mark} {account} {VERBS[alert.kind]} {watched} " + _dim(f"({alert.id}{update})")]
    lines.append(f"  {evidence_of(alert)}")
    if alert.kind == "style":
        opinions = f"linear model {alert.linear:.1f}, naive Bayes {alert.naive_bayes:.1f}"
        lines.append(_dim(f"  score {alert.score:.1f}; {opinions}"))
    for habit in [habit for habit in alert.habits if habit.weight > 0][:_HABITS_SHOWN]:
        lines.append(f"  + {printable(habit.text)}" + _dim(f": {how_often(habit, alert)}"))
    lines += _quotes("account", alert.posts) + _quotes("watched", alert.watched_posts)
    if context := [*context_of(alert), *_first_sight(alert)]:
        lines += [_dim("  not in the score:"), *(f"    {printable(line)}" for line in context)]
    return "\n".join(lines) + "\n"


def evidence_of(alert: Alert) -> str:
    """Say how many posts an alert rests on, and how often strangers would match as well."""
    posts = counted(alert.post_count, "post")
    if alert.false_alert_rate is None:
        copied = f"{posts} copied; this says nothing of style"
        return f"{alert.strength} evidence, {copied}" if alert.strength else copied
    return (
        f"{alert.strength} evidence from {posts}: {one_in(alert.false_alert_rate)} strangers"
        f" would match this well{' (extrapolated)' if alert.extrapolated else ''}"
        f"{alert.flattened and f', compared without {alert.flattened}'}"
    )


def shares_of(shown: Habit | Overlap, why: Explanation) -> tuple[str, str]:
    """Return how many of each side's quotes show it, as in "11 of 16". Older alerts have shares."""
    if isinstance(shown, Habit) and shown.account_count is None:
        return f"{shown.account_rate:.0%}", f"{shown.author_rate:.0%}"
    return (
        f"{shown.account_count} of {len(why.posts)}",
        f"{shown.author_count} of {len(why.watched_posts)}",
    )


def how_often(habit: Habit, why: Explanation) -> str:
    """Say how often the account, the author and others show a habit."""
    ours, theirs = shares_of(habit, why)
    usual = f"{habit.background_rate:.0%}" if habit.background_rate >= 0.005 else "under 1%"
    posts = "of posts" if habit.account_count is None else "posts"
    return f"{ours} {posts}; the author {theirs}, others {usual}"


def overlap_words(overlap: Overlap) -> str:
    """Say what an overlap is, as in "links to example.org"."""
    return _OVERLAPS[overlap.kind].format(overlap.text)


def hours_words(why: Explanation) -> str:
    """Say how far the sides' hours of activity agree, or nothing if that is unknown."""
    if (hours := why.hours) is None:
        return ""
    return (
        f"{hours.near} of {hours.of} posts came at the author's times of day, "
        f"which cover {hours.share_of_day:.0%} of the day"
    )


def context_of(why: Explanation) -> Iterator[str]:
    """Yield a line for each thing besides style that the sides have in common."""
    for overlap in why.overlaps:
        yield "{}: {} posts; the author {}".format(overlap_words(overlap), *shares_of(overlap, why))
    if why.shared_threads:
        yield f"both wrote in: {', '.join(why.shared_threads)}"
    if why.hours:
        yield hours_words(why)


def _first_sight(alert: Alert) -> Iterator[str]:
    """Yield when the account was first seen, and whether before the ban, if that is known."""
    if alert.first_seen:
        ban = {None: "", True: ", before the ban", False: ", after the ban"}[alert.seen_before_ban]
        yield f"first seen {alert.first_seen:%F}{ban}"


def _quotes(side: str, quotes: tuple[Quote, ...]) -> list[str]:
    room = max(shutil.get_terminal_size().columns - len(side) - 6, 20)
    telling = sorted(quotes, key=lambda quote: -len(quote.spans))[:_POSTS_SHOWN]
    texts = (printable(quote.text) for quote in telling)
    return [_dim(f"  {side}: ") + (t if len(t) <= room else t[: room - 1] + "…") for t in texts]


def _dim(text: str) -> str:
    return click.style(text, dim=True)
