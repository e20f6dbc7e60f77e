"""`samehand compare`."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click

from samehand.commands._client import json_option
from samehand.commands._posts import POSTS_FILE, read_accounts, steps, write
from samehand.commands._reading import read_options
from samehand.commands._settings import settings_options
from samehand.connectors.files import ReadOptions
from samehand.console.client import connect
from samehand.models.comparing.headlines import after_search
from samehand.models.comparing.opinions import Comparison
from samehand.models.corpus import Accounts
from samehand.models.errors import UserError
from samehand.models.names import NameIndex
from samehand.models.records import Post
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
        comparison = _from_files(a, b, read_accounts(background, reading), reading)
        comparison = after_search(comparison, searched) if searched else comparison
    elif _is_file(a) or _is_file(b):
        raise UserError(
            "Any two people on one site write somewhat alike, so comparing files needs "
            "--background FILE: posts by 40 or more other accounts of that site."
        )
    else:
        with closing(connect(settings.folder)) as client, steps("Comparing"):
            query = {"known": a, "questioned": b, "reason": reason, "searched": searched}
            comparison = client.ask(Comparison, "GET", "/comparison", params=query)
    write(comparison, comparison_sections(comparison), as_json)


def _from_files(a: str, b: str, background: Accounts, reading: ReadOptions) -> Comparison:
    known, questioned = (_side(name, background, reading) for name in (a, b))
    with steps("Comparing") as progress:
        from samehand.models.comparing import comparison

        return comparison.compare(known, questioned, background, progress)


def _side(name: str, background: Accounts, reading: ReadOptions) -> Sequence[Post]:
    if not _is_file(name):
        found = NameIndex(background).resolve(name).unambiguous()
        if not found.is_held:
            problem = f"{name!r} is neither a file nor an account in the background."
            raise UserError(problem + found.suggestion)
        return background[found.account]
    if name in background:
        raise UserError(f"{name!r} is both a file and an account. For the file, write ./{name}.")
    accounts = read_accounts([name], reading)
    if len(accounts) > 1:
        raise UserError(
            f"{name} holds {len(accounts):,} accounts, and not one. To compare one of them, "
            "give its name, and pass the file as --background."
        )
    return next(iter(accounts.values()), [])


def _is_file(name: str) -> bool:
    try:
        return name == "-" or (Path(name).exists() and not Path(name).is_dir())
    except OSError:  # too long to be a path
        return False
