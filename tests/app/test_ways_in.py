"""The same posts give the same alerts, whichever way they come in."""

import json

import pytest
from msgspec.structs import replace

import samehand
from samehand.streams.lookup import Query
from tests import invented
from tests.console import running
from tests.servers import webhooks
from tests.servers.service import as_history, until


def named(posts):
    """With the names that Mastodon gives, which any other way in can spell too."""
    return [replace(post, account=f"{post.account}@social.invalid") for post in posts]


HISTORY, FEED = named(invented.history()), named(invented.feed(strangers=7))
WATCHED = [f"{name}@social.invalid" for name in invented.watchlist()]
WAYS = {
    "http": lambda post: {"url": "/api/posts", "content": invented.as_line(post)},
    "discourse": lambda post: webhooks.discourse("post_created", webhooks.forum_post(post)),
    "mastodon": lambda post: webhooks.mastodon("status.created", webhooks.status(post)),
}


@pytest.fixture(scope="module")
def by_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "watchlist").write_text("\n".join(WATCHED))
    feed, history = (invented.write_posts(folder / f"{len(p)}.jsonl", p) for p in (FEED, HISTORY))
    scan = running.samehand("scan", feed, "--history", history, "--watchlist", folder / "watchlist")
    alerts = {(one["account"], one["watched"]) for one in map(json.loads, scan.stdout.splitlines())}
    assert alerts >= {(name.replace("watched", "alias"), name) for name in WATCHED}
    return alerts


def test_the_library_alerts_as_a_file_does(by_file):
    feed, history = ([json.loads(invented.as_line(one)) for one in p] for p in (FEED, HISTORY))
    found = samehand.scan(feed, history=history, watchlist=WATCHED)
    assert {(one.account, one.watched) for one in found.alerts} == by_file


@pytest.mark.parametrize("way", WAYS)
def test_what_is_sent_alerts_as_a_file_does(by_file, way, tmp_path):
    with running.running(tmp_path, sources=[webhooks.FORUM, webhooks.SOCIAL]) as console:
        service = console.service
        service.watch(*WATCHED)
        service.submit(as_history(HISTORY))
        console.http.headers["Authorization"] = f"Bearer {console.token('site', 'ingest')}"
        for post in FEED:
            assert console.http.post(**WAYS[way](post)).json()["accepted"] == 1
        service.settle(len(HISTORY) + len(FEED))
        until(lambda: service.pairs() >= by_file, "the alerts")
        assert service.pairs() == by_file
        for account in {post.account for post in FEED}:
            kept = service.call(service.backend.ask, Query(posts_of=account)).posts
            sent = [post for post in FEED if post.account == account]
            assert [(one.time, one.text) for one in kept] == [(one.time, one.text) for one in sent]
