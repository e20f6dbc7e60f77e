"""An invented town forum whose posts read as sentences, for pictures of the console."""

import random
import re

from msgspec.structs import replace

from tests.invented import DAY, Writer, in_time_order

_THINGS = """
    the new bridge|the night bus|the market hall|your petition|the council's survey|that bike lane
    the library|the parking plan|this whole thread|the ferry timetable|the old cinema|the river path
    the school crossing|the recycling rota|your map|the station lift|the budget|the harbour wall
"""
_REMARKS = """
    was never going to open on time|is really not worth the money|looks better than the drawings
    will be closed again tomorrow|needs fixing before winter|has been a mess since spring
    is just an excuse to raise fees|works fine if you go early|was about the only thing I liked
    should have gone to a vote|got worse because nobody checked|is fine with me though
    cost twice what they said|makes no sense on weekends|deserves a second look
    keeps coming up and nothing changes|is the least of our problems|took three years to approve
"""
_ASIDES = """
    I said so before|you can look it up|nobody asked us|read the minutes|I walk past it every day
    my neighbour agrees with me|we were promised otherwise|ask anyone who lives here|just my view
    I wrote to them about it|you will see|correct me if I am wrong|same story as last year
"""
_RANT = """
    the mayor|your councillor|this lot|the town hall|our clerk|the planning office|that committee

    quietly|already|somehow|simply|again|gladly|once more

    sold off|fenced in|gave away|shut down|paved over|forgot about|signed away|dug up

    our allotments|the lido|mill meadow|the bandstand|the boat yard|pier road|the orchard

    last spring|on monday|overnight|in secret|for pennies|without asking|at our cost
"""
_NAMES = """
    amber brisk copper dusty early foggy granite hollow inland jolly keen lunar mossy north
    heron otter lantern kettle rook willow ferry badger thistle plover anvil marten pike wren
""".split()  # noqa: SIM905


def _phrases(text):
    return re.split(r"\s*[|\n]\s*", text.strip())


class Neighbour(Writer):
    """Has a `Writer`'s habits, and the town's subjects."""

    def text(self, rng):
        things, remarks, asides = map(_phrases, (_THINGS, _REMARKS, _ASIDES))
        clauses = [f"{rng.choice(things)} {rng.choice(remarks)}"]
        clauses += rng.sample(asides, rng.randint(0, 2))
        words = self._join.join(clauses).split(" ")
        text = " ".join(self._spellings.get(word, word) for word in words)
        opener = f"{rng.choice(self._openers)} " if rng.random() < 0.6 else ""
        text = opener + text + rng.choice(self._endings)
        return text[0].upper() + text[1:] if self._capitals else text


def rants(account, count, start):
    """Posts by the one campaigner behind a ring of accounts."""

    def text(rng):
        who, *deed, how = (rng.choice(_phrases(part)) for part in _RANT.strip().split("\n\n"))
        opener, ending = rng.choice(("FACT: ", "so,, ", "")), rng.choice(("?!", " . .", "!!1"))
        return f"{opener}{who} {' '.join(deed)},, {how}{ending}"

    rng = random.Random(account)
    return [replace(post, text=text(rng)) for post in Writer(0).posts(account, count, start)]


def town(now, crews=(3, 2, 1, 1), background=120):
    """The watchlist, a history, and a feed in which each author returns with a crew of accounts."""
    names = [f"{first}_{second}" for first in _NAMES[:14] for second in _NAMES[14:]]
    random.Random(0).shuffle(names)
    watched = [names.pop() for _ in crews]
    then, lately = now - 40 * DAY, now - DAY / 6
    history = [Neighbour(10 + n).posts(name, 60, then, True) for n, name in enumerate(watched)]
    history += [Neighbour(1000 + n).posts(names.pop(), 20, then, True) for n in range(background)]
    feed = [
        Neighbour(10 + n).posts(names.pop(), 20 - 4 * member, lately)
        for n, size in enumerate(crews)
        for member in range(size)
    ]
    linked = [replace(p, url=f"https://forum.example/{p.id}") for p in in_time_order(feed)]
    return watched, in_time_order(history), linked
