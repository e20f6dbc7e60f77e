"""A file of posts, or posts in memory, read a chunk at a time."""

import io
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, Self

from typing_extensions import override

from samehand.connectors.files import archives, typed
from samehand.connectors.files.decoding import PADDING, Convert, LineDecoder, Many, Numbered
from samehand.connectors.files.documents import read_values
from samehand.connectors.files.layouts import recognise
from samehand.connectors.files.mailboxes import read_messages
from samehand.connectors.files.opening import (
    BLOCK_BYTES,
    ZIP_MAGIC,
    DamagedFile,
    InputFile,
    Readable,
    as_utf8,
    read_blocks,
    split_lines,
)
from samehand.connectors.files.options import ReadOptions
from samehand.connectors.files.tables import NoHeader, Table
from samehand.connectors.formats import irc, mail
from samehand.connectors.formats.columns import ENVELOPE
from samehand.connectors.formats.common import AMBIGUOUS, Chunk, Outcome, describe
from samehand.connectors.formats.rows import map_cells
from samehand.models.errors import UserError
from samehand.models.records import Post, Skipped

_CLASHES = 5
_STRAY_SHARE = 20  # one ambiguous record in 20 is a bad line; more are the way the file is written
_DATING = {"irc": "Put the day in the file's name, as in 2024-03-04.log.", "mbox": ""}


class Feed:
    """An open file of posts. Iterate over it for chunks."""

    def __init__(self, source: InputFile, options: ReadOptions) -> None:
        self.name = source.name
        self.size = source.size  # in the file's own bytes; None for a pipe
        self.notices: list[str] = []  # what its user should be told, once it has been read
        self._layout = "JSON"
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

    @property
    def format(self) -> str:
        """The platform, if one was recognised, and the container."""
        return ", ".join(
            dict.fromkeys(filter(None, [self._decoder.recogniser.platform, self._layout]))
        )

    @property
    def columns(self) -> dict[str, str]:
        """The column or path that gave each field of the first post, where there was a choice."""
        return self._decoder.recogniser.columns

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
        has_posts = is_dated = False
        for chunk in self._chunks():
            if not records and _ids_name_accounts(chunk):
                raise UserError(
                    f"In {self.name}, all of an account's posts have the same id, so they would "
                    "count as one. If that is the account's id, rename its column to user_id."
                )
            records += len(chunk.records)
            if not is_dated and (posts := [one for one in chunk.records if type(one) is Post]):
                has_posts, is_dated = True, any(post.time for post in posts)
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
        if has_posts and not is_dated:
            advice = _DATING.get(
                self._layout, "If a column or key holds it, pass --field time=NAME."
            )
            self.notices.append(
                f"No post in {self.name} has a time, so none ages. {advice}".strip()
            )

    def _chunks(self) -> Iterator[Chunk]:
        source = self._source
        try:
            if source.magic() == ZIP_MAGIC:
                yield from self._read_zip(archives.open_zip(source))
            elif source.magic() == typed.PARQUET_MAGIC:
                self._layout = "Parquet"
                yield from self._read_rows(typed.parquet_batches(source))
            else:
                yield from self._read(read_blocks(source), self.name, source.path)
        except DamagedFile as error:
            yield Chunk(skipped=[Skipped("damaged file", self.name, str(error))])
        except OSError as error:
            raise UserError(f"Cannot read {self.name}: {error.strerror or error}.") from error

    def _read_zip(self, archive: zipfile.ZipFile) -> Iterator[Chunk]:
        if typed.is_workbook(archive):
            yield from self._read_workbook(archive)
            return
        for file in archives.zipped_feeds(archive, self.name):
            name, blocks = f"{self.name}/{file.at}", archives.member_blocks(file, self._source)
            channel = day[1] if (day := archives.SLACK_DAY.fullmatch(file.at)) else ""
            if archives.SLACK_DIRECT.fullmatch(channel):
                yield Chunk(skipped=[Skipped("file of private messages", name, faulty=False)])
            else:
                yield from self._read(blocks, name, file, channel)

    def _read_workbook(self, archive: zipfile.ZipFile) -> Iterator[Chunk]:
        self._layout, decoder, unread, has_table = "workbook", self._decoder, [], False
        for title, blocks in typed.sheets(archive, self._source):
            try:
                table = Table(blocks, name := f"{self.name}/{title}", None, decoder.recogniser)
            except NoHeader as error:
                unread.append(error)
                continue
            has_table = True
            for batch in table.batches():
                yield decoder.gather_numbered(batch, name, table.convert, table.convert_many)
        if unread and not has_table:
            raise unread[0]
        self.notices += (f"A sheet was left out. {error}" for error in unread)

    def _read_rows(self, batches: Iterable[typed.Batch]) -> Iterator[Chunk]:
        recogniser, first = self._decoder.recogniser, 1

        def convert(index: int) -> list[Outcome]:
            row = {name: rows.column(name)[index] for name in names}
            return [recogniser.convert_row(row, frozenset(names))]

        for names, rows in batches:
            done = recogniser.convert_rows(rows, frozenset(names))
            yield self._decoder.gather(range(rows.size), convert, _where(self.name, first), done)
            first += rows.size

    def _read(
        self, blocks: Iterator[bytes], name: str, file: archives.Member | None, channel: str = ""
    ) -> Iterator[Chunk]:
        """Each layout is a way to split the content into items, and a way to convert one."""
        head, content = _peek(as_utf8(blocks, self._options.encoding))
        decoder, recogniser = self._decoder, self._decoder.recogniser
        batches: Iterable[list[Numbered]] = read_values(content)
        convert: Convert = recogniser.convert
        many: Many | None = recogniser.convert_many
        match layout := recognise(head, name, self._options.format):
            case "lines":
                return self._read_lines(content, name)
            case "irc":
                self._layout = recogniser.platform = layout
                return self._read_lines(content, name, irc.Log(name, decoder.dates).convert)
            case "table":
                table = Table(content, name, self._options.format, recogniser)
                batches, convert, many = table.batches(), table.convert, table.convert_many
                self._layout = layout
            case "mbox":
                batches, convert, many = read_messages(content), mail.convert, None
                self._layout, recogniser.platform = layout, "mail"
            case "archive":
                complete = archives.twitter_archive(file, name, self._source).complete
                convert = lambda entry: recogniser.convert(complete(entry), "twitter")  # noqa: E731
                many = lambda b: recogniser.convert_many(map_cells(complete, b), "twitter")  # noqa: E731
            case "document" if channel:
                around = {ENVELOPE: {"channel": channel}}
                batches = (
                    [(n, v | around if type(v) is dict else v) for n, v in b] for b in batches
                )
        return (decoder.gather_numbered(batch, name, convert, many) for batch in batches)

    def _read_lines(
        self, blocks: Iterable[bytes], name: str, convert: Convert | None = None
    ) -> Iterator[Chunk]:
        first = 1

        for lines in split_lines(blocks):
            where = _where(name, first)
            yield (
                self._decoder.decode(lines, where)
                if convert is None
                else self._decoder.gather(lines, convert, where)
            )
            first += len(lines)


