"""`samehand alerts`: the alerts of a running service, and verdicts on them."""

import re
import sys
import time
import typing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from samehand.commands._client import (
    force_option,
    json_option,
    options,
    with_client,
    write_json,
    write_table,
)
from samehand.commands._saving import save_privately
from samehand.console.client import Client
from samehand.console.errors import Unavailable
from samehand.console.responses import AlertList, AlertSummary, Judged, Lead, State
from samehand.display import describe, how_often, one_in, printable, tell
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Alert, Kind, Strength

_Command = Callable[..., Any]
_FILE = click.Path(dir_okay=False, allow_dash=True)
_JSON_NAMES = (".jsonl", ".json", ".ndjson")
_PAGE = 1000
_POLL_SECONDS = 0.25
_HEADINGS = ("ID", "ACCOUNT", "WATCHED", "EVIDENCE", "STRANGERS", "POSTS", "STATE", "ASSIGNEE")
_EFFECTS = {
    "same": "{account} is confirmed as {watched}.",
    "different": "{account} will not alert against {watched} again.",
    "unsure": "{account} and {watched} are marked unsure.",
    "undone": "The alert on {account} and {watched} is open again.",
}


def _alert_path(context: click.Context, parameter: click.Parameter, id: str | None) -> str | None:
    if id is not None and not re.fullmatch("[0-9a-fA-F]{6,20}", id):
        raise click.BadParameter("give an alert's id, or at least its first six characters")
    return id and f"/alerts/{id}"


_alert = click.argument("path", metavar="ID", callback=_alert_path)


def _filters(state: str) -> Callable[[_Command], _Command]:
    states = click.Choice([*typing.get_args(State), "any"])
    return options(
        click.option("--status", type=states, default=state, show_default=True),
        click.option("--watched", metavar="NAME", help="Only this watched author's."),
        click.option("--kind", type=click.Choice(typing.get_args(Kind))),
        click.option("--strength", type=click.Choice(typing.get_args(Strength)), help="At least."),
        click.option("--assignee", metavar="NAME", help="A token's name, or - for nobody."),
        click.option("--search", "q", metavar="TEXT", help="Part of an account, handle or id."),
    )


@click.group()
def alerts() -> None:
    """List, follow, show, export and judge the alerts of a running service."""


@alerts.command("list")
@_filters("open")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True)
@json_option
@with_client
def list_(client: Client, status: str, limit: int, as_json: bool, **search: Any) -> None:
    """List alerts, rarest match first."""
    found: list[AlertSummary] = []
    while True:
        page = {"state": status, "offset": len(found), "limit": min(limit - len(found), _PAGE)}
        listed = client.ask(AlertList, "GET", "/alerts", params=search | page)
        found += listed.alerts
        if not listed.alerts or len(found) >= min(limit, listed.total):
            break
    if as_json:
        write_json(found)
    elif found:
        write_table(_HEADINGS, map(_row, found))
    if not found:
        tell("No alerts match.")
    elif len(found) < listed.total:
        tell(f"These are the strongest {len(found):,} of {listed.total:,}. --limit shows more.")


@alerts.command(short_help="Print alerts as they arrive or change.")
@_filters("any")
@click.option("--from-start", is_flag=True, help="Begin with the alerts that are already there.")
@json_option
@with_client
def follow(client: Client, status: str, from_start: bool, as_json: bool, **search: Any) -> None:
    """Print each alert as it arrives, gets stronger, is assigned or is judged."""
    latest = client.ask(AlertList, "GET", "/alerts", params={"limit": 1}).change
    search |= {"state": status, "limit": _PAGE, "after": 0 if from_start else latest}
    tell("Following alerts. Press Ctrl-C to stop.")
    while True:
        listed = _list_with_retries(client, search)
        search["after"] = listed.change
        if as_json:
            write_json(listed.alerts)
        else:
            for alert in listed.alerts:
                click.echo(printable("  ".join(map(str, _row(alert)))))
        if len(listed.alerts) < _PAGE:
            time.sleep(_POLL_SECONDS)


@alerts.command()
@_alert
@json_option
@with_client
def show(client: Client, path: str, as_json: bool) -> None:
    """Show an alert's evidence and verdicts."""
    lead = client.ask(Lead, "GET", path)
    if as_json:
        write_json([lead])
        return
    click.echo(describe(lead.alert), nl=False)
    for line in (*_counter_evidence(lead.alert), *_review_history(lead)):
        click.echo(printable(f"  {line}").rstrip())


