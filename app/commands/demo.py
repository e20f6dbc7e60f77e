"""`samehand demo`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from samehand.display import counted, describe, tell
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Alert
from samehand.progress import progress
from samehand.showcase import chat
from samehand.showcase.chat import DemoFeed

DEMO_RATE = 0.01  # a few hundred strangers are too few to show a smaller one
_STEP = 500


@click.command()
@click.option("--seed", default=0, show_default=True, help="Draws other speakers.")
@click.option(
    "--write",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Only write history.jsonl, watchlist.txt and feed.jsonl to this folder, for `scan`.",
)
@click.option("--serve", is_flag=True, help="Play the feed into the service, with its console.")
@click.option("--port", type=int, help="The console's port.  [default: 8470]")
def demo(seed: int, folder: Path | None, serve: bool, port: int | None) -> None:
    """See it work on real people's chat, from the Chit-Chat Challenge (BYU).

    Some speakers are watched, and come back under new names among strangers.
    """
    with progress("Reading the chat"):
        case = chat.build(seed)
    if folder:
        try:
            case.write(folder)
        except OSError as error:
            raise UserError(f"Cannot write to {folder}: {error.strerror}.") from error
        return
    tell(
        f"Watching {len(case.watchlist)} speakers from the Chit-Chat Challenge (BYU). They return "
        f"under new names in a feed of {len(case.feed):,} posts by {len(case.truth)} accounts."
    )
    if serve:
        from samehand.showcase.serving import serve_demo

        serve_demo(case, DEMO_RATE, port)
        return
    for line in _outcome(case, _scan(case)):
        click.echo(line)


def _scan(case: DemoFeed) -> set[tuple[str, str]]:
    from samehand.scanning import Scan

    pairs = set()

    def on_alert(alert: Alert) -> None:
        if alert.revision == 1:
            click.echo(describe(alert), file=sys.stdout)  # the progress bar's stream
        if alert.kind == "style":
            pairs.add((alert.account, alert.watched))

    with Scan(on_alert, rate=DEMO_RATE) as scan:
        with progress("Learning their styles"):
            scan.teach(case.history)
            scan.watch(case.watchlist)
            scan.learn()
        with progress("Scanning", len(case.feed)) as show:
            for start in range(0, len(case.feed), _STEP):
                show(start, counted(start, "post"))
                scan.feed(case.feed[start : start + _STEP])
                scan.catch_up()
            scan.finish()
    return pairs


def _outcome(case: DemoFeed, pairs: set[tuple[str, str]]) -> Iterator[str]:
    aliases = {(account, author) for account, author in case.truth.items() if author}
    strangers = {account for account, author in case.truth.items() if not author}
    wrong = {account for account, _ in pairs - aliases}
    yield f"Caught  {len(pairs & aliases)} of {len(aliases)} returning speakers"
    yield f"Missed  {len(aliases - pairs)}"
    yield (
        f"False   {len(wrong & strangers)} of {len(strangers)} strangers alerted "
        f"({len(wrong & strangers) / len(strangers):.1%}; asked for {DEMO_RATE:.0%}), and "
        f"{counted(len(wrong - strangers), 'returning speaker')} matched the wrong author"
    )
    yield "An alert is a lead, not proof. In a real feed far fewer accounts are aliases."
