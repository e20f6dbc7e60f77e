import pytest

from samehand.connectors.files import read_feed
from samehand.models.errors import UserError
from samehand.models.records import Delete, Edit, Post
from tests import exports
from tests.exports import indented, lines, zipped
from tests.reading import POST, POSTS, WHEN, Trickle, faults, read, reasons, texts


def accounts(chunk):
    return [post.account for post in chunk.records]


def test_slacks_zip_gives_channels_and_leaves_direct_messages():
    text = "&gt; theirs\n<@U2> <#C1|reeds> <!here> <https://a.example?b&amp;c|map> &lt;3"
    day = indented([{**exports.slack_message(POST), "text": text}])
    folders = ("pond", "D0123456789", "mpdm-a--b-1")
    chunk = read(zipped({"users.json": b"[]"} | {f"{f}/2024-03-04.json": day for f in folders}))
    (post,) = chunk.records
    assert (post.text, post.thread) == ("@U2 #reeds @here https://a.example?b&c <3", "pond")
    assert reasons(chunk) == ["file of private messages"] * 2


def test_matrix_replies_edits_and_redactions():
    event = exports.matrix_event(POST)
    relation = {"rel_type": "m.replace", "event_id": "$1001"}
    edit = {"body": "* new", "m.new_content": {"body": "new"}, "m.relates_to": relation}
    events = [
        {**event, "type": "m.room.member", "content": {"membership": "join"}},
        {**event, "content": {"msgtype": "m.text", "body": "> <@a:b> theirs\n> too\n\nmine"}},
        {**event, "content": {"msgtype": "m.image", "body": "boat.png"}},
        {**event, "event_id": "$2", "content": edit},
        {**event, "type": "m.room.redaction", "redacts": "$1001", "content": {}},
    ]
    post, edited, deleted = read(indented({"chunk": events})).records
    assert (post.text, edited.post.id, edited.post.text) == ("mine", post.id, "new")
    assert deleted == Delete(post.id, "@heron9:pond.example")


def test_discourse_keeps_only_the_authors_words():
    cooked = (
        '<aside class="quote"><div class="title">reed:</div><blockquote>theirs</blockquote></aside>'
        '\n<p>so <a class="mention" href="/u/reed">@reed</a><br>\n<img class="emoji" alt=":fish:">'
        '</p>\n<aside class="onebox" data-onebox-src="https://a.example"><h3>Title</h3></aside>'
    )
    post = exports.discourse_post(POST)
    raw = {**post, "raw": '[quote="a"]\nx [quote]y[/quote] z\n[/quote]\n\nmine'}
    del raw["cooked"]
    chunk = read(lines([{"post": {**post, "cooked": cooked}}, raw, {**post, "user_deleted": True}]))
    first, second, deleted = chunk.records
    assert (first.text, second.text) == ("so @reed\n:fish:\n\nhttps://a.example", "mine")
    assert deleted == Delete("1001", "heron9")
    private = {"post_stream": {"posts": [post]}, "archetype": "private_message"}
    assert reasons(read(indented(private))) == ["private message"]


def test_mastodons_archive_names_a_post_as_its_api_does():
    activity = exports.outbox_activity(POST)
    activity["actor"] = "https://social.example/ap/users/7"
    activity["object"]["url"] = "https://social.example/@heron9/1001"
    archive = zipped({"outbox.json": indented({"orderedItems": [activity]}), "likes.json": b"{}"})
    status = {**exports.mastodon_status(POST), "url": activity["object"]["url"]}
    assert read(archive).records == read(lines([status])).records


def test_zeeschuimer():
    legacy = {"full_text": "cut…", "created_at": exports.tweet_v1(POST)["created_at"]}
    user = {"user_results": {"result": {"legacy": {"screen_name": "heron9", "name": "Sam"}}}}
    note = {"note_tweet_results": {"result": {"text": "whole"}}}
    items = [
        {"rest_id": "1", "core": user, "legacy": legacy, "note_tweet": note},
        {"rest_id": "2", "core": user, "legacy": {**legacy, "retweeted_status_result": {"a": 1}}},
        {"id": "3", "desc": "video", "createTime": WHEN, "author": {"uniqueId": "heron9"}},
        {"code": "4", "taken_at": WHEN, "user": {"username": "heron9"}, "caption": {"text": "pic"}},
    ]
    chunk = read(lines({"item_id": "1", "source_platform": "x", "data": item} for item in items))
    assert [(post.account, post.time) for post in chunk.records] == [("heron9", WHEN)] * 3
    assert (texts(chunk), reasons(chunk)) == (["whole", "video", "pic"], ["repost"])


