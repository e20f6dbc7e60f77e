"""One mail message, without what its sender quoted or forwarded."""

import email
import re
from email.message import Message
from email.policy import Compat32
from email.utils import getaddresses, parseaddr, parsedate_to_datetime
from typing import Any

from samehand.connectors.formats.common import UNDATED, Outcome, Unreadable, quoted, unused
from samehand.connectors.formats.dates import timestamp
from samehand.models.records import MAX_TEXT_CHARS, Post

_MAX_HTML_TAGS = 20_000
_MAX_MULTIPARTS = 50
_MAX_HEADER_CHARS = 2000

# Nothing below one of these is the sender's own: a divider, a copied header, or a signature.
_END_OF_OWN = re.compile(
    r"""^[ \t]{0,20}(?:
        -{2,40}[ ]?(?:original|forwarded|ursprüngliche|weitergeleitete
            |message[ ](?:d'origine|transféré)|mensaje[ ](?:original|reenviado)
            |пересылаемое|исходное)\b
        | to:.*\n(?:.*\n){0,3}?[ \t]{0,20}(?:cc|subject):
        | begin[ ]forwarded[ ]message: | _{20,80}[ \t]*$
        | \*?(?:from|von|de|van|от):.*\n(?:.*\n)?[ \t]{0,20}\*?
            (?:sent|date|to|gesendet|datum|an|envoyé|à|enviado(?:[ ]el)?|para|verzonden|кому)[ ]?:
        | (?:\S.{0,150}\s{1,20})?\d\d/\d\d/\d{2,4}[ ]\d\d:\d\d.{0,20}\n(?:.*\n){0,4}?[ \t]{0,20}to:
    ) | ^--[ ]$""",
    re.MULTILINE | re.IGNORECASE | re.VERBOSE,
)
_QUOTED_LINE = re.compile(r" {0,3}>")
_ATTRIBUTION = re.compile(
    r"(\b(wrote|writes|schrieb|écrit|escribió|escreveu|schreef|skrev|scritto|написал|пишет)\b"
    r".{0,120}|@\S{1,80}>):\s*$"
)
_ATTRIBUTION_START = re.compile(r"(On|Am|Le|El|Em|Op|Den|Il) .*\d")
_NOT_OWN = "head, style, script, blockquote, .gmail_quote, .gmail_signature, .yahoo_quoted"


class _ShortHeaders(Compat32):
    """Parsing a header's parameters takes time in the square of its length."""

    def header_fetch_parse(self, name: str, value: str) -> Any:
        return super().header_fetch_parse(name, value[:_MAX_HEADER_CHARS].strip())


def convert(raw: bytes) -> list[Outcome]:
    """Convert one message."""
    if not raw.strip():
        return []
    if raw.lower().count(b"multipart/") > _MAX_MULTIPARTS:
        raise Unreadable("nested too deeply", f"the limit is {_MAX_MULTIPARTS} multipart sections")
    message = email.message_from_bytes(raw, policy=_ShortHeaders())
    sender = _sender(message)
    if _header(message, "Auto-Submitted").lower() not in ("", "no"):
        return [unused("not a post")]
    key = _header(message, "Message-ID")
    ancestors = _header(message, "References") or _header(message, "In-Reply-To") or key
    thread = next(iter(ancestors.split()), "").strip("<>")
    return [Post(key.strip("<>"), sender, _time(message), own_words(_body(message)), thread)]


def _header(message: Message, name: str) -> str:
    return str(message.get(name, ""))


def _sender(message: Message) -> str:
    """A list may write "Reed via Ponds" over its own address, and name Reed's in another header."""
    name, address = parseaddr(_header(message, "From").replace(" at ", "@"))  # as Mailman hides it
    if "@" not in address:
        raise Unreadable("missing field", "no address in From")
    address = address.lower()
    if " via " not in name:
        return address
    writer = name.rpartition(" via ")[0].strip("'")
    for header in ("X-Original-Sender", "Reply-To", "Cc"):
        for shown, other in getaddresses([_header(message, header)]):
            is_writer = header.startswith("X-") or writer in (shown, other)
            if is_writer and "@" in other and other.lower() != address:
                return other.lower()
    if address in _header(message, "List-Post").lower():
        raise Unreadable("missing field", "the list has put its own address in From")
    return address


def _time(message: Message) -> float:
    if not (date := _header(message, "Date")):
        return UNDATED
    try:
        return timestamp(parsedate_to_datetime(date))
    except ValueError:
        raise Unreadable("unreadable date", quoted(date)) from None


def _body(message: Message) -> str:
    if part := _find(message, "text/plain"):
        text = _text(part)
        if str(part.get_param("format")).lower() != "flowed":
            return text
        joint = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        return re.sub(r"(?<!^--) \n(?=[^>\n])", joint, text, flags=re.MULTILINE)
    part = _find(message, "text/html")
    return _from_html(_text(part)) if part else ""


def _find(part: Message, content_type: str) -> Message | None:
    """Looks in neither attachments nor enclosed messages."""
    if part.get_content_disposition() == "attachment":
        return None
    if part.get_content_maintype() != "multipart":
        return part if part.get_content_type() == content_type else None
    inner = (_find(each, content_type) for each in part.get_payload() if isinstance(each, Message))
    return next((found for found in inner if found is not None), None)


def _text(part: Message) -> str:
    content = part.get_payload(decode=True)
    charset = part.get_content_charset("utf-8").replace("us-ascii", "utf-8")  # often untrue
    try:
        return content.decode(charset).replace("\r\n", "\n") if isinstance(content, bytes) else ""
    except (LookupError, UnicodeError):
        raise Unreadable("broken text", f"not in its stated charset, {quoted(charset)}") from None


def _from_html(html: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    if html.count("<") > _MAX_HTML_TAGS:
        raise Unreadable("text too long", f"the limit is {_MAX_HTML_TAGS:,} HTML tags")
    tree = LexborHTMLParser(re.sub(r"[ \t\n]+", " ", html))
    for node in reversed(tree.css(_NOT_OWN)):
        node.decompose(recursive=False)
    for node in tree.css("br, p, div, li, tr, h1, h2, h3"):
        node.insert_before("\n")
    return re.sub(r" ?\n ?", "\n", tree.body.text() if tree.body else "")


def own_words(body: str) -> str:
    """Remove quotations, forwards and the signature. Replies between quoted lines stay."""
    body = body[: 2 * MAX_TEXT_CHARS]  # enough to find the sender's part, or that it is too long
    end = _END_OF_OWN.search(body)
    lines = body[: end.start() if end else None].split("\n")
    kept: list[str] = []
    for line in lines:
        if _QUOTED_LINE.match(line):
            _drop_attribution(kept)
        else:
            kept.append(line)
    _drop_attribution(kept)
    return "\n".join(kept).strip()


def _drop_attribution(kept: list[str]) -> None:
    """Remove a closing "On Monday, someone wrote:", which may be wrapped over two lines."""
    while kept and not kept[-1].strip():
        kept.pop()
    if kept and _ATTRIBUTION.search(kept[-1][-300:]):
        wrapped = not _ATTRIBUTION_START.match(kept.pop())
        if wrapped and kept and _ATTRIBUTION_START.match(kept[-1][:300]):
            kept.pop()
