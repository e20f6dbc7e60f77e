"""One settings file, overridden by the environment and then by flags."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import structlog

from samehand.connectors.kafka.settings import TopicSettings
from samehand.connectors.sinks.settings import SinkSettings, check_names
from samehand.connectors.sources import registry
from samehand.connectors.sources.base import SourceSettings
from samehand.console.settings import ConsoleSettings
from samehand.models.errors import UserError
from samehand.streams.settings import StreamSettings

Key = tuple[str, ...]

# Read by commands, not by this module.
_OTHER_VARIABLES = {"SAMEHAND_SETTINGS", "SAMEHAND_TOKEN", "SAMEHAND_URL"}

_log = structlog.get_logger()


class Settings(StreamSettings, frozen=True, kw_only=True):
    """All the settings of a process."""

    sources: tuple[dict[str, Any], ...] = ()
    console: ConsoleSettings = ConsoleSettings()
    sinks: tuple[SinkSettings, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_names(self.sinks)

    def __repr__(self) -> str:
        """Shows no table, since one that has not been converted may hold a token."""
        return f"Settings(state={self.state!r}, ...)"

    def configured_sources(self, flags: tuple[str, ...] = ()) -> list[SourceSettings]:
        """Returns the sources that `--source` names or, without it, all that the file has."""
        return [
            self._placed(source) if isinstance(source, TopicSettings) else source
            for source in registry.configure(self.sources, flags)
        ]

    def _placed(self, source: TopicSettings) -> TopicSettings:
        cluster = source.cluster or self.kafka
        if not cluster.broker:
            raise UserError(f"the source {source.name} needs `cluster.broker`, or give --broker")
        group = source.group or f"{self.kafka.prefix}.connect"
        return msgspec.structs.replace(source, cluster=cluster, group=group)


def load(path: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """Reads the settings. `flags` are keyed as `kafka.broker`, and None if not given."""
    table = _read(path) if path else {}
    origins = {}
    for key, value, origin in _overrides(table, flags or {}):
        _put(table, key, value)
        origins[".".join(key)] = origin
    try:
        return msgspec.convert(table, Settings, strict=False, dec_hook=registry.read_secret)
    except msgspec.ValidationError as error:
        raise UserError(_explain(error, origins, path)) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read the settings file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"the settings file {path} must be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"the settings file {path} is not valid TOML: {error}") from None


def _overrides(table: dict[str, Any], flags: Mapping[str, Any]) -> Iterator[tuple[Key, Any, str]]:
    variables = {_variable(*key): key for key in _keys(Settings)}
    for variable, value in os.environ.items():
        if variable in variables and value.strip():
            yield variables[variable], value.strip(), variable
        elif variable.startswith("SAMEHAND_") and variable not in variables:
            _check_foreign(variable, set(variables), table)
    for name, value in flags.items():
        if value is not None:
            yield tuple(name.split(".")), value, "the command line"


def _keys(section: type[msgspec.Struct]) -> Iterator[Key]:
    for field in msgspec.structs.fields(section):
        if isinstance(field.type, type) and issubclass(field.type, msgspec.Struct):
            yield from ((field.name, *inner) for inner in _keys(field.type))
        else:
            yield (field.name,)


def _variable(*key: str) -> str:
    return "_".join(("SAMEHAND", *key)).upper().replace("-", "_")


def _check_foreign(variable: str, ours: set[str], table: dict[str, Any]) -> None:
    """Refuses a likely slip. Others only get a warning: Kubernetes sets such names unasked."""
    if variable in _OTHER_VARIABLES or repr({"env": variable}) in repr(table):
        return
    if variable in (of_sources := registry.variables()):
        return
    known = sorted(ours | of_sources | _OTHER_VARIABLES)
    tail = variable.removeprefix("SAMEHAND")
    meant = difflib.get_close_matches(variable, known, 1, 0.92) or [
        name for name in known if name == f"SAMEHAND_KAFKA{tail}"
    ]
    if meant:
        raise UserError(f"{variable} is not a setting; did you mean {meant[0]}?")
    _log.warning("this environment variable is not a setting", variable=variable)


def _put(table: dict[str, Any], key: Key, value: Any) -> None:
    for name in key[:-1]:
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            raise UserError(f"the setting {name} must be a table, headed [{name}]")
    table[key[-1]] = value


def _explain(error: Exception, origins: dict[str, str], path: Path | None) -> str:
    cause, _, key = str(error).partition(" - at `$.")
    key = key.removesuffix("`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        key = f"{key}.{unknown[1]}".removeprefix(".")
        known = [".".join(known) for known in _keys(Settings)]
        meant = difflib.get_close_matches(key, known, 1)
        return f"{path}: {key} is not a setting" + (f"; did you mean {meant[0]}?" if meant else "")
    origin = f" (from {origins[key]})" if key in origins else ""
    return f"the setting {key}{origin} is wrong: {cause}" if key else cause
