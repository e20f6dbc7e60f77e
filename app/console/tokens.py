"""Named tokens, and the sign-in links and browser sessions that stand for them.

Only hashes are stored. A secret is 256 random bits, so a fast hash is enough.
"""

import hashlib
import secrets
import time
from datetime import UTC, datetime
from typing import Literal

from samehand.console.errors import NotFound
from samehand.console.responses import Role, Token
from samehand.models.schema.alerts import when
from samehand.streams.sqlite import Schema, Tables, transaction

Use = Literal["token", "link", "session"]
LIFETIMES: dict[Use, int] = {"link": 3600, "session": 12 * 3600}

_TABLES = """
CREATE TABLE tokens (name TEXT PRIMARY KEY COLLATE NOCASE, role TEXT, created REAL, signed_in REAL);
CREATE TABLE secrets (
    hash BLOB PRIMARY KEY,
    use TEXT,
    name TEXT REFERENCES tokens ON DELETE CASCADE,
    expires REAL
)
"""
SCHEMA = Schema([_TABLES], if_lost="every token must then be made again", siblings=["local.json"])


class Tokens(Tables):
    """Issues, checks and revokes tokens, links and sessions."""

    @transaction
    def create(self, name: str, role: Role) -> str:
        """Make a token, replacing any of the same name, and return its secret."""
        self.sql.execute("DELETE FROM tokens WHERE name = ?", (name,))
        self.sql.execute("INSERT INTO tokens VALUES (?, ?, ?, NULL)", (name, role, time.time()))
        return self._issue("token", name)

    @transaction
    def revoke(self, name: str) -> None:
        """Delete a token, with its links and sessions."""
        self.sql.execute("DELETE FROM tokens WHERE name = ?", (self._named(name).name,))

    @transaction
    def all(self) -> list[Token]:
        """Return every token, by name."""
        return [_token(*row) for row in self.sql.execute("SELECT * FROM tokens ORDER BY name")]

    @transaction
    def named(self, name: str) -> Token:
        """Return the token with this name, or raise `NotFound`."""
        return self._named(name)

    @transaction
    def holder(self, use: Use, secret: str) -> Token | None:
        """Return the token that a secret stands for, if it is valid for this use."""
        return self._holder(use, secret)

    @transaction
    def link(self, name: str) -> str:
        """Return a new code for a sign-in link."""
        return self._issue("link", self._named(name).name)

    @transaction
    def sign_in(self, secret: str) -> tuple[Token, str] | None:
        """Trade a token, or a link's code, which is then used up, for a session."""
        token = self._holder("token", secret) or self._holder("link", secret)
        if token is None or not token.may("viewer"):
            return None
        now = time.time()
        self._drop("link", secret)
        self.sql.execute("DELETE FROM secrets WHERE expires < ?", (now,))
        self.sql.execute("UPDATE tokens SET signed_in = ? WHERE name = ?", (now, token.name))
        return token, self._issue("session", token.name)

    @transaction
    def sign_out(self, session: str) -> None:
        """End a session."""
        self._drop("session", session)

    def _issue(self, use: Use, name: str) -> str:
        secret = f"samehand_{secrets.token_urlsafe(32)}"
        expires = time.time() + LIFETIMES[use] if use in LIFETIMES else None
        self.sql.execute(
            "INSERT INTO secrets VALUES (?, ?, ?, ?)", (_hash(secret), use, name, expires)
        )
        return secret

    def _drop(self, use: Use, secret: str) -> None:
        self.sql.execute("DELETE FROM secrets WHERE hash = ? AND use = ?", (_hash(secret), use))

    def _holder(self, use: Use, secret: str) -> Token | None:
        name = self.db.value(
            "SELECT name FROM secrets WHERE hash = ? AND use = ?"
            " AND (expires > ? OR expires IS NULL)",
            *(_hash(secret), use, time.time()),
        )
        return self._named(name) if name else None

    def _named(self, name: str) -> Token:
        if row := self.sql.execute("SELECT * FROM tokens WHERE name = ?", (name,)).fetchone():
            return _token(*row)
        raise NotFound(f"There is no token called {name}.")


def _hash(secret: str) -> bytes:
    return hashlib.sha256(secret.strip().encode()).digest()


def _token(name: str, role: Role, created: float, signed_in: float | None) -> Token:
    return Token(name, role, datetime.fromtimestamp(created, UTC), when(signed_in or 0))
