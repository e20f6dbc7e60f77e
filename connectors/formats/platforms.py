"""What each platform's records look like, whichever container they arrive in."""

import re
from typing import Any

from samehand.connectors.formats import jetstream, mastodon, twitter
from samehand.connectors.formats.common import Outcome, Unreadable, unused
from samehand.connectors.formats.declaring import (
    Fields,
    Platform,
    Skip,
    is_set,
    matching,
    name_in,
    other_than,
)
from samehand.connectors.formats.fields import structure
from samehand.connectors.formats.markup import (
    from_bbcode,
    from_chat,
    from_html,
    from_markdown,
    from_spans,
    unescape,
)
from samehand.models.records import Delete, Edit, Post

PRIVATE = "a private messenger's export, which samehand does not read"

_SLACK_LINK = re.compile(r"<([@#!]|mailto:|(?=[a-z]+:))([^<>|]*)(?:\|([^<>]*))?>")
_DISCORD_TOKEN = re.compile(r"<(?:a?(:\w+:)\d+|([@#])[!&]?(\d+))>")  # an emoji, or a mention


def _reddit(post: Post, fields: Fields) -> Outcome:
    number, is_comment = post.id, bool(post.thread) or not fields.get("title")
    post.id = number and f"{'t1' if is_comment else 't3'}_{number.rpartition('_')[2]}"
    if post.text == "[deleted]" and post.id:
        return Delete(post.id, post.account)
    if post.text in ("[deleted]", "[removed]", "[ Removed by Reddit ]"):
        post.text = ""
    if not is_comment:
        post.text, post.thread = f"{unescape(str(fields['title']))}\n\n{post.text}".strip(), post.id
    if post.thread:
        page = f"https://www.reddit.com/comments/{post.thread.removeprefix('t3_')}/"
        post.url = f"{page}_/{number}/" if is_comment else page
    return post


def _reddit_text(text: str) -> str:
    if "&" in text:
        text = unescape(text).replace("&#x200B;", "")  # a blank line
    return from_markdown(text)


REDDIT = Platform(
    "reddit",
    marks=["author body link_id|subreddit|created_utc", "author selftext"],
    fields={"account": "author", "text": "body selftext", "thread": "link_id", "title": "title"},
    skip=[
        Skip("deleted account", "author", lambda name: name in (None, "", "[deleted]", "None")),
        Skip("not a post", "author", lambda name: name == "AutoModerator"),
        Skip("repost", "crosspost_parent"),
    ],
    markup=_reddit_text,
    finish=_reddit,
)


def _telegram(post: Post, fields: Fields) -> Outcome:
    if post.account.isdigit():  # as exports spelled it until 2021
        post.account = f"user{post.account}"
    if post.thread and post.id:
        post.id = f"{post.thread}/{post.id}"
        if str(fields.get("chat_type")).endswith(("supergroup", "channel")):
            post.url = f"https://t.me/c/{post.id}"
    return post


def _telegram_text(text: str) -> str:
    has_spans = text[:1] == "[" and ("{'type':" in text or '{"type":' in text)
    return from_spans(spans) if has_spans and type(spans := structure(text)) is list else text


TELEGRAM = Platform(
    "telegram",
    marks=["text from from_id", "type actor_id|date_unixtime", "type actor envelope.id"],
    fields={
        "account": "from_id",
        "handle": "from",
        "text": "text",
        "time": "date_unixtime date",  # the second is in the exporting computer's unstated zone
        "thread": "envelope.id chat_id",
        "chat_type": "envelope.type",
    },
    skip=[
        Skip("not a post", "type", other_than("message")),
        Skip("repost", "forwarded_from via_bot", lambda name: name != ""),  # null if hidden
    ],
    markup=_telegram_text,
    finish=_telegram,
)
TELEGRAM_API = TELEGRAM._replace(  # as Telethon and the Bot API give messages
    marks=["message peer_id from_id", "message_id chat.id chat.type date"],
    fields={
        "account": "from_id.user_id from_id.channel_id sender_chat.id from.id peer_id.channel_id",
        "handle": "from.username",
        "text": "text caption message",
        "thread": "peer_id.channel_id peer_id.chat_id chat.id",
    },
    skip=[
        Skip("repost", "fwd_from forward_origin forward_date via_bot via_bot_id"),
        Skip("not a post", "from.is_bot"),
    ],
)


