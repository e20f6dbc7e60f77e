"""Zip files, and the Twitter/X archive whether zipped or unpacked."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from samehand.connectors.files.documents import read_values
from samehand.connectors.files.opening import InputFile, as_utf8, expanded
from samehand.connectors.formats.common import FAULTS, explain
from samehand.connectors.formats.twitter_archive import TwitterArchive
from samehand.models.errors import UserError

Member = Path | zipfile.Path

_TWEET_FILES = re.compile(r"(.*/)?tweets?(-part\d+)?\.js")
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def zipped_feeds(source: InputFile) -> list[Member]:
    """Return a Twitter/X archive's files of tweets, or else the zip's only file."""
    if source.size is None:
        raise UserError(f"{source.name} is a zip file, which cannot be read from a pipe.")
    try:
        archive = zipfile.ZipFile(source)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UserError(f"{source.name} is a damaged zip file, or one cut short.") from error
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if "[Content_Types].xml" in names or "META-INF/manifest.xml" in names:
        raise UserError(f"{source.name} is a workbook or document: save it as CSV (UTF-8).")
    tweets = sorted(name for name in names if _TWEET_FILES.fullmatch(name))
    if not tweets and len(names) > 1:
        raise UserError(
            f"{source.name} holds {len(names)} files: unpack it and name those to read."
        )
    # Python inflates the other methods without a bound.
    if any(info.compress_type not in _METHODS for info in archive.infolist()):
        raise UserError(f"{source.name} is compressed in an unusual way: unpack it first.")
    return [zipfile.Path(archive, name) for name in tweets or names]


def member_blocks(member: Member, source: InputFile) -> Iterator[bytes]:
    """Yield the content of a file in a zip, or in a folder."""
    try:
        stream = member.open("rb")
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:  # such as for a password
        raise UserError(f"Cannot open {member.name} in {source.name}: unpack it first.") from error
    with stream:
        if isinstance(member, Path):
            yield from iter(lambda: stream.read(1 << 16), b"")
        else:
            yield from expanded(stream, source, zipfile.BadZipFile)


def twitter_archive(member: Member | None, name: str, source: InputFile) -> TwitterArchive:
    """Read the files beside a file of tweets that name their author and complete the long ones."""

    def entries(file: Member) -> Iterator[Any]:
        if file.exists():
            for values in read_values(as_utf8(member_blocks(file, source), None)):
                yield from (value for _, value in values)

    folder = cast(Member, member.parent) if member else None
    if folder is None or not (folder / "account.js").exists():
        raise UserError(
            f"{name} is part of a Twitter/X archive, and does not name its author: pass the"
            " archive's zip file, or keep account.js in the same folder."
        )
    try:
        return TwitterArchive(entries(folder / "account.js"), entries(folder / "note-tweet.js"))
    except FAULTS as error:
        fault = f"account.js or note-tweet.js beside {name} cannot be read"
        raise UserError(f"{fault}: {explain(error).detail}.") from error
