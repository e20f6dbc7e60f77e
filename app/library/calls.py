"""What every call of the library does: it reads posts, and keeps what its user should be told."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypedDict, Unpack

from samehand.connectors.files import Chunk, Feed, Preview, ReadOptions, preview
from samehand.connectors.formats.dates import DateOrder
from samehand.connectors.sources.platform import label
from samehand.display import collecting_notices, counted, tell
from samehand.library.inputs import Posts, open_source, sources_of
from samehand.library.results import ReadResult
from samehand.models.corpus import Accounts
from samehand.models.errors import UserError
from samehand.models.records import Record
from samehand.progress import progress

_FIELD_FLAG = re.compile(r"--field (\w+)=(\w+)")
_FLAG = re.compile(
    r"(?<!console )--(history|watchlist|state|background|encoding|format|date-order)\b"
)


class Options(TypedDict, total=False):
    """The keyword arguments that every call takes. The first four are as in docs/formats.md."""

    format: str | None
    fields: dict[str, str]
    date_order: DateOrder | None
    encoding: str | None
    verbose: bool  # show progress and notices on standard error, as the commands do


class Call:
    """One call's options, with the notices and the counts of skipped input for its result."""

    def __init__(self, options: Options) -> None:
        reading: dict[str, Any] = {**options}
        self._verbose = reading.pop("verbose", False)
        try:
            self.reading = ReadOptions(**reading)
        except ValueError as error:
            raise UserError(f"Bad option: {error}.") from None
        self.skipped: Counter[str] = Counter()
        self._notices: list[str] = []
        self._home = ""  # the first platform, whose accounts keep their names

    @contextmanager
    def running(self) -> Iterator["Call"]:
        """Collect notices. Unless verbose, none is printed, and advice names no command's flag."""
        try:
            with collecting_notices(self._notices.append, echo=self._verbose):
                yield self
        except UserError as error:
            if not self._verbose:
                error.args = (_as_keywords(str(error)),)
                for notice in self._notices:  # there will be no result to carry them
                    error.add_note(_as_keywords(notice))
                self.report()
            raise

    def report(self) -> dict[str, Any]:
        """Return what a result carries, and start afresh."""
        found = {"notices": [*map(_as_keywords, self._notices)], "skipped": dict(self.skipped)}
        self._notices.clear()
        self.skipped.clear()
        return found

    def progress(
        self, title: str, total: int | None = None
    ) -> AbstractContextManager[Callable[[int, str], None]]:
        """Show a progress bar, if verbose."""
        return progress(title, total) if self._verbose else nullcontext(lambda done, note: None)

    @contextmanager
    def steps(self, title: str) -> Iterator[Callable[[str], None]]:
        """Show progress through work. Yields a function that takes the name of each step."""
        with self.progress(title) as update:
            yield lambda note: update(0, note)

    def read(self, posts: Posts, name: str = "posts") -> ReadResult:
        """Read posts whole. What was skipped stays here, for the call's result."""
        records: list[Record] = []
        files = []
        for source in sources_of(posts):
            with open_source(source, self.reading, name) as feed:
                files.append(self._read_feed(feed, records))
        return ReadResult(records=records, files=files)

    def accounts(self, posts: Posts, name: str = "posts") -> Accounts:
        """Read posts into each account's, in time order."""
        from samehand.models.evaluation.trial import by_account

        return by_account(self.read(posts, name).posts)

    def _read_feed(self, feed: Feed, records: list[Record]) -> Preview:
        def keep(chunk: Chunk) -> None:
            self._home = self._home or feed.platform
            if feed.platform in ("", self._home):
                records.extend(chunk.records)
            else:
                records.extend(label(record, feed.platform) for record in chunk.records)
            update(feed.position, counted(len(records), "post"))

        with self.progress(feed.name, feed.size) as update:
            found = preview(feed, 0, keep)
        self.skipped += found.skipped
        for line in found.remarks():
            tell(line)
        if (platform := feed.platform) not in ("", self._home):
            tell(f"Accounts on {platform} are named {platform}:NAME, apart from {self._home}'s.")
        return found


def read(posts: Posts, **options: Unpack[Options]) -> ReadResult:
    """Read posts as every other call would, and say how: the columns chosen, and what was skipped.

    The result may itself be passed as posts, so that a large file is read only once.
    """
    with Call(options).running() as call:
        found = call.read(posts)
    return ReadResult(records=found.records, files=found.files, **call.report())


def _as_keywords(message: str) -> str:
    message = _FIELD_FLAG.sub(r'fields={"\1": "\2"}', message)
    return _FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", message)
