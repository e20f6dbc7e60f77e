import json
from datetime import UTC, datetime, timedelta

from selectolax.lexbor import LexborHTMLParser

from samehand.console import history
from tests import invented
from tests.console.running import alert, running, samehand
from tests.servers import bluesky
from tests.servers.service import until

WHY = ("--reason", "a test")


def listed(console):
    return {
        one["name"]: one
        for one in map(json.loads, console.run("watch", "list").stdout.splitlines())
    }


def days_left(author):
    return round((datetime.fromisoformat(author["expires"]) - datetime.now(UTC)) / timedelta(1))


def learned(console, name, posts):
    until(lambda: console.authors()[name]["posts"] == posts, f"{posts} posts of {name}")


def test_an_entry_from_adding_to_removing(console):
    terms = ("--owner", "safety", "--false-alert-rate", "0.0001", "--banned", "2024-03-04")
    console.run("watch", "add", "heron", "@heron/2", *WHY, *terms, "--only-since-ban")
    author = listed(console)["heron"]
    assert [one["account"] for one in author["accounts"]] == ["heron", "heron/2"]
    assert (author["owner"], days_left(author), author["readiness"]) == (
        "safety",
        90,
        "needs posts",
    )

    assert "Updated" in console.run("watch", "add", "heron", "heron-3", *WHY, "--days", 2).stderr
    author = listed(console)["heron"]
    assert (len(author["accounts"]), author["false_alert_rate"]) == (3, 0.0001)
    assert (author["banned"], author["only_since_ban"]) == ("2024-03-04T00:00:00Z", True)
    warnings = console.run("watch", "list").stderr
    assert "heron expires on" in warnings
    assert "Warming up: 0 of" in warnings
    assert "Soon to expire" in console.request("GET", "/alerts").text

    console.run("watch", "renew", "Heron", "--reason", "still active", "--days", 30)
    assert days_left(listed(console)["heron"]) == 30
    assert "give that name" in console.run("watch", "remove", "heron-3", code=1).stderr
    console.run("watch", "remove", "heron")
    assert listed(console) == {}
    acts = [(one["action"], one["reason"]) for one in console.audit(subject="heron", actor="admin")]
    assert acts == [
        ("unwatch", ""),
        ("renew", "still active"),
        ("edit", "a test"),
        ("watch", "a test"),
    ]


def test_a_wrong_entry_is_refused_by_its_cause(console):
    console.watch("heron")
    for arguments, cause in [
        (("stoat", "heron", *WHY), "already belongs to the watched author heron. Edit that entry"),
        (("stoat", "--reason", " "), "reason"),
        (("stoat", *WHY, "--days", "-1"), "days"),
        (("stoat", *WHY, "--days", "nan"), "days"),
        (("stoat", *WHY, "--false-alert-rate", "2"), "false_alert_rate"),
        (("stoat", *WHY, "--banned", "03/04/2024"), "2024-03-04"),
        (("stoat", *WHY, "--only-since-ban"), "give its date"),
        (("sto\x1bat", *WHY), "control character"),
        (("sto\udcffat", *WHY), "UTF-8"),
    ]:
        assert cause in console.run("watch", "add", *arguments, code=1).stderr
    assert list(listed(console)) == ["heron"]
    assert "not on the watchlist" in console.run("watch", "remove", "stoat", code=1).stderr


def test_a_watchlist_and_history_as_people_save_them(console, tmp_path):
    rows = [f"{post.account};{post.text!r}" for post in invented.Writer(1).posts("Heron", 12)]
    (tmp_path / "h.csv").write_text("\r\n".join(["Author;Body", *rows]).replace("'", '"'), "utf-16")
    (tmp_path / "w.txt").write_text("# banned\r\n@heron\r\n\r\nstoat \r\notter\r\n", "utf-8-sig")
    console.watch("otter", reason="the first reason")
    said = console.run("watch", "import", tmp_path / "w.txt", *WHY, "--history", tmp_path / "h.csv")
    assert "otter is already watched" in said.stderr
    assert "no posts by stoat" in said.stderr
    assert list(listed(console)) == ["Heron", "otter", "stoat"]
    assert listed(console)["otter"]["reason"] == "the first reason"
    learned(console, "Heron", 12)


