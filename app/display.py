"""Alerts and other people's text, as a terminal may safely show them."""

import re
import shutil

import click

from samehand.models.schema.alerts import Alert, Habit, Quote

# Controls, and the marks that reorder text or hide it.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_HABITS_SHOWN = 4
_POSTS_SHOWN = 2


def printable(text: str) -> str:
    """One line, with whatever a terminal would act on spelled out as an escape."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def tell(message: str) -> None:
    """A notice, on standard error."""
    click.echo(printable(message), err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_in(rate: float) -> str:
    return f"1 in {float(f'{1 / rate:.2g}'):,.0f}" if rate > 1e-6 else "under 1 in a million"


def describe(alert: Alert) -> str:
    """A few lines with colour, which `click.echo` drops off a terminal."""
    account = click.style(printable(alert.handle or alert.account), bold=True)
    watched = click.style(printable(alert.watched), bold=True)
    verb = "writes like" if alert.kind == "style" else "copies text from"
    update = f", revision {alert.revision}" if alert.revision > 1 else ""
    mark = click.style("ALERT", fg="yellow", bold=True)
    lines = [f"{mark} {account} {verb} {watched} " + _dim(f"({alert.id}{update})")]
    if alert.false_alert_rate is None:
        lines.append(f"  {counted(alert.post_count, 'post')} copied; this says nothing of style")
    else:
        lines += _measures(alert, alert.false_alert_rate)
    lines += map(_habit, [habit for habit in alert.habits if habit.weight > 0][:_HABITS_SHOWN])
    lines += _quotes("account", alert.posts) + _quotes("watched", alert.watched_posts)
    return "\n".join(lines) + "\n"


def _measures(alert: Alert, rate: float) -> list[str]:
    beyond = " (extrapolated)" if alert.extrapolated else ""
    return [
        f"  {alert.strength} evidence from {counted(alert.post_count, 'post')}: "
        f"{one_in(rate)} strangers would match this well{beyond}",
        _dim(
            f"  score {alert.score:.1f}; linear model {alert.linear:.1f}, "
            f"naive Bayes {alert.naive_bayes:.1f}"
        ),
    ]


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
