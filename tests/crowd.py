"""Invented accounts with no watchlist: loners, and a crew of three that writes alike."""

from tests.invented import DAY, START, Writer

CREW = ("heron", "stoat", "vole")


def crowd(loners=80):
    accounts = {f"loner-{n}": Writer(100 + n).posts(f"loner-{n}", 20) for n in range(loners)}
    for at, name in enumerate(CREW):
        accounts[name] = Writer(7).posts(name, 20, START + at * 10 * DAY)
    return accounts
