"""`samehand similar`."""

from collections.abc import Sequence
from pathlib import Path

import click

import samehand
from samehand.commands._client import json_option, write_json
from samehand.commands._files_or_service import files_or_service, tell_gaps
from samehand.commands._output import check_output
from samehand.commands._posts import POSTS_FILE, steps
from samehand.commands._reading import aloud, read_options
from samehand.commands._saving import save_privately
from samehand.connectors.files import ReadOptions
from samehand.connectors.files.pasted import read_pasted
from samehand.console.client import Client
from samehand.display import tell
from samehand.library.likeness import seconds_of
from samehand.models.errors import UserError
from samehand.models.schema.alerts import when
from samehand.models.schema.lookups import SimilarAnswer
from samehand.reports import leads
from samehand.reports.sections import show


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=POSTS_FILE)
@click.option("--to", multiple=True, metavar="ACCOUNT", help="An account to find the like of.")
@click.option("--text", type=POSTS_FILE, help="Posts to find the like of, one a line.")
@click.option(
    "--top",
    type=click.IntRange(1, 1000),
    default=10,
    show_default=True,
    metavar="N",
    help="How many accounts to list for each.",
)
@click.option("--since", metavar="DATE", help="Rank accounts by their posts from then on.")
@click.option("--watched", is_flag=True, help="Rank the watched authors, by their full models.")
@click.option("--watchlist", type=POSTS_FILE, help="The watched authors, one a line.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write an HTML page that shows the posts side by side.",
)
@json_option
@read_options
@files_or_service
def similar(
    files: Sequence[str],
    to: Sequence[str],
    text: str | None,
    top: int,
    since: str | None,
    watched: bool,
    watchlist: str | None,
    report: Path | None,
    as_json: bool,
    reading: ReadOptions,
    client: Client | None,
    reason: str | None,
) -> None:
    """Rank accounts by how much they write like another, or like some text.

    It searches the files of posts or, with none, all that the running service holds.
    Each match says how many unrelated accounts would rank so high in a search of this size.
    """
    inputs = [*files, *filter(None, [text, watchlist])]
    if not to and not text:
        raise UserError("Say whose like to find: pass --to ACCOUNT, or --text FILE.")
    if client and watchlist:
        raise UserError("The service has its own watchlist: pass --watched alone.")
    if files and watched != bool(watchlist):
        raise UserError("On files, --watched and --watchlist FILE go together.")
    if watched and since:
        raise UserError("--watched learns from all of an author's posts, so it takes no --since.")
    if report:
        check_output("--report", report, inputs)
    if client:
        start = seconds_of(since, reading.date_order)
        pasted = read_pasted(text, reading.encoding) if text else []
        search = {"to": to, "texts": [post.text for post in pasted], "top": top, "reason": reason}
        search |= {"watched": watched, "since": start and str(when(start))}
        with steps("Searching"):
            answer = client.ask(SimilarAnswer, "POST", "/similar", json=search)
    else:
        path = Path(text) if text else None
        found = samehand.similar(
            files, to, text=path, top=top, since=since, watchlist=watchlist, **aloud(reading)
        )
        answer = SimilarAnswer(found.results, [])
    results = answer.results
    if as_json:
        write_json(match for result in results for match in result.matches)
        for result in results:
            tell(leads.similar_summary(result))
    else:
        show(section for result in results for section in leads.similar_sections(result))
    tell_gaps(answer.gaps)
    if report:
        save_privately([leads.similar_page(results, since, answer.gaps).encode()], report)
