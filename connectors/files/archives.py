"""Zip files: which of their files hold posts, and what the others say about those."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from samehand.connectors.files.documents import read_values
from samehand.connectors.files.opening import InputFile, as_utf8, expanded
from samehand.connectors.formats.common import FAULTS, explain
from samehand.connectors.formats.platforms import PRIVATE
from samehand.connectors.formats.twitter import Archive
from samehand.models.errors import UserError

Member = Path | zipfile.Path

SLACK_DAY = re.compile(r"(?:.*/)?([^/]+)/\d{4}-\d\d-\d\d\.json")  # the folder is the channel
SLACK_DIRECT = re.compile(r"D[A-Z0-9]{8,}|mpdm-.*")

_EXPORTS = (re.compile(r"(.*/)?(tweets?(-part\d+)?\.js|outbox\.json)"), SLACK_DAY)
_MESSENGERS = {
    "WhatsApp": re.compile(r"(.*/)?(_chat|WhatsApp.*)\.txt"),
    "Messenger or Instagram": re.compile(r"(.*/)?inbox/[^/]+/message_\d+\.(json|html)"),
}
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def open_zip(source: InputFile) -> zipfile.ZipFile:
    """Open a zip file or a workbook."""
    try:
        archive = zipfile.ZipFile(source.seekable_stream())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UserError(f"{source.name} is a damaged zip file, or one cut short.") from error
    # Python inflates the other methods without a bound.
    if any(info.compress_type not in _METHODS for info in archive.infolist()):
        raise UserError(f"{source.name} is compressed in an unusual way: unpack it first.")
    return archive


def zipped_feeds(archive: zipfile.ZipFile, name: str) -> list[zipfile.Path]:
    """Return the files of posts in a platform's export, or else the zip's only file."""
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if "[Content_Types].xml" in names or "META-INF/manifest.xml" in names:
        raise UserError(f"{name} is a document, or a workbook that is not xlsx: save it as CSV.")
    for messenger, pattern in _MESSENGERS.items():
        if any(map(pattern.fullmatch, names)):
            raise UserError(f"{name} is from {messenger}, {PRIVATE}.")
    posts = sorted(n for n in names if any(export.fullmatch(n) for export in _EXPORTS))
    if not posts and len(names) > 1:
        raise UserError(f"{name} holds {len(names)} files: unpack it and name those to read.")
    root = zipfile.Path(archive)
    return [root / member for member in posts or names]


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


def twitter_archive(member: Member | None, name: str, source: InputFile) -> Archive:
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
        return Archive(entries(folder / "account.js"), entries(folder / "note-tweet.js"))
    except FAULTS as error:
        fault = f"account.js or note-tweet.js beside {name} cannot be read"
        raise UserError(f"{fault}: {explain(error).detail}.") from error
