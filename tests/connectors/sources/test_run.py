"""`samehand run` as a real process, reading Bluesky and Mastodon at once."""

import json
import time
from contextlib import closing

import pytest
from click.testing import CliRunner

from samehand.cli import main
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.store import State
from tests import invented
from tests.disk import on_disk
from tests.servers import bluesky as sky
from tests.servers.mastodon import TOKEN, edited, status
from tests.servers.service import Process, until

WATCHED, ALIAS, LEAVER = (f"did:plc:invented{name}" for name in ("watched", "alias", "leaver"))


class Deployment:
    def __init__(self, folder, *tables):
        self.folder = folder
        self.state = folder / "state"
        self.settings = folder / "settings.toml"
        lines = [f"state = {json.dumps(str(self.state))}"]
        for table in tables:
            lines += ["[[sources]]", *(f"{key} = {json.dumps(v)}" for key, v in table.items())]
        self.settings.write_text("\n".join(lines))

    def run(self):
        return Process(self.folder, "run", "--settings", self.settings)

    def ask(self, *arguments):
        """The JSON lines of a command that talks to the service."""
        result = CliRunner().invoke(main, [*map(str, arguments), "--state", str(self.state)])
        assert result.exit_code == 0, result.output
        return [json.loads(line) for line in result.stdout.splitlines()]

    def evidence(self):
        with closing(State(self.state)) as state:
            accounts = Accounts(state, journal=False, cache_bytes=10**8)
            return {
                account.name: [post.text for post in accounts.kept_posts(account)]
                for names in state.accounts()
                for account in accounts.get_all(names)
            }


@pytest.fixture
def deployment(tmp_path, bluesky, mastodon):
    return Deployment(tmp_path, bluesky.table(), mastodon.table())


def has_read(service, count):
    service.ready()
    until(lambda: service.metric("samehand_source_records_total") >= count, f"{count} records")


def test_a_restart_misses_no_post_and_deletes_leave_the_evidence(deployment, bluesky, mastodon):
    regretted_sky = sky.post(ALIAS, "regretted on Bluesky")
    regretted, rough = status("wren", "regretted on Mastodon"), status("wren", "a rough draft")
    bluesky.publish(regretted_sky, sky.post(LEAVER, "farewell"), sky.post(WATCHED, "banned soon"))
    mastodon.publish(regretted, rough)
    with deployment.run() as first:
        has_read(first, 5)
        first.stop()

    bluesky.publish(
        sky.post(ALIAS, "sent while it was down"),
        sky.delete(regretted_sky),
        sky.account(LEAVER, "deleted"),
        sky.account(WATCHED, "takendown"),
    )
    missed = [f"missed {'a' * n}" for n in range(1, 51)]  # over a page
    mastodon.publish(*(status("finch@far.example", text) for text in missed))
    with deployment.run() as second:
        has_read(second, 4 + 51)  # each source repeats one post
        mastodon.publish(edited(rough, "a fair copy"))
        mastodon.delete(regretted)
        has_read(second, 4 + 53)
        second.stop()

    assert deployment.evidence() == {
        ALIAS: ["sent while it was down"],
        WATCHED: ["banned soon"],
        "wren@home.example": ["a fair copy"],
        "finch@far.example": missed,
    }
    assert bluesky.asked("subscribe")[-1].query["cursor"] == "3"
    assert TOKEN not in first.log + second.log
    kept = on_disk(deployment.state)
    assert b"a fair copy" in kept
    assert not any(text in kept for text in (b"regretted", b"farewell", TOKEN.encode()))


def test_an_author_added_by_handle_is_found_on_both_platforms(deployment, bluesky, mastodon):
    writer, long_ago = invented.Writer(0), time.time() - 40 * invented.DAY
    bluesky.handles = {WATCHED: "watched.example", ALIAS: "alias.example"}
    past = writer.posts(WATCHED, 60, long_ago)
    bluesky.publish(*(sky.post(WATCHED, post.text, seen=post.time) for post in past))
    background = invented.write_posts(deployment.folder / "past.jsonl", invented.history(0))
    with deployment.run() as service:
        service.ready()
        deployment.ask(
            "watch",
            "add",
            "@watched.example",
            "--reason",
            "a test",
            "--history",
            background,
            "--false-alert-rate",
            0.01,
        )
        until(lambda: deployment.ask("watch", "list")[0]["readiness"] == "ready", "a model")
        [member] = deployment.ask("watch", "list")[0]["accounts"]
        assert (member["account"], member["handle"], member["posts"]) == (
            WATCHED,
            "watched.example",
            60,
        )

        posts = [sky.post(ALIAS, post.text) for post in writer.posts(ALIAS, 20)]
        bluesky.publish(*posts)
        mastodon.publish(*(status("wren", post.text) for post in writer.posts("wren", 20)))

        def alerts():
            return {
                one["handle"] or one["account"]: one for one in deployment.ask("alerts", "list")
            }

        until(lambda: alerts().keys() == {"alias.example", "wren@home.example"}, "both alerts")

        def quotes():
            [lead] = deployment.ask("alerts", "show", alerts()["alias.example"]["id"])
            return lead["alert"]["posts"]

        quote = quotes()[0]
        [quoted] = [post for post in posts if sky.uri_of(post) == quote["id"]]
        assert quote["cid"] == quoted["commit"]["cid"]
        bluesky.publish(sky.delete(quoted))
        until(lambda: quote["id"] not in [one["id"] for one in quotes()], "the quote to go")

        bluesky.publish(sky.account(WATCHED, "deleted"))
        until(lambda: deployment.ask("watch", "list")[0]["accounts"][0]["emptied"], "the erasure")
        service.stop()
    assert WATCHED not in deployment.evidence()
