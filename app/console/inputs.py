"""What the API accepts. A wrong or unknown field is refused by name."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from fastapi import UploadFile
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)
from typing_extensions import override

from samehand.connectors.formats.dates import DateOrder
from samehand.console.errors import Unconfirmed
from samehand.console.responses import Role, State
from samehand.models.records import MAX_NAME_CHARS, MAX_TEXT_CHARS
from samehand.models.schema.alerts import Kind, Strength

MAX_DAYS = 3650
MAX_PAGE = 1000
MAX_ACCOUNTS = 100
_CLEARABLE = ("false_alert_rate", "banned")


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()


def _one_line(name: str) -> str:
    if any(character < " " for character in name):
        raise ValueError("cannot hold a line break or other control character")
    return name


def _token_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,63}", name):
        raise ValueError("should be one word of up to 64 letters, digits and . @ + - _")
    return name


def _iso_date(value: object) -> object:
    """Parses an ISO date. pydantic would read 20240304 as seconds since 1970."""
    try:
        return datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError("should be written as 2024-03-04, or 2024-03-04T15:00Z") from None


def _in_utc(moment: datetime) -> datetime:
    if not 1971 <= moment.year <= 9000:
        raise ValueError("has a year that is out of range")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS), AfterValidator(_one_line)]
Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Moment = Annotated[datetime, BeforeValidator(_iso_date), AfterValidator(_in_utc)]
Days = Annotated[float, Field(gt=0, le=MAX_DAYS)]
Count = Annotated[int, Field(ge=0, le=2**53)]
TokenName = Annotated[str, AfterValidator(_token_name)]


class Input(BaseModel):
    """A request's fields. Blank ones count as absent."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, frozen=True)
    null_if_blank: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, fields: Any) -> Any:
        """Drops blank strings, which a form sends for fields that were left empty."""
        if not isinstance(fields, dict):
            return fields
        nulls = {key: None for key in cls.null_if_blank if key in fields}
        return nulls | {key: value for key, value in fields.items() if not _is_blank(value)}


class AlertSearch(Input):
    """Which alerts to list."""

    state: State | Literal["any"] = "open"
    kind: Kind | None = None
    strength: Strength | None = Field(None, description="This strong or stronger.")
    watched: Name | None = None
    assignee: Name | None = Field(None, description="A token's name, or - for nobody.")
    q: Name | None = Field(None, description="Part of an account, handle, author or alert id.")
    after: Count | None = Field(None, description="Only later changes, in the order of change.")
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    offset: Count = 0


class AlertExport(AlertSearch):
    """Which alerts to export, and how."""

    format: Literal["csv", "jsonl"] = "csv"
    limit: int = Field(1_000_000, ge=1, le=1_000_000)
    reason: Reason | None = None


class NextSearch(AlertSearch):
    """The queue that someone is going through."""

    rank: float | None = Field(None, description="The author's place when they came to it.")


class Forcible(Input):
    """A change that may be questioned."""

    force: bool = Field(False, description="Go ahead, though it was refused with `can_force`.")

    def confirm(self, *doubts: str) -> None:
        """Raise `Unconfirmed` with these sentences, if there are any and it is not forced."""
        if doubts and not self.force:
            raise Unconfirmed(" ".join(doubts))


class Undoing(Forcible):
    """How to take a verdict back."""

    seen: State | None = Field(None, description="The state you saw. Another is questioned.")


class Judgement(Forcible):
    """A verdict on an alert."""

    decision: Literal["same", "different", "unsure"]
    note: str = Field("", max_length=4000)
    seen: State | None = Field(None, description="The state you saw. Another is questioned.")


class Assignment(Forcible):
    """Whom to assign an alert to."""

    assignee: TokenName | None = Field(None, description="A token's name, or null for nobody.")


class Terms(Forcible):
    """The terms of a watchlist entry."""

    reason: Reason
    owner: Name | None = Field(None, description="By default, the token's name.")
    days: Days | None = Field(None, description="Until the entry expires. By default, 90.")
    false_alert_rate: float | None = Field(None, gt=0, le=0.5)
    banned: Moment | None = None
    only_since_ban: bool | None = None
    fetch_history: bool = Field(True, description="From the account's platform, if it has one.")

    def given(self) -> dict[str, Any]:
        """Return the entry's fields that these terms set, other than its expiry."""
        return self.model_dump(include={"owner", "only_since_ban", *_CLEARABLE}, exclude_none=True)


