"""The demo's posts: real chat from the Chit-Chat Challenge (BYU), under made-up account names."""

import random
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from pathlib import Path

import msgspec
from msgspec.structs import replace

from samehand.models.errors import UserError
from samehand.models.records import Post
from samehand.models.schema.alerts import when

WATCHED = 25
_HISTORY_POSTS = 200
_LEAST_HISTORY = 150
_BACKGROUND = 150
_BACKGROUND_POSTS = 40
_FEED_POSTS = 40
_LEAST_POSTS = 20
_DAY = 86_400


@dataclass(frozen=True)
class DemoFeed:
    """The demo's inputs, and who really wrote each account."""

    history: list[Post]
    watchlist: list[str]
    feed: list[Post]
    truth: dict[str, str | None]  # each account in the feed: its watched author, or None

    def write(self, folder: Path) -> None:
        """Write the three files that `scan` takes."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "history.jsonl").write_bytes(b"".join(map(as_line, self.history)))
        (folder / "feed.jsonl").write_bytes(b"".join(map(as_line, self.feed)))
        (folder / "watchlist.txt").write_text("".join(f"{name}\n" for name in self.watchlist))


def as_line(post: Post) -> bytes:
    """Return a post as a line of samehand's own JSON format."""
    fields = {"id": post.id, "account": post.account, "time": when(post.time), "text": post.text}
    return msgspec.json.encode(fields | {"thread": post.thread}) + b"\n"


def build(seed: int) -> DemoFeed:
    """Draw watched authors, a background and a feed at random. No stranger is in the history."""
    rng = random.Random(seed)
    speakers = [posts for posts in _speakers() if len(posts) >= _LEAST_POSTS]
    rng.shuffle(speakers)
    history: list[Post] = []
    returning: list[tuple[str | None, list[Post]]] = []
    others = []
    for posts in speakers:
        before, after = _parted(posts)
        if len(returning) < WATCHED and len(before) >= _LEAST_HISTORY:
            name = f"watched-{len(returning) + 1:02}"
            history += _renamed(before[-_HISTORY_POSTS:], name)
            returning.append((name, after))
        else:
            others.append(posts)
    watchlist = [name for name, _ in returning if name]
    for number, posts in enumerate(others[:_BACKGROUND], 1):
        history += _renamed(posts[:_BACKGROUND_POSTS], f"background-{number:03}")
    returning += [(None, posts[:_FEED_POSTS]) for posts in others[_BACKGROUND:]]
    rng.shuffle(returning)
    opening = max(post.time for post in history) + _DAY
    feed, truth = [], {}
    for number, (author, posts) in enumerate(returning, 1):
        truth[name := f"account-{number:03}"] = author
        start = opening + rng.randrange(_DAY)
        feed += [
            replace(post, time=start + 90 * at) for at, post in enumerate(_renamed(posts, name))
        ]
    by_time = attrgetter("time")
    return DemoFeed(sorted(history, key=by_time), watchlist, sorted(feed, key=by_time), truth)


def _speakers() -> list[list[Post]]:
    try:
        import chitchat_dataset
    except ImportError as error:
        raise UserError(
            "The demo's posts are an optional extra: pip install chitchat-dataset"
        ) from error
    speakers = defaultdict(list)
    for thread, chat in enumerate(chitchat_dataset.Dataset().values()):
        messages = (message for turn in chat["messages"] for message in turn)
        for at, message in enumerate(messages):
            if message["text"].strip():
                time = datetime.fromisoformat(message["timestamp"]).timestamp()
                post = Post(f"{thread}-{at}", "", time, message["text"], f"chat-{thread}")
                speakers[message["sender"]].append(post)
    return [sorted(speakers[sender], key=attrgetter("time")) for sender in sorted(speakers)]


def _parted(posts: list[Post]) -> tuple[list[Post], list[Post]]:
    """Earlier posts and the last ones, with no conversation in common to give the speaker away."""
    after = posts[-_FEED_POSTS:]
    threads = {post.thread for post in after}
    return [post for post in posts[:-_FEED_POSTS] if post.thread not in threads], after


def _renamed(posts: list[Post], account: str) -> list[Post]:
    return [replace(post, account=account) for post in posts]
