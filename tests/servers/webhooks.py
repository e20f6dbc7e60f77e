"""Events as Discourse and Mastodon send them, with the fields that matter here."""

import hmac
import html
import json
from datetime import UTC, datetime

SECRET = "a secret of some length"
FORUM = {"type": "discourse", "server": "forum.invalid", "secret": SECRET}
SOCIAL = {"type": "mastodon-webhook", "server": "social.invalid", "secret": SECRET}


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def signed(payload, header, secret=SECRET, **headers):
    body = json.dumps(payload).encode()
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {"content": body, "headers": {header: f"sha256={signature}", **headers}}


def discourse(event, subject, secret=SECRET):
    payload, named = {event.partition("_")[0]: subject}, {"X-Discourse-Event": event}
    request = signed(payload, "X-Discourse-Event-Signature", secret, **named)
    return {"url": "/api/webhooks/forum.invalid", **request}


def mastodon(event, subject, time=1.7e9, secret=SECRET):
    payload = {"event": event, "created_at": iso(time), "object": subject}
    return {"url": "/api/webhooks/social.invalid", **signed(payload, "X-Hub-Signature", secret)}


def forum_post(post, **changes):
    return {
        "id": post.id,
        "name": "A Display Name",
        "username": post.account,
        "user_id": 7,
        "created_at": iso(post.time),
        "cooked": f"<p>{html.escape(post.text)}</p>",
        "raw": post.text,
        "post_type": 1,
        "topic_id": 11,
        "topic_archetype": "regular",
        "deleted_at": None,
        "user_deleted": False,
    } | changes


def _account(name):
    user = name.partition("@")[0]
    return {"id": "7", "username": user, "acct": user, "url": f"https://social.invalid/@{user}"}


def status(post, **changes):
    return {
        "id": post.id,
        "created_at": iso(post.time),
        "edited_at": None,
        "in_reply_to_id": "5",
        "visibility": "public",
        "content": f"<p>{html.escape(post.text)}</p>",
        "reblog": None,
        "account": _account(post.account),
    } | changes


def admin_account(name, suspended, **changes):
    user = {"domain": None, "email": "someone@mail.invalid", "confirmed": True}
    return {"id": "7", "suspended": suspended, "account": _account(name), **user} | changes
