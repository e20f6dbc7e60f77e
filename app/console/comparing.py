"""Second opinions on two accounts that the service holds, and on any alert."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated

from fastapi import Query, Response
from msgspec.structs import replace
from pydantic import Field

from samehand.console.context import AppContext, RequestContext
from samehand.console.errors import NotFound
from samehand.console.inputs import Input, Name, Reason
from samehand.console.names import find_account, held_handles, match_author
from samehand.console.pages import page
from samehand.console.routing import Context, Routes
from samehand.models.comparing.headlines import after_alert, after_search
from samehand.models.comparing.opinions import Comparison
from samehand.models.corpus import Corpus
from samehand.models.errors import UserError
from samehand.models.records import Post
from samehand.models.schema.alerts import Alert, Explanation, Quote, alert_id, when
from samehand.reports.likeness import opinions_section, weight_of
from samehand.streams.lookup import Query as PartitionQuery

routes = Routes()

METHOD_WORDS = {
    "word-bayes": "Naive Bayes on words",
    "ngram-profiles": "Ranks of the commonest letter sequences",
    "lda-topics": "Mix of topics",
    "power-mean-svm": "Support vector machine on letters, words and grammar",
    "random-forest": "Random forest on letters, words and grammar",
    "scap": "Shared letter sequences",
    "scap-time-aware": "Shared letter sequences, favouring recent posts",
    "ppm": "Compression of one's text by the other's",
    "pair-w-svm": "Support vector machine on pairs of posts",
    "max-entropy": "Maximum entropy on words and sentence patterns",
    "tag-svm": "Support vector machine on parts of speech",
    "fusion": "Several of these, averaged",
}
_SHOWN = 12  # posts of each side, where there is no evidence to choose them by
_ONE_AT_A_TIME = ThreadPoolExecutor(1, "compare")  # each takes seconds of the service's CPU


class ComparedPair(Input):
    """Two watched authors or accounts to compare."""

    known: Name
    questioned: Name
    reason: Reason | None = None
    searched: int | None = Field(None, ge=1, le=10**12)


class _Incomparable(UserError):
    def __init__(self, cause: str, posts: Explanation) -> None:
        super().__init__(cause)
        self.posts = posts


@routes.route("GET", "/api/comparison", "analyst")
async def compare_accounts(ctx: Context, pair: Annotated[ComparedPair, Query()]) -> Comparison:
    """Whether one author wrote both. Each is a watched author or an account.

    `searched` is how many accounts the questioned one was picked from. An alert on the pair
    takes its place.
    """
    app = ctx.app
    resolved = [await _resolved(app, typed) for typed in (pair.known, pair.questioned)]
    await ctx.record(ctx.action("compare", *(name for name, _ in resolved), reason=pair.reason))
    sides = []
    for name, unseen in resolved:
        sides.append(await _posts(app, name))
        if not sides[-1]:
            raise NotFound(f"The service holds no posts by {name}. {unseen}".strip())
    comparison = await _compared(app, *sides)
    for (author, _), (account, _) in (resolved, resolved[::-1]):
        watched = app.ledger.author_of.get(author, author)
        with suppress(NotFound):
            lead = await app.reader.lead(alert_id("style", account, watched))
            return after_alert(comparison, lead.alert)
    return after_search(comparison, pair.searched) if pair.searched else comparison


@routes.route("GET", "/api/alerts/{id}/comparison", "analyst")
async def compare_alert(ctx: Context, id: str) -> Comparison:
    """Second opinions on an alert's account and watched author."""
    return await _about_alert(ctx, (await ctx.app.reader.lead(id)).alert)


@routes.route("GET", "/comparison", "analyst")
async def _comparison_page(ctx: Context, pair: Annotated[ComparedPair, Query()]) -> Response:
    handles = await ctx.app.handles([pair.known, pair.questioned])
    return await page(ctx, "comparison.html", pair=pair, handles=handles, alert=None)


@routes.route("GET", "/parts/comparison", "analyst")
async def _comparison_part(ctx: Context, pair: Annotated[ComparedPair, Query()]) -> Response:
    a, b = [await _searched(ctx.app, typed) for typed in (pair.known, pair.questioned)]
    pair = pair.model_copy(update={"known": a, "questioned": b})
    try:
        return await _shown(ctx, await compare_accounts(ctx, pair), a, b)
    except _Incomparable as error:
        return await _shown(ctx, error.posts, a, b, str(error))


