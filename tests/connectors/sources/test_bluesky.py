import asyncio
import json
import time
from contextlib import ExitStack

import pytest
from aiohttp import WSMsgType

from samehand.connectors.backoff import Backoff
from samehand.connectors.sources import websocket
from samehand.connectors.sources.client import MAX_FRAME_BYTES
from samehand.models.records import Delete, Edit, Erase, Post
from tests.servers.bluesky import Bluesky, account, as_v2, commit, delete, post, resync, uri_of
from tests.servers.reading import Reader

WREN, FINCH = "did:plc:inventedwren", "did:plc:inventedfinch"
QUICK = 0.3  # stall_seconds

both_versions = pytest.mark.parametrize("version", [1, 2])


def posts(*texts):
    return [post(WREN, text) for text in texts]


def cursors(server):
    return [int(request.query["cursor"]) for request in server.asked("ubscribe")]


@both_versions
def test_gives_posts_edits_deletes_and_erasures_but_not_takedowns(version):
    first = post(WREN, "first", rkey="one")
    with Bluesky(version) as server, Reader(server.table()) as reader:
        reader.until(lambda: reader.status.connected)
        server.publish(
            first,
            commit(WREN, "create", record={}, collection="app.bsky.feed.like"),
            post(WREN, "changed", rkey="one", operation="update"),
            delete(first),
            account(WREN, "takendown"),
            account(FINCH, "deleted"),
        )
        reader.take(4)
    assert [type(record) for record in reader.records] == [Post, Edit, Delete, Erase]
    assert reader.records[0].id == reader.records[1].post.id == uri_of(first)
    assert reader.records[2:] == [Delete(uri_of(first), WREN), Erase(FINCH)]
    assert len(reader.skipped) == 1  # the takedown: the server kept the like to itself
    assert reader.status.last_event == pytest.approx(time.time(), abs=30)


@both_versions
def test_each_reconnection_resumes_from_the_latest_event_without_repeats(version):
    with Bluesky(version) as server, Reader(server.table(stall_seconds=1)) as reader:
        for count, text in enumerate("abcd", 1):
            server.publish(*posts(text))
            reader.take(count)
            server.cut()
    assert reader.texts == list("abcd")
    assert len(set(cursors(server))) >= 4


def test_a_restart_on_the_same_host_resumes_by_seq(bluesky):
    bluesky.publish(*posts("a", "b", "c"))
    with Reader(bluesky.table()) as before:
        before.take(3)
    bluesky.publish(*posts("d"))
    with Reader(bluesky.table(), before.position) as after:
        after.take(2)
    assert after.texts == ["c", "d"]
    assert cursors(bluesky)[-1] == 3


def test_a_restart_on_v1_rewinds_a_little():
    now = time.time()
    with Bluesky(version=1) as server:
        server.publish(*(post(WREN, str(age), seen=now - age) for age in (900, 630, 600, 300)))
        with Reader(server.table(), {"time": now - 600}) as reader:
            reader.take(3)
    assert reader.texts == ["630", "600", "300"]


@pytest.mark.parametrize("version", [1, 2])
def test_failover_uses_time_since_seq_belongs_to_one_host(bluesky, version):
    events = posts("a", "b", "c")
    with Bluesky(version, first_seq=1) as other:
        other.publish(*events[1:])
        bluesky.publish(account(FINCH, None), *events[:2])
        with Reader(bluesky.table(hosts=[bluesky.url, other.url], stall_seconds=1)) as reader:
            reader.take(2)
            bluesky.cut()
            reader.take(3)
    assert reader.texts == ["a", "b", "c"]
    assert min(cursors(other)) > 1e15


def test_a_host_that_is_down_is_passed_over(bluesky, no_default_hosts):
    bluesky.publish(*posts("a"))
    with Reader(bluesky.table(hosts=[no_default_hosts, bluesky.url], stall_seconds=1)) as reader:
        reader.take(1)
        assert reader.status.warning == ""


def test_a_host_that_numbers_its_events_anew_loses_nothing(bluesky):
    bluesky.first_seq = 500
    bluesky.publish(*posts("a"))
    with Reader(bluesky.table()) as before:
        before.take(1)
    bluesky.first_seq = 498
    bluesky.publish(*posts("b", "c", "d"))
    with Reader(bluesky.table(stall_seconds=1), before.position) as after:
        after.take(4)
    assert after.texts == list("abcd")


def test_a_cursor_too_old_goes_on_from_the_oldest_event_and_says_so(bluesky):
    bluesky.publish(*posts("a"))
    with Reader(bluesky.table()) as before:
        before.take(1)
    bluesky.publish(*posts("lost", "kept"))
    bluesky.forgotten = 2
    with Reader(bluesky.table(), before.position) as after:
        after.take(1)
        assert "does not reach back" in after.status.warning
    assert after.texts == ["kept"]


