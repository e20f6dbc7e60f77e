"""Tokens, and signing a browser in and out."""

from fastapi import Request, Response

from samehand.console.context import AppContext, RequestContext
from samehand.console.errors import Conflict, NotSignedIn
from samehand.console.guard import app_of, cookie_name
from samehand.console.inputs import Credentials, NewToken, TokenName
from samehand.console.local import LOCAL_TOKEN, Local, read_local, write_local
from samehand.console.responses import Issued, SignInLink, Token
from samehand.console.routing import Context, Routes, json_response
from samehand.console.tokens import LIFETIMES
from samehand.models.schema.audit import SERVICE

routes = Routes()


@routes.route("POST", "/api/session", None)
async def sign_in(request: Request, credentials: Credentials) -> Response:
    """Trade a token or a link's code for the cookie that pages use."""
    app = app_of(request)
    signed_in = await app.tokens.sign_in(credentials.secret)
    if signed_in is None:
        raise NotSignedIn("That token or link is wrong, used up or revoked.")
    token, session = signed_in
    ctx = RequestContext(app, token)
    await ctx.record(ctx.action("sign in"))
    response = json_response(token)
    is_https = request.headers.get("origin", app.url).startswith("https:")
    response.set_cookie(
        cookie_name(app), session, LIFETIMES["session"], httponly=True, secure=is_https
    )
    return response


@routes.route("GET", "/api/session", "viewer")
async def who_am_i(ctx: Context) -> Token:
    """Say whose token this is."""
    return ctx.token


@routes.route("DELETE", "/api/session", "viewer")
async def sign_out(ctx: Context, request: Request) -> None:
    """End the browser's session."""
    await ctx.app.tokens.sign_out(request.cookies.get(cookie_name(ctx.app), ""))


@routes.route("POST", "/api/session/link", "viewer")
async def make_link(ctx: Context) -> SignInLink:
    """Make a link that signs a browser in with the caller's own token."""
    return SignInLink(await sign_in_link(ctx.app, ctx.token.name))


@routes.route("GET", "/api/tokens", "analyst")
async def list_tokens(ctx: Context) -> list[Token]:
    """List the tokens, without their secrets. An analyst gets only who can be assigned an alert."""
    tokens = await ctx.app.tokens.all()
    if ctx.token.may("operator"):
        return tokens
    return [Token(token.name, token.role) for token in tokens if token.may("analyst")]


@routes.route("POST", "/api/tokens", "operator")
async def create_token(ctx: Context, new: NewToken) -> Issued:
    """Make a token. Its secret is shown only in this answer."""
    if new.name.lower() == SERVICE:
        raise Conflict(f"The audit log uses the name {SERVICE} for the service itself.")
    async with ctx.app.ledger_lock:
        if new.name.lower() in [token.name.lower() for token in await ctx.app.tokens.all()]:
            raise Conflict(f"There is already a token called {new.name}. Revoke it first.")
        await ctx.record(ctx.action("create token", detail=f"{new.name}, {new.role}"))
        secret = await ctx.app.tokens.create(new.name, new.role)
    link = "" if new.role == "ingest" else await sign_in_link(ctx.app, new.name)
    return Issued(new.name, new.role, secret, link)


@routes.route("DELETE", "/api/tokens/{name}", "operator")
async def revoke_token(ctx: Context, name: TokenName) -> None:
    """Revoke a token and sign its browsers out, even while the audit log cannot be written."""
    await ctx.app.tokens.revoke(name)
    await admit_local_commands(ctx.app)
    await ctx.record(ctx.action("revoke token", detail=name))


async def admit_local_commands(app: AppContext) -> None:
    """Write the admin token to the state folder, making it anew if it was revoked or lost."""
    local = read_local(app.settings.folder)
    if local and await app.tokens.holder("token", local.token):
        secret = local.token
    else:
        secret = await app.tokens.create(LOCAL_TOKEN, "operator")
    write_local(app.settings.folder, Local(app.local_url, secret))


async def sign_in_link(app: AppContext, name: str) -> str:
    """Make a link. Its code follows a #, which no proxy logs and no link preview sends."""
    return f"{app.url}/sign-in#{await app.tokens.link(name)}"
