"""Alerts and other people's text, as a terminal may safely show them."""

import re
import shutil

import click

from samehand.models.schema.alerts import Alert, Habit, Quote

VERBS = {"style": "writes like", "copy": "copies text from"}

# Controls, and the characters that reorder text or hide it.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_HABITS_SHOWN = 4
_POSTS_SHOWN = 2


def printable(text: str) -> str:
    """Return the text as one line, with whatever a terminal would act on spelled as an escape."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def tell(message: str) -> None:
    """Print a notice on standard error."""
    click.echo(printable(message), err=True)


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
    lines += map(_habit, [habit for habit in alert.habits if habit.weight > 0][:_HABITS_SHOWN])
    lines += _quotes("account", alert.posts) + _quotes("watched", alert.watched_posts)
    return "\n".join(lines) + "\n"


def evidence_of(alert: Alert) -> str:
    """Say how many posts an alert rests on, and how often strangers would match as well."""
    posts = counted(alert.post_count, "post")
    if alert.false_alert_rate is None:
        return f"{posts} copied; this says nothing of style"
    return (
        f"{alert.strength} evidence from {posts}: {one_in(alert.false_alert_rate)} strangers"
        f" would match this well{' (extrapolated)' if alert.extrapolated else ''}"
    )


def _habit(habit: Habit) -> str:
    return f"  + {printable(habit.text)} " + _dim(
        f"in {habit.account_rate:.0%} of its posts, {habit.author_rate:.0%} of the author's, "
        f"{habit.background_rate:.0%} of others'"
    )


def _quotes(side: str, quotes: tuple[Quote, ...]) -> list[str]:
    room = max(shutil.get_terminal_size().columns - len(side) - 6, 20)
    telling = sorted(quotes, key=lambda quote: -len(quote.spans))[:_POSTS_SHOWN]
    texts = (printable(quote.text) for quote in telling)
    return [_dim(f"  {side}: ") + (t if len(t) <= room else t[: room - 1] + "…") for t in texts]


def _dim(text: str) -> str:
    return click.style(text, dim=True)
