"""`samehand crews`."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import click
import msgspec

import samehand
from samehand.commands._client import json_option, write_json, write_table
from samehand.commands._files_or_service import files_or_service, tell_gaps
from samehand.commands._output import check_output
from samehand.commands._posts import POSTS_FILE, positive, read_posts, steps
from samehand.commands._reading import aloud, read_options
from samehand.commands._saving import save_privately
from samehand.connectors.files import ReadOptions
from samehand.connectors.formats.posts import own_format
from samehand.console.client import Client
from samehand.console.responses import Outcome
from samehand.display import tell
from samehand.models.errors import UserError
from samehand.models.names import NameIndex
from samehand.models.records import Post
from samehand.models.schema.lookups import CrewLead, CrewsAnswer
from samehand.reports import graphs, leads
from samehand.reports.sections import show

_OUTPUT = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=POSTS_FILE)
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
@click.option("--leads", "listing", is_flag=True, help="List the crews that the service has found.")
@click.option("--lead", metavar="ID", help="Show one of those, with its evidence.")
@click.option("--watch", metavar="ID", help="Watch one of those as one author. Needs --reason.")
@click.option(
    "--watch-crew-of",
    metavar="ACCOUNT",
    help="Search, and have the service watch this account's crew as one author. Needs --reason.",
)
@json_option
@read_options
@files_or_service
def crews(
    files: Sequence[str],
    false_links: float,
    report: Path | None,
    graphml: Path | None,
    ranking: Path | None,
    listing: bool,
    lead: str | None,
    watch: str | None,
    watch_crew_of: str | None,
    as_json: bool,
    reading: ReadOptions,
    client: Client | None,
    reason: str | None,
) -> None:
    """Find groups of accounts that write alike, copy each other, or act within moments.

    It searches the files of posts or, with none, all that the running service holds. It needs no
    watchlist and no threads.
    """
    outputs = {"--report": report, "--graphml": graphml, "--ranking": ranking}
    paths = {option: path.resolve() for option, path in outputs.items() if path}
    if len(set(paths.values())) < len(paths):
        raise UserError(f"Give a file of its own to each of {', '.join(paths)}.")
    for option, path in paths.items():
        check_output(option, path, files)
    if sum(map(bool, (files or watch_crew_of, listing, lead, watch))) > 1:
        raise UserError(
            "--leads, --lead and --watch are for the service's leads: give one, and no file. "
            "To watch a crew that a search finds, pass --watch-crew-of ACCOUNT."
        )
    if (watch or watch_crew_of) and not reason:
        raise UserError("Say why the crew is to be watched: pass --reason.")
    if ((listing or watch) and paths) or (lead and ranking):
        raise UserError(f"{'--ranking' if lead else next(iter(paths))} is for a search.")
    if client and listing:
        _list_leads(client, as_json)
        return
    if client and watch:
        _tell_watched(client.ask(Outcome, "POST", f"{_path(watch)}/watch", json={"reason": reason}))
        return
    history = read_posts(files, reading) if files and watch_crew_of else []
    if files or not client:
        posts = history if watch_crew_of else files
        result = samehand.crews(posts, false_links=false_links, **aloud(reading))
        answer = CrewsAnswer(result.found, result.handles, [])
    elif lead:
        answer = client.ask(CrewsAnswer, "GET", _path(lead), params={"reason": reason})
    else:
        search = {"false_links": false_links, "ranking": bool(ranking), "reason": reason}
        with steps("Finding crews"):
            answer = client.ask(CrewsAnswer, "POST", "/crews/search", json=search)
    found, handles = answer.found, answer.handles
    if as_json:
        write_json(found.crews)
        tell(" ".join(leads.crews_summary(found)))
    else:
        show(leads.crews_sections(found, handles))
    tell_gaps(answer.gaps)
    if report:
        save_privately([leads.crews_page(found, handles, answer.gaps).encode()], report)
    if graphml:
        save_privately([graphs.graphml(found.crews, handles)], graphml)
    if ranking:
        save_privately([msgspec.json.Encoder().encode_lines(found.ranking)], ranking)
    if client and watch_crew_of:
        _watch_crew(client, _crew_of(answer, watch_crew_of), history, reason)


def _list_leads(client: Client, as_json: bool) -> None:
    found = client.ask(list[CrewLead], "GET", "/crews")
    if not found:
        tell("There is no crew lead. The service seeks them only if `crew_search_minutes` is set.")
    elif as_json:
        write_json(found)
    else:
        rows = (
            (
                one.id[:8],
                f"{one.time:%F %H:%M}",
                f"{one.links[0].by_chance:.2g}",
                ", ".join(one.accounts),
            )
            for one in found
        )
        write_table(("ID", "FOUND", "BY CHANCE", "ACCOUNTS"), rows)


def _crew_of(answer: CrewsAnswer, typed: str) -> list[str]:
    """The accounts in one account's crew, with it first, so that the author takes its name."""
    members = {name: crew.accounts for crew in answer.found.crews for name in crew.accounts}
    index = NameIndex(members)
    for name, handle in answer.handles.items():
        if handle:
            index.add(handle, name)
    if not (found := index.resolve(typed).unambiguous()).is_held:
        raise UserError(f"{typed} is in none of these crews, so nothing was watched.")
    return [*dict.fromkeys([found.account, *members[found.account]])]


def _watch_crew(
    client: Client, accounts: Sequence[str], history: Sequence[Post], reason: str | None
) -> None:
    """Of the files, only the crew's own posts are sent."""
    own = [own_format(post) for post in history if post.account in accounts]
    upload = [("history", ("crew.jsonl", msgspec.json.Encoder().encode_lines(own)))] if own else []
    form = {"accounts": accounts, "reason": reason}
    _tell_watched(client.ask(Outcome, "POST", "/watchlist/import", data=form, files=upload))


def _tell_watched(outcome: Outcome) -> None:
    tell(f"Watching the crew as {(outcome.added + outcome.updated)[0]}.")
    for notice in outcome.notices:
        tell(notice)


def _path(lead: str) -> str:
    return f"/crews/{quote(lead, safe='')}"
