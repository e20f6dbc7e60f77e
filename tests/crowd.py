"""Invented accounts with no watchlist: loners, and a crew of three that writes alike."""

from msgspec.structs import replace

from tests.invented import DAY, START, Writer

CREW = ("heron", "stoat", "vole")


def crowd(loners=80):
    accounts = {f"loner-{n}": Writer(100 + n).posts(f"loner-{n}", 20) for n in range(loners)}
    for at, name in enumerate(CREW):
        accounts[name] = Writer(7).posts(name, 20, START + at * 10 * DAY)
    return accounts


def ring(size, writers=1):
    """Accounts by one writer, or by several who share a jargon that nobody else has."""
    accounts = {}
    for n in range(size):
        posts = Writer(9 + n % writers).posts(f"ring-{n}", 24, START + n * DAY)
        shouted = [replace(post, text=post.text.upper().replace("E", "3")) for post in posts]
        accounts[f"ring-{n}"] = shouted if writers > 1 else posts
    return accounts
