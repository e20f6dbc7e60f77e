"""What the commands that study whole files of posts have in common."""

import math
from collections.abc import Iterable, Sequence

import click

from samehand.commands._client import write_json
from samehand.commands._reading import aloud
from samehand.connectors.files import ReadOptions
from samehand.library.calls import Call
from samehand.models.corpus import Accounts
from samehand.models.records import Post
from samehand.reports.sections import Section, show

POSTS_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
steps = Call({"verbose": True}).steps


def positive(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """Parse an option's value as a finite number above zero."""
    if text is not None and not 0 < click.FLOAT(text) < math.inf:
        raise click.BadParameter(f"{text!r} is not a number above zero")
    return None if text is None else float(text)


def read_accounts(sources: Sequence[str], reading: ReadOptions) -> Accounts:
    """Read files into each account's posts, in time order."""
    return Call(aloud(reading)).accounts(sources)


def read_posts(sources: Sequence[str], reading: ReadOptions) -> list[Post]:
    """Read the files' posts in order, and apply their edits, deletes and erasures."""
    return Call(aloud(reading)).read(sources).posts


def write(result: object, sections: Iterable[Section], as_json: bool) -> None:
    """Print a result as JSON, or its sections as tables."""
    if as_json:
        write_json([result])
    else:
        show(sections)
