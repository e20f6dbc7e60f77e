"""Tokens, and signing a browser in and out."""

from fastapi import Request, Response

from samehand.console.desk import Desk, Visit
from samehand.console.errors import Conflict, NotSignedIn
from samehand.console.guard import cookie_name, desk_of
from samehand.console.inputs import Credentials, NewToken, TokenName
from samehand.console.local import LOCAL_TOKEN, Local, read_local, write_local
from samehand.console.routing import Routes, Visiting, json_response
from samehand.console.shapes import Issued, Link, Token
from samehand.console.tokens import LIFETIMES
from samehand.models.schema.audit import SERVICE

routes = Routes()


@routes.route("POST", "/api/session", None)
async def sign_in(request: Request, credentials: Credentials) -> Response:
    """Sets the cookie that pages use in place of a token."""
    desk = desk_of(request)
    signed_in = await desk.tokens.sign_in(credentials.secret)
    if signed_in is None:
        raise NotSignedIn("That token or link is wrong, used up or revoked.")
    token, session = signed_in
    visit = Visit(desk, token)
    await visit.record(visit.act("sign in"))
    response = json_response(token)
    is_https = request.headers.get("origin", desk.url).startswith("https:")
    response.set_cookie(
        cookie_name(desk), session, LIFETIMES["session"], httponly=True, secure=is_https
    )
    return response


@routes.route("GET", "/api/session", "viewer")
async def who_am_i(visit: Visiting) -> Token:
    return visit.token


@routes.route("DELETE", "/api/session", "viewer")
async def sign_out(visit: Visiting, request: Request) -> None:
    await visit.desk.tokens.sign_out(request.cookies.get(cookie_name(visit.desk), ""))


@routes.route("POST", "/api/session/link", "viewer")
async def make_link(visit: Visiting) -> Link:
    """A link that signs a browser in with the caller's own token."""
    return Link(await sign_in_link(visit.desk, visit.token.name))


@routes.route("GET", "/api/tokens", "analyst")
async def list_tokens(visit: Visiting) -> list[Token]:
    return await visit.desk.tokens.all()


@routes.route("POST", "/api/tokens", "operator")
async def create_token(visit: Visiting, new: NewToken) -> Issued:
    if new.name.lower() == SERVICE:
        raise Conflict(f"The audit log uses the name {SERVICE} for the service itself.")
    async with visit.desk.changing:
        await visit.desk.tokens.check_free(new.name)
        await visit.record(visit.act("create token", detail=f"{new.name}, {new.role}"))
        secret = await visit.desk.tokens.create(new.name, new.role)
    return Issued(new.name, new.role, secret, await sign_in_link(visit.desk, new.name))


@routes.route("DELETE", "/api/tokens/{name}", "operator")
async def revoke_token(visit: Visiting, name: TokenName) -> None:
    """Its browsers are signed out at once. That comes first, so that no outage can delay it."""
    await visit.desk.tokens.revoke(name)
    await admit_local_commands(visit.desk)
    await visit.record(visit.act("revoke token", detail=name))


async def admit_local_commands(desk: Desk) -> None:
    """Their token is made anew if revoked or lost, so the folder's owner is never locked out."""
    local = read_local(desk.settings.folder)
    if local and await desk.tokens.holder("token", local.token):
        secret = local.token
    else:
        secret = await desk.tokens.create(LOCAL_TOKEN, "operator")
    write_local(desk.settings.folder, Local(desk.local_url, secret))


async def sign_in_link(desk: Desk, name: str) -> str:
    """The code follows a #, so that it reaches no proxy's log and no link preview uses it up."""
    return f"{desk.url}/sign-in#{await desk.tokens.link(name)}"
