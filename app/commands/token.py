"""`samehand token`: who may use the console and the API."""

from urllib.parse import quote

import click

from samehand.commands._client import json_option, with_client, write_json, write_table
from samehand.console.client import Client
from samehand.console.responses import ROLES, Issued, SignInLink, Token
from samehand.display import printable, tell


@click.group()
def token() -> None:
    """Create, list and revoke the tokens of a running service, or sign in to its console."""


@token.command(short_help="Make a token, and print its secret.")
@click.argument("name")
@click.option("--role", type=click.Choice([*ROLES, "ingest"]), default="viewer", show_default=True)
@with_client
def create(client: Client, name: str, role: str) -> None:
    """Make a token for the person or program NAME, and print its secret, once.

    A viewer reads alerts. An analyst also judges and exports them. An operator also changes the
    watchlist, erases accounts, reads the audit log and makes tokens. An ingest token only sends
    posts.
    """
    issued = client.ask(Issued, "POST", "/tokens", json={"name": name, "role": role})
    click.echo(printable(issued.secret))


@token.command("list")
@json_option
@with_client
def list_(client: Client, as_json: bool) -> None:
    """List the tokens. Their secrets are not kept."""
    tokens = client.ask(list[Token], "GET", "/tokens")
    if as_json:
        write_json(tokens)
        return
    write_table(
        ("NAME", "ROLE", "CREATED", "LAST SIGN-IN"),
        [
            (t.name, t.role, *(day.date() if day else "" for day in (t.created, t.signed_in)))
            for t in tokens
        ],
    )


@token.command()
@click.argument("name")
@with_client
def revoke(client: Client, name: str) -> None:
    """Revoke the token NAME, and sign its browsers out."""
    client.send("DELETE", f"/tokens/{quote(name, safe='')}")
    tell(f"Revoked {name}.")


@token.command(short_help="Print a link that signs a browser in.")
@with_client
def link(client: Client) -> None:
    """Print a link that signs one browser in with your token, within the hour."""
    click.echo(printable(client.ask(SignInLink, "POST", "/session/link").link))