def _discord(post: Post, fields: Fields) -> Outcome:
    name, _, number = post.account.partition("#")
    number = number or name_in(fields, "discriminator")  # it told equal names apart until 2023
    if name == "Deleted User":  # one name for every deleted account
        return unused("deleted account")
    if not post.text and is_set(fields.get("forward")):
        return unused("repost")
    post.account = f"{name}#{number:0>4}" if number.strip("0") else name
    if guild := name_in(fields, "guild"):
        place = f"{'@me' if guild == '0' else guild}/{post.thread}/{post.id}"
        post.url = f"https://discord.com/channels/{place}"
    return post


DISCORD = Platform(
    "discord",
    marks=["content envelope.guild|author.discriminator|mention_everyone"],
    fields={
        "account": "author.username author.name",
        "text": "content",
        "thread": "envelope.channel.id channel_id",
        "guild": "envelope.guild.id guild_id",
        "discriminator": "author.discriminator",
        "forward": "forwardedMessage message_snapshots",
    },
    skip=[
        Skip("not a post", "type", other_than("Default", "Reply", "0", "19")),
        Skip("not a post", "author.isBot author.bot"),
    ],
    markup=lambda text: from_chat(_DISCORD_TOKEN.sub(r"\1\2\3", text) if "<" in text else text),
    finish=_discord,
)
_DISCORD_NOTICE = matching(  # what DiscordChatExporter writes for one, in a file with no types
    r"(Joined the server|Pinned a message|Started a thread|Left the group|Started a call that .*"
    r"|Changed the channel (name|icon)|(Added|Removed) (a recipient|.* (to|from) the group))\."
    "|Changed the channel name: .*"
)
DISCORD_CSV = DISCORD._replace(
    marks=["AuthorID Author Date Content Reactions", "Author Date Content Attachments"],
    fields={"account": "Author", "text": "Content"},
    skip=[Skip("not a post", "Content", _DISCORD_NOTICE)],
)


def _slack_link(found: re.Match[str]) -> str:
    sign, target, label = found.groups()
    if sign in ("", "mailto:"):
        return target
    return f"#{label or target}" if sign == "#" else "@" + (label or target).removeprefix("@")


def _slack_text(text: str) -> str:
    return from_chat(unescape(_SLACK_LINK.sub(_slack_link, text) if "<" in text else text))


SLACK = Platform(
    "slack",
    marks=[
        "ts text subtype|client_msg_id|thread_ts|user_team|bot_id",
        "ts text type user",
        "ts subtype",
    ],
    fields={
        "account": "user",
        "handle": "user_profile.name",
        "text": "text",
        "time": "ts",
        "id": "id ts",
        "thread": "thread_ts channel envelope.channel",
    },
    skip=[
        Skip("not a post", "subtype", other_than("thread_broadcast", "file_share", "me_message")),
        Skip("not a post", "bot_id"),
        Skip("not a post", "user", lambda user: user == "USLACKBOT"),
    ],
    markup=_slack_text,
)


def _matrix(post: Post, fields: Fields) -> Outcome:
    if redacted := name_in(fields, "redacts"):
        return Delete(redacted, post.account)
    if fields.get("relation") == "m.replace":
        post.id = name_in(fields, "target")
        return Edit(post)
    return post


MATRIX = Platform(
    "matrix",
    marks=["sender origin_server_ts"],
    fields={
        "account": "sender",
        "text": "content/m.new_content/body content.body",
        "time": "origin_server_ts",
        "id": "event_id",
        "thread": "room_id envelope.room_name",
        "relation": "content/m.relates_to/rel_type",
        "target": "content/m.relates_to/event_id",
        "redacts": "redacts content.redacts",
    },
    skip=[
        Skip("not a post", "type", other_than("m.room.message", "m.room.redaction")),
        Skip("not a post", "content.msgtype", other_than("m.text", "m.emote")),
    ],
    markup=from_chat,
    finish=_matrix,
)