def test_an_accent_stored_apart_names_the_same_account(console, tmp_path):
    (tmp_path / "w.txt").write_text("E\u0301lan\n")
    history = invented.write_posts(tmp_path / "h.jsonl", invented.Writer(1).posts("\xe9lan", 3))
    console.run("watch", "import", tmp_path / "w.txt", *WHY, "--history", history)
    assert list(listed(console)) == ["\xe9lan"]


def test_an_empty_history_is_pointed_out(console, tmp_path):
    (tmp_path / "h.csv").write_text("author,text\n")
    said = console.run("watch", "add", "heron", *WHY, "--history", tmp_path / "h.csv").stderr
    assert "h.csv has no posts" in said


def test_history_from_a_pipe_under_a_platforms_label(console):
    lines = "".join(map(invented.as_line, invented.Writer(1).posts("heron", 11))) + "{oops\n"
    options = ("--history", "-", "--platform", "forum")
    said = console.run("watch", "add", "heron", *WHY, *options, input=lines).stderr
    assert "Took in 11 posts" in said
    assert ":12: malformed JSON" in said
    learned(console, "forum:heron", 11)
    assert listed(console)["forum:heron"]["readiness"] == "needs background"


def test_a_bad_or_oversized_history_changes_nothing(console, tmp_path, monkeypatch):
    good = invented.write_posts(tmp_path / "good.jsonl", invented.Writer(1).posts("heron", 12))
    vague = tmp_path / "vague.csv"
    vague.write_text("author,date,text\nheron,03/04/2024,hello there\n")
    adding = ("watch", "add", "heron", *WHY, "--history", good)
    assert "--date-order" in console.run(*adding, "--history", vague, code=1).stderr
    with monkeypatch.context() as patch:
        patch.setattr(history, "MAX_RECORDS", 11)
        assert "Split the history" in console.run(*adding, code=1).stderr
    assert (listed(console), console.audit()) == ({}, [])
    console.run(*adding, "--history", vague, "--date-order", "dmy")
    learned(console, "heron", 13)


def test_a_new_entry_learns_from_posts_already_seen(console):
    console.service.submit(invented.Writer(1).posts("heron", 15))
    console.run("watch", "add", "heron", *WHY)
    learned(console, "heron", 15)


def test_exempting_an_account_and_ending_that(console):
    console.run("watch", "exempt", "@news-bot", *WHY)
    assert list(console.service.ledger.exemptions) == ["news-bot"]
    assert "Exempt: news-bot" in console.run("watch", "list").stderr
    console.run("watch", "exempt", "news-bot", *WHY, "--undo")
    assert not console.service.ledger.exemptions


def test_a_handle_is_resolved_fetched_and_forgotten(tmp_path):
    did, gone = (f"did:plc:{letter * 24}" for letter in "ab")
    with bluesky.Bluesky() as server, running(tmp_path, sources=(server.table(),)) as console:
        server.handles |= {did: "heron.example", gone: "stoat.example"}
        server.publish(*(bluesky.post(did, one.text) for one in invented.Writer(1).posts("", 12)))
        assert "Fetched 12 posts" in console.run("watch", "add", "@heron.example", *WHY).stderr
        assert "already seen are used" in console.run("watch", "add", gone, *WHY).stderr
        learned(console, "heron.example", 12)
        (member,) = listed(console)["heron.example"]["accounts"]
        assert (member["account"], member["handle"]) == (did, "heron.example")

        console.run("forget", "@heron.example", "--reason", "asked by heron.example")
        assert console.service.ledger.is_erased(did)
        assert list(listed(console)) == ["stoat.example"]
        assert b"heron.example" not in console.on_disk()
        assert "heron" not in repr(console.service.audit())


