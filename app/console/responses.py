"""What the API answers with. The server, the pages and the client share these."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from samehand.models.schema.alerts import Alert, Habit, Kind, Strength, Verdict
from samehand.models.schema.status import Readiness, WarmUp

MAX_UPLOAD_BYTES = 128 << 20

Role = Literal["viewer", "analyst", "operator", "ingest"]
ROLES: tuple[Role, ...] = ("viewer", "analyst", "operator")  # each may do all that those before may
State = Literal["open", "unsure", "same", "different", "exempt"]


class Refusal(Struct):
    """Why a request was refused."""

    detail: str
    fields: dict[str, str] = {}  # what is wrong with each field at fault
    can_force: bool = False  # the same request with `force` would be carried out


class Token(Struct, frozen=True):
    """Who a request comes from."""

    name: str
    role: Role
    created: datetime | None = None
    signed_in: datetime | None = None

    def may(self, role: Role) -> bool:
        """Say whether the token has this role or a higher one. Only operator is above ingest."""
        if "ingest" in (role, self.role):
            return self.role in (role, "operator")
        return ROLES.index(self.role) >= ROLES.index(role)


class Issued(Struct):
    """A new token. Its secret cannot be shown again."""

    name: str
    role: Role
    secret: str
    link: str  # signs one browser in, within the hour; empty for the role ingest


class SignInLink(Struct):
    """Signs one browser in, within the hour."""

    link: str


class AlertSummary(Struct, kw_only=True):
    """An alert without its evidence."""

    id: str
    revision: int
    kind: Kind
    account: str
    handle: str
    watched: str
    strength: Strength | None
    score: float | None
    false_alert_rate: float | None
    extrapolated: bool
    post_count: int
    likelihood_ratio: float | None
    time: datetime | None  # of the newest post in the evidence
    first_seen: datetime | None
    state: State
    assignee: str
    change: int  # grows whenever an alert arrives, gets stronger, is judged or is assigned
    judged_by: str = ""
    account_posts: int | None = None  # by now; null if no worker holds the account, or answers
    last_post: datetime | None = None


class AlertList(Struct):
    """A page of alerts."""

    alerts: list[AlertSummary]
    total: int  # that match, on all pages
    change: int  # pass it as `after` to get what changes next


class Group(Struct):
    """A watched author's strongest alerts."""

    watched: str
    total: int
    alerts: list[AlertSummary]
    handle: str = ""  # if the author is named by an account's id


class Queue(Struct):
    """A page of alerts, grouped by watched author."""

    groups: list[Group]
    total: int
    total_groups: int


class Lead(Struct, kw_only=True):
    """An alert with its evidence, and what has happened to it."""

    alert: Alert
    state: State
    assignee: str
    verdicts: list[Verdict]  # oldest first
    removed_posts: int  # quotes that were dropped: deleted, erased or past retention
    handles: dict[str, str] = {}  # of the accounts that it quotes; empty in a bulk export
    account_posts: int | None = None  # by now; null if no worker holds the account, or answers
    last_post: datetime | None = None


class Judged(Verdict, frozen=True, kw_only=True):
    """A verdict that was just given."""

    handles: dict[str, str]  # of its account and author, if those are ids
    notices: tuple[str, ...] = ()  # such as why the account stays with the author


class Fetch(Struct):
    """How the fetching of an account's history from its platform is going."""

    posts: int = 0
    done: bool = False
    notice: str = ""


class AuthorAccount(Struct):
    """One of a watched author's accounts."""

    account: str
    handle: str
    posts: int
    confirmed: bool  # added by a verdict, and not by an operator
    emptied: str  # why it has lost its posts
    fetch: Fetch | None


class Author(Struct, kw_only=True):
    """A watched author's entry, and how much is known of them."""

    name: str
    accounts: list[AuthorAccount]
    owner: str
    reason: str
    added: datetime
    expires: datetime | None
    expiring: bool
    renewable_until: datetime | None  # set once it has expired, and so raises no alerts
    false_alert_rate: float | None
    banned: datetime | None
    only_since_ban: bool
    posts: int
    posts_needed: int
    readiness: Readiness
    drifted: datetime | None  # when they stopped writing like themselves
    attraction: float | None = None  # how many times their share of strangers they draw, if notable
    habits: tuple[Habit, ...]  # the most typical
    open: int
    confirmed: int
    dismissed: int

    @property
    def title(self) -> str:
        """The name to show: a handle, if the entry is named by an account's id."""
        named = (one.handle for one in self.accounts if one.account == self.name)
        return next(named, "") or self.name


class Exempt(Struct):
    """An account that never alerts."""

    account: str
    owner: str
    reason: str
    added: datetime
    handle: str = ""
    notices: list[str] = []  # on making it, such as that the account was never seen


class Watchlist(Struct):
    """The watched authors and the exempt accounts."""

    authors: list[Author]
    exemptions: list[Exempt]
    warm_up: WarmUp


class Outcome(Struct, kw_only=True):
    """What a change to the watchlist did."""

    added: list[str] = []
    updated: list[str] = []
    posts: int = 0  # of history, taken in
    skipped: dict[str, int] = {}  # records of history, by reason
    notices: list[str] = []


class Receipt(Struct, kw_only=True):
    """What `forget` removed."""

    digest: str  # the keyed hash by which the audit log shows the account
    time: datetime
    by: str
    was_known: bool = False  # neither the workers nor the console had any trace of it, if false
    entries_removed: int
    entries_changed: int
    alerts_removed: int
    alerts_redacted: int
    verdicts_removed: int
    sinks: list[str]  # they may hold copies of its alerts
    remains: list[str]  # what is out of the service's reach, in words
    lines: list[str] = []  # all of this in words


class SinkState(Struct, kw_only=True):
    """How delivery to one sink is going."""

    name: str
    type: str
    queued: int
    delivered: datetime | None  # when it last took a message
    failure: str  # why the last attempt failed, if it did
    standby: bool = False  # another console delivers to this sink


class Subject(Struct):
    """An account or watched author that an audit event is about."""

    digest: str
    name: str | None  # null if it was erased, or this console never knew it
    erased: bool
    handle: str = ""


class AuditRow(Struct, kw_only=True):
    """An audit event, with names for its hashes."""

    number: int
    time: datetime
    actor: str
    action: str
    subjects: list[Subject]
    alert_id: str | None
    reason: str
    detail: str


class AuditPage(Struct):
    """A page of audit events."""

    events: list[AuditRow]  # newest first
    before: int | None  # pass it to get older ones
    notice: str = ""  # says so if the subject was never seen
