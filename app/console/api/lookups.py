"""Who writes like this, which accounts are crews, and what one account has posted."""

from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import Query
from msgspec.structs import replace

from samehand.console.alert_reader import SHORTEST_ID
from samehand.console.api.watching import add_author
from samehand.console.context import MOST_AUDITED, AppContext, RequestContext
from samehand.console.errors import Conflict, NotFound, Unavailable
from samehand.console.inputs import (
    MAX_ACCOUNTS,
    Count,
    CrewSearch,
    Name,
    NewAuthor,
    Reason,
    SimilarSearch,
    WatchedCrew,
)
from samehand.console.names import Names
from samehand.console.responses import Outcome
from samehand.console.routing import Context, Routes
from samehand.display import counted
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Quote, when
from samehand.models.schema.likeness import Crew
from samehand.models.schema.lookups import CrewLead, CrewsAnswer, KeptPosts, SimilarAnswer
from samehand.streams import lookup

routes = Routes()

_MAX_PASTED_BYTES = 16 << 20
_SILENT = "The worker that has the answer is not running, or does not answer. Try again."


@routes.route("POST", "/api/similar", "analyst", max_body_size=_MAX_PASTED_BYTES)
async def find_similar(ctx: Context, search: SimilarSearch) -> SimilarAnswer:
    """Rank the held accounts by how much they write like others, or like some text."""
    texts = [text for text in search.texts if text]
    if not (search.to or texts):
        raise UserError("Say whose like to find: give `to`, or `texts` that are not empty.")
    if search.watched and search.since:
        raise UserError("`watched` uses all of an author's posts, so it takes no `since`.")
    to = await _held(ctx.app, search.to)
    if exempt := [name for name in to if name in ctx.app.ledger.exemptions]:
        raise Conflict(f"{exempt[0]} is exempt, so it is linked to no other account.")
    detail = counted(len(texts), "pasted post") if texts else ""
    await ctx.record(ctx.action("similar", *to, reason=search.reason, detail=detail))
    since = search.since.timestamp() if search.since else None
    question = lookup.FindSimilar(
        to=to, texts=texts, top=search.top, since=since, watched=search.watched
    )
    answer = await _coordinated(ctx.app, question)
    matches = (match.account for result in answer.results for match in result.matches)
    await _audit_shown(ctx, "similar", matches, search.reason)
    return answer


@routes.route("POST", "/api/crews/search", "analyst")
async def find_crews(ctx: Context, search: CrewSearch) -> CrewsAnswer:
    """Find the crews among the held accounts now. It may take minutes, and stores nothing."""
    detail = f"false links {search.false_links:g}{', with the ranking' * search.ranking}"
    await ctx.record(ctx.action("crews", reason=search.reason, detail=detail))
    answer = await _coordinated(ctx.app, lookup.FindCrews(search.false_links))
    members = (name for crew in answer.found.crews for name in crew.accounts)
    await _audit_shown(ctx, "crews", members, search.reason)
    ranked = answer.found.ranking if search.ranking else ()
    _check_shown(ctx.app, (link.account for link in ranked))
    return replace(answer, found=replace(answer.found, ranking=ranked))


@routes.route("GET", "/api/crews", "viewer")
async def list_crew_leads(ctx: Context) -> list[CrewLead]:
    """The crews that were found as the feed ran, newest first, without their posts."""
    return ctx.app.crews.leads()


@routes.route("GET", "/api/crews/{id}", "viewer")
async def get_crew_lead(
    ctx: Context, id: str, reason: Reason | None = None, link: Count | None = None
) -> CrewsAnswer:
    """A crew lead, with evidence from the posts that are now held. Six characters will do.

    `link` picks one of its links, counting from 0.
    """
    lead = find_crew_lead(ctx.app, id)
    if not (links := lead.links if link is None else lead.links[link : link + 1]):
        raise NotFound(f"That crew lead has {counted(len(lead.links), 'link')}.")
    members = lead.accounts[:MOST_AUDITED]
    await ctx.record_lookup(ctx.action("view", *members, reason=reason, detail=f"crew {lead.id}"))
    return await _coordinated(
        ctx.app, lookup.ExplainCrew(Crew(accounts=lead.accounts, links=links))
    )


