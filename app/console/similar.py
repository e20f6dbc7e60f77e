"""The pages that show who writes like an account, or like pasted text."""

from typing import Annotated

from fastapi import Form, Query, Response

from samehand.console.api.lookups import find_similar
from samehand.console.inputs import Name, Reason, SimilarSearch
from samehand.console.pages import page
from samehand.console.routing import Context, Routes
from samehand.models.errors import UserError
from samehand.models.records import MAX_TEXT_CHARS

routes = Routes()

_MAX_PASTED_BYTES = 1 << 20  # Starlette's limit for one field of a form


@routes.route("GET", "/similar", "analyst")
async def _pasting_page(ctx: Context) -> Response:
    return await page(ctx, "similar.html")


@routes.route("POST", "/parts/similar", "analyst", max_body_size=_MAX_PASTED_BYTES)
async def _like_text_part(
    ctx: Context,
    text: Annotated[str, Form()],
    reason: Annotated[Reason, Form()],
    watched: Annotated[bool, Form()] = False,
) -> Response:
    if not text.strip():
        raise UserError("Paste some posts, one a line.")
    texts = [line.strip()[:MAX_TEXT_CHARS] for line in text.split("\n")]
    search = SimilarSearch.model_construct(texts=texts, watched=watched, reason=reason)
    answer = await find_similar(ctx, search)
    return await page(ctx, "_matches.html", answer=answer, is_account=False)


@routes.route("GET", "/parts/similar", "analyst")
async def _like_account_part(
    ctx: Context, to: Annotated[Name, Query()], reason: Annotated[Reason, Query()]
) -> Response:
    answer = await find_similar(ctx, SimilarSearch.model_construct(to=[to], reason=reason))
    return await page(ctx, "_matches.html", answer=answer, is_account=True)