@alerts.command(short_help="Save one alert as a report, or many as a table.")
@click.argument("path", metavar="[ID]", required=False, callback=_alert_path)
@_filters("any")
@click.option("--format", type=click.Choice(["csv", "jsonl"]), help="[default: by the file's name]")
@click.option("--output", "-o", type=_FILE, required=True, help="A file, or - for standard output.")
@click.option("--reason", help="Why, for the audit log.")
@with_client
def export(client: Client, path: str | None, status: str, output: str, **search: Any) -> None:
    """Save the alert ID as an HTML report or, with no ID, many alerts as CSV or JSON lines."""
    if output.lower().endswith((".html", ".htm")) and not path:
        raise click.UsageError("An HTML report is of one alert: give its ID.")
    if path and (search["format"] or output.lower().endswith((".csv", *_JSON_NAMES))):
        raise click.UsageError("One alert is saved as HTML. For JSON, use `alerts show --json`.")
    if output == "-" and sys.stdout.isatty():
        raise UserError("An export is not for a terminal: name a file, or redirect the output.")
    is_json = output.lower().endswith(_JSON_NAMES)
    search |= {"state": status, "format": search["format"] or ("jsonl" if is_json else "csv")}
    params = {"reason": search["reason"]} if path else search
    with client.stream("GET", f"{path}/report" if path else "/export", params=params) as response:
        try:
            _write(response.iter_bytes(), output)
        except OSError as error:
            raise UserError(f"Cannot write {output}: {error.strerror}.") from error


@alerts.command()
@_alert
@click.argument("decision", type=click.Choice(["same", "different", "unsure"], False))
@click.option("--note", help="What decided it.")
@force_option
@with_client
def verdict(client: Client, path: str, **judgement: Any) -> None:
    """Judge an alert.

    `same` adds the account to the watched author. `different` silences the pair for good.
    Replacing another's verdict, or contradicting one on the same pair, takes --force.
    """
    _confirm(client.ask(Judged, "PUT", f"{path}/verdict", json=judgement))


@alerts.command()
@_alert
@force_option
@with_client
def undo(client: Client, path: str, force: bool) -> None:
    """Take back a verdict, and what was learned from it. Another's takes --force."""
    _confirm(client.ask(Judged, "DELETE", f"{path}/verdict", params={"force": force}))


@alerts.command(short_help="Assign an alert to someone.")
@_alert
@click.argument("assignee", required=False)
@force_option
@with_client
def assign(client: Client, path: str, assignee: str | None, force: bool) -> None:
    """Assign an alert to the token named ASSIGNEE or, with none, to nobody.

    If a colleague holds it, that takes --force.
    """
    client.send("PUT", f"{path}/assignee", json={"assignee": assignee, "force": force})
    tell(f"Assigned to {assignee or 'nobody'}.")


def _write(pieces: Iterator[bytes], output: str) -> None:
    path = Path(output)
    if output == "-" or (path.exists() and not path.is_file()):  # such as a pipe
        with click.open_file(output, "wb") as stream:
            stream.writelines(pieces)
    else:
        save_privately(pieces, path.resolve())


def _list_with_retries(client: Client, search: dict[str, Any]) -> AlertList:
    """Lists alerts, and waits out a restart of the service."""
    warned = False
    while True:
        try:
            return client.ask(AlertList, "GET", "/alerts", params=search)
        except Unavailable as error:
            if not warned:
                tell(f"{error} (trying again)")
            warned = True
            time.sleep(1)


def _counter_evidence(alert: Alert) -> Iterator[str]:
    """What a verdict should weigh, besides the case for the match."""
    for habit in alert.habits:
        if habit.weight < 0:
            yield f"against: {habit.text}: {how_often(habit, alert)}"
    if alert.runners_up:
        yield "runners-up: " + ", ".join(f"{o.watched} {o.score:.1f}" for o in alert.runners_up)


def _review_history(lead: Lead) -> Iterator[str]:
    yield lead.state + (f", assigned to {lead.assignee}" if lead.assignee else "")
    for one in lead.verdicts:
        yield f"{one.time:%F %R} {one.by}: {one.decision} {one.note}"


def _confirm(given: Judged) -> None:
    account, watched = (given.handles.get(name, name) for name in (given.account, given.watched))
    tell(_EFFECTS[given.decision].format(account=account, watched=watched))
    for notice in given.notices:
        tell(notice)


def _row(alert: AlertSummary) -> Sequence[object]:
    rate = "copied text" if alert.false_alert_rate is None else one_in(alert.false_alert_rate)
    return (
        alert.id[:10],
        alert.handle or alert.account,
        alert.watched,
        alert.strength or "",
        rate + (" (extrapolated)" if alert.extrapolated else ""),
        alert.account_posts or alert.post_count,
        f"{alert.state} ({alert.judged_by})" if alert.judged_by else alert.state,
        alert.assignee,
    )
