"""`samehand crews`."""

from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from samehand.commands._client import json_option, write_json
from samehand.commands._output import check_output
from samehand.commands._posts import POSTS_FILE, positive, read_accounts, steps
from samehand.commands._reading import read_options
from samehand.commands._saving import save_privately
from samehand.connectors.files import ReadOptions
from samehand.display import tell
from samehand.models.errors import UserError
from samehand.reports import graphs, leads
from samehand.reports.sections import show

_OUTPUT = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=POSTS_FILE)
@click.option(
    "--false-links",
    callback=positive,
    default="1",
    show_default=True,
    metavar="N",
    help="How many links between unrelated accounts may be expected among all those reported.",
)
@click.option("--report", type=_OUTPUT, help="Write an HTML page with graphs and evidence.")
@click.option("--graphml", type=_OUTPUT, help="Write the graph, for Gephi and the like.")
@click.option("--ranking", type=_OUTPUT, help="Write each account's best link by style.")
@json_option
@read_options
def crews(
    files: Sequence[str],
    false_links: float,
    report: Path | None,
    graphml: Path | None,
    ranking: Path | None,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Find groups of accounts that write alike, copy each other, or act within moments.

    It needs no watchlist and no threads.
    """
    outputs = {"--report": report, "--graphml": graphml, "--ranking": ranking}
    paths = {option: path.resolve() for option, path in outputs.items() if path}
    if len(set(paths.values())) < len(paths):
        raise UserError(f"Give a file of its own to each of {', '.join(paths)}.")
    for option, path in paths.items():
        check_output(option, path, files)
    accounts = read_accounts(files, reading)

    import joblib

    from samehand.models.likeness.crews import find_crews

    with steps("Finding crews") as progress, joblib.parallel_config("threading", n_jobs=-1):
        found = find_crews(accounts, false_links=false_links, progress=progress)
    handles = {name: accounts[name][-1].handle for crew in found.crews for name in crew.accounts}
    if as_json:
        write_json(found.crews)
        tell(" ".join(leads.crews_summary(found)))
    else:
        show(leads.crews_sections(found, handles))
    if report:
        save_privately([leads.crews_page(found, handles).encode()], report)
    if graphml:
        save_privately([graphs.graphml(found.crews, handles)], graphml)
    if ranking:
        save_privately([msgspec.json.Encoder().encode_lines(found.ranking)], ranking)
