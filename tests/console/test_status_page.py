import re
import time

from msgspec.structs import replace

from samehand.models.schema.status import SourceStatus
from tests.console.running import alert
from tests.servers.service import until


def test_the_status_page_and_api_say_why_nothing_can_alert(console):
    lost = SourceStatus(
        name="feed",
        process="p",
        time=time.time(),
        connected=False,
        last_event=None,
        warning="<b>it was deleted</b>",
        records=0,
        records_per_second=0,
        skipped={},
    )
    console.service.call(console.service.backend.report, lost)
    status = console.api("GET", "/status")
    assert status["detection"] == "not detecting"
    reasons = [problem["reason"] for problem in status["problems"]]
    assert reasons == ["source_disconnected", "nobody_watched", "too_little_background"]
    top, _, rest = console.request("GET", "/status").text.partition('class="tiles"')
    assert (top.count("Not detecting:"), rest.count("Stops detection")) == (1, 2)
    assert "&lt;b&gt;it was deleted" in top


def test_a_queue_that_has_alerts_says_too_when_nothing_more_can_alert(console):
    def poll(change):
        headers = {"Authorization": f"Bearer {console.secret}", "X-Change": change}
        return console.http.get("/alerts", headers=headers)

    console.publish(alert())
    page = poll("0").text
    assert "Not detecting:" in page
    change = re.search('data-change="(.*?)"', page)[1]
    console.watch("heron")  # so that the cause is no longer that nobody is watched
    assert "0 of 1 watched authors are ready" in until(lambda: poll(change).text)


def test_the_queue_says_when_the_cap_has_tightened_the_rate(console):
    assert "tightened" not in console.request("GET", "/alerts").text
    (worker,) = until(lambda: console.service.status().workers)
    crowded = replace(worker, name="crowded", partitions=(1,), new_accounts_per_day=50_000)
    console.service.call(console.service.backend.report, crowded)
    assert "tightened the rate from 1 in 1,000 to" in console.request("GET", "/alerts").text


def test_an_expired_author_is_not_counted_among_those_who_should_be_ready(console):
    console.watch("heron")
    console.watch("egret", days=1e-9)
    until(lambda: console.authors()["egret"]["readiness"] == "expired")
    assert "<dd>0 of 1</dd>" in console.request("GET", "/status").text
