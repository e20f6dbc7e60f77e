import time

import pytest
from structlog.testing import capture_logs

from samehand.connectors.sources.client import _rate_wait
from samehand.models.errors import UserError
from samehand.models.records import Delete, Edit, Post
from tests.servers.loopback import iso
from tests.servers.mastodon import TOKEN, Mastodon, edited, status
from tests.servers.reading import Reader

QUICK = 0.3  # stall_seconds


def statuses(*texts):
    return [status("wren", str(text)) for text in texts]


def start(reader, server):
    reader.until(lambda: server.asked("timelines"))
    reader.idle(0.03)


@pytest.mark.parametrize("version", [3, 4])
def test_gives_posts_edits_and_deletes(version):
    local, remote = status("wren", "hello"), status("finch@far.example", "hi")
    with Mastodon("short.example", version) as server, Reader(server.table()) as reader:
        start(reader, server)
        server.publish(local, remote, edited(local, "hullo"))
        server.emit("update", status("wren", reblog=remote))
        server.emit("update", status("wren", "secret", visibility="private"))
        server.delete(remote)
        reader.take(4)
    first, second, edit, delete = reader.records
    assert (first.account, second.account) == ("wren@short.example", "finch@far.example")
    assert isinstance(edit, Edit)
    assert (edit.post.id, edit.post.text) == (first.id, "hullo")
    assert second.indexed
    assert delete == Delete(second.id)
    assert [skipped.reason for skipped in reader.skipped] == ["repost", "not public"]


def test_the_same_id_on_two_servers_is_two_posts(mastodon):
    same, ids = status("wren", "hello"), set()
    with Mastodon("other.example") as other:
        for server in (mastodon, other):
            server.publish(same)
            with Reader(server.table()) as reader:
                reader.take(1)
            ids.add(reader.records[0].id)
    assert len(ids) == 2


def test_streams_from_the_host_that_the_server_names(mastodon):
    with Mastodon() as mastodon.streaming, Reader(mastodon.table(timeline="local")) as reader:
        start(reader, mastodon)
        mastodon.publish(*statuses("a"))
        reader.take(1)
    [request] = mastodon.streaming.requests
    assert dict(request.query) == {"stream": "public:local"}
    assert mastodon.asked("timelines")[0].query["local"] == "true"
    assert not mastodon.asked("streaming")
    assert not any(TOKEN in str(request.url) for request in mastodon.requests)


@pytest.mark.parametrize("path", ["instance", "streaming", "timelines"])
def test_a_redirect_is_not_followed(mastodon, path):
    with Mastodon() as elsewhere:
        mastodon.refuse(path, 302, headers={"Location": f"{elsewhere.url}/x"}, times=100)
        with Reader(mastodon.table()) as reader:
            reader.until(lambda: "redirect" in reader.status.warning)
    assert not elsewhere.requests


def test_a_bad_token_is_named_and_not_shown(mastodon):
    mastodon.refuse("streaming", 401, {"error": f"no such token: {TOKEN}"})
    with Reader(mastodon.table()) as reader, pytest.raises(UserError, match="user's token") as info:
        reader.take(1)
    assert TOKEN not in str(info.value)


def test_a_token_revoked_later_is_a_warning(mastodon):
    with Reader(mastodon.table()) as reader:
        start(reader, mastodon)
        mastodon.refuse("streaming", 401, {"error": "Invalid access token"}, times=100)
        mastodon.cut()
        reader.until(lambda: "Invalid access token" in reader.status.warning)


def test_a_gap_of_many_pages_is_filled_in_order(mastodon):
    mastodon.publish(*statuses(0))
    with Reader(mastodon.table(stall_seconds=1)) as reader:
        reader.take(1)
        mastodon.cut()
        mastodon.publish(*statuses(*range(1, 130)))
        reader.take(50)
        mastodon.publish(*statuses(130))  # comes both ways
        reader.take(131)
        mastodon.publish(*statuses(131))
        reader.take(132)
    assert reader.texts == [str(number) for number in range(132)]


