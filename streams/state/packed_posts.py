"""The stored form of a post: MessagePack, less its account's name and any last fields left unset.

Posts are encoded many to a call, and a kernel then finds and shortens each.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from samehand.models.compiled import Bytes, Indices, kernel, step
from samehand.models.records import Post
from samehand.streams.state.ragged import gather

# The columns of a post's span: where it starts and ends in a buffer, and where its text does.
START, END, TEXT_START, TEXT_END = range(4)

encode_posts = msgspec.msgpack.Encoder().encode  # a list of up to 65,535
_decode_posts = msgspec.msgpack.Decoder(list[Post]).decode

_TAG, _ID, _ACCOUNT, _TIME, _TEXT = range(5)  # a post's first fields
_SHORT_ARRAY, _ARRAY_16, _EMPTY, _FALSE = 0x90, 0xDC, 0xA0, 0xC2
# By a value's first byte: the size of its header, or of all of it unless it is a string.
_HEADERS = np.zeros(256, np.uint8)
_HEADERS[:0x80] = _HEADERS[_EMPTY : _EMPTY + 32] = _HEADERS[0xE0:] = _HEADERS[0xC2:0xC4] = 1
_HEADERS[0xCA:0xD4] = 5, 9, 2, 3, 5, 9, 2, 3, 5, 9  # numbers
_HEADERS[0xD9:0xDC] = 2, 3, 5  # longer strings


def shorten(encoded: Bytes, count: int) -> Indices:
    """Gives each post in some lists from `encode_posts` its stored form, and returns its span."""
    if not _shorten(encoded, _HEADERS, spans := np.empty((count, 4), np.intp)):
        raise TypeError("a post's field is neither a string, a number nor a flag")
    return spans


def pack(posts: Sequence[Post]) -> bytes:
    """Returns the stored forms of a few posts, end to end."""
    spans = shorten(encoded := np.frombuffer(bytearray(encode_posts(posts)), np.uint8), len(posts))
    return joined(encoded, spans)[0].tobytes()


def joined(data: Bytes, spans: Indices) -> tuple[Bytes, Indices]:
    """Returns the posts with these spans end to end, and the bounds of each."""
    return gather(data, spans[:, START].copy(), spans[:, END] - spans[:, START])


def unpack(packed: bytes, count: int, account: str) -> list[Post]:
    """Returns an account's posts, from their stored forms end to end."""
    posts = _decode_posts((_ARRAY_16 << 16 | count).to_bytes(3) + packed)
    for post in posts:
        post.account = account
    return posts


@kernel
def _shorten(data: Bytes, headers: Bytes, spans: Indices) -> bool:
    """Works in place. The id moves up over the account, so that the text need not move."""
    at = 0
    for span in spans:
        while data[at] != _TAG:  # the array headers of a list and of its first post
            at += 3 if data[at] == _ARRAY_16 else 1
        tag = at
        account = time = kept = 0
        for field in range(data[tag - 1] - _SHORT_ARRAY):
            first = data[at]
            if not headers[first]:
                return False
            content = at + headers[first]
            end = content + _string_size(data, at, content)
            if field == _ACCOUNT:
                account, time = at, end
            elif field == _TEXT:
                span[TEXT_START], span[TEXT_END] = content, end
            if field <= _TEXT or (first != _EMPTY and first != _FALSE):
                kept, span[END] = field + 1, end
            at = end
        shift = time - 1 - account
        for byte in range(account - 1, tag - 1, -1):
            data[byte + shift] = data[byte]
        span[START] = tag - 1 + shift
        data[span[START]], data[time - 1] = _SHORT_ARRAY + kept, _EMPTY
    return True


@step
def _string_size(data: Bytes, header: int, content: int) -> int:
    """The size that follows a value's header, which is 0 unless it is a string."""
    first, size = data[header], 0
    if first >> 5 == _EMPTY >> 5:
        size = first & 31
    elif 0xD9 <= first <= 0xDB:
        for at in range(header + 1, content):
            size = size << 8 | data[at]
    return size