def test_a_handle_is_forgotten_after_its_entry_was_removed(tmp_path):
    did = f"did:plc:{'a' * 24}"
    with bluesky.Bluesky() as server, running(tmp_path, sources=(server.table(),)) as console:
        server.handles[did] = "heron.example"
        console.run("watch", "add", "heron.example", *WHY)
        lead = alert("egret", "heron.example")
        console.publish(lead)
        console.run("alerts", "verdict", lead.id, "different")
        console.run("watch", "remove", "heron.example")
        console.run("forget", "heron.example")
        assert (console.alerts(state="any"), console.service.ledger.verdicts) == ([], {})
        assert b"heron.example" not in console.on_disk()


def test_sinks_and_confirmations_show_handles_and_link_to_the_console(tmp_path):
    author, alias = (f"did:plc:{letter * 24}" for letter in "ab")
    files = {form: tmp_path / form for form in ("json", "ecs")}
    sinks = [{"type": "file", "name": f, "format": f, "path": str(files[f])} for f in files]
    with (
        bluesky.Bluesky() as server,
        running(tmp_path / "state", sources=(server.table(),), sinks=sinks) as console,
    ):
        server.handles |= {author: "heron.example", alias: "egret.example"}
        lead = alert(alias, author)
        console.publish(lead)
        until(lambda: console.alerts()[0]["handle"])
        said = console.run("alerts", "verdict", lead.id, "unsure").stderr
        assert "egret.example and heron.example" in said
        until(lambda: all(f.exists() and f.read_text().count("\n") == 2 for f in files.values()))
    ours, ecs = ([*map(json.loads, file.read_text().splitlines())] for file in files.values())
    assert [one["handle"] for one in ours] == ["egret.example"] * 2
    assert ours[0]["link"] == f"{console.url}/alerts/{lead.id}"
    assert [one["message"] for one in ecs] == [
        "egret.example writes like heron.example",
        "Marked unsure: the alert on egret.example and heron.example",
    ]


def test_pages_show_handles_and_not_ids(tmp_path):
    author, alias, bot = (f"did:plc:{letter * 24}" for letter in "abc")
    with bluesky.Bluesky() as server, running(tmp_path, sources=(server.table(),)) as console:
        server.handles |= {author: "heron.example", alias: "egret.example", bot: "bot.example"}
        console.service.watch(author)  # by its id, as `scan` does
        console.run("watch", "exempt", "bot.example", *WHY)
        one = alert(alias, author)
        console.publish(one)

        def shown(path):
            return LexborHTMLParser(console.request("GET", path).text).css_first("main").text()

        until(lambda: all(name in shown("/alerts") for name in ("heron.example", "egret.example")))
        evidence, footnote = shown(f"/alerts/{one.id}").split("revision 1")
        assert alias in footnote
        for text in (evidence, *map(shown, ("/alerts", "/watchlist", "/audit"))):
            assert "heron.example" in text
            assert "did:" not in text
        assert [event["action"] for event in console.audit(subject="@egret.example")] == ["view"]
        assert "did:" not in console.run("watch", "list", "--table").output


def test_elsewhere_a_url_and_token_are_needed(console, tmp_path):
    def elsewhere(code, **environment):
        named = {f"SAMEHAND_{name}": value for name, value in environment.items()}
        return samehand("watch", "add", "x", *WHY, "--state", tmp_path, env=named, code=code).stderr

    assert "No service is running" in elsewhere(1)
    assert "SAMEHAND_TOKEN must be" in elsewhere(1, URL=console.url)
    assert "must look like" in elsewhere(1, URL="localhost:8470", TOKEN="x")
    assert "operator role" in elsewhere(1, URL=console.url, TOKEN=console.token("v", "viewer"))
    elsewhere(0, URL=console.url + "/", TOKEN=console.token("ops", "operator"))
    assert listed(console)["x"]["owner"] == "ops"


def test_a_terminal_gets_escapes_as_text(console):
    console.watch("heron\u202e", reason="red \x1b[31m\x9b")
    assert "red \\x1b[31m\\x9b" in console.run("watch", "list", "--table").stdout
    assert not {"\x1b", "\x9b", "\u202e"} & set(console.run("watch", "list", "--json").stdout)
    assert listed(console)["heron\u202e"]["reason"] == "red \x1b[31m\x9b"