def test_a_restart_fills_the_gap_whatever_odd_ids_came_before(mastodon):
    early, *seen = statuses("late to arrive", *range(9))
    odd = [status("wren", "ancient", id="7"), status("wren", "far ahead", id="9" * 19)]
    late = status("wren", "overtaken")
    with Reader(mastodon.table()) as before:
        start(before, mastodon)
        mastodon.publish(*seen, early, *statuses("overtaker"), *odd)
        before.take(13)
    mastodon.publish(late, *statuses(*range(100, 160)))
    with Reader(mastodon.table(), before.position) as after:
        after.until(lambda: "159" in after.texts)
    assert {"overtaken", *map(str, range(100, 160))} <= set(after.texts)
    assert not {"ancient", "0"} & set(after.texts)


def test_filling_waits_out_a_rate_limit(mastodon):
    mastodon.publish(*statuses("a"))
    reset = time.time() + 0.4
    mastodon.refuse(
        "timelines", 429, headers={"X-RateLimit-Reset": status("x", "", reset)["created_at"]}
    )
    with Reader(mastodon.table()) as reader:
        reader.take(1)
    assert time.time() >= reset
    assert len(mastodon.asked("timelines")) == 2


def test_streams_on_where_the_timeline_is_closed_and_says_so(mastodon):
    mastodon.refuse("timelines", 403)
    with Reader(mastodon.table()) as reader:
        reader.until(lambda: "cannot be fetched" in reader.status.warning)
        mastodon.publish(*statuses("a"))
        reader.take(1)


def test_a_delete_that_overtakes_its_post_still_removes_it(mastodon):
    doomed = status("wren", "doomed")
    with Reader(mastodon.table()) as reader:
        start(reader, mastodon)
        mastodon.delete(doomed)
        mastodon.publish(doomed, edited(doomed, "still doomed"), *statuses("end"))
        reader.take(2)
    assert [type(record) for record in reader.records] == [Delete, Post]
    assert reader.texts == ["end"]


@pytest.mark.parametrize("state", ["dead", "mute"])
def test_a_silent_stream_is_opened_anew_and_loses_nothing(mastodon, state):
    mastodon.publish(*statuses("a"))
    with Reader(mastodon.table(stall_seconds=QUICK)) as reader:
        reader.take(1)
        mastodon.stall(state)
        mastodon.publish(*statuses("b", "c"))
        reader.take(3)
    assert reader.texts == ["a", "b", "c"]


def test_a_server_that_sends_only_deletes_is_not_reconnected(mastodon):
    with Reader(mastodon.table(stall_seconds=0.8)) as reader:
        start(reader, mastodon)
        while len(mastodon.asked("timelines")) < 2:  # until it has looked for missed posts
            mastodon.delete(status("wren"))
            reader.idle(QUICK / 2)
        mastodon.publish(*statuses("at last"))
        reader.until(lambda: reader.texts)
    assert mastodon.connections == 1


@pytest.mark.parametrize(
    ("off", "named"), [({"local", "remote"}, "local and remote"), ({"remote"}, "remote")]
)
def test_a_feed_that_is_switched_off_is_warned_of_at_once_and_for_good(mastodon, off, named):
    mastodon.feeds_off = off
    mastodon.publish(status("wren", "near"), status("finch@far.example", "far"))
    with Reader(mastodon.table()) as reader:
        reader.until(lambda: reader.status.connected and len(reader.texts) == 2 - len(off))
        assert f"switched off its feed of {named} posts" in reader.status.warning


def test_a_token_that_may_view_a_restricted_feed_is_not_told_that_it_is_off(mastodon):
    mastodon.feeds_off, mastodon.may_view_feeds = {"local", "remote"}, True
    mastodon.publish(
        status("wren", "near"), *(status("finch@far.example", "far") for _ in range(50))
    )
    with capture_logs() as logs, Reader(mastodon.table()) as reader:
        reader.take(40)
        assert (reader.status.warning, logs) == ("", [])


