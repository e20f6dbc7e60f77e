import re

from click.testing import CliRunner

from samehand.cli import main
from samehand.commands.demo import DEMO_RATE
from samehand.showcase import chat
from tests.servers.service import Process, until


def test_real_chat_gives_enough_catches_and_few_false_alerts_as_the_outcome_says():
    result = CliRunner().invoke(main, ["demo"], catch_exceptions=False)
    case = chat.build(0)
    shown = re.findall(r"^ALERT (\S+) writes like (\S+)", result.stdout, re.M)
    caught = sum(case.truth[account] == watched for account, watched in shown)
    false = len({account for account, _ in shown if case.truth[account] is None})
    assert caught >= 11  # of 25
    assert false <= 2 * DEMO_RATE * sum(author is None for author in case.truth.values())
    assert f"Caught  {caught} of 25" in result.stdout
    assert f"Missed  {25 - caught}" in result.stdout
    assert f"False   {false} of" in result.stdout

    taught = {(post.account, post.thread) for post in case.history}
    assert not taught & {(case.truth[post.account], post.thread) for post in case.feed}
    assert not {post.id for post in case.history} & {post.id for post in case.feed}


def test_it_serves_the_console_and_leaves_the_users_state_alone(tmp_path):
    environment = {"SAMEHAND_STATE": str(tmp_path / "mine")}
    with Process(tmp_path, "demo", "--serve", environment=environment) as demo:
        demo.ready()
        until(lambda: demo.metric("samehand_posts_total"), "posts")
        assert demo.metric("samehand_watched_authors") == 25
        (state,) = re.findall(r"with --state (.+)", demo.log)
        assert "/sign-in#" in CliRunner().invoke(main, ["token", "link", "--state", state]).stdout
    assert not (tmp_path / "mine").exists()
