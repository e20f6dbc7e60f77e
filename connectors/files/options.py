"""What the user can say about a file."""

from typing import get_args

from msgspec import Struct

from samehand.connectors.formats.columns import FIELDS
from samehand.connectors.formats.dates import DateOrder
from samehand.connectors.formats.platforms import NAMED

FORMATS = ("json", "plain", "csv", "tsv", "jetstream", *NAMED, "irc", "mbox")


class ReadOptions(Struct, frozen=True, forbid_unknown_fields=True):
    """Options for reading a file. Each settles something that the content may leave open."""

    format: str | None = None  # one of FORMATS
    fields: dict[str, str] = {}  # a post's field -> its column, or its dotted path in JSON
    date_order: DateOrder | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise ValueError(f"the format must be one of {', '.join(FORMATS)}")
        if not (self.fields.keys() <= set(FIELDS) and all(self.fields.values())):
            raise ValueError(f"a field is FIELD=NAME, where FIELD is one of {', '.join(FIELDS)}")
        if self.date_order not in (None, *get_args(DateOrder)):
            raise ValueError(f"the date order must be one of {', '.join(get_args(DateOrder))}")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError(f"{self.encoding!r} is not a text encoding, such as cp1252") from None
