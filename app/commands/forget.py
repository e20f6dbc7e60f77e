"""`samehand forget`: erases an account."""

import sys

import click

from samehand.commands._client import json_option, with_client, write_json
from samehand.console.client import Client
from samehand.console.responses import Receipt
from samehand.display import printable, tell


@click.command()
@click.argument("account")
@click.option("--reason", default="erasure request", show_default=True, help="For the audit log.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first on a terminal.")
@json_option
@with_client
def forget(client: Client, account: str, reason: str, yes: bool, as_json: bool) -> None:
    """Erase ACCOUNT from every worker and the console, watched or not, and print a receipt.

    Its posts, evidence, share of the models and alerts go, and it is refused ever after.
    This cannot be undone.
    """
    if sys.stdin.isatty() and not yes:
        click.confirm(f"Erase {printable(account)} for good?", abort=True, err=True)
    receipt = client.ask(Receipt, "POST", "/forget", json={"account": account, "reason": reason})
    if as_json:
        write_json([receipt])
        if not receipt.was_known:
            tell(receipt.lines[0])
    else:
        click.echo("\n".join(map(printable, receipt.lines)))
