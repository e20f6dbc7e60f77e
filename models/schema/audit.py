"""The audit log's record: who did what, and why."""

import secrets
from datetime import UTC, datetime

from msgspec import Struct, field

SERVICE = "samehand"  # the actor of what the service does by itself

# Each action as it is stored, and as the console words it.
ACTIONS = {
    "watch": "Watched an author",
    "edit": "Changed an author",
    "renew": "Renewed an author",
    "unwatch": "Stopped watching",
    "exempt": "Exempted an account",
    "unexempt": "Ended an exemption",
    "upload": "Uploaded history",
    "ban": "Site's ban",
    "unban": "Site's unban",
    "verdict": "Judged an alert",
    "assign": "Assigned an alert",
    "withdraw": "Change withdrawn",
    "view": "Viewed",
    "search": "Searched",
    "posts": "Read an account's posts",
    "similar": "Sought similar accounts",
    "crews": "Sought crews",
    "compare": "Compared accounts",
    "export": "Exported",
    "forget": "Erased an account",
    "backup": "Took a backup",
    "restore": "Restored a backup",
    "sign in": "Signed in",
    "create token": "Created a token",
    "revoke token": "Revoked a token",
    "adopt": "Entry taken from a scan",
    "expiring": "Entry soon to expire",
    "expire": "Entry expired",
    "emptied": "Author lost all posts",
    "drifted": "Author's style drifted",
    "topic lost": "Kafka topic lost",
    "respell": "Name respelled",
}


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