@routes.route("GET", "/alerts/{id}/comparison", "analyst")
async def _second_opinions_page(ctx: Context, id: str) -> Response:
    alert = (await ctx.app.reader.lead(id)).alert
    pair = ComparedPair.model_construct(known=alert.watched, questioned=alert.account)
    handles = await ctx.app.handles([alert.watched, alert.account])
    return await page(ctx, "comparison.html", pair=pair, handles=handles, alert=alert)


@routes.route("GET", "/parts/alerts/{id}/comparison", "analyst")
async def _second_opinions_part(ctx: Context, id: str) -> Response:
    """If the pair cannot be compared, as for a copier, says why beside the alert's evidence."""
    alert = (await ctx.app.reader.lead(id)).alert
    try:
        comparison = await _about_alert(ctx, alert)
    except (_Incomparable, NotFound) as error:
        return await _shown(ctx, alert, alert.watched, alert.account, str(error))
    return await _shown(ctx, comparison, alert.watched, alert.account)


async def _shown(
    ctx: RequestContext, why: Explanation, known: str, questioned: str, problem: str = ""
) -> Response:
    values: dict[str, object] = {}
    if isinstance(why, Comparison):
        opinions = tuple(replace(one, method=METHOD_WORDS[one.method]) for one in why.opinions)
        missing = {METHOD_WORDS[method]: cause for method, cause in why.missing.items()}
        values["opinions"] = opinions_section(replace(why, opinions=opinions, missing=missing))
        values["weight"] = [*weight_of(why, "give N above")]
    quoted = {known, questioned, *(quote.account for quote in why.watched_posts)}
    values |= {"a": known, "b": questioned, "handles": await held_handles(ctx.app, quoted)}
    return await page(ctx, "_comparison.html", why=why, problem=problem, **values)


async def _about_alert(ctx: RequestContext, alert: Alert) -> Comparison:
    app = ctx.app
    await ctx.record(ctx.action("compare", alert.account, alert.watched, alert=alert.id))
    if not (known := await _posts(app, alert.watched)):
        raise NotFound(f"The service no longer holds posts by {alert.watched}.")
    posts = {post.id: post for post in map(_unquoted, alert.posts)}
    posts |= {post.id: post for post in await _posts(app, alert.account)}
    return after_alert(await _compared(app, known, list(posts.values())), alert)


async def _resolved(app: AppContext, typed: str) -> tuple[str, str]:
    """The watched author or account, and a sentence if it was never seen."""
    if typed in app.ledger.entries:
        return typed, ""
    found, unseen = await find_account(app, typed)
    if found.is_erased:  # and the audit log must not learn the name again
        raise NotFound(f"The service holds no posts by {typed}.")
    author = match_author(app.ledger, typed)
    is_exact = found.is_seen and found.account == typed
    return (author.account, "") if author.is_held and not is_exact else (found.account, unseen)


async def _searched(app: AppContext, typed: str) -> str:
    """Also takes a name as the search for accounts does, since the page shows whom it found."""
    name, unseen = await _resolved(app, typed)
    called = (await app.backend.ask(PartitionQuery(like=typed))).accounts if unseen else set()
    return called.pop() if len(called) == 1 else name


async def _posts(app: AppContext, name: str) -> Sequence[Post]:
    ledger = app.ledger
    if ledger.is_erased(name):
        return ()
    if name in ledger.entries:
        return ledger.posts_of(name)
    sample = ledger.samples.get(name)
    kept = (await app.backend.ask(PartitionQuery(posts_of=name))).posts
    return kept or (sample.posts if sample else ())


def _unquoted(quote: Quote) -> Post:
    return Post(quote.id, quote.account, quote.time.timestamp() if quote.time else 0, quote.text)


async def _compared(
    app: AppContext, known: Sequence[Post], questioned: Sequence[Post]
) -> Comparison:
    work = _ONE_AT_A_TIME.submit(_compare, known, questioned, app.ledger.corpus())
    try:
        return await asyncio.wrap_future(work)
    except UserError as error:
        posts = Explanation(watched_posts=_latest(known), posts=_latest(questioned))
        raise _Incomparable(str(error), posts) from error


def _latest(posts: Sequence[Post]) -> tuple[Quote, ...]:
    return tuple(Quote(p.id, p.account, when(p.time), p.text, p.url) for p in posts[-_SHOWN:])


def _compare(known: Sequence[Post], questioned: Sequence[Post], corpus: Corpus) -> Comparison:
    from samehand.models.comparing.comparison import compare  # slow, so off the event loop

    # A verdict may have made the account one of the author's, and it must not vouch for itself.
    accounts = {post.account for post in questioned}
    others = [post for post in known if post.account not in accounts]
    return compare(others or known, questioned, {**corpus.cohort, **corpus.background})
