"""Files of posts and watchlists: opening them, recognising their format, and reading them."""

from samehand.connectors.files.decoding import LineDecoder
from samehand.connectors.files.feed import Feed, read_feed, read_objects
from samehand.connectors.files.layouts import is_plain_lines
from samehand.connectors.files.options import ReadOptions
from samehand.connectors.files.previewing import Preview, preview
from samehand.connectors.files.watchlist import read_watchlist
from samehand.connectors.formats.common import Chunk

__all__ = [
    "Chunk",
    "Feed",
    "LineDecoder",
    "Preview",
    "ReadOptions",
    "is_plain_lines",
    "preview",
    "read_feed",
    "read_objects",
    "read_watchlist",
]
