"""`samehand watch`: the watchlist of a running service."""

import sys
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

import click

from samehand.commands._client import (
    force_option,
    json_option,
    options,
    with_client,
    write_json,
    write_table,
)
from samehand.commands._reading import read_options
from samehand.connectors.files import ReadOptions
from samehand.console.client import Client
from samehand.console.responses import (
    MAX_UPLOAD_BYTES,
    Author,
    Exempt,
    Outcome,
    Watchlist,
)
from samehand.display import counted, printable, tell
from samehand.models.errors import UserError
from samehand.progress import progress

_FILE = click.File("rb")
_POLL_SECONDS = 0.25

_reason = click.option("--reason", required=True, help="Why, for the audit log.")
_days = click.option("--days", type=float, help="Until the entry expires.  [default: 90]")
_platform = click.option("--platform", help="The source's label, which makes names PLATFORM:NAME.")
_terms = options(
    _reason,
    click.option("--owner", help="Who answers for the entry.  [default: your token's name]"),
    _days,
    click.option("--false-alert-rate", type=float, metavar="R", help="A threshold of its own."),
    click.option("--banned", metavar="YYYY-MM-DD", help="When the author was banned."),
    click.option(
        "--only-since-ban/--also-before-ban",
        default=None,
        help="Alert only on accounts first seen since the ban.",
    ),
    click.option(
        "--fetch/--no-fetch",
        "fetch_history",
        default=True,
        help="Fetch the history from Bluesky or Mastodon.  [default: fetch]",
    ),
    force_option,
)
_history = options(
    click.option("--history", type=_FILE, multiple=True, metavar="FILE", help="Past posts."),
    _platform,
    read_options,
)


@click.group()
def watch() -> None:
    """Change or list the watchlist of a running service."""


@watch.command(short_help="Watch one author, by name, handle, DID or link.")
@click.argument("accounts", nargs=-1, required=True)
@click.option("--name", help="What to call the author.  [default: the first account]")
@_terms
@_history
@with_client
def add(client: Client, **form: Any) -> None:
    """Watch one author, who writes as ACCOUNTS: names, handles, DIDs or profile links.

    If the author is already watched, the accounts are added and the given terms replace the old.
    The entry keeps its reason.
    """
    _report(client, _upload(client, "/watchlist/import", **form))


@watch.command("import")
@click.argument("watchlist", type=_FILE)
@click.option("--preview", is_flag=True, help="List who would be watched, and change nothing.")
@_terms
@_history
@with_client
def import_(client: Client, **form: Any) -> None:
    """Watch each account in the file WATCHLIST as an author of its own."""
    outcome = _upload(client, "/watchlist/import", **form)
    if not form["preview"]:
        _report(client, outcome)
        return
    for name in outcome.added:
        click.echo(printable(name))
    for line in (*outcome.notices, f"It would watch {counted(len(outcome.added), 'author')}."):
        tell(line)


@watch.command(short_help="Change an author's accounts or terms.")
@click.argument("name")
@click.option("--add", metavar="ACCOUNT", multiple=True, help="An account to add.")
@click.option("--remove", metavar="ACCOUNT", multiple=True, help="An account to take out.")
@click.option("--watched-for", metavar="TEXT", help="Reword why the author is watched.")
@click.option(
    "--clear", type=click.Choice(["false-alert-rate", "banned"]), multiple=True, help="Unset it."
)
@_terms
@with_client
def edit(client: Client, clear: Sequence[str], **changes: Any) -> None:
    """Change the watched author NAME. What is not given stays as it is."""
    for option in clear:
        if changes[field := option.replace("-", "_")] is not None:
            raise click.UsageError(f"Give either --{option} or --clear {option}.")
        changes[field] = ""
    _report(client, client.ask(Outcome, "PATCH", "/watchlist", json=changes))


@watch.command()
@click.argument("history", type=_FILE, nargs=-1, required=True, metavar="FILE...")
@click.option("--reason", help="Why, for the audit log.")
@_platform
@read_options
@with_client
def history(client: Client, **form: Any) -> None:
    """Learn from files of past posts. Unwatched accounts' posts become background."""
    _report(client, _upload(client, "/history", **form))


@watch.command("list", short_help="Show the authors, and whether each is ready.")
@json_option
@with_client
def list_(client: Client, as_json: bool) -> None:
    """Show each watched author, how much is learned, and whether they are ready."""
    watchlist = client.ask(Watchlist, "GET", "/watchlist")
    if as_json:
        write_json(watchlist.authors)
    elif watchlist.authors:
        headings = ("AUTHOR", "ACCOUNTS", "POSTS", "STATE", "OPEN", "OWNER", "EXPIRES", "REASON")
        write_table(headings, map(_row, watchlist.authors))
    else:
        tell("Nobody is watched. Add an author with `samehand watch add`.")
    for author in watchlist.authors:
        _warn(author)
    if not watchlist.warm_up.done:
        tell(
            f"Warming up: {watchlist.warm_up.strangers} of the {watchlist.warm_up.needed} unwatched"
            " accounts needed to set a threshold have been seen. `samehand watch history` helps."
        )
    for one in watchlist.exemptions:
        tell(f"Exempt: {one.handle or one.account} (by {one.owner}: {one.reason})")


