"""The pages that draw crews, and show the evidence of their links."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from fastapi import Form, Query, Response

from samehand.console.api import lookups
from samehand.console.context import RequestContext
from samehand.console.errors import NotFound
from samehand.console.inputs import Count, CrewSearch, Reason
from samehand.console.names import held_handles
from samehand.console.pages import page
from samehand.console.routing import Context, Routes
from samehand.models.schema.alerts import Redaction
from samehand.models.schema.likeness import Crew
from samehand.models.schema.lookups import CrewLead, CrewsAnswer
from samehand.reports.graphs import Drawing, drawing
from samehand.streams.likeness.seeking import revised
from samehand.streams.lookup import MarkNamed

routes = Routes()

_ON_A_PAGE = 12


@routes.route("GET", "/crews", "viewer")
async def _crews_page(ctx: Context, offset: Annotated[Count, Query()] = 0) -> Response:
    return await page(ctx, "crews.html", offset=offset)


@routes.route("GET", "/parts/crews", "viewer")
async def _crews_part(ctx: Context, offset: Annotated[Count, Query()] = 0) -> Response:
    return await _listed(ctx, offset, None)


@routes.route("POST", "/parts/crews", "analyst")
async def _search_part(ctx: Context, reason: Annotated[Reason, Form()]) -> Response:
    """Seeks crews now. They become leads in this console's memory, so each has a page."""
    app = ctx.app
    answer = await lookups.find_crews(ctx, CrewSearch.model_construct(reason=reason))
    app.crews.apply(revised(answer.found.crews, app.crews.leads()))
    # From now on their deletions reach the leads, but one may have come during the search.
    names = {name for crew in answer.found.crews for name in crew.accounts}
    held = await app.backend.gather(MarkNamed(sorted(names)))
    if len(held) == app.backend.partitions:
        app.crews.apply(map(Redaction, names.difference(*held.values())))
    return await _listed(ctx, 0, answer)


@routes.route("GET", "/crews/{id}", "viewer")
async def _crew_page(ctx: Context, id: str, link: Annotated[Count, Query()] = 0) -> Response:
    return await page(ctx, "crew.html", crew=lookups.find_crew_lead(ctx.app, id), chosen=link)


@routes.route("GET", "/parts/crews/{id}", "viewer")
async def _crew_part(ctx: Context, id: str) -> Response:
    crew = lookups.find_crew_lead(ctx.app, id)
    (picture,) = await asyncio.to_thread(_drawn, [crew])
    handles = await held_handles(ctx.app, crew.accounts)
    return await page(ctx, "_crew.html", crew=crew, picture=picture, handles=handles)


@routes.route("GET", "/parts/crews/{id}/link", "viewer")
async def _link_part(ctx: Context, id: str, link: Annotated[Count, Query()] = 0) -> Response:
    answer = await lookups.get_crew_lead(ctx, id, link=link)
    if not (links := answer.found.crews[0].links):
        raise NotFound("The crew no longer has that link.")
    return await page(ctx, "_link.html", shown=links[0], answer=answer)


async def _listed(ctx: RequestContext, offset: int, search: CrewsAnswer | None) -> Response:
    leads = ctx.app.crews.leads()
    shown = leads[offset : offset + _ON_A_PAGE]
    pictures = await asyncio.to_thread(_drawn, shown)
    return await page(
        ctx,
        "_crews.html",
        search=search,
        crews=[*zip(shown, pictures, strict=True)],
        handles=await held_handles(ctx.app, [name for one in pictures for name in one.places]),
        paging=(offset, _ON_A_PAGE, len(leads)),
    )


def _drawn(leads: Sequence[CrewLead]) -> list[Drawing]:
    return [drawing(Crew(accounts=lead.accounts, links=lead.links)) for lead in leads]
