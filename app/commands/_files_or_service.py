"""What the commands that work on files or, with none, in the running service have in common."""

import functools
from collections.abc import Callable
from typing import Any

import click

from samehand.commands._client import with_client
from samehand.display import tell
from samehand.models.errors import UserError

_Command = Callable[..., Any]


def files_or_service(command: _Command) -> _Command:
    """Add the service's options and --reason, and pass `client`: None, if files will do."""
    connected = with_client(lambda client, **options: command(client=client, **options))

    @functools.wraps(command)
    def chosen(**options: Any) -> Any:
        if not options["files"] or options.get("watch_crew_of"):
            return connected(**options)
        if options.pop("state") or options["reason"]:
            raise UserError("--state and --reason are for the running service, so give no file.")
        del options["settings_file"]
        return command(client=None, **options)

    vars(chosen)["__click_params__"] = vars(connected)["__click_params__"]
    return click.option("--reason", help="In the service: why, for the audit log.")(chosen)


def tell_gaps(gaps: list[str]) -> None:
    """Say which accounts a search of the service could not cover."""
    for gap in gaps:
        tell(f"This answer is incomplete. {gap}")