class _Objects(Feed):
    def __init__(self, data: Any, options: ReadOptions, name: str) -> None:
        super().__init__(InputFile(io.BytesIO(), name), options)
        self._data, self._layout = data, "objects"

    @override
    def _chunks(self) -> Iterator[Chunk]:
        if typed.is_frame(self._data):
            yield from self._read_rows(typed.frame_batches(self._data))
            return
        objects, first = iter([self._data] if isinstance(self._data, Mapping) else self._data), 1
        while batch := [*islice(objects, typed.BATCH_ROWS)]:
            yield self._decoder.decode_objects(batch, _where(self.name, first))
            first += len(batch)


def _where(name: str, first: int) -> Callable[[int], str]:
    return lambda index: f"{name}:{first + index}"


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """At least the first line that is not blank, and the whole content still to be read."""
    head = bytearray()
    for block in blocks:
        head += block
        if len(head) >= BLOCK_BYTES or len((head.lstrip(PADDING) + b".").splitlines()) > 1:
            break
    return bytes(head).lstrip(PADDING), chain([bytes(head)], blocks)


def _ids_name_accounts(chunk: Chunk) -> bool:
    posts = [record for record in chunk.records if isinstance(record, Post)]
    accounts = len({post.account for post in posts})
    one_each = len({(post.account, post.id) for post in posts}) == accounts
    return one_each and len({(post.account, post.text) for post in posts}) >= accounts + _CLASHES


def read_feed(source: Readable, options: ReadOptions | None = None, name: str = "") -> Feed:
    """Open a path, "-" for standard input, or a binary stream, which is left open."""
    return Feed(InputFile(source, name), options or ReadOptions())


def read_objects(data: Any, options: ReadOptions | None = None, name: str = "posts") -> Feed:
    """Read dicts, records, or a pandas, Polars or Arrow table as a file is read, changing none."""
    return _Objects(data, options or ReadOptions(), name)
