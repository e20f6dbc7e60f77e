"""`samehand restore`."""

import asyncio
import os
from typing import IO, TYPE_CHECKING

import click

from samehand.commands._settings import settings_options
from samehand.display import counted, printable, tell
from samehand.models.errors import UserError

if TYPE_CHECKING:
    from samehand.settings import Settings


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--no-backup", is_flag=True, help="Go on after the ledger topic was lost, with none.")
@settings_options("kafka.broker")
def restore(settings: "Settings", file: IO[bytes] | None, no_backup: bool) -> None:
    """Restore the backup in FILE, or - for stdin, to a state folder or to Kafka.

    It adds what is missing and changes nothing that is there. A forgotten account stays forgotten.
    An embedded service must be stopped first.
    """
    from samehand.operations import archive, restoring

    kafka = settings.kafka
    if os.environ.get("SAMEHAND_URL", "").strip() and not kafka.broker:
        raise UserError(
            "SAMEHAND_URL is set, but a restore does not go through the API: give --broker, or"
            " unset it to restore to a folder on this machine"
        )
    if no_backup == (file is not None) or (no_backup and not kafka.broker):
        raise click.UsageError("Give either a FILE, or --no-backup with --broker.")
    if file is None:
        authors, erasures = asyncio.run(restoring.restore_without_backup(settings))
        tell(
            f"The ledger has {counted(authors, 'watched author')} and"
            f" {counted(erasures, 'erasure')}, and the service may start. Add the other authors"
            " again soon: until then their posts expire like anyone's. If the audit log was lost"
            " too, repeat each `samehand forget`."
        )
        return
    target = f"{kafka.prefix}.* at {kafka.broker}" if kafka.broker else str(settings.folder)
    backup = archive.unpack(file, getattr(file, "name", "standard input"))
    done = asyncio.run(restoring.restore(backup, settings))
    tell(
        f"Restored {counted(done.authors, 'watched author')}, {counted(done.verdicts, 'verdict')},"
        f" {counted(done.events, 'audit event')} and {counted(done.posts, 'post')}"
        f" from the backup of {backup.header.time:%Y-%m-%d at %H:%M} UTC, to {printable(target)}."
    )
    if kafka.broker:
        tell("The posts wait in Kafka until the workers have read them: keep the backup till then.")
    tell(
        "The backup predates any later erasure. Accounts that this deployment knows to be forgotten"
        " stay out; repeat any other `samehand forget` since that time."
    )
    if done.erased:
        tell(f"Left out {counted(done.erased, 'account')} forgotten since.")
    if done.unwatched:
        tell(
            f"Left out {counted(done.unwatched, 'unwatched account')}, which may have expired or"
            " been deleted since: only a new deployment takes them, from a backup newer than"
            " retention_days. The feed will give others to compare with."
        )