class NewAuthor(Terms):
    """An author to watch."""

    accounts: list[Name] = Field(min_length=1, max_length=MAX_ACCOUNTS)
    name: Name | None = Field(None, description="By default, the first account's handle.")


class AuthorEdit(Terms):
    """Changes to a watched author. A null or empty `false_alert_rate` or `banned` clears it."""

    name: Name
    reason: Reason = Field(description="Why it is changed, for the audit log.")
    watched_for: Reason | None = Field(None, description="Rewords why the author is watched.")
    add: list[Name] = Field([], max_length=MAX_ACCOUNTS)
    remove: list[Name] = Field([], max_length=MAX_ACCOUNTS)

    null_if_blank = _CLEARABLE

    @override
    def given(self) -> dict[str, Any]:
        given = self.model_dump(include=set(_CLEARABLE), exclude_unset=True)
        if given.get("banned", True) is None:
            given["only_since_ban"] = False
        return given | super().given() | ({"reason": self.watched_for} if self.watched_for else {})


class WatchedCrew(Terms):
    """How to watch a crew's accounts as one author."""

    name: Name | None = Field(None, description="By default, the first account's handle.")


class SimilarSearch(Input):
    """Whose like to find among the held accounts."""

    to: list[Name] = Field([], max_length=MAX_ACCOUNTS)
    texts: list[Annotated[str, Field(max_length=MAX_TEXT_CHARS)]] = Field(
        [], description="One author's posts. They are not stored."
    )
    top: int = Field(10, ge=1, le=MAX_PAGE)
    since: Moment | None = Field(None, description="Rank accounts by their posts from then on.")
    watched: bool = Field(False, description="Rank the watched authors, by their full models.")
    reason: Reason | None = None


class CrewSearch(Input):
    """How to seek crews among the held accounts."""

    false_links: float = Field(1, gt=0, allow_inf_nan=False, description="How many to expect.")
    ranking: bool = Field(False, description="Also give each account's best link by style.")
    reason: Reason | None = None


class UploadOptions(Input):
    """Files of past posts, and how to read them."""

    history: list[UploadFile] = Field([], description="Files of posts, in any known format.")
    platform: Name | None = Field(None, description="Makes each account `platform:name`.")
    format: str | None = None
    field: list[str] = Field([], description="Such as text=body.message.")
    date_order: DateOrder | None = None
    encoding: str | None = None


class HistoryUpload(UploadOptions):
    """History to learn from."""

    history: list[UploadFile] = Field(min_length=1)
    reason: Reason | None = None


class Import(Terms, UploadOptions):
    """Either one author's `accounts`, or a `watchlist` file with an author on each line.

    The `name` of a watched author needs neither, and changes their terms.
    """

    accounts: list[Name] = Field([], max_length=MAX_ACCOUNTS)
    name: Name | None = None
    watchlist: UploadFile | None = None
    preview: bool = Field(False, description="Say what the `watchlist` would do, and do nothing.")


class Renewal(Input):
    """An entry to renew."""

    name: Name
    reason: Reason
    days: Days | None = None


class Removal(Input):
    """An entry or exemption to remove."""

    name: Name
    reason: Reason | None = None


class AboutAccount(Input):
    """An account to exempt or erase."""

    account: Name
    reason: Reason


class AuditSearch(Input):
    """Which audit events to list."""

    actor: Name | None = None
    action: Name | None = Field(None, description="Its name, or the words that the console shows.")
    subject: Name | None = Field(None, description="An account, a watched author or a keyed hash.")
    before: Count | None = None
    limit: int = Field(100, ge=1, le=MAX_PAGE)


class NewToken(Input):
    """A token to make."""

    name: TokenName
    role: Role


class Credentials(Input):
    """What a browser signs in with."""

    secret: str = Field(max_length=200, description="A token, or the code in a sign-in link.")
