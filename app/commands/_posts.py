"""What the commands that study whole files of posts have in common."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import click

from samehand.commands._client import write_json
from samehand.connectors.files import ReadOptions, read_feed
from samehand.display import counted, tell
from samehand.models.records import Delete, Edit, Erase, Post, Record
from samehand.progress import progress
from samehand.reports.sections import Section, show

POSTS_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)


def positive(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """Parse an option's value as a finite number above zero."""
    if text is not None and not 0 < click.FLOAT(text) < math.inf:
        raise click.BadParameter(f"{text!r} is not a number above zero")
    return None if text is None else float(text)


def read_accounts(sources: Sequence[str], reading: ReadOptions) -> dict[str, list[Post]]:
    """Read files into each account's posts, in time order."""
    from samehand.models.evaluation.trial import by_account

    return by_account(read_posts(sources, reading))


def read_posts(sources: Sequence[str], reading: ReadOptions) -> list[Post]:
    """Read the files' posts in order, and apply their edits, deletes and erasures."""
    from samehand.summary import Summary

    records: list[Record] = []
    summary, skipped = Summary(), 0
    for source in sources:
        with read_feed(source, reading) as feed, progress(feed.name, feed.size) as update:
            for chunk in feed:
                summary.note_skipped(chunk.skipped)
                records += chunk.records
                skipped += len(chunk.skipped)
                update(feed.position, counted(len(records), "post"))
        for notice in feed.notices:
            tell(notice)
    if skipped:
        tell(f"Skipped {counted(skipped, 'record')}.")
    return _standing(records)


def _standing(records: Iterable[Record]) -> list[Post]:
    posts: dict[tuple[str, str], Post] = {}
    ids: dict[str, set[str]] = defaultdict(set)
    aliases: dict[tuple[str, str], set[str]] = defaultdict(set)
    deleted: set[tuple[str, str]] = set()
    for record in records:
        match record:
            case Post():
                posts.setdefault((record.account, record.id), record)
                ids[record.account].add(record.id)
            case Edit():
                posts[record.account, record.post.id] = record.post
                ids[record.account].add(record.post.id)
                aliases[record.account, record.post.id].update(record.aliases)
            case Delete():
                deleted.add((record.account, record.id))
            case Erase():
                for erased in ids.pop(record.account, ()):
                    del posts[record.account, erased]
    return [
        post
        for key, post in posts.items()
        if deleted.isdisjoint(product((post.account, ""), (post.id, *aliases.get(key, ()))))
    ]


@contextmanager
def steps(title: str) -> Iterator[Callable[[str], None]]:
    """Show progress through work. Yields a function that takes the name of each step."""
    with progress(title) as update:
        yield lambda note: update(0, note)


def write(result: object, sections: Iterable[Section], as_json: bool) -> None:
    """Print a result as JSON, or its sections as tables."""
    if as_json:
        write_json([result])
    else:
        show(sections)
