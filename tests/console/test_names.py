import json

from tests import invented
from tests.console.running import alert
from tests.servers.service import until

WHY = ("--reason", "a test")


def post_as(console, *accounts, count=3):
    for number, account in enumerate(accounts):
        console.service.submit(invented.Writer(number).posts(account, count))


def test_forget_finds_an_account_that_only_a_worker_holds(console):
    post_as(console, "Quiet_Heron")
    assert "Erased Quiet_Heron" in console.run("forget", "@quiet_heron", "--table").stdout
    assert console.service.ledger.is_erased("Quiet_Heron")
    assert not console.service.ledger.is_erased("quiet_heron")


def test_a_name_that_was_never_seen_is_said_to_be_so_with_the_nearest(console):
    post_as(console, "Quiet_Heron", "stoat")
    said = "No account called {} has been seen. Nearest: Quiet_Heron."
    receipt = console.run("forget", "quiet_hreon", "--table").stdout
    assert receipt.startswith(said.format("quiet_hreon"))
    assert "Erased" not in receipt
    assert said.format("xuiet_heron") in console.run("forget", "xuiet_heron").stderr
    assert said.format("quietheron") in console.run("watch", "add", "quietheron", *WHY).stderr
    assert said.format("quiet_her") in console.run("watch", "exempt", "quiet_her", *WHY).stderr
    for path, query in [
        ("/audit", {"subject": "quiet_herons"}),
        ("/api/comparison", {"known": "stoat", "questioned": "quiet_herons"}),
    ]:
        answer = console.request("GET", path, params=query)
        assert said.format("quiet_herons") in answer.text
    for command in (("watch", "remove"), ("alerts", "list", "--watched")):
        assert "Nearest: quietheron." in console.run(*command, "quietherin", code=1).stderr


def test_namesakes_are_told_apart_and_a_repeated_forget_spares_the_other(console):
    post_as(console, "bob", "Bob")
    for command in (("forget",), ("watch", "add"), ("watch", "exempt")):
        assert "any of Bob, bob" in console.run(*command, "BOB", *WHY, code=1).stderr
    for _ in range(2):
        assert "Still held, as spelled differently: Bob" in console.run("forget", "bob").stdout
    assert not console.service.ledger.is_erased("Bob")
    assert "has been seen" not in console.run("watch", "exempt", "Bob", *WHY).stderr


def test_every_command_takes_any_spelling(console):
    post_as(console, "Small_Fry", "News_Bot", count=12)
    assert "Watching Small_Fry." in console.run("watch", "add", "small_fry", *WHY).stderr
    console.run("watch", "renew", "@SMALL_FRY", *WHY)
    console.run("watch", "exempt", "https://x.com/news_bot", *WHY)
    assert list(console.service.ledger.exemptions) == ["News_Bot"]
    console.run("watch", "exempt", "NEWS_BOT", *WHY, "--undo")
    console.publish(alert("egret", "Small_Fry"))
    assert [one["action"] for one in console.audit(subject="small_fry")] == ["renew", "watch"]
    console.run("watch", "remove", "u/small_fry")
    listed = console.run("alerts", "list", "--watched", "small_fry").stdout
    assert json.loads(listed)["account"] == "egret"


def test_a_name_listed_before_its_first_post_takes_the_spelling_of_the_posts(console):
    console.watch("small_fry")
    console.watch("heron", "egret", name="waders")
    console.run("watch", "exempt", "news_bot", *WHY)
    post_as(console, "Small_Fry", "Egret", "News_Bot", count=12)
    posts = {"Small_Fry": 12, "waders": 12}
    until(lambda: {name: one["posts"] for name, one in console.authors().items()} == posts)
    until(lambda: list(console.service.ledger.exemptions) == ["News_Bot"])
    assert len(console.audit(action="respell")) == 3


def test_a_listed_name_keeps_its_spelling_if_an_account_has_just_that(console):
    console.watch("bob")
    console.watch("sentinel")
    console.service.submit(
        [post for name in ("Bob", "bob", "Sentinel") for post in invented.Writer(1).posts(name, 3)]
    )
    until(lambda: "Sentinel" in console.authors())
    assert console.service.ledger.author_of == {"bob": "bob", "Sentinel": "Sentinel"}


def test_a_watchlist_imported_before_its_history(console, tmp_path):
    (tmp_path / "w.txt").write_text("".join(f"@heron-{n}\n" for n in range(12)))
    said = console.run("watch", "import", tmp_path / "w.txt", *WHY).stderr
    assert (said.count("has been seen"), "Nor have 2 more" in said) == (10, True)
    posts = [post for n in range(12) for post in invented.Writer(n).posts(f"Heron-{n}", 11)]
    said = console.run("watch", "history", invented.write_posts(tmp_path / "h.jsonl", posts)).stderr
    assert "No watched account" not in said
    until(lambda: [one["posts"] for one in console.authors().values()] == [11] * 12)
