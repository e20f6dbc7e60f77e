"""The settings that the engine and the service read."""

import os
import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from samehand.connectors.kafka.settings import KafkaSettings
from samehand.connectors.sources.base import Secret
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.detection.alpha_spending import DEFAULT_RATE

DAY = 86_400.0

_Days = Annotated[float, Meta(gt=0, le=36_500)]


def _default_state() -> str:
    return str(Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "samehand"))


class MetricsSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where metrics and health are served."""

    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] | None = None  # by default the first free from 9470


class StreamSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The top-level settings."""

    state: Annotated[str, Meta(min_length=1)] = field(default_factory=_default_state)
    false_alert_rate: Annotated[float, Meta(gt=0, lt=1)] = DEFAULT_RATE
    false_alerts_per_day: Annotated[float, Meta(gt=0)] = 10.0
    retention_days: _Days = 30.0
    entry_days: _Days = 90.0
    expiry_warning_days: _Days = 7.0
    half_life_days: _Days = DEFAULT_HALF_LIFE / DAY
    silence_minutes: Annotated[float, Meta(gt=0)] = 10.0
    score_threshold: Annotated[float, Meta(ge=0)] | None = None
    crew_search_minutes: Annotated[float, Meta(gt=0, le=525_600)] | None = None
    false_crew_links_per_day: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    erasure_key: Secret = Secret("")
    kafka: KafkaSettings = KafkaSettings()
    metrics: MetricsSettings = MetricsSettings()

    def __post_init__(self) -> None:
        if not re.fullmatch("([0-9a-fA-F]{64})?", self.erasure_key.reveal()):
            raise ValueError("`erasure_key` must be 64 hex digits, as from `openssl rand -hex 32`")

    @property
    def given_key(self) -> bytes:
        """The erasure key, or nothing if the service is to make its own."""
        return bytes.fromhex(self.erasure_key.reveal())

    @property
    def folder(self) -> Path:
        """The state folder, as an absolute path."""
        return Path(self.state).expanduser().absolute()