def test_v1_moves_an_old_cursor_silently_so_the_source_warns():
    position = {"time": time.time() - 40 * 3600}
    with Bluesky(version=1) as server, Reader(server.table(), position) as reader:
        reader.until(lambda: reader.status.connected)
        assert "past replay" in reader.status.warning


@pytest.mark.parametrize("state", ["dead", "mute"])
@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_silent_host_is_left_for_another(bluesky, state, from_the_start):
    events = posts("a", "b")
    bluesky.new_peers_are = state if from_the_start else "well"
    bluesky.publish(events[0])
    with Bluesky() as other:
        other.publish(*events)
        with Reader(bluesky.table(hosts=[bluesky.url, other.url], stall_seconds=QUICK)) as reader:
            reader.until(lambda: reader.status.connected and (from_the_start or reader.records))
            bluesky.stall(state)
            reader.take(2)
    assert reader.texts == ["a", "b"]


def test_a_quiet_feed_keeps_its_connection(bluesky):
    bluesky.publish(*posts("before"))
    with Reader(bluesky.table(stall_seconds=0.7)) as reader:
        reader.take(1)
        [peer] = bluesky.peers
        reader.until(lambda: bluesky.connections == 2)
        reader.idle(0.5)
        bluesky.publish(*posts("after"))
        reader.take(2)
        assert peer in bluesky.peers
    assert bluesky.connections == 2  # with one look for missed posts


def test_the_servers_pings_are_answered(bluesky):
    with Reader(bluesky.table()) as reader:
        reader.until(lambda: reader.status.connected)
        bluesky.send(b"", WSMsgType.PING)
        reader.until(lambda: bluesky.peers[0].pongs == 1)


def test_a_slow_consumer_loses_nothing_and_is_not_taken_for_a_stall(bluesky):
    texts = [f"{number} {'x' * 2000}" for number in range(3000)]
    bluesky.publish(*posts(*texts))
    with Reader(bluesky.table(stall_seconds=0.5)) as reader:
        reader.take(1)
        assert len(reader.records) <= 1000
        reader.pause(1.1)
        reader.take(3000)
    assert reader.texts == texts
    assert bluesky.connections == 1


def test_a_backlog_waits_on_the_host_once_the_buffer_is_full(bluesky, monkeypatch):
    monkeypatch.setattr(websocket, "_MAX_BUFFERED_BYTES", 10_000)
    texts = [f"{number} {'x' * 2000}" for number in range(100)]
    bluesky.publish(*posts(*texts))
    with Reader(bluesky.table()) as reader:
        reader.take(1)
        reader.pause(0.2)
        reader.take(len(reader.records) + 1)
        assert len(reader.records) <= 10
        reader.take(100)
    assert reader.texts == texts


def test_retries_slow_down(bluesky):
    bluesky.refuse("subscribe", 503, {"error": "ServiceUnavailable"}, times=1000)
    with Reader(bluesky.table(stall_seconds=0.6)) as reader:
        reader.until(lambda: "503 ServiceUnavailable" in reader.status.warning)
        reader.idle(0.6)
        assert not reader.status.connected
    assert len(bluesky.requests) <= 8  # at the first delay throughout, there would be over 30


def test_an_error_frame_ends_only_that_connection(bluesky):
    with Reader(bluesky.table(stall_seconds=1)) as reader:
        reader.until(lambda: reader.status.connected)
        bluesky.send(b'{"$type": "error", "error": "ConsumerTooSlow"}')
        reader.until(lambda: bluesky.connections == 2)
        bluesky.publish(*posts("a"))
        reader.take(1)


def test_events_out_of_order_revive_no_deleted_post_and_lose_no_other(bluesky):
    early, doomed, late = posts("early", "doomed", "late")
    gone = delete(doomed)
    bluesky.publish(late, gone, doomed, late, early, gone, *posts("end"))
    with Reader(bluesky.table()) as reader:
        reader.take(4)
    assert reader.texts == ["late", "early", "end"]
    assert len(reader.records) == 4


def test_no_bad_event_stops_the_reader(bluesky):
    nested = json.dumps(as_v2(post(WREN, "x", embed="HERE"), 9))
    bad = [
        b"not JSON",
        b"[]",
        b'{"text": "\xff\xfe"}',
        b'{"$type": "message", "payload": 7}',
        nested.replace('"HERE"', "[" * 100_000 + "]" * 100_000).encode(),
    ]
    with Reader(bluesky.table()) as reader:
        reader.until(lambda: reader.status.connected)
        for frame in bad:
            bluesky.send(frame)
        bluesky.publish(*posts("a\0b", "half \ud83d", 7, "x" * MAX_FRAME_BYTES, "good"))
        reader.take(1)
    assert reader.texts == ["good"]
    assert [skipped.faulty for skipped in reader.skipped] == [True] * 8
    assert bluesky.connections == 1


