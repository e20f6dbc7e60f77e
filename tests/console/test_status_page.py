import time

from samehand.models.schema.status import SourceStatus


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
    top = console.request("GET", "/status").text.partition('class="tiles"')[0]
    assert top.count("Not detecting:") == 3
    assert "&lt;b&gt;it was deleted" in top