def test_a_restricted_feed_that_was_empty_is_known_to_be_on_by_its_first_post(mastodon):
    mastodon.feeds_off, mastodon.may_view_feeds = {"local"}, True
    with Reader(mastodon.table()) as reader:
        start(reader, mastodon)
        mastodon.publish(*statuses("first"))
        reader.take(1)
        assert reader.status.warning == ""


def gap_of(server, count):
    """Publishes so many posts, and returns a position just before them."""
    before, *missed = statuses("before", *range(count))
    server.publish(before, *missed)
    return before["id"]


def test_the_socket_is_read_while_the_gap_waits_for_the_paging_limit(mastodon):
    mastodon.paging_limit, mastodon.ping_seconds = 10, 0.3
    position, live = gap_of(mastodon, 500), status("wren", "live")
    with Reader(mastodon.table(), position) as reader:
        reader.until(lambda: "rate limit" in reader.status.warning)
        reader.until(lambda: mastodon.peers[0].pongs >= 3)
        mastodon.publish(live, *statuses(*["more"] * 100))
        mastodon.delete(live)
        reader.until(lambda: isinstance(reader.records[-1], Delete))
        assert "live" in reader.texts
        assert mastodon.connections == 1
        assert len(mastodon.asked("timelines")) == 9  # a tenth is left for fetching histories
        mastodon.cut()
        reader.until(lambda: mastodon.connections == 2)  # that limit holds up no connection
    mastodon.paging_limit = 300
    with Reader(mastodon.table(), reader.position) as after:
        after.until(lambda: "499" in after.texts)
    assert set(map(str, range(500))) <= {*reader.texts, *after.texts}


def test_pings_are_answered_while_the_service_is_busy(mastodon):
    mastodon.ping_seconds = 0.3
    mastodon.publish(doomed := status("wren", "doomed"))
    with Reader(mastodon.table()) as reader:
        reader.take(1)
        reader.pause(1.2)
        mastodon.delete(doomed)
        reader.take(2)
    assert mastodon.connections == 1


def test_a_gap_is_filled_across_rate_limits_and_ends_where_the_stream_began(mastodon):
    mastodon.paging_limit, mastodon.paging_seconds = 2, 0.5
    with Reader(mastodon.table(), gap_of(mastodon, 150)) as reader:
        reader.until(lambda: "rate limit" in reader.status.warning)
        mastodon.publish(*statuses(*range(150, 1000)))
        reader.until(lambda: len(reader.texts) == 1000 and not reader.status.warning)
    assert sorted(map(int, reader.texts)) == list(range(1000))
    assert len(mastodon.asked("timelines")) < 10  # paging to the newest post would take 26


def test_the_whole_of_the_paging_period_is_waited_out():
    assert _rate_wait({"X-RateLimit-Reset": iso(time.time() + 880)}) > 870


def test_a_timeline_that_fails_for_a_while_does_not_cost_the_socket(mastodon):
    mastodon.refuse("timelines", 502, times=3)
    with Reader(mastodon.table(stall_seconds=1), gap_of(mastodon, 50)) as reader:
        reader.until(lambda: "cannot be fetched yet" in reader.status.warning)
        reader.until(lambda: len(reader.texts) == 50 and not reader.status.warning)
    assert mastodon.connections == 1


def test_no_bad_event_stops_the_reader(mastodon):
    mastodon.publish(status("wren", content=7))
    with Reader(mastodon.table()) as reader:
        start(reader, mastodon)
        mastodon.send(b"\xff not JSON")
        mastodon.emit("update", "{cut short")
        mastodon.emit("delete", {"id": "1"})
        mastodon.publish(*statuses("half \ud83d"), status("wren", content="<b>" * 9_000))
        mastodon.publish(status("wren", "good", written=time.time() + 86_400 * 365 * 300))
        reader.take(1)
    assert reader.texts == ["good"]
    assert reader.records[0].time <= time.time()
    assert [skipped.faulty for skipped in reader.skipped] == [True] * 6
    assert mastodon.connections == 1