DISCOURSE = Platform(
    "discourse",
    marks=["cooked username|user_id"],
    fields={
        "account": "username user_id",
        "text": "cooked",
        "thread": "topic_id envelope.id",
        "withdrawn": "user_deleted",
    },
    skip=[
        Skip("private message", "topic_archetype envelope.archetype", matching("private_message")),
        Skip("not a post", "post_type", other_than("1")),  # notices and staff's whispers
        Skip("not a post", "user_id", matching("-.+")),  # the system and its bots
        Skip("not a post", "username", matching("system|discobot")),
        Skip("deleted account", "username", lambda name: not name),
        Skip("no text", "cooked_hidden"),  # a notice stands in for a flagged post
    ],
    markup=from_html,
    finish=lambda post, fields: (
        Delete(post.id, post.account) if is_set(fields.get("withdrawn")) else post
    ),
)
DISCOURSE_SOURCE = DISCOURSE._replace(
    marks=["raw topic_id|post_number username|user_id"],
    fields={**DISCOURSE.fields, "text": "raw"},
    markup=lambda text: from_markdown(from_bbcode(text)).strip(),
)


def _youtube(post: Post, fields: Fields) -> Outcome:
    if post.account[:1] != "@" and (channel := name_in(fields, "channel")):  # a display name
        post.account, post.handle = channel, post.account
    return post


YOUTUBE = Platform(  # youtube-comment-downloader, yt-dlp and the Data API
    "youtube",
    marks=[
        "text author cid channel",
        "text author author_is_uploader",
        "authorDisplayName|snippet.authorDisplayName textOriginal|snippet.textOriginal",
    ],
    fields={
        "account": "author authorDisplayName snippet.authorDisplayName",
        "text": "text textOriginal snippet.textOriginal",
        "time": "time_parsed timestamp publishedAt snippet.publishedAt",
        "id": "cid id",
        "thread": "videoId snippet.videoId",
        "channel": "channel author_id authorChannelId.value snippet.authorChannelId.value",
    },
    finish=_youtube,
)
YOUTUBE_HTML = YOUTUBE._replace(
    marks=["authorDisplayName|snippet.authorDisplayName textDisplay|snippet.textDisplay"],
    fields={**YOUTUBE.fields, "text": "textDisplay snippet.textDisplay"},
    markup=from_html,
)
TIKTOK = Platform(  # videos and comments, as Zeeschuimer collects them
    "tiktok",
    marks=["desc createTime author", "text aweme_id user.unique_id"],
    fields={
        "account": "author.uniqueId user.unique_id author",
        "text": "desc text",
        "id": "cid id",
        "thread": "aweme_id id",
    },
)
INSTAGRAM = Platform(  # and Threads, which has the same accounts
    "instagram",
    marks=["code|shortcode taken_at|taken_at_timestamp user.username|owner.username"],
    fields={
        "account": "user.username owner.username",
        "text": "caption.text edge_media_to_caption.edges.0.node.text",
        "time": "taken_at taken_at_timestamp",
        "id": "code shortcode",
    },
    skip=[Skip("repost", "text_post_app_info.share_info.reposted_post")],
)


def _private(name: str, *marks: str) -> Platform:
    def refuse(_: Any) -> bool:
        raise Unreadable("private messages", f"it is from {name}, {PRIVATE}")

    return Platform("", marks, {}, [Skip("", " ".join(marks), refuse)])


# A record belongs to the first whose marks it has.
PLATFORMS = (
    *(twitter.TWARC_CSV, twitter.WEB_TWEETS, twitter.TWEETS),
    *(mastodon.STATUSES, mastodon.OUTBOX, jetstream.FLATTENED, jetstream.VIEWS, jetstream.FEED),
    *(REDDIT, TELEGRAM, TELEGRAM_API, DISCORD_CSV, DISCORD),
    *(SLACK, MATRIX, DISCOURSE, DISCOURSE_SOURCE),
    *(YOUTUBE, YOUTUBE_HTML, TIKTOK, INSTAGRAM),
    _private("Messenger or Instagram", "sender_name timestamp_ms", "senderName isUnsent"),
    _private("Signal", "conversationId sourceServiceId|sourceUuid"),
)
_BY_OPTION = (
    twitter.TWEETS,
    mastodon.STATUSES,
    REDDIT,
    TELEGRAM,
    DISCORD,
    SLACK,
    MATRIX,
    DISCOURSE,
)
NAMED = {platform.name: platform for platform in _BY_OPTION}  # what --format may name
GLOBAL_NAMES = ("jetstream", "mastodon", "matrix")  # their accounts cannot clash with another's
