"""The options of every command that runs a part of the service, or talks to it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_Command = Callable[..., Any]

_OPTIONS = {
    "state": click.option(
        "--state", metavar="DIR", help="The state folder.  [default: ~/.local/state/samehand]"
    ),
    "kafka.broker": click.option(
        "--broker", "kafka_broker", metavar="HOST:PORT", help="The Kafka cluster to run on."
    ),
    "false_alert_rate": click.option(
        "--false-alert-rate",
        type=float,
        metavar="R",
        help="The share of unrelated accounts that may ever alert.  [default: 0.001]",
    ),
    "metrics.port": click.option(
        "--metrics-port", type=int, help="For metrics and health.  [default: first free from 9470]"
    ),
    "console.port": click.option(
        "--port", "console_port", type=int, help="The console's port.  [default: 8470]"
    ),
}

_FILE = click.option(
    "--settings",
    "settings_file",
    type=click.Path(path_type=Path),
    envvar="SAMEHAND_SETTINGS",
    metavar="FILE",
    help="A TOML settings file.",
)

source_option = click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="SOURCE",
    help="A file to follow, - for standard input, or a type, such as bluesky."
    "  [default: those in the settings file]",
)


def settings_options(*keys: str) -> Callable[[_Command], _Command]:
    """Add --settings, --state and the flags for `keys`; pass `settings: Settings` instead."""
    keys = ("state", *keys)

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def with_settings(*args: Any, settings_file: Path | None, **kwargs: Any) -> Any:
            from samehand import logs
            from samehand.settings import load

            logs.configure()
            flags = {key: kwargs.pop(key.replace(".", "_")) for key in keys}
            return command(*args, settings=load(settings_file, flags), **kwargs)

        for option in reversed([_FILE, *(_OPTIONS[key] for key in keys)]):
            with_settings = option(with_settings)
        return with_settings

    return decorate