def test_discords_csv():
    rows = [("heron9#0000", "> theirs\nmine"), ("a", "Pinned a message."), ("Deleted User", "hi")]
    content = "AuthorID,Author,Date,Content,Attachments,Reactions\n"
    content += "".join(f'7,{name},2024-03-04T10:15Z,"{text}",,\n' for name, text in rows)
    chunk = read(content.encode())
    assert (accounts(chunk), texts(chunk)) == (["heron9"], ["mine"])


def test_a_reddit_listing_gives_its_replies_too():
    def listing(post, replies):
        thing = {"kind": "t1", "data": {**exports.reddit_comment(post), "replies": replies}}
        return {"kind": "Listing", "data": {"children": [thing]}}

    assert texts(read(indented(listing(POST, listing(POSTS[1], ""))))) == texts(
        read(lines(map(exports.flat, POSTS[:2])))
    )


def test_a_chosen_field_leaves_the_platforms_rules_in_force():
    tweets = [exports.tweet_v1(POST), {**exports.tweet_v1(POST), "retweeted_status": {"id": 1}}]
    chunk = read(lines(tweets), fields={"account": "user.id"})
    assert (accounts(chunk), texts(chunk)) == (["7"], [POST.text])


def test_a_stated_platform_applies_to_a_bare_table():
    assert texts(read(b"user,text\na,&gt; theirs\na,b &amp; c\n", format="reddit")) == ["b & c"]


@pytest.mark.parametrize("step", [1, 1 << 20])
def test_telegrams_control_escapes_and_a_typed_one(step):
    message = {**exports.telegram_message(POST), "text": "a\x0cb \\x0C"}
    content = indented(exports.telegram_chat([message])).replace(b"\\f", b"\\x0C")
    assert texts(read(Trickle(content, step))) == [message["text"]]


def test_a_broken_last_message_leaves_the_next_chat_its_own():
    chats = [
        {**exports.telegram_chat([exports.telegram_message(post)]), "id": number}
        for number, post in enumerate(POSTS)
    ]
    chunk = read(indented({"chats": {"list": chats}}).replace(b'"Mosspike"', b"Mosspike"))
    assert [post.id for post in chunk.records] == ["0/1001", "2/1003"]
    assert len(faults(chunk)) == 1


@pytest.mark.parametrize(
    "log",
    [
        "[2024-03-04 10:15:00] *** Joins: reed\n[2024-03-04 10:15:00] <heron9> a, b\n",
        "2024-03-04T11:15:00+01:00 <@heron9> \x02a\x02, \x0304b\n",
        "2024-03-04 10:14:00\t-->\treed has joined\n2024-03-04 10:15:00\t+heron9\ta, b\n",
        "--- Log opened Sun Mar 03 23:00:00 2024\n23:01 -!- reed has quit\n"
        "--- Day changed Mon Mar 04 2024\n10:15 < heron9> a, b\n10:16  * reed waves\n",
        "**** BEGIN LOGGING AT Sun Mar  3 23:00:00 2024\n\nMar 04 10:15:00 <heron9>\ta, b\n",
        "Session Start: Mon Mar 04 10:00:00 2024\n[10:15] <heron9> a, b\n[10:16] <ChanServ> hi\n",
    ],
    ids=["stamped", "formatted", "WeeChat", "irssi", "HexChat", "mIRC"],
)
def test_irc_logs(log):
    assert [(p.account, p.time, p.text) for p in read(log.encode()).records] == [
        ("heron9", WHEN, "a, b")
    ]


@pytest.mark.parametrize("start", [b"", b"Saved for the mods\n"])
def test_an_irc_log_with_no_times(start):
    assert accounts(read(start + b"<heron9> a, b\n<reed> c\n")) == ["heron9", "reed"]


def test_an_irc_log_may_have_its_day_in_its_name_and_a_line_twice(tmp_path):
    (tmp_path / "2024-03-04.log").write_text("[10:15] <heron9> ok\n" * 2)
    with read_feed(tmp_path / "2024-03-04.log") as feed:
        first, second = (post for chunk in feed for post in chunk.records)
    assert (first.time, second.time) == (WHEN, WHEN)
    assert first.id != second.id


