"""Writes posts in each file format, as its platform or exporting tool would."""

import csv
import html
import importlib
import io
import json
import zipfile
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import format_datetime

from samehand.connectors.files.opening import ZSTD_MODULE

zstd = importlib.import_module(ZSTD_MODULE)

COLUMNS = ("id", "account", "time", "text")


def moment(post):
    return datetime.fromtimestamp(post.time, UTC)


def iso(post):
    return moment(post).strftime("%Y-%m-%dT%H:%M:%SZ")


def escaped(post):
    return html.escape(post.text, quote=False)


def lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode()


def indented(value):
    return json.dumps(value, ensure_ascii=False, indent=1).encode()


def flat(post):
    return {"id": post.id, "account": post.account, "time": iso(post), "text": post.text}


def table(posts, delimiter=","):
    out = io.StringIO()
    writer = csv.DictWriter(out, COLUMNS, delimiter=delimiter)
    writer.writeheader()
    writer.writerows(map(flat, posts))
    return out.getvalue().encode()


def jetstream_event(post):
    record = {"$type": "app.bsky.feed.post", "createdAt": iso(post), "text": post.text}
    commit = {"operation": "create", "collection": record["$type"], "rkey": post.id}
    return {
        "did": f"did:plc:{post.account}",
        "time_us": int(post.time * 1e6) + 1,
        "kind": "commit",
        "commit": {**commit, "rev": "3lrev", "record": {**record, "langs": ["en"]}, "cid": "bafy"},
    }


def mastodon_status(post):
    return {
        "id": post.id,
        "created_at": iso(post),
        "account": {"acct": f"{post.account}@social.example"},
        "content": "<p>" + escaped(post).replace("\n", "<br>") + "</p>",
    }


def tweet_v1(post):
    return {
        "created_at": moment(post).strftime("%a %b %d %H:%M:%S +0000 %Y"),
        "id_str": post.id,
        "full_text": escaped(post),
        "user": {"id": 7, "screen_name": post.account},
    }


def tweet_v2(post):
    tweet = {"id": post.id, "author_id": "7", "created_at": iso(post), "text": escaped(post)}
    return {"data": tweet, "includes": {"users": [{"id": "7", "username": post.account}]}}


def reddit_comment(post):
    thing = {"id": post.id, "author": post.account, "created_utc": int(post.time)}
    return {**thing, "body": escaped(post), "link_id": "t3_top", "subreddit": "ponds"}


def telegram_message(post):
    when = {"date": iso(post)[:-1], "date_unixtime": str(int(post.time))}
    sender = {"from": post.account.title(), "from_id": post.account}
    return {"id": int(post.id), "type": "message", **when, **sender, "text": post.text}


def telegram_chat(messages):
    return {"name": "Pond", "type": "public_supergroup", "id": 55, "messages": messages}


def discord_message(post):
    author = {"id": "7", "name": post.account, "discriminator": "0000", "isBot": False}
    message = {"id": post.id, "type": "Default", "timestamp": moment(post).isoformat()}
    return {**message, "content": post.text, "author": author, "attachments": []}


def discord_channel(messages):
    places = {"guild": {"id": "1", "name": "Pond"}, "channel": {"id": "2", "name": "reeds"}}
    return {**places, "messages": messages, "messageCount": len(messages)}


def slack_message(post):
    when = {"ts": f"{post.time:.6f}", "client_msg_id": post.id}
    return {"type": "message", "user": post.account, **when, "text": escaped(post)}


def matrix_event(post):
    event = {"type": "m.room.message", "event_id": f"${post.id}", "room_id": "!pond:pond.example"}
    sender = {"sender": f"@{post.account}:pond.example", "origin_server_ts": int(post.time * 1000)}
    return {**event, **sender, "content": {"msgtype": "m.text", "body": post.text}}


def discourse_post(post):
    author = {"username": post.account, "name": "Sam", "user_id": 7}
    place = {"id": int(post.id), "topic_id": 5, "post_type": 1, "created_at": iso(post)}
    return {**place, **author, "cooked": "<p>" + escaped(post).replace("\n", "<br>\n") + "</p>"}


def outbox_activity(post):
    actor = f"https://social.example/users/{post.account}"
    note = {"id": f"{actor}/statuses/{post.id}", "content": mastodon_status(post)["content"]}
    activity = {"id": f"{note['id']}/activity", "type": "Create", "actor": actor}
    audience = ["https://www.w3.org/ns/activitystreams#Public"]
    return {**activity, "published": iso(post), "to": audience, "object": note}


def parquet(rows):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), out := io.BytesIO())
    return out.getvalue()


def workbook(**sheets):
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(list(row))
    book.save(out := io.BytesIO())
    return out.getvalue()


def mail(post):
    message = EmailMessage()
    message["From"] = f"Someone <{post.account}@mail.example>"
    message["Date"] = format_datetime(moment(post))
    message["Message-ID"] = f"<{post.id}@mail.example>"
    message.set_content(post.text, cte="quoted-printable")
    return message


def mbox(messages):
    start = b"From someone@mail.example Mon Mar  4 10:15:00 2024\n"
    return b"".join(start + m.as_bytes().replace(b"\nFrom ", b"\n>From ") + b"\n" for m in messages)


WRITERS = {
    "JSON lines": lambda posts: lines(map(flat, posts)),
    "JSON lines, other keys": lambda posts: lines(
        {"Author": post.account, "created_at": post.time * 1000, "body": post.text}
        for post in posts
    ),
    "JSON array": lambda posts: indented([flat(post) for post in posts]),
    "CSV": table,
    "TSV": lambda posts: table(posts, "\t"),
    "Jetstream": lambda posts: lines(map(jetstream_event, posts)),
    "Mastodon": lambda posts: lines(map(mastodon_status, posts)),
    "Twitter v1.1": lambda posts: lines(map(tweet_v1, posts)),
    "Twitter v2": lambda posts: lines(map(tweet_v2, posts)),
    "Twitter archive": lambda posts: twitter_zip("owner", [tweet_v1(post) for post in posts]),
    "Reddit": lambda posts: lines(map(reddit_comment, posts)),
    "Telegram": lambda posts: indented(telegram_chat([telegram_message(p) for p in posts])),
    "Discord": lambda posts: indented(discord_channel([discord_message(p) for p in posts])),
    "Slack": lambda posts: indented([slack_message(post) for post in posts]),
    "Matrix": lambda posts: indented(
        {"room_name": "Pond", "messages": [*map(matrix_event, posts)]}
    ),
    "Discourse": lambda posts: indented({"post_stream": {"posts": [*map(discourse_post, posts)]}}),
    "Mastodon archive": lambda posts: indented({"orderedItems": [*map(outbox_activity, posts)]}),
    "Parquet": lambda posts: parquet(map(flat, posts)),
    "xlsx": lambda posts: workbook(posts=[COLUMNS, *(flat(post).values() for post in posts)]),
    "mbox": lambda posts: mbox(map(mail, posts)),
}


def twitter_files(owner, tweets, notes=()):
    entries = {
        "account": [{"account": {"username": owner, "accountId": "7"}}],
        "tweets": [{"tweet": {k: v for k, v in t.items() if k != "user"}} for t in tweets],
        "note-tweet": [{"noteTweet": note} for note in notes],
    }
    return {
        f"{name}.js": f"window.YTD.{name.replace('-', '_')}.part0 = ".encode() + indented(value)
        for name, value in entries.items()
    }


def twitter_zip(owner, tweets, notes=()):
    return zipped({f"data/{n}": c for n, c in twitter_files(owner, tweets, notes).items()})


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return out.getvalue()
