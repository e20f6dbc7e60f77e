import pytest
from msgspec.structs import replace

from samehand.connectors.files import LineDecoder, ReadOptions
from samehand.connectors.formats.common import gather
from samehand.connectors.formats.mastodon import Server
from samehand.connectors.formats.webhooks import from_discourse, from_mastodon
from samehand.models.records import Ban, Delete, Edit, Erase, Post
from tests.servers import webhooks
from tests.servers.webhooks import admin_account, forum_post, status

POST = Post("31", "wren", 1.6e9, "salt & <pepper>")
WREN = "wren@social.invalid"
QUOTING = '<aside class="quote"><blockquote>theirs</blockquote></aside>\n<p>mine &amp; more</p>'


def discourse(event, subject):
    sent = webhooks.discourse(event, subject)
    site = "https://forum.invalid"
    return _outcomes(sent, lambda body: from_discourse(body, sent["headers"], site))


def mastodon(event, subject, domain=""):
    server = Server("social.invalid", domain)
    return _outcomes(
        webhooks.mastodon(event, subject), lambda body: from_mastodon(body, server, 2e9)
    )


def _outcomes(sent, convert):
    chunk = gather([sent["content"]], convert, lambda _: "")
    return [*(one if isinstance(one, Ban) else one.reason for one in chunk.skipped), *chunk.records]


def in_a_file(record):
    return LineDecoder(ReadOptions()).decode_objects([record]).records[0]


def test_a_forums_post_reads_as_in_its_files():
    sent = forum_post(POST, id=31, cooked=QUOTING)
    post = replace(in_a_file(sent), url="https://forum.invalid/p/31")
    assert (post.id, post.account, post.text) == ("31", "wren", "mine & more")
    assert discourse("post_created", sent) == [post]
    assert discourse("post_edited", sent) == [Edit(post)]


@pytest.mark.parametrize(
    ("event", "changes", "expected"),
    [
        ("post_created", {"topic_archetype": "private_message"}, "private message"),
        ("post_created", {"post_type": 4}, "not a post"),
        ("post_created", {"username": "system", "user_id": -1}, "not a post"),
        ("post_created", {"topic_archetype": ""}, Delete("31", "wren")),
        ("post_edited", {"topic_archetype": "private_message"}, Delete("31", "wren")),
        ("post_edited", {"post_type": 4}, Delete("31", "wren")),
        ("post_edited", {"user_deleted": True}, Delete("31", "wren")),
        ("post_edited", {"deleted_at": "2024-03-01T00:00:00.000Z"}, Delete("31", "wren")),
        ("post_destroyed", {}, Delete("31", "wren")),
        ("post_destroyed", {"username": None}, "deleted account"),
        ("topic_created", {}, "not a post"),
    ],
)
def test_what_a_forum_does_not_show_is_not_kept(event, changes, expected):
    assert discourse(event, forum_post(POST, **changes)) == [expected]


def test_a_forums_post_that_may_be_private_is_not_kept():
    sent = forum_post(POST)
    del sent["topic_archetype"]  # as in old versions
    assert discourse("post_created", sent) == ["missing field"]


def test_a_forums_suspensions_and_deleted_users():
    user = {"username": "wren", "suspend_reason": "spam", "suspended_till": webhooks.iso(3e9)}
    assert discourse("user_suspended", user) == [Ban(account="wren", grounds="spam", until=3e9)]
    assert discourse("user_unsuspended", user) == [Ban(account="wren", lifted=True)]
    assert discourse("user_logged_in", user) == ["not a post"]
    lifted, erased = discourse("user_destroyed", user)
    assert (lifted.lifted, erased) == (True, Erase("wren"))


def test_a_reply_reads_as_in_files_and_has_the_live_sources_id():
    sent = status(POST)
    (post,) = mastodon("status.created", sent)
    assert (post.account, post.text) == (WREN, POST.text) == (WREN, in_a_file(sent).text)
    assert in_a_file(sent).account == WREN
    assert (post.id, post.thread) == ("social.invalid/31", "social.invalid/5")
    assert mastodon("status.updated", sent) == [Edit(post)]
    assert mastodon("status.created", sent, "other.invalid")[0].account == "wren@other.invalid"


@pytest.mark.parametrize("event", ["status.created", "status.updated"])
def test_only_a_status_known_to_be_public_is_kept(event):
    hidden = [status(POST, visibility=one) for one in ("private", "direct", "limited")]
    hidden.append({key: value for key, value in status(POST).items() if key != "visibility"})
    assert [mastodon(event, one) for one in hidden] == [["not public"]] * 4
    assert mastodon(event, status(POST, reblog=status(POST))) == ["repost"]


def test_mastodons_suspension_is_told_from_deleting_ones_own_account():
    ban = Ban(account=WREN, time=1.7e9, restated=True)
    assert mastodon("account.updated", admin_account(WREN, True)) == [ban]
    assert mastodon("account.updated", admin_account(WREN, False)) == [replace(ban, lifted=True)]
    deleted = admin_account(WREN, True, email=None, confirmed=None)
    assert mastodon("account.updated", deleted) == [replace(ban, lifted=True), Erase(WREN)]
    assert mastodon("account.updated", {"id": "7"}) == ["malformed record"]
