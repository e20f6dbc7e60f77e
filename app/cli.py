"""The `samehand` command."""

import errno
import importlib
import sqlite3
from typing import Any

import click

from samehand.models.errors import UserError
from samehand.tuning import tune

# Listed here so that `--help` imports none of them.
COMMANDS = {
    "scan": "Find watched authors under new names in files of posts.",
    "read": "Show what is read from files of posts, or convert them.",
    "demo": "See it work on real people's chat.",
    "similar": "Ask who writes like an account, or like some pasted posts.",
    "crews": "Find groups of accounts that one hand may run, with no watchlist.",
    "compare": "Weigh whether one author wrote two accounts, with second opinions.",
    "pairs": "Find accounts that write alike and keep meeting in threads.",
    "evaluate": "Measure what to expect on your own posts.",
    "run": "Run the live service in one process, embedded or on Kafka.",
    "connect": "Feed sources to the workers on Kafka.",
    "worker": "Score a share of the posts on Kafka.",
    "console": "Serve the analyst's console and the API.",
    "watch": "Change or list the watchlist of a running service.",
    "alerts": "List, follow, show, export and judge alerts.",
    "forget": "Erase an account from a running service.",
    "token": "Make and revoke tokens, or sign in to the console.",
    "doctor": "Check a deployment, and say how to mend it.",
    "backup": "Save the watchlist, profiles, verdicts and audit log.",
    "restore": "Restore a backup, or move from embedded to Kafka.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"samehand.commands.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        tune()  # before the command is imported, since NumPy reads its settings as it loads
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise click.ClickException(f"Cannot write: {error.strerror}.") from error
        except sqlite3.DatabaseError as error:
            message = (
                f"Cannot use the state: {error}. If state.sqlite is damaged, put back a copy of it,"
                " or `samehand restore` a backup into a new state folder."
            )
            raise click.ClickException(message) from error


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="samehand")
def main() -> None:
    """Find accounts that write like the authors on a watchlist."""
    from samehand.progress import telling_of_compilation  # `--help` need not wait for it

    click.get_current_context().with_resource(telling_of_compilation())
