"""The result of one of `doctor`'s checks."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """One line of the report."""

    level: Literal["ok", "warn", "fail"]
    part: str
    text: str  # unless all is well, it ends with how to mend it
