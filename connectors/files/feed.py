"""A file of posts, read a chunk at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Self

from samehand.connectors.files.archives import Member, member_blocks, twitter_archive, zipped_feeds
from samehand.connectors.files.decoding import Convert, LineDecoder, Numbered
from samehand.connectors.files.documents import read_values
from samehand.connectors.files.layouts import recognise
from samehand.connectors.files.mailboxes import read_messages
from samehand.connectors.files.opening import (
    BLOCK_BYTES,
    ZIP_MAGIC,
    Damaged,
    InputFile,
    Readable,
    as_utf8,
    read_blocks,
    split_lines,
)
from samehand.connectors.files.options import ReadOptions
from samehand.connectors.files.tables import Table
from samehand.connectors.formats import mail
from samehand.connectors.formats.common import AMBIGUOUS, Chunk, describe
from samehand.models.errors import UserError
from samehand.models.records import Post, Skipped

_CLASHES = 5
_STRAY_SHARE = 20  # one ambiguous record in 20 is a bad line; more are the way the file is written


class Feed:
    """An open file of posts. Iterate over it for chunks."""

    def __init__(self, source: InputFile, options: ReadOptions) -> None:
        self.name = source.name
        self.size = source.size  # in the file's own bytes; None for a pipe
        self._source = source
        self._options = options
        self._decoder = LineDecoder(options)

    @property
    def position(self) -> int:
        """How many of the file's own bytes have been read."""
        return self._source.position

    @property
    def platform(self) -> str:
        """The platform whose account names the file uses, once a record has been read."""
        return self._decoder.platform

    def pauses(self, seconds: float) -> bool:
        """Say whether this is a pipe in which nothing more arrives for so long."""
        return self._source.pauses(seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._source.close()

    def __iter__(self) -> Iterator[Chunk]:
        readable, first_fault = False, None
        records = ambiguous = 0
        for chunk in self._chunks():
            if not records and _ids_name_accounts(chunk):
                raise UserError(
                    f"In {self.name}, all of an account's posts have the same id, so they would "
                    "count as one. If that is the account's id, rename its column to user_id."
                )
            records += len(chunk.records)
            for skipped in chunk.skipped:
                ambiguous += skipped.reason == AMBIGUOUS
                if ambiguous * _STRAY_SHARE > records:
                    raise UserError(f"{skipped.where}: {skipped.detail}.")
                readable = readable or not skipped.faulty
                first_fault = first_fault or skipped
            if chunk.records or chunk.skipped:
                yield chunk
        if first_fault and not (records or readable):
            raise UserError(f"{self.name} has no readable post. {describe(first_fault)}.")

    def _chunks(self) -> Iterator[Chunk]:
        source = self._source
        try:
            if source.magic() != ZIP_MAGIC:
                yield from self._read(read_blocks(source), self.name, source.path)
                return
            for file in zipped_feeds(source):
                yield from self._read(member_blocks(file, source), f"{self.name}/{file.name}", file)
        except Damaged as error:
            yield Chunk(skipped=[Skipped("damaged file", self.name, str(error))])
        except OSError as error:
            raise UserError(f"Cannot read {self.name}: {error.strerror or error}.") from error

    def _read(self, blocks: Iterator[bytes], name: str, file: Member | None) -> Iterator[Chunk]:
        """Each layout is a way to split the content into items, and a way to convert one."""
        head, content = _peek(as_utf8(blocks, self._options.encoding))
        decoder = self._decoder
        batches: Iterable[list[Numbered]]
        convert: Convert
        match recognise(head, name, self._options.format):
            case "lines":
                return self._read_lines(content, name)
            case "document":
                batches, convert = read_values(content), decoder.from_value
            case "table":
                table = Table(content, name, self._options, decoder.flat)
                batches, convert = table.batches(), table.convert
            case "mbox":
                batches, convert, decoder.platform = read_messages(content), mail.convert, "mail"
            case "archive":
                archive = twitter_archive(file, name, self._source)
                batches, convert = read_values(content), archive.convert
                decoder.platform = "twitter"
        return (decoder.gather_numbered(batch, convert, name) for batch in batches)

    def _read_lines(self, blocks: Iterable[bytes], name: str) -> Iterator[Chunk]:
        first = 1

        def where(index: int) -> str:
            return f"{name}:{first + index}"

        for lines in split_lines(blocks):
            yield self._decoder.decode(lines, where)
            first += len(lines)


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """At least the first line that is not blank, and the whole content still to be read."""
    head = bytearray()
    for block in blocks:
        head += block
        if len(head) >= BLOCK_BYTES or len((head.lstrip() + b".").splitlines()) > 1:
            break
    return bytes(head).lstrip(), chain([bytes(head)], blocks)


def _ids_name_accounts(chunk: Chunk) -> bool:
    posts = [record for record in chunk.records if isinstance(record, Post)]
    accounts = len({post.account for post in posts})
    one_each = len({(post.account, post.id) for post in posts}) == accounts
    return one_each and len({(post.account, post.text) for post in posts}) >= accounts + _CLASHES


def read_feed(source: Readable, options: ReadOptions | None = None, name: str = "") -> Feed:
    """Open a path, "-" for standard input, or a binary stream, which is left open."""
    return Feed(InputFile(source, name), options or ReadOptions())
