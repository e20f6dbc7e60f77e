"""Keeps apart accounts that have the same name on two platforms."""

from msgspec.structs import replace
from typing_extensions import override

from samehand.connectors.sources.base import Batch, Source, SourceState
from samehand.models.records import Ban, Edit, Post, Record


class Labelled(Source):
    """A source whose accounts and threads are spelled `platform:name`."""

    def __init__(self, source: Source, platform: str) -> None:
        self._source = source
        self._platform = platform

    @property
    @override
    def status(self) -> SourceState:
        return self._source.status

    @override
    async def next_batch(self) -> Batch | None:
        batch = await self._source.next_batch()
        return batch and label_batch(batch, self._platform)

    @override
    async def close(self) -> None:
        await self._source.close()


def label_batch(batch: Batch, platform: str) -> Batch:
    """Return the batch with the accounts of its records and bans spelled `platform:name`."""
    skipped = [
        replace(one, account=prefixed(one.account, platform)) if isinstance(one, Ban) else one
        for one in batch.skipped
    ]
    return replace(batch, records=[label(one, platform) for one in batch.records], skipped=skipped)


def label(record: Record, platform: str) -> Record:
    """Return the record with its account spelled `platform:name`."""
    match record:
        case Post():
            return label_post(record, platform)
        case Edit():
            return replace(record, post=label_post(record.post, platform))
        case _:
            return replace(record, account=prefixed(record.account, platform))


def label_post(post: Post, platform: str) -> Post:
    """Return the post with its account and thread spelled `platform:name`."""
    return replace(
        post, account=prefixed(post.account, platform), thread=prefixed(post.thread, platform)
    )


def prefixed(name: str, platform: str) -> str:
    """Return `platform:name`, or the name if either is empty."""
    return f"{platform}:{name}" if name and platform else name
