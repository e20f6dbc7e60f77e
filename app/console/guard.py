"""Decides who a request is from, before any of its body is read."""

import ipaddress
from urllib.parse import urlsplit

from fastapi import Request

from samehand.console.context import AppContext, RequestContext
from samehand.console.errors import Forbidden, NotSignedIn
from samehand.console.responses import Role

WEBHOOKS = "/api/webhooks/"


def app_of(request: Request) -> AppContext:
    """Return the context of the app that a request came to."""
    app: AppContext = request.app.state.app
    return app


def cookie_name(app: AppContext) -> str:
    """Name the session cookie by port, so that two consoles on one host keep theirs apart."""
    return f"samehand_session_{urlsplit(app.url).port or ''}"


async def authenticate(request: Request, role: Role | None) -> RequestContext | None:
    """Check the request's origin, token and role. With no role, it needs no token."""
    if role is None and request.url.path.startswith(WEBHOOKS):
        return None  # the route checks a signature, which no other site's page can make
    app = app_of(request)
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    is_bearer = scheme.lower() == "bearer"
    if not (is_bearer and role):
        _check_host(request, app)
        _check_site(request, app)
    if role is None:
        return None
    if is_bearer:
        token = await app.tokens.holder("token", secret)
    else:
        token = await app.tokens.holder("session", request.cookies.get(cookie_name(app), ""))
    if token is None:
        cause = "The token is wrong or was revoked" if is_bearer else "Sign in, or send a token"
        raise NotSignedIn(f"{cause}.")
    if not token.may(role):
        raise Forbidden(f"This needs the {role} role, and {token.name} has the {token.role} role.")
    return RequestContext(app, token)


def _check_host(request: Request, app: AppContext) -> None:
    """Refuses unknown host names, against DNS rebinding. An IP address cannot be rebound."""
    try:
        host = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
        if host not in ("localhost", app.settings.console.host, urlsplit(app.url).hostname):
            ipaddress.ip_address(host)
    except ValueError:
        raise Forbidden(
            "The console does not answer to this host name. Set console.url to its address."
        ) from None


def _check_site(request: Request, app: AppContext) -> None:
    """Refuses cross-site requests. SameSite cookies would let in another port or subdomain."""
    headers = request.headers
    if request.method in ("GET", "HEAD"):
        # Another site may link to a page, but must not start an export in someone's name.
        is_page = not request.url.path.startswith("/api/")
        is_link = is_page and headers.get("sec-fetch-dest") == "document"
        is_ours = is_link or headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    elif "origin" in headers:
        is_ours = headers["origin"] in (app.url, f"{request.url.scheme}://{headers['host']}")
    else:
        is_ours = cookie_name(app) not in request.cookies
    if not is_ours:
        raise Forbidden("The request came from another site.")
