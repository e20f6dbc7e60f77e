"""The user errors that have an HTTP status of their own. Any other is a 400."""

from samehand.models.errors import UserError


class NotSignedIn(UserError):
    """The request has no valid token or session."""


class Forbidden(UserError):
    """The token's role is too weak, or the request came from another site."""


class NotFound(UserError):
    """There is no such alert, author, account or token."""


class Conflict(UserError):
    """The change does not fit the watchlist or the tokens as they are."""


class Unconfirmed(UserError):
    """The change would override someone's work, or looks like a mistake. `force` makes it."""


class Unavailable(UserError):
    """The service, its broker or its workers cannot be reached."""


STATUSES = {
    NotSignedIn: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    Unconfirmed: 409,
    Unavailable: 503,
}
