"""Text that a user pasted into a file, a post a line."""

from collections.abc import Iterable

from samehand.connectors.files.opening import DamagedFile, InputFile, Readable, as_utf8, read_blocks
from samehand.models.errors import UserError
from samehand.models.records import MAX_TEXT_CHARS, Post

_MAX_BYTES = 8 << 20


def read_pasted(source: Readable, encoding: str | None = None) -> list[Post]:
    """Return each line that is not blank as a post, with no account and no date."""
    content = bytearray()
    with InputFile(source, "") as opened:
        try:
            for block in as_utf8(read_blocks(opened), encoding):
                content += block
                if len(content) > _MAX_BYTES:
                    raise UserError(f"{opened.name} is over {_MAX_BYTES >> 20} MiB.")
            lines = [line.decode() for line in content.splitlines()]
        except UnicodeDecodeError as error:
            raise UserError(f"{opened.name} is not UTF-8: pass --encoding.") from error
        except DamagedFile as error:
            raise UserError(f"{opened.name}: {error}.") from error
    return pasted_posts(lines, opened.name)


def pasted_posts(lines: Iterable[str], name: str) -> list[Post]:
    """Return each text that is not blank as a post, with no account and no date."""
    numbered = [(str(number), line) for number, line in enumerate(lines, 1) if line.strip()]
    if not numbered:
        raise UserError(f"{name} is empty. It should hold a post on each line.")
    return [Post(number, "", 0.0, line[:MAX_TEXT_CHARS]) for number, line in numbered]