@pytest.mark.parametrize(
    "record",
    [
        {"name": "Sam", "user_id": 7},
        {"author_name": "Sam", "author_id": 7},
        {"user.name": "Sam", "user.id": 7},
        {"user_name": "Sam", "user_handle": "7"},
        {"author": {"name": "Sam", "id": 7}},
    ],
)
def test_a_display_name_is_not_the_account(record):
    assert accounts(read(lines([{**record, "text": "hi"}]))) == ["7"]


def test_a_display_name_is_shown_only_for_an_id():
    records = [{"name": "Sam", key: "7", "text": "hi"} for key in ("user_id", "username")]
    assert [post.handle for post in read(lines(records)).records] == ["Sam", ""]


def test_two_people_with_one_name_are_never_merged():
    content = b"author,author_id,text\nSam,1,a\nSam,2,b\n"
    with pytest.raises(UserError, match=r"two accounts have the name 'Sam'.*account=author_id"):
        read(content)
    assert accounts(read(content, fields={"account": "author_id"})) == ["1", "2"]


@pytest.mark.parametrize(
    ("column", "own", "repost"),
    [
        ("Is Reblog", "no", "yes"),
        ("reblog_of_id", "", "5"),
        ("forwarded_from", "", "Reed"),
        ("retweet_tweetid", "NA", "5"),
        ("retweeted_user", "", "reed"),
        ("post_type", "reply", "RETWEET"),
    ],
)
def test_any_column_that_marks_reposts(column, own, repost):
    assert texts(read(f"user,text,{column}\na,mine,{own}\na,theirs,{repost}\n".encode())) == [
        "mine"
    ]


@pytest.mark.parametrize("column", ["retweet_count", "retweets", "forwards", "shares", "reblogs"])
def test_a_count_of_reposts_marks_none(column):
    assert texts(read(f"user,text,{column}\na,mine,1\n".encode())) == ["mine"]


@pytest.mark.parametrize(
    ("saved", "typed"),
    [
        ("it&#39;s cold<br />b &amp; c", "it's cold\nb & c"),
        ("<p>one</p><blockquote>theirs</blockquote><p>two</p>", "one\n\ntwo"),
        ("b &amp; c &lt;3", "b & c <3"),
        ("write &amp; for &", "write &amp; for &"),
        ("use <br> or <b>", "use <br> or <b>"),
        ("?a=1&copy=2", "?a=1&copy=2"),
    ],
)
def test_html_from_an_unknown_site(saved, typed):
    content = lines([{"author": "a", "text": saved}])
    assert texts(read(content)) == [typed]
    assert texts(read(content, format="plain")) == [saved]
    assert read(lines([exports.flat(Post("1", "a", WHEN, saved))])).records[0].text == saved


@pytest.mark.parametrize(
    ("content", "said", "unsaid"),
    [
        (b"heron9,2024-03-04,hi\n", "no header", "--field"),
        (b"who,words\n", "--field account=", "header"),
        (b"[04/03/2024, 10:15:00] Heron: hi\n", "WhatsApp", "--field"),
        (b"3/4/24, 10:15\xe2\x80\xafAM - Heron: hi\n", "WhatsApp", "--field"),
        (zipped({"_chat.txt": b"", "a.jpg": b""}), "WhatsApp", "unpack"),
        (b"%PDF-1.7,a\n", "PDF", "--field"),
        (b'{"text": "hi"}\n', "no account", "--field"),
    ],
)
def test_advice_is_given_only_where_it_can_work(content, said, unsaid):
    with pytest.raises(UserError, match=said) as caught:
        read(content)
    assert unsaid not in str(caught.value)


def test_an_edit_is_an_edit_in_twarcs_csv():
    header = "id,referenced_tweets.retweeted.id,author_id,text,edit_history_tweet_ids\n"
    (edit,) = read(f'{header}2,,7,a\\nb,"[""1"", ""2""]"\n3,1,7,theirs,\n'.encode()).records
    assert isinstance(edit, Edit)
    assert (edit.post.id, edit.post.text, edit.aliases) == ("1", "a\nb", ("2",))


