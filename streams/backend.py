"""What the console and the sinks run on, whether the service is embedded or on Kafka."""

from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Protocol

from samehand.models.records import Post, Record
from samehand.models.schema.alerts import Notice
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Change
from samehand.models.schema.pages import Page
from samehand.models.schema.status import Status

if TYPE_CHECKING:
    from samehand.models.ledger_view import LedgerView


class Backend(Protocol):
    """Its methods are called on the service's event loop. What they write is durable on return."""

    @property
    def ledger(self) -> "LedgerView":
        """The live replica of the ledger. Change it only through `write`."""

    @property
    def erasure_key(self) -> bytes:
        """The secret behind `roster.digest`."""

    async def write(self, changes: Sequence[Change], events: Sequence[AuditEvent]) -> None:
        """Audits first, so that no change goes unrecorded. The roster shows them on return."""

    async def kept_posts(self, account: str) -> list[Post]:
        """What is kept of an account, if this process holds its partition."""

    async def submit(self, records: Sequence[Record]) -> None:
        """Sends records down the path that a source's take."""

    async def publish(self, notices: Sequence[Notice]) -> None: ...

    def notices(self, position: int) -> AsyncIterator[Page[Notice]]:
        """Follows the notices for ever, in the order published, from a page's position or 0."""

    def audit(self, position: int) -> AsyncIterator[Page[AuditEvent]]:
        """Follows the audit log likewise."""

    def status(self) -> Status: ...
