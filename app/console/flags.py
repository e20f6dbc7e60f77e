"""Rewords advice that names a command's flags, for someone who has a form instead."""

import re

_LABELS = {
    "field": "Columns with unusual names",
    "date-order": "Dates such as 03/04/2024",
    "encoding": "Encoding",
    "format": "Format",
    "platform": "Platform label",
}
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_ORDER = "|".join(_ORDERS)
_ADVICE = re.compile(
    rf"\b(?:[Pp]ass|[Gg]ive|[Ss]ee|[Uu]se) --({'|'.join(_LABELS)})\b"
    rf"(?: (\w+=[^\s,]*\w|(?:{_ORDER})(?: or (?:{_ORDER}))*|with\b))?"
)


def without_flags(text: str) -> str:
    """Replace advice such as "pass --encoding" with the label of the form's field."""
    return _ADVICE.sub(_advice, text)


def _advice(found: re.Match[str]) -> str:
    value = " ".join(_ORDERS.get(word, word) for word in (found[2] or "").split())
    setting = f"under “How to read the files”, set “{_LABELS[found[1]]}”"
    return f"{setting} to {value}".removesuffix(" with") if value else setting
