import json

import pytest
from selectolax.lexbor import LexborHTMLParser

from samehand.models.comparing import second_opinions
from samehand.models.schema.alerts import Quote
from tests.console.running import NOW, alert, running
from tests.invented import DAY, START, Writer, history
from tests.servers.service import as_history, until

HOSTILE = "<script>alert(1)</script>"
QUOTES = tuple(Quote(p.id, HOSTILE, NOW, p.text) for p in Writer(0).posts("x", 20, START + DAY))
ALERT = alert(HOSTILE, "watched-0", posts=QUOTES)


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with (
        running(tmp_path_factory.mktemp("state")) as started,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(second_opinions, "METHODS", ("scap", "ppm"))
        started.service.watch("watched-0")
        started.service.submit(as_history(history(background=45)))
        until(lambda: len(started.service.ledger.samples) == 48, "the samples")
        started.publish(ALERT)
        yield started


def test_an_alert_offers_second_opinions_and_the_lookup_is_audited(console):
    path = f"/alerts/{ALERT.id}/comparison"
    assert f'href="{path}"' in console.request("GET", f"/alerts/{ALERT.id}").text
    page, part = (
        LexborHTMLParser(console.request("GET", one + path).text) for one in ("", "/parts")
    )
    cells = [cell.text().strip() for cell in part.css("tbody td")]
    assert cells[:2] == ["Shared letter sequences", "Same author"]
    assert HOSTILE in page.css_first("h1").text()
    assert console.audit(action="compare", subject=HOSTILE)
    assert console.api("GET", path)["questioned_posts"] == 20


def test_a_comparison_of_an_alerts_pair_repeats_the_alert(console):
    console.publish(lead := alert("watched-1", "watched-0", strength="weak", likelihood_ratio=4.0))
    for pair in (("watched-0", "watched-1"), ("watched-1", "watched-0")):
        found = json.loads(console.run("compare", *pair).stdout)
        assert found["summary"].startswith("A lead from a search of the whole feed, rated weak")
        assert (found["alert"], found["finding"]["stance"]) == (lead.id, "unsure")
    shown = console.request("GET", f"/parts/alerts/{ALERT.id}/comparison").text
    assert "rated strong by its alert" in shown
    assert "one author wrote both" not in shown


def test_the_command_compares_the_services_own_posts(console):
    found = json.loads(console.run("compare", "watched-0", "@Watched-1").stdout)
    assert (found["known_posts"], found["questioned_posts"]) == (60, 60)
    assert console.audit(action="compare", subject="watched-1")
    assert (
        "holds no posts by nobody" in console.run("compare", "watched-0", "nobody", code=1).stderr
    )


def test_a_comparison_gives_its_reason_to_the_audit_log(console):
    query = {"known": "watched-0", "questioned": "nobody", "reason": "an appeal"}
    console.request("GET", "/api/comparison", params=query)
    assert console.audit(action="compare")[0]["reason"] == "an appeal"


def test_an_account_in_no_sample_can_be_compared(console):
    console.service.submit(Writer(0).posts("newcomer", 3, START + DAY))
    assert (
        json.loads(console.run("compare", "watched-0", "newcomer").stdout)["questioned_posts"] == 3
    )


def test_a_forgotten_account_cannot_be_compared(console):
    console.run("forget", "watched-2", "--yes")
    assert "holds no posts" in console.run("compare", "watched-0", "watched-2", code=1).stderr


def test_a_viewer_may_not_compare(console):
    viewer = console.token("reader", "viewer")
    about = f"/alerts/{ALERT.id}/comparison"
    for path in ("/api/comparison?known=watched-0&questioned=watched-1", f"/api{about}", about):
        assert console.request("GET", path, viewer).status_code == 403
