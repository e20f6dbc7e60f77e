"""Has a release store invented posts in every way it can, and packs the result as a fixture.

    python -m tests.released.write NAME COMMAND...

COMMAND runs that release, as in `/opt/samehand/bin/samehand`. The result, NAME.tar.xz beside this
file, is never written again: it stands for what that release's users have.
"""

import gzip
import json
import shutil
import socket
import sys
import tarfile
import tempfile
from pathlib import Path

import msgspec

from tests.invented import DAY, START, Writer, as_line, in_time_order, write_posts
from tests.released import topics
from tests.released.driving import Api, Samehand, append
from tests.servers.kafka import Broker
from tests.servers.receiver import Receiver
from tests.servers.service import until

WATCHED = {"heron": 0, "stoat": 1, "vole": 2, "wren": 3}
# A source's position is stored under its absolute path, and this one is the same on any machine.
FOLLOWED = "/proc/self/cwd/followed.jsonl"


def write_inputs(folder):
    """The release reads all but `later.jsonl` and `overtaken.jsonl`."""

    def posts(day, count, writers):
        start = START + day * DAY
        return in_time_order(Writer(n).posts(name, count, start) for name, n in writers.items())

    background = {f"background-{n}": 1000 + n for n in range(50)}
    write_posts(folder / "history.jsonl", posts(0, 60, WATCHED) + posts(0, 12, background))
    (folder / "watchlist.txt").write_text("\n".join(WATCHED))

    strangers = {f"stranger-{n}": 5000 + n for n in range(8)}
    aliases = {f"{name}-2": WATCHED[name] for name in ("heron", "vole", "wren")}
    sleeper = posts(30, 46, {"sleeper": 7})  # enough to fill pages
    chatty = posts(30, 900, {"chatty": 8})  # enough for a page of tombstones
    feed = posts(30, 12, strangers | {"gone": 9}) + sleeper + chatty + posts(30, 20, aliases)
    delete = {"record": "delete", "id": sleeper[3].id, "account": "sleeper"}
    (folder / "feed.jsonl").write_text("".join(map(as_line, feed)) + json.dumps(delete) + "\n")
    # Mastodon's deletes name no account, and this one comes before its post.
    (folder / "unclaimed.jsonl").write_text(json.dumps({"event": "delete", "payload": "17"}))
    status = {"id": "17", "account": {"acct": "late@example.org"}, "content": "<p>too late</p>"}
    (folder / "overtaken.jsonl").write_text(json.dumps(status | {"created_at": "2024-04-01"}))
    write_posts(folder / "outage.jsonl", posts(40, 20, {"vole-3": 2}))

    aliases = {"friend": 0, "gone": 1, "heron-4": 0, "stoat-4": 1, "sleeper-4": 7}
    write_posts(folder / "later.jsonl", posts(50, 20, aliases))


def write_scan(samehand):
    teaching = ["--history", "history.jsonl", "--watchlist", "watchlist.txt"]
    done = samehand("scan", "feed.jsonl", "unclaimed.jsonl", *teaching, "--state", "scan")
    return {"alerts": [json.loads(line) for line in done.stdout.splitlines()]}


def write_service(samehand, state, **kafka):
    """Returns what the API and the sink showed at the end."""
    folder, followed = samehand.folder, samehand.folder / "followed.jsonl"
    followed.write_bytes(b"")
    with Receiver() as receiver:
        samehand.configure(state, receiver, **kafka)
        with samehand.serving(FOLLOWED):
            secret = samehand("token", "create", "olive", "--role", "operator").stdout.strip()
            api = Api(samehand, secret)
            api("POST", "/tokens", name="ana", role="analyst")
            for name in WATCHED:
                api("POST", "/watchlist", accounts=[name], reason=f"spam by {name}", owner="ana")
            api("POST", "/watchlist", accounts=["vole"], reason="spam", banned="2024-03-20")
            api("POST", "/exemptions", account="friend", reason="our own account")
            samehand("watch", "history", "history.jsonl")
            api.await_ready(*WATCHED)
            append(followed, folder / "feed.jsonl")
            with followed.open("a") as file:
                file.write("not a post\n")
            ids = {k: v["id"] for k, v in api.await_alerts("heron-2", "wren-2", "vole-2").items()}
            api("PUT", f"/alerts/{ids['wren-2']}/verdict", decision="different", note="a twin")
            api("PUT", f"/alerts/{ids['vole-2']}/assignee", assignee="ana")
            api("POST", "/forget", account="gone", reason="request 77")
            until(lambda: receiver.taken[-1:] and receiver.taken[-1]["type"] == "verdict")

            receiver.status = lambda body: 503
            append(followed, folder / "outage.jsonl")
            api.await_alerts("vole-3")
            api("PUT", f"/alerts/{ids['heron-2']}/verdict", decision="same", note="admitted it")
            until(lambda: api.authors()["heron"]["posts"] == 80 and api.queued() >= 2)
            api.await_ready(*WATCHED)
            if not kafka:
                samehand("backup", "backup.gz")
            return {
                "secret": secret,
                "leads": {k: api("GET", f"/alerts/{v['id']}") for k, v in api.alerts().items()},
                "watchlist": api("GET", "/watchlist"),
                "tokens": api("GET", "/tokens"),
                "audit": api("GET", "/audit?limit=1000")["events"],
                "delivered": receiver.taken,
                "queued": api.queued(),
                "refused": json.loads(receiver.requests[-1].body),
            }


def write_kafka(samehand, prefix):
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        kafka = {"broker": broker.address, "prefix": prefix, "partitions": 2}
        shown = write_service(samehand, "kafka", **kafka)
        dumped = topics.dump(broker.address)
    host = socket.gethostname().encode()
    for record in dumped[f"{prefix}.status"].partitions[0]:
        record.key = record.key.replace(b"/" + host, b"/example")
        record.value = record.value and record.value.replace(b'"' + host, b'"example')
    (samehand.folder / "topics.msgpack").write_bytes(msgspec.msgpack.encode(dumped))
    return shown | {"prefix": prefix}


def pack(folder, archive):
    """Leaves out caches, but for the saved model of the scan."""
    for name in ("settings.toml", "run.log", "followed.jsonl"):
        (folder / name).unlink()
    for cache in [*folder.glob("service/model*"), *folder.glob("kafka/worker*")]:
        shutil.rmtree(cache) if cache.is_dir() else cache.unlink()
    for path in filter(Path.is_file, folder.rglob("*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert folder.name.encode() not in data, f"{path} holds a path of this machine"

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(archive, "x:xz") as tar:
        for path in sorted(folder.iterdir()):
            tar.add(path, path.name, filter=anonymous)


def main(name, *command):
    with tempfile.TemporaryDirectory() as temporary:
        samehand = Samehand(folder := Path(temporary), command)
        write_inputs(folder)
        shown = {
            "scan": write_scan(samehand),
            "service": write_service(samehand, "service"),
            "kafka": write_kafka(samehand, f"released-{name}"),
        }
        (folder / "shown.json").write_text(json.dumps(shown, indent=1))
        pack(folder, Path(__file__).with_name(f"{name}.tar.xz"))


if __name__ == "__main__":
    main(*sys.argv[1:])
