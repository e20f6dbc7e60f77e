"""The audit log's record: who did what, and why."""

import secrets
from datetime import UTC, datetime

from msgspec import Struct, field

SERVICE = "samehand"  # the actor of what the service does by itself


class AuditEvent(Struct, frozen=True, kw_only=True):
    """One audited action. It holds no post and no account's name, so erasures need not alter it."""

    id: str = field(default_factory=lambda: secrets.token_hex(10))  # a repeat has the same id
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    actor: str
    action: str
    subjects: tuple[str, ...] = ()  # keyed hashes of accounts' and watched authors' names
    alert: str = ""  # the keyed hash of its id, which would confirm a guess at the names
    reason: str = ""
    detail: str = ""