@watch.command()
@click.argument("name")
@_reason
@_days
@with_client
def renew(client: Client, **renewal: Any) -> None:
    """Put off the expiry of the watched author NAME, or bring back one that has expired.

    It never shortens an entry: `edit --days` does.
    """
    expires = client.ask(datetime, "POST", "/watchlist/renew", json=renewal)
    tell(f"{renewal['name']} is watched until {expires:%Y-%m-%d}.")


@watch.command()
@click.argument("name")
@click.option("--reason", help="Why, for the audit log. A terminal asks for it.")
@with_client
def remove(client: Client, **removal: Any) -> None:
    """Stop watching the author NAME. To erase an account, use `samehand forget`."""
    if not removal["reason"] and sys.stdin.isatty():
        removal["reason"] = click.prompt("Why, for the audit log", err=True)
    client.send("DELETE", "/watchlist", params=removal)
    tell(f"{removal['name']} is no longer watched.")


@watch.command()
@click.argument("account")
@_reason
@click.option("--undo", is_flag=True, help="End the exemption.")
@with_client
def exempt(client: Client, account: str, reason: str, undo: bool) -> None:
    """Keep ACCOUNT from ever alerting, and close its open alerts."""
    if undo:
        client.send("DELETE", "/exemptions", params={"name": account, "reason": reason})
        tell(f"{account} can alert again.")
    else:
        exemption = {"account": account, "reason": reason}
        made = client.ask(Exempt, "POST", "/exemptions", json=exemption)
        tell(f"{made.handle or made.account} is exempt from all alerts.")
        for notice in made.notices:
            tell(notice)


def _upload(
    client: Client,
    path: str,
    *,
    history: Sequence[BinaryIO],
    reading: ReadOptions,
    watchlist: BinaryIO | None = None,
    **form: Any,
) -> Outcome:
    parts, room = [], MAX_UPLOAD_BYTES
    for field, file in [*(("history", one) for one in history), ("watchlist", watchlist)]:
        if file:
            content = file.read(room + 1)  # a pipe has no length to announce
            room -= len(content)
            if room < 0:
                raise UserError(
                    f"One upload takes up to {MAX_UPLOAD_BYTES >> 20} MiB. Compress the history,"
                    " or give it in parts to `samehand watch history`."
                )
            parts.append((field, (Path(str(getattr(file, "name", field))).name, content)))
    form |= {"format": reading.format, "date_order": reading.date_order}
    form |= {"encoding": reading.encoding, "field": list(map("=".join, reading.fields.items()))}
    with progress("Sending"):
        return client.ask(Outcome, "POST", path, data=form, files=parts)


def _report(client: Client, outcome: Outcome) -> None:
    names = outcome.added + outcome.updated
    if len(names) == 1:
        tell(f"{'Watching' if outcome.added else 'Updated'} {names[0]}.")
    elif names:
        tell(f"Watching {len(names):,} more authors.")
    if outcome.posts:
        tell(f"Took in {counted(outcome.posts, 'post')} of history.")
    for reason, count in outcome.skipped.items():
        tell(f"Skipped {count:,}: {reason}.")
    for notice in outcome.notices:
        tell(notice)
    for author in _await_fetches(client, set(names)):
        for member in author.accounts:
            if fetch := member.fetch:
                said = fetch.notice or f"Fetched {counted(fetch.posts, 'post')}."
                tell(f"{member.handle or member.account}: {said}")
        _warn(author)
    if names:
        tell("`samehand watch list` shows how much is learned.")


def _await_fetches(client: Client, names: set[str]) -> list[Author]:
    with progress("Fetching history") as show:
        while True:
            authors = client.ask(Watchlist, "GET", "/watchlist").authors if names else []
            authors = [author for author in authors if author.name in names]
            fetches = [one.fetch for author in authors for one in author.accounts if one.fetch]
            if all(fetch.done for fetch in fetches):
                return authors
            show(0, counted(sum(fetch.posts for fetch in fetches), "post"))
            time.sleep(_POLL_SECONDS)


def _row(author: Author) -> Sequence[object]:
    is_short = author.posts < author.posts_needed
    return (
        author.title,
        len(author.accounts),
        f"{author.posts} of {author.posts_needed}" if is_short else author.posts,
        author.readiness,
        author.open,
        author.owner,
        f"{author.expires:%Y-%m-%d}" if author.expires else "",
        author.reason,
    )


def _warn(author: Author) -> None:
    if author.expiring:
        tell(
            f"{author.name} expires on {author.expires:%Y-%m-%d}. To keep watching,"
            f" {author.owner} can use `samehand watch renew`."
        )
    if author.renewable_until:
        tell(
            f"{author.name} has expired, and raises no alerts. `samehand watch renew` brings them"
            f" back whole until {author.renewable_until:%Y-%m-%d}."
        )
    if author.readiness == "only templates":
        tell(f"All posts of {author.name} are templates or repeats, so there is no style to learn.")
    if author.drifted:
        tell(f"{author.name} stopped writing like themselves around {author.drifted:%Y-%m-%d}.")
    if author.attraction:
        tell(
            f"Strangers match {author.name} {author.attraction:g} times as often as other authors,"
            " so their alerts need a closer match."
        )
    for member in author.accounts:
        if member.emptied:
            tell(f"{member.handle or member.account} has no posts left: {member.emptied}.")
