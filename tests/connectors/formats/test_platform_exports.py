import pytest

from samehand.models.errors import UserError
from samehand.models.records import Delete, Edit, Erase
from tests import exports
from tests.exports import indented, lines
from tests.reading import POST, read, reasons, texts
from tests.streams.partition import Partition

TWEET = exports.tweet_v1(POST)
CUT = {"id_str": "1", "user": TWEET["user"], "text": "a long… https://t.co/x", "truncated": True}


def test_a_tweets_whole_text_is_used():
    page = exports.tweet_v2(POST)
    page["data"]["note_tweet"] = {"text": "a long note"}
    chunk = read(lines([{**CUT, "extended_tweet": {"full_text": "a long one"}}, page, CUT]))
    assert texts(chunk) == ["a long one", "a long note", "a long"]
    assert chunk.records[1].url == "https://x.com/heron9/status/1001"


def test_retweets_and_notices_are_no_fault_and_quoted_tweets_are_left_out():
    retweet = {
        "id": "2",
        "author_id": "7",
        "text": "x",
        "referenced_tweets": [{"type": "retweeted"}],
    }
    quoting = {**TWEET, "quoted_status": CUT}
    chunk = read(
        lines([{**TWEET, "retweeted_status": CUT}, retweet, {"limit": {"track": 3}}, quoting])
    )
    assert texts(chunk) == [POST.text]
    assert reasons(chunk) == ["repost", "repost", "not a post"]
    assert not any(skipped.faulty for skipped in chunk.skipped)


def test_an_edited_tweet_replaces_its_first_version():
    page = exports.tweet_v2(POST)
    page["data"]["edit_history_tweet_ids"] = ["999", "1000", "1001"]
    (edit,) = read(lines([page])).records
    assert isinstance(edit, Edit)
    assert (edit.post.id, edit.account, edit.post.indexed) == ("999", "heron9", True)
    assert edit.aliases == ("1000", "1001")


@pytest.mark.parametrize("held", ["1000", "1001", "1002"])
@pytest.mark.parametrize("deleted", ["1000", "1001", "1002"])
def test_a_delete_in_another_file_may_name_any_version_of_an_edited_tweet(held, deleted):
    page, partition = exports.tweet_v2(POST), Partition()
    page["data"] |= {"id": held, "edit_history_tweet_ids": ["1000", "1001", "1002"]}
    partition.observe(read(lines([page])).records)
    assert len(partition.kept("heron9")) == 1
    event = {"id": deleted, "action": "delete", "reason": "deleted"}
    partition.observe(read(lines([event])).records)
    assert partition.kept("heron9") == []


def test_twitter_deletes_are_honoured_but_a_suspension_is_not_one():
    events = [
        {"delete": {"status": {"id": 1, "id_str": "1", "user_id": 7}}},
        {"data": {"delete": {"tweet": {"id": "2", "author_id": "7"}}}},
        {"id": "3", "action": "delete", "reason": "deleted"},
        {"id": "4", "action": "delete", "reason": "suspended"},
        {"data": {"user_suspend": {"user": {"id": "7"}}}},
        {"data": {"user_delete": {"user": {"id": "8"}}}},
    ]
    assert read(lines(events)).records == [Delete("1"), Delete("2"), Delete("3"), Erase("8")]


def test_the_twitter_archive_zipped_or_unpacked(tmp_path):
    tweets = [{**TWEET, "full_text": "@reed The start of a long… https://t.co/x"}]
    notes = [{"createdAt": exports.iso(POST), "core": {"text": "The start of a long story."}}]
    for name, content in exports.twitter_files("heron9", tweets, notes).items():
        (tmp_path / name).write_bytes(content)
    (post,) = read(tmp_path / "tweets.js").records
    assert (post.account, post.text) == ("heron9", "@reed The start of a long story.")
    assert read(exports.twitter_zip("heron9", tweets, notes)).records == [post]
    (tmp_path / "account.js").unlink()
    with pytest.raises(UserError, match=r"account\.js"):
        read(tmp_path / "tweets.js")


def test_reddit():
    comment = exports.reddit_comment(POST)
    story = {"id": "9", "author": "reed", "created_utc": "1709547300", "title": "A &amp; B"}
    things = [
        {**comment, "body": "&gt; theirs\r\nstill theirs\r\n\r\nmine &gt;!too!&lt;"},
        {**story, "selftext": "more"},
        {**story, "selftext": "[removed]"},
        {**comment, "body": "[deleted]"},
        {**comment, "author": "[deleted]"},
        {**story, "selftext": "", "crosspost_parent": "t3_1"},
    ]
    chunk = read(lines(things))
    *posts, delete = chunk.records
    assert [post.text for post in posts] == ["mine >!too!<", "A & B\n\nmore", "A & B"]
    assert [post.thread for post in posts] == ["t3_top", "t3_9", "t3_9"]
    assert delete == Delete(posts[0].id, "heron9")
    assert reasons(chunk) == ["deleted account", "repost"]


@pytest.mark.parametrize("write", [indented, lambda export: lines([export])])
@pytest.mark.parametrize("whole_account", [False, True])
def test_telegram(write, whole_account):
    message = exports.telegram_message(POST)
    spans = [{"type": "blockquote", "text": "theirs"}, "\nso ", {"type": "bold", "text": "mine"}]
    export = exports.telegram_chat(
        [
            {"id": 1, "type": "service", "actor": "Reed", "text": ""},
            {**message, "forwarded_from": None},
            {**message, "id": {"wrong": 1}},
            {**message, "text": spans, "from_id": 42},
        ]
    )
    if whole_account:
        export = {"about": "", "contacts": {"list": []}, "chats": {"about": "", "list": [export]}}
    chunk = read(write(export))
    (post,) = chunk.records
    assert (post.id, post.account, post.handle, post.text) == (
        "55/1001",
        "user42",
        "Heron9",
        "so mine",
    )
    assert reasons(chunk) == ["not a post", "repost", "malformed record"]


def test_an_export_whose_keys_were_reordered():
    export = exports.telegram_chat([exports.telegram_message(POST)])
    assert read(indented(dict(reversed(export.items())))) == read(indented(export))


def test_discord():
    message = exports.discord_message(POST)
    messages = [
        {**message, "content": "> theirs\nmine\n>>> theirs\ntoo", "type": "Reply"},
        {**message, "author": {"name": "reed", "discriminator": "0420"}},
        {**message, "type": "GuildMemberJoin"},
        {**message, "author": {"name": "helpful", "isBot": True}},
        {**message, "content": "", "forwardedMessage": {"content": "theirs"}},
    ]
    chunk = read(indented(exports.discord_channel(messages)))
    assert [(p.account, p.text) for p in chunk.records] == [
        ("heron9", "mine"),
        ("reed#0420", POST.text),
    ]
    assert chunk.records[0].url == "https://discord.com/channels/1/2/1001"
    assert reasons(chunk) == ["not a post", "not a post", "repost"]
