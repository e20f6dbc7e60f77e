"""Taking in posts: from programs that hold a token, and from sites' signed webhooks."""

import asyncio
import json
import re
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import cast

import msgspec
from fastapi import HTTPException, Request
from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import ClientDisconnect

from samehand.connectors.files import Chunk, LineDecoder
from samehand.connectors.formats import webhooks
from samehand.connectors.formats.common import Outcome, gather
from samehand.connectors.formats.mastodon import Server
from samehand.connectors.sources.addresses import address
from samehand.connectors.sources.base import Batch, SourceSettings
from samehand.connectors.sources.settings import (
    HttpSettings,
    MastodonWebhookSettings,
    Pushed,
    SiteSettings,
)
from samehand.console.context import AppContext, outage
from samehand.console.errors import NotFound, NotSignedIn
from samehand.console.guard import WEBHOOKS, app_of
from samehand.console.routing import Context, Routes
from samehand.models.errors import UserError
from samehand.models.records import Edit, Post, Record
from samehand.streams.service.connector import Receiver
from samehand.streams.service.post_scoring import BestMatch
from samehand.streams.service.status import REPORT_SECONDS
from samehand.streams.service.tasks import background

routes = Routes()

MAX_BYTES, MAX_RECORDS = 16 << 20, 50_000
MAX_EVENT_BYTES = 2 << 20
_MAX_PARTS = 1_000_000  # each takes 60 bytes of memory before the records can be counted
_MOST_BYTES_HELD = 4 * MAX_BYTES  # by all requests at once
_WAIT_SECONDS = 2.0  # for room, so that a sender who is only a little too fast is slowed instead
_READ_SECONDS = 60  # a stalled sender must give up its room
_SMALL_BYTES = 2_000  # decoded sooner than another thread would wake
_OWN_LIMIT = sys.maxsize  # the framework's refusal would not state the limit

_KEYS = {"field": "fields", "date-order": "date_order"}
_FLAG_ADVICE = re.compile(f"pass --({'|'.join(_KEYS)})")
_ENCODING_ADVICE = re.compile(r"pass --encoding .*| \(see --encoding\)")

_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class SkippedItem(Struct, order=True):
    """An item that was not taken."""

    index: int  # in the array, or among the lines, from 0
    reason: str
    detail: str


class SentScore(Struct, omit_defaults=True):
    """One post's own score: a stranger's post in 10**score matches the author so well."""

    id: str
    account: str
    watched: str | None
    score: float | None
    reason: str = ""  # why it has no score


class Accepted(Struct, omit_defaults=True):
    """What came of a request."""

    accepted: int  # records that are now durable
    skipped: list[SkippedItem]
    scores: list[SentScore] | None = None


@routes.route("POST", "/api/posts", "ingest", max_body_size=_OWN_LIMIT)
async def send_posts(ctx: Context, request: Request, scores: bool = False) -> Accepted:
    """Take records as a JSON array or JSON lines. It answers once they are durable."""
    receiver = ctx.app.receivers["http"]
    options = cast(HttpSettings, receiver.settings).options
    async with _admitted(ctx.app, receiver, request) as body:
        batch = receiver.batch_of(await _decoded(body, partial(_decode, LineDecoder(options))))
        taking = _take(receiver, batch, ctx.token.name)
        if not scores:
            return await taking
        # On Kafka the question goes first, so that a worker answers while the posts are written.
        found, answer = await asyncio.gather(_scores(ctx.app, batch.records), taking)
    return replace(answer, scores=found)


@routes.route("POST", WEBHOOKS + "{name}", None, max_body_size=_OWN_LIMIT)
async def receive_webhook(request: Request, name: str) -> Accepted:
    """Take an event that Discourse or Mastodon has signed. `name` is that site's host."""
    receiver = app_of(request).receivers.get(f"webhook:{name.lower()}")
    if not (receiver and isinstance(site := receiver.settings, SiteSettings)):
        raise NotFound("No webhook source has this host as its `server`.")
    is_mastodon = isinstance(site, MastodonWebhookSettings)
    header = webhooks.MASTODON_SIGNATURE if is_mastodon else webhooks.DISCOURSE_SIGNATURE
    body = await _body(request, MAX_EVENT_BYTES)
    if not webhooks.is_signed(body, request.headers.get(header, ""), site.secret.reveal()):
        receiver.health.warn("signature", "the last event had a bad signature: check `secret`")
        raise NotSignedIn(f"{header} is missing, or was not made with this source's secret.")
    receiver.health.clear("signature")
    chunk = await _decoded(body, lambda body: gather([body], partial(_from_event, site, request)))
    return await _take(receiver, receiver.batch_of(chunk), site.name)


@asynccontextmanager
async def receiving(app: AppContext, sources: Sequence[SourceSettings]) -> AsyncIterator[None]:
    """Set up the sources that send to the console, and report on them beside the block."""
    listed = {source.name: source for source in sources if isinstance(source, Pushed)}
    for source in (*app.settings.configured_sources(("http",)), *listed.values()):
        app.receivers[source.name] = Receiver(source, app.backend)
    async with background(_keep_reporting(app, "http" in listed)):
        yield


