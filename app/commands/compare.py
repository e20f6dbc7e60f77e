"""`samehand compare`."""

from collections.abc import Sequence
from contextlib import closing

import click

import samehand
from samehand.commands._client import json_option
from samehand.commands._posts import POSTS_FILE, steps, write
from samehand.commands._reading import aloud, read_options
from samehand.commands._settings import settings_options
from samehand.connectors.files import ReadOptions
from samehand.console.client import connect
from samehand.library.likeness import is_file
from samehand.models.comparing.opinions import Comparison
from samehand.models.errors import UserError
from samehand.reports.likeness import comparison_sections
from samehand.settings import Settings


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--background",
    multiple=True,
    type=POSTS_FILE,
    help="Posts by other accounts of the same site, which show what is usual there.",
)
@click.option(
    "--searched",
    type=click.IntRange(1, 10**12),
    metavar="N",
    help="B was picked for its likeness from N accounts, as by `scan`. The result allows for that.",
)
@click.option("--reason", help="Why you ask, for the service's audit log.")
@json_option
@read_options
@settings_options()
def compare(
    a: str,
    b: str,
    background: Sequence[str],
    searched: int | None,
    reason: str | None,
    as_json: bool,
    reading: ReadOptions,
    settings: Settings,
) -> None:
    """Weigh whether the author of A also wrote B, with each published method's opinion.

    With --background, A and B are each a file of one account's posts, or an account in the
    background. Without it, they are watched authors or accounts that the running service holds.
    """
    if a == b:
        raise UserError(f"A and B are both {a!r}. Give two accounts, or two files.")
    if background:
        comparison = samehand.compare(
            a, b, background=background, searched=searched, **aloud(reading)
        ).comparison
    elif is_file(a) or is_file(b):
        raise UserError(
            "Any two people on one site write somewhat alike, so comparing files needs "
            "--background FILE: posts by 40 or more other accounts of that site."
        )
    else:
        with closing(connect(settings.folder)) as client, steps("Comparing"):
            query = {"known": a, "questioned": b, "reason": reason, "searched": searched}
            comparison = client.ask(Comparison, "GET", "/comparison", params=query)
    write(comparison, comparison_sections(comparison), as_json)
