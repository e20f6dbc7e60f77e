"""From a platform's markup to the words that the author typed."""

import html
import re
from typing import Any

from samehand.connectors.formats.common import Unreadable
from samehand.connectors.formats.fields import text_at
from samehand.models.records import MAX_TEXT_CHARS

MAX_TAGS = 5_000  # parsing takes time in the square of the depth

# HTML reopens these in each later paragraph if left open, which takes memory in the square.
_EMPHASIS = re.compile(r"(</?)(?:[bisu]|big|code|em|font|nobr|small|strike|strong|tt)\b", re.I)
_LAYOUT = re.compile(r"\n(?:(?<=<br>\n)|(?<=<br/>\n)|(?<=<br />\n)|(?=<li\b))")
_BREAK = re.compile(r"<br(?: ?/)?>\n?")
_ATTRIBUTES = r'(?: [\w-]+="[^"<>]*")*'
_SPAN = re.compile(rf"<span{_ATTRIBUTES}>|</span>")
_LINK = re.compile(rf'<a(?: class="mention")? href="([^"<>]*)"{_ATTRIBUTES}>([^<>]*)</a>')
_NOT_OWN = "blockquote, .quote-inline, aside.quote, .lightbox-wrapper, .poll, script, style"
_BLOCKS = "p, pre, ul, ol, div, h1, h2, h3, h4, h5, h6"
_PARAGRAPH_END = re.compile("\n?\0[\0\n]*")  # the parser leaves no NUL of the content's own
_ENTITY = r"(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]{2,8});"
_RENDERED = re.compile(r"\A<(?:p|div|blockquote)[ >]|\S<(?:br ?/?|p)>|<br ?/>|<a href=\"")
_UNESCAPED = re.compile(rf"&(?!{_ENTITY})|<(?![a-zA-Z/])")
_BBCODE_QUOTE = re.compile(r"(\[quote\b[^\[\]]*\]|\[/quote\])", re.IGNORECASE)
_QUOTED_LINES = re.compile(r"^>>> (?s:.*)|^>(?: .*)?$\n?", re.MULTILINE)
# In Markdown a quotation runs to the end of its paragraph. ">!" starts a spoiler.
_QUOTED_PARAGRAPH = re.compile(r"^ {0,3}>(?!!).*(\n.+)*\n*", re.MULTILINE)


def unescape(text: str) -> str:
    """Undo the three entities that platforms add. Any other was typed by the author."""
    if "&" not in text:
        return text
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def from_chat(text: str) -> str:
    """Remove the lines that a chat message quotes."""
    return (_QUOTED_LINES.sub("", text) if ">" in text else text).strip("\n")


def from_markdown(text: str) -> str:
    """Remove the paragraphs that Markdown quotes."""
    text = text.replace("\r\n", "\n") if "\r" in text else text
    return (_QUOTED_PARAGRAPH.sub("", text) if ">" in text else text).strip("\n")


def from_bbcode(text: str) -> str:
    """Remove what a forum post has between [quote] and [/quote]."""
    has_end_tag = "[" in text and "[/" in text  # one character is found far sooner than two
    if not has_end_tag or len(parts := _BBCODE_QUOTE.split(text)) == 1:
        return text
    own, depth = [], 0
    for index, part in enumerate(parts):
        if index % 2:
            depth = max(depth + (-1 if part[1] == "/" else 1), 0)
        elif not depth:
            own.append(part)
    return "".join(own).strip()


def from_spans(spans: list[Any]) -> str:
    """Join text that comes as strings and styled spans, without the quotations."""
    own = (s for s in spans if type(s) is str or text_at(s, "type") != "blockquote")
    return "".join(s if type(s) is str else text_at(s, "text") for s in own).strip("\n")


def web_address(url: str) -> str:
    """Return the URL if a browser may safely be sent to it, else nothing."""
    return url if url.startswith(("https://", "http://")) else ""


def from_html(content: str) -> str:
    """Return a post's text, without quotations, and with each link as its address."""
    if len(content) > 10 * MAX_TEXT_CHARS or (
        len(content) > MAX_TAGS and content.count("<") > MAX_TAGS
    ):
        raise Unreadable("text too long", f"the limit is {MAX_TAGS:,} HTML tags")
    text = content.removeprefix("<p>").removesuffix("</p>")
    if "<" in text and "\n" in text:
        text = _BREAK.sub("\n", text)
    elif "<" in text:  # twice as quick as the pattern
        text = text.replace("<br>", "\n")
        if "<" in text:
            text = text.replace("<br />", "\n").replace("<br/>", "\n")
    if "<" in text:  # one character is found far sooner than several
        if "<a " in text and "quote-inline" not in text:
            text = _LINK.sub(_link_text, _SPAN.sub("", text))
        if "p>" in text:
            text = _PARAGRAPH_END.sub("\n\n", text.replace("<p>", "\0").replace("</p>", "\0"))
    if "<" in text or "\r" in text or "\0" in content:  # most posts need no parser
        return _parse_html(content)
    return (html.unescape(text) if "&" in text else text).strip()


def _link_text(link: re.Match[str]) -> str:
    address, label = link.groups()
    return label if label.startswith(("@", "#")) else web_address(address) or label


def _parse_html(content: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(_EMPHASIS.sub(r"\1span", _LAYOUT.sub("", content)))
    for tag in page.css("a.hashtag-cooked"):  # Discourse draws its # as an icon
        tag.replace_with("#" + (tag.attributes.get("data-slug") or tag.text()))
    for quote in reversed(page.css(_NOT_OWN)):
        quote.decompose()
    for node in reversed(page.css("a[href], img.emoji, aside.onebox")):
        attributes = node.attributes
        address = web_address(attributes.get("href") or attributes.get("data-onebox-src") or "")
        # A mention or hashtag is a link too. Of any other, the text may be cut short.
        if node.tag != "a" or (address and not node.text().startswith(("@", "#"))):
            node.insert_before(address or attributes.get("alt") or "")
            node.decompose()
    for node in page.css(f"br, li, {_BLOCKS}"):
        if node.tag in ("br", "li"):
            node.insert_before("\n")
        else:
            node.insert_before("\0")
            node.insert_after("\0")
    return _PARAGRAPH_END.sub("\n\n", page.text()).strip()


def from_possible_html(text: str) -> str:
    """Undo HTML in text from an unknown site. A bare & or < shows that the text is as typed."""
    if ("&" not in text and "<" not in text) or _UNESCAPED.search(text):
        return text
    if "<" not in text:
        return html.unescape(text)
    return from_html(text) if _RENDERED.search(text) else text