def test_an_event_from_the_future_does_not_move_the_cursor_past_real_posts():
    with Bluesky(version=1) as server:
        server.publish(post(WREN, "ahead", seen=time.time() + 86_400 * 365 * 200))
        with Reader(server.table()) as reader:
            reader.until(lambda: reader.position)
    assert reader.position["time"] <= time.time()


def earlier(count):
    """Posts from the last hour, but before the last minute."""
    start = time.time() - 3_000
    return [post(FINCH, "early", seen=start + number / 100) for number in range(count)]


@pytest.mark.parametrize("path", ["", "/subscribe"])
@pytest.mark.parametrize("resumes", [False, True])
def test_what_v2_sends_before_a_time_cursor_is_dropped(bluesky, path, resumes):
    position = {"time": time.time()} if resumes else None
    bluesky.publish(*earlier(5), *posts("new"), post(WREN, "overtaken", seen=time.time() - 90))
    with Reader(bluesky.table(hosts=[bluesky.url + path]), position) as reader:
        reader.take(2)
    assert reader.texts == ["new", "overtaken"]


def test_the_stall_check_reads_through_an_early_start_however_many_batches(bluesky, monkeypatch):
    frames = websocket.Socket.frames

    async def slowly(socket, wait):
        await asyncio.sleep(0.05)
        return await frames(socket, wait)

    monkeypatch.setattr(websocket.Socket, "frames", slowly)
    monkeypatch.setattr(websocket, "MAX_BATCH", 10)
    bluesky.new_peers_are = "mute"
    with Bluesky() as other:
        other.publish(*earlier(200), *posts("missed"))
        with Reader(bluesky.table(hosts=[bluesky.url, other.url], stall_seconds=0.9)) as reader:
            reader.take(1)
    assert reader.texts == ["missed"]


def test_the_stall_check_passes_over_a_host_that_is_down(bluesky, no_default_hosts):
    bluesky.new_peers_are = "mute"
    with Bluesky() as other:
        other.publish(*posts("missed"))
        hosts = [bluesky.url, no_default_hosts, other.url]
        with Reader(bluesky.table(hosts=hosts, stall_seconds=0.6)) as reader:
            reader.take(1)


@pytest.mark.parametrize(
    ("versions", "path"), [([1], ""), ([2], ""), ([2], "/subscribe"), ([1, 1, 2], "")], ids=str
)
def test_hosts_that_cut_every_connection_are_caught_up_with(versions, path, monkeypatch):
    failures = []

    async def wait(backoff):
        backoff.next_delay()
        failures.append(backoff.failures)

    monkeypatch.setattr(Backoff, "wait", wait)
    start, texts = time.time() - 600, list(map(str, range(600)))
    events = earlier(200) + [post(WREN, text, seen=start + int(text) / 45) for text in texts]
    with ExitStack() as stack:
        servers = [stack.enter_context(Bluesky(version)) for version in versions]
        for server in servers:
            server.cut_after = 50
            server.publish(*events)
        table = servers[0].table(hosts=[server.url + path for server in servers])
        with Reader(table, {"time": start}) as reader:
            reader.take(600)
    assert reader.texts == texts
    assert set(failures) == {1}  # the delay never grew


@both_versions
def test_a_host_that_cuts_connections_and_gives_nothing_new_is_asked_ever_less(version):
    with Bluesky(version) as server:
        server.cut_after = 1
        server.publish(*posts("only"))
        with Reader(server.table(stall_seconds=0.6)) as reader:
            reader.take(1)
            reader.idle(0.6)
    assert server.connections <= 8


def test_resynced_history_is_not_new_even_across_a_restart(bluesky):
    old = earlier(4)
    sync, *again = resync(*old)
    bluesky.publish(sync, *again[:2], *posts("another's"))
    with Reader(bluesky.table()) as before:
        before.take(1)
    assert FINCH not in json.dumps(before.position)
    bluesky.publish(*again[2:], post(FINCH, "new"), delete(old[0]))
    with Reader(bluesky.table(), before.position) as after:
        after.take(3)
    assert {*before.texts, *after.texts} == {"another's", "new"}
    assert after.records[-1] == Delete(uri_of(old[0]), FINCH)
    reasons = [skipped.reason for skipped in before.skipped + after.skipped]
    assert reasons.count("resynced history") == 4
