"""The console on a folder that `scan` made."""

import json

from samehand.models.records import Delete, Erase
from samehand.models.schema.alerts import Redaction
from samehand.scanning import Scan
from tests import invented
from tests.console.running import alert, running
from tests.disk import on_disk
from tests.servers.service import until


def test_a_scans_alerts_are_in_the_queue_but_in_no_sink_and_removals_reach_them(
    tmp_path, tmp_path_factory
):
    raised, told = [], tmp_path_factory.mktemp("sink")
    with Scan(raised.append, folder=tmp_path) as scan:
        scan.teach(invented.history())
        scan.watch(invented.watchlist())
        scan.learn()
        scan.feed(invented.feed(strangers=0))
        scan.finish()
    latest = {alert.account: alert for alert in raised}
    assert sorted(latest) == ["alias-0", "alias-1", "alias-2"]
    first, second, *_ = latest["alias-0"].posts
    with Scan(raised.append, folder=tmp_path) as scan:
        scan.feed([Delete(first.id, "alias-0"), Erase("alias-1")])
        scan.finish()
    assert latest["alias-1"].posts[0].text.encode() not in on_disk(tmp_path)

    def quoted():
        lead = console.api("GET", f"/alerts/{latest['alias-0'].id}")
        return {post["id"] for post in lead["alert"]["posts"]}

    with running(tmp_path, sinks=[{"type": "file", "path": str(told / "told.jsonl")}]) as console:
        console.publish(live := alert())
        until(lambda: live.id.encode() in on_disk(told), "the service's own alert")
        console.publish(Redaction(live.account))
        queued = until(console.alerts, "the scan's alerts")
        assert sorted(one["account"] for one in queued) == ["alias-0", "alias-2"]
        assert quoted() & {first.id, second.id} == {second.id}
        console.service.submit([Delete(second.id, "alias-0")])
        until(lambda: second.id not in quoted(), "the delete")
        assert json.loads(console.run("forget", "alias-2").stdout)["alerts_removed"] == 1
        until(lambda: b"alias-2" not in on_disk(tmp_path), "the erasure")
    assert b"alias" not in on_disk(told)