async def _keep_reporting(app: AppContext, is_http_listed: bool) -> None:
    """HTTP counts as a source only if posts are expected by it, or it would seem to be silent."""
    http = app.receivers["http"]
    while True:
        has_sender = any(token.role == "ingest" for token in await app.tokens.all())
        for receiver in app.receivers.values():
            receiver.report(receiver is not http or is_http_listed or has_sender)
        await asyncio.sleep(REPORT_SECONDS)


@asynccontextmanager
async def _admitted(app: AppContext, receiver: Receiver, request: Request) -> AsyncIterator[bytes]:
    """Reads the body once there is room for it. Until then it stays with the sender."""
    size = _declared_size(request, MAX_BYTES) or MAX_BYTES
    deadline = time.monotonic() + _WAIT_SECONDS
    while app.backend.is_backlogged or receiver.bytes_held + size > _MOST_BYTES_HELD:
        if time.monotonic() > deadline:
            receiver.health.warn("backlog", "requests are refused with 429: add CPU", 60)
            await _body(request, MAX_BYTES, keep=False)  # or a client may not see the answer
            raise HTTPException(429, "Posts wait to be scored: send again", {"Retry-After": "1"})
        await asyncio.sleep(_WAIT_SECONDS / 100)
    receiver.bytes_held += size
    try:
        yield await _body(request, MAX_BYTES)
    finally:
        receiver.bytes_held -= size


def _declared_size(request: Request, limit: int) -> int:
    if (size := int(request.headers.get("content-length", 0))) > limit:
        raise _too_large(f"{limit >> 20} MiB")
    return size


async def _body(request: Request, limit: int, keep: bool = True) -> bytes:
    _declared_size(request, limit)
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "Send the body uncompressed")
    parts, size = [], 0
    try:
        async with asyncio.timeout(_READ_SECONDS):
            async for part in request.stream():
                if (size := size + len(part)) > limit:
                    raise _too_large(f"{limit >> 20} MiB")
                if keep:
                    parts.append(part)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body must come within {_READ_SECONDS} seconds") from None
    return b"".join(parts)


def _too_large(limit: str) -> HTTPException:
    return HTTPException(413, f"A request may hold {limit}, and nothing of this one was taken")


async def _decoded(body: bytes, decode: Callable[[bytes], Chunk]) -> Chunk:
    return decode(body) if len(body) <= _SMALL_BYTES else await asyncio.to_thread(decode, body)


def _decode(decoder: LineDecoder, body: bytes) -> Chunk:
    items = _items(body.removeprefix(b"\xef\xbb\xbf"))
    if len(items) > MAX_RECORDS:
        raise _too_large(f"{MAX_RECORDS:,} records")
    return decoder.decode(items, str)


def _items(body: bytes) -> list[bytes]:
    """Splits an array or lines, by their content: clients' content types cannot be trusted."""
    if body.lstrip().startswith(b"["):
        return _array_items(body)
    if b"{" not in body:
        raise UserError("Send records as a JSON array, or as JSON lines.")
    try:
        return [bytes(msgspec.json.decode(body, type=msgspec.Raw))]  # one object, of any lines
    except (ValueError, RecursionError):
        return body.rstrip().split(b"\n", MAX_RECORDS)


def _array_items(body: bytes) -> list[bytes]:
    if sum(map(body.count, b",[{")) > _MAX_PARTS:
        raise _too_large(f"{MAX_RECORDS:,} records, with {_MAX_PARTS:,} commas and brackets")
    with suppress(ValueError, RecursionError):
        return [*map(bytes, _split_array(body)[: MAX_RECORDS + 1])]
    try:
        # Python's own reader takes NaN and half an emoji, which must cost only their own item.
        return [
            json.dumps(one).encode() for one in json.loads(body, strict=False)[: MAX_RECORDS + 1]
        ]
    except (ValueError, RecursionError) as error:
        raise UserError(f"Nothing was taken, since the array is not JSON: {error}.") from None


def _from_event(site: SiteSettings, request: Request, body: bytes) -> Iterator[Outcome]:
    if isinstance(site, MastodonWebhookSettings):
        return webhooks.from_mastodon(body, Server(site.host, site.domain), time.time())
    return webhooks.from_discourse(body, request.headers, str(address(site.server)).rstrip("/"))


async def _take(receiver: Receiver, batch: Batch, actor: str) -> Accepted:
    with outage():
        skipped = await receiver.take(batch, actor)
    items = [SkippedItem(int(one.where), one.reason, _advice(one.detail)) for one in skipped]
    return Accepted(len(batch.records) + len(batch.skipped) - len(items), sorted(items))


def _advice(detail: str) -> str:
    """Rewords advice that names a command's flags, which a sender cannot pass."""
    detail = _ENCODING_ADVICE.sub("", detail)
    return _FLAG_ADVICE.sub(lambda found: f"give the source `{_KEYS[found[1]]}` with", detail)


async def _scores(app: AppContext, records: Sequence[Record]) -> list[SentScore]:
    written = (one.post if isinstance(one, Edit) else one for one in records)
    posts = [one for one in written if isinstance(one, Post)]
    with outage():
        matches = await app.backend.score_alone(posts) if posts else []
    if matches is None:
        problems = (one for one in app.backend.status().problems if "source" not in one.reason)
        cause = next((one.text for one in problems if one.blind), "no worker that has one answered")
        matches = [BestMatch(reason=f"no model: {cause}")] * len(posts)
    return [SentScore(one.id, one.account, *best) for one, best in zip(posts, matches, strict=True)]
