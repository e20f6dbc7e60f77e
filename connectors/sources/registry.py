"""Builds sources from the settings file's `[[sources]]` tables and from `--source`."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, cast

import msgspec
from msgspec.inspect import CollectionType, Field, StructType, type_info

from samehand.connectors.kafka.settings import TopicSettings
from samehand.connectors.sources import settings as built_in
from samehand.connectors.sources.base import Position, Secret, Source, SourceSettings
from samehand.connectors.sources.platform import Labelled
from samehand.models.errors import UserError

Table = Mapping[str, Any]
_GROUP = "samehand.sources"
_BUILT_IN: dict[str, type[SourceSettings]] = {
    "bluesky": built_in.BlueskySettings,
    "discourse": built_in.DiscourseSettings,
    "file": built_in.FileSettings,
    "http": built_in.HttpSettings,
    "kafka": TopicSettings,
    "mastodon": built_in.MastodonSettings,
    "mastodon-webhook": built_in.MastodonWebhookSettings,
    "stdin": built_in.StdinSettings,
}


def configure(tables: Sequence[Table], flags: Sequence[str] = ()) -> list[SourceSettings]:
    """Return the sources to run: those that `flags` name or, with no flags, every table."""
    if flags:
        tables = [table for flag in flags for table in _tables_for(flag, tables)]
    sources = [_convert(table) for table in tables]
    for name, count in Counter(source.name for source in sources).items():
        if count > 1:
            raise UserError(f"the source {name} is given {count} times")
    return sources


def open_source(settings: SourceSettings, position: Position) -> Source:
    """Build a source, labelled with its `platform` if it has one."""
    source = settings.open(position)
    return Labelled(source, settings.platform) if settings.platform else source


def variables() -> set[str]:
    """Return the environment variables that set a source's keys."""
    return {_variable(kind, field.encode_name) for kind in _types() for field in _fields(kind)}


def _variable(kind: str, key: str) -> str:
    return f"SAMEHAND_{kind}_{key}".upper().replace("-", "_")


def _fields(kind: str) -> tuple[Field, ...]:
    return cast(StructType, type_info(_settings_class(kind))).fields


def _types() -> list[str]:
    return sorted({*_BUILT_IN, *entry_points(group=_GROUP).names})


def _settings_class(kind: str) -> type[SourceSettings]:
    return _BUILT_IN.get(kind) or entry_points(group=_GROUP)[kind].load()


def _tables_for(flag: str, tables: Sequence[Table]) -> list[Table]:
    if flag == "-":
        flag = "stdin"
    if flag in _types():
        return [table for table in tables if table.get("type") == flag] or [_from_environment(flag)]
    path = Path(flag).expanduser().absolute()
    for table in tables:
        if table.get("type") == "file" and Path(str(table.get("path"))).absolute() == path:
            return [table]
    if not path.exists():
        raise UserError(f"--source {flag}: no such file, and not one of {', '.join(_types())}")
    return [{"type": "file", "path": flag}]


def _from_environment(kind: str) -> Table:
    """Never merged into a table: the token might then reach a server that it is not for."""
    table: dict[str, Any] = {"type": kind}
    for field in _fields(kind):
        if value := os.environ.get(_variable(kind, field.encode_name), "").strip():
            many = isinstance(field.type, CollectionType)
            table[field.encode_name] = value.replace(",", " ").split() if many else value
    return table


def _convert(table: Table) -> SourceSettings:
    keys = dict(table)
    kind = keys.pop("type", None)
    if kind not in _types():
        raise UserError(f"a source's type must be one of {', '.join(_types())}, not {kind!r}")
    try:
        return msgspec.convert(keys, _settings_class(kind), strict=False, dec_hook=read_secret)
    except msgspec.ValidationError as error:
        raise UserError(f"in the settings of the {kind} source: {error}") from None


def read_secret(kind: type, value: object) -> Secret:
    """Read a Secret from text, a variable or a file. It is a `dec_hook` for msgspec."""
    if kind is not Secret:
        raise NotImplementedError(f"a setting cannot be a {kind}")
    match value:
        case str():
            return Secret(value.strip())
        case {"env": str(variable)}:
            if variable not in os.environ:
                raise ValueError(f"the environment has no {variable}")
            return Secret(os.environ[variable].strip())
        case {"file": str(path)}:
            try:
                return Secret(Path(path).expanduser().read_text("utf-8-sig").strip())
            except OSError as error:
                raise ValueError(f"cannot read {path}: {error.strerror}") from None
    raise ValueError('expected text, { env = "NAME" } or { file = "PATH" }')