@routes.route("POST", "/api/crews/{id}/watch", "operator")
async def watch_crew(ctx: Context, id: str, terms: WatchedCrew) -> Outcome:
    """Watch a crew lead's accounts as one author."""
    accounts = find_crew_lead(ctx.app, id).accounts
    if len(accounts) > MAX_ACCOUNTS:
        raise Conflict(f"It has {len(accounts):,} accounts: watch {MAX_ACCOUNTS} at most, by name.")
    # A crew that has grown since it was watched adds its new accounts to that author.
    name = terms.name or next(filter(None, map(ctx.app.ledger.author_of.get, accounts)), None)
    fields: dict[str, Any] = dict(terms) | {"accounts": [*accounts], "name": name}
    return await add_author(ctx, NewAuthor.model_construct(**fields))


@routes.route("GET", "/api/accounts/posts", "analyst")
async def get_kept_posts(
    ctx: Context, account: Annotated[Name, Query()], reason: Reason | None = None
) -> KeptPosts:
    """All the posts that the service keeps of one account."""
    (name,) = await _held(ctx.app, [account])
    await ctx.record(ctx.action("posts", name, reason=reason))
    answers = await ctx.app.backend.ask(lookup.Query(posts_of=name))
    sample = ctx.app.ledger.samples.get(name)  # which may outlive the posts in the state
    kept = answers.posts or (sample.posts if sample else ())
    if not (kept or answers.is_complete):
        raise Unavailable(_SILENT)
    posts = sorted(kept, key=lambda post: post.time)
    quotes = [Quote(p.id, name, when(p.time), p.text, p.url, p.cid) for p in posts]
    return KeptPosts(name, quotes, posts[-1].handle if posts else "")


async def _held(app: AppContext, typed: list[str]) -> list[str]:
    """The accounts with these names. An unknown one is refused, with the nearest that are held."""
    names = await Names.look_up(app, typed)
    found = [*map(names.resolve, typed)]
    if erased := [name for name, one in zip(typed, found, strict=True) if one.is_erased]:
        raise NotFound(f"The service holds no posts by {erased[0]}.")
    if unseen := await names.explain_unseen(found):
        raise (NotFound if names.is_complete else Unavailable)(" ".join(unseen))
    return [*dict.fromkeys(one.account for one in found)]


async def _coordinated(
    app: AppContext, question: lookup.Question[lookup.AnswerT]
) -> lookup.AnswerT:
    if not (answers := await app.backend.gather(question, [lookup.COORDINATOR])):
        raise Unavailable(_SILENT)
    return answers[lookup.COORDINATOR]


async def _audit_shown(
    ctx: RequestContext, action: str, accounts: Iterable[str], reason: str | None
) -> None:
    """Audits whom a lookup is about to show."""
    _check_shown(ctx.app, names := [*dict.fromkeys(accounts)])
    if names:
        detail = f"showed {counted(len(names), 'account')}"
        await ctx.record(ctx.action(action, *names[:MOST_AUDITED], reason=reason, detail=detail))


def _check_shown(app: AppContext, accounts: Iterable[str]) -> None:
    if any(name in app.ledger.exemptions or app.ledger.is_erased(name) for name in accounts):
        raise Conflict("An account in the answer was just erased or exempted. Ask again.")


def find_crew_lead(app: AppContext, id: str) -> CrewLead:
    """Returns the one lead whose id begins so, or raises `NotFound`."""
    found = [lead for lead in app.crews.leads() if lead.id.startswith(id)]
    if len(id) < SHORTEST_ID or len(found) != 1:
        raise NotFound("No one crew lead has that id: see `samehand crews --leads`.")
    return found[0]
