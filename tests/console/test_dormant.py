import pytest

from samehand.models.schema.ledger import put
from tests import invented
from tests.servers.service import entry, until

WHY = ("--reason", "a test")


@pytest.fixture
def expired(console):
    console.service.submit(invented.Writer(1).posts("heron", 12))
    terms = {"accounts": ("heron", "egret"), "false_alert_rate": 0.001}
    console.service.write(put(entry("waders", days=-1, **terms)))
    until(lambda: console.authors()["waders"]["readiness"] == "expired")
    until(lambda: console.authors()["waders"]["posts"] == 12)
    return console


def test_it_is_listed_as_expired_and_renewable(expired):
    listed = expired.run("watch", "list", "--table")
    until_day = expired.authors()["waders"]["renewable_until"][:10]
    assert "expired" in listed.stdout
    assert f"brings them back whole until {until_day}" in listed.stderr
    assert "Soon to expire" not in expired.request("GET", "/watchlist").text
    assert f"until {until_day}" in expired.request("GET", "/watchlist/author?name=waders").text
    refusal = expired.run("watch", "add", "heron", "--name", "other", *WHY, code=1).stderr
    assert "has expired: renew or remove it" in refusal


@pytest.mark.parametrize("command", [("renew", "Waders"), ("add", "Egret"), ("import", "-")])
def test_it_is_revived_whole(expired, command):
    expired.run("watch", *command, *WHY, input="heron\n")
    (author,) = expired.authors().values()
    assert (author["name"], author["posts"], author["false_alert_rate"]) == ("waders", 12, 0.001)
    assert (len(author["accounts"]), author["renewable_until"]) == (2, None)
    assert list(expired.service.ledger.active) == ["waders"]


def test_forget_and_remove_reach_it(expired):
    expired.run("forget", "Heron")
    (left,) = expired.service.ledger.entries.values()
    assert (left.accounts, left.dormant) == (("egret",), True)
    expired.run("watch", "remove", "waders")
    assert expired.authors() == {}