WRITTEN = "2024-03-04T10:15:00Z"
TELETHON = {"id": 1, "peer_id": {"channel_id": 5}, "from_id": {"user_id": 7}, "date": WRITTEN}
BOT_API = {"message_id": 1, "chat": {"id": -5, "type": "group"}, "from": {"id": 7}, "date": WRITTEN}
VIEW = {"uri": "at://did:plc:a/app.bsky.feed.post/1", "author": {"did": "did:plc:a"}}
VIEW |= {"record": {"text": "hi", "createdAt": WRITTEN}, "indexedAt": WRITTEN}
TOOLS = {
    "Telethon": (
        [TELETHON | {"message": "hi"}, TELETHON | {"message": "no", "fwd_from": {"date": WRITTEN}}],
        [("user7", "hi")],
    ),
    "Telegram's Bot API": (
        [BOT_API | {"text": "hi"}, BOT_API | {"text": "no", "forward_origin": {"type": "user"}}],
        [("user7", "hi")],
    ),
    "Bluesky's API": (
        [{"feed": [{"post": VIEW}, {"post": VIEW, "reason": {"by": {"did": "did:plc:b"}}}]}],
        [("did:plc:a", "hi")],
    ),
    "Discord's API": (
        [{"content": "<@!12> <:pog:3>", "author": {"username": "a"}, "mention_everyone": False}],
        [("a", "@12 :pog:")],
    ),
    "pandas' default JSON": (
        [{"account": {"0": "a", "1": "b"}, "text": {"0": "hi", "1": "yo"}}],
        [("a", "hi"), ("b", "yo")],
    ),
    "Discourse's Data Explorer": (
        [{"columns": ["username", "raw", "topic_id"], "rows": [["a", "> q\n\nhi", 5]]}],
        [("a", "hi")],
    ),
    "Discourse's hashtags and polls": (
        [{"username": "a", "cooked": '<a class="hashtag-cooked">b</a><div class="poll">0</div>'}],
        [("a", "#b")],
    ),
    "Instagram's older pages": (
        [
            {"shortcode": "c", "taken_at_timestamp": 1709547300, "owner": {"username": "a"}}
            | {"edge_media_to_caption": {"edges": [{"node": {"text": "hi"}}]}}
        ],
        [("a", "hi")],
    ),
    "a nested userName": ([{"author": {"id": "7", "userName": "a"}, "text": "hi"}], [("a", "hi")]),
    "a name beside the post's id": ("id,name,text\n1,a,hi\n2,a,yo", [("a", "hi"), ("a", "yo")]),
    "YouTube Data Tools": (
        "authorName,authorChannelId,text\nSam,UC1,hi\nSam,UC2,yo",
        [("UC1", "hi"), ("UC2", "yo")],
    ),
    "rtweet": (
        "screen_name,text,retweet_status_id\na,&lt;3 & co,NA\na,no,x5",
        [("a", "<3 & co")],
    ),
    "PRAW's deleted authors": ("author,body,created_utc\na,hi,\nNone,no,", [("a", "hi")]),
    "a reblog in a cell": ("username,content,reblog\na,hi,\na,no,{'id': 3}", [("a", "hi")]),
    "BBCode": ("poster_id,post_text\n7,[quote=b]no[/quote]hi", [("7", "hi")]),
    "not BBCode": ("user,text\n7,a [quote needed] tag", [("7", "a [quote needed] tag")]),
    "Hacker News": ("author,comment_text\na,it&#x27;s<p>ok", [("a", "it's\n\nok")]),
    "older Discord CSV": (
        'Author;Date;Content;Attachments\na#0001;;"> no\nhi";',
        [("a#0001", "hi")],
    ),
    "IRCCloud": ("[2024-03-04 10:15:00] → a joined\n[2024-03-04 10:15:00] <a> hi", [("a", "hi")]),
    "bridged IRC": (
        "[3/24/2024 1:15 PM] <42nd> hi\n[3/24/2024 1:16 PM] <Sam Pike> yo",
        [("42nd", "hi"), ("Sam Pike", "yo")],
    ),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_what_other_tools_write(tool):
    written, posts = TOOLS[tool]
    found = read(written.encode() if isinstance(written, str) else lines(written))
    assert [(post.account, post.text) for post in found.records] == posts
    assert not any(skipped.faulty for skipped in found.skipped)


def test_messages_of_two_chats_keep_ids_of_their_own():
    found = read(b"message_id,chat_id,username,text\n1,5,a,hi\n1,6,a,yo")
    assert [post.id for post in found.records] == ["5/1", "6/1"]


def test_a_discourse_topic_of_any_size(monkeypatch):
    monkeypatch.setattr("samehand.connectors.files.documents.MAX_RECORD_BYTES", 5000)
    content = exports.WRITERS["Discourse"](POSTS * 20)
    assert texts(read(Trickle(content, 1000))) == [post.text for post in POSTS] * 20
