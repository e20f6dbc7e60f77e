"""Compresses a large state's rows, each on its own so that it can be read and erased alone.

A row is too short to repay a code table of its own, so all share one dictionary. That holds how
often each byte occurs and a few fixed strings, and none of anyone's text.
"""

import importlib
import sqlite3
from collections.abc import Sequence

import zstandard

from samehand.connectors.files.opening import ZSTD_MODULE

_LEVEL = 1  # higher levels made tweets no smaller
_CONTENT = bytes(64) + b" https://www. https://t.co/"  # what recurs in anyone's rows
_DICTIONARY_BYTES = 4096  # at most


def fit_dictionary(rows: Sequence[bytes]) -> bytes:
    """Returns a dictionary for rows like these."""
    zstd = importlib.import_module(ZSTD_MODULE)  # `zstandard` would copy text into it
    content = zstd.ZstdDict(_CONTENT, is_raw=True)
    return bytes(zstd.finalize_dict(content, rows, _DICTIONARY_BYTES, _LEVEL).dict_content)


class Codec:
    """Compresses and decompresses many rows in a call, which gives up the GIL only once."""

    def __init__(self, dictionary: bytes) -> None:
        self.dictionary = dictionary
        self._dictionary = zstandard.ZstdCompressionDict(dictionary)
        self._decompressor = zstandard.ZstdDecompressor(self._dictionary)

    def compress(self, rows: Sequence[bytearray]) -> list[bytearray]:
        """Returns each row as a zstd frame. Threads may call it at once."""
        compressor = zstandard.ZstdCompressor(_LEVEL, self._dictionary, write_dict_id=False)
        frames = compressor.multi_compress_to_buffer([*rows]) if rows else ()
        return [bytearray(frames[at].tobytes()) for at in range(len(rows))]

    def decompress(self, rows: Sequence[bytes]) -> list[bytes]:
        """Returns each row as it was written. Those from before the dictionary are unchanged."""
        plain = [*rows]
        if places := [at for at, row in enumerate(rows) if row.startswith(zstandard.FRAME_HEADER)]:
            try:
                found = self._decompressor.multi_decompress_to_buffer([rows[at] for at in places])
            except (zstandard.ZstdError, ValueError) as error:
                raise sqlite3.DatabaseError("a compressed row is damaged") from error
            for number, at in enumerate(places):
                plain[at] = found[number].tobytes()
        return plain
