"""The status says whether the service is detecting, and every reason why not."""

import time
from datetime import UTC, datetime
from typing import get_args

import msgspec
import pytest

from samehand.models.ledger_view import LedgerView
from samehand.models.schema.ledger import Sample, put
from samehand.models.schema.status import (
    AuthorProfile,
    ModelAuthors,
    Reason,
    Report,
    SourceStatus,
    WorkerStatus,
)
from samehand.streams.service import meter
from samehand.streams.service.status import StatusRegistry, key_of
from samehand.streams.settings import StreamSettings
from tests.invented import Writer
from tests.servers.service import entry

POSTS = tuple(Writer(0).posts("heron", 12))
EXPIRED = {"days": -1, "dormant_since": datetime.now(UTC)}


def worker(age=0, **fields):
    usual = {"name": "w", "partitions": (0, 1), "ready": True, "model": "m", "model_time": 0}
    usual |= {"ledger_position": 0, "lag_seconds": 0, "posts": 0, "posts_per_second": 0}
    usual |= {"skipped": {}, "last_post": None, "new_accounts": 0, "new_accounts_per_day": 0}
    return lambda: WorkerStatus(time=time.time() - age, **usual | fields)


def source(age=0, **fields):
    usual = {"name": "feed", "process": "p", "connected": True, "last_event": None, "warning": ""}
    usual |= {"records": 0, "records_per_second": 0, "skipped": {}}
    return lambda: SourceStatus(time=time.time() - age, **usual | fields)


def status_of(*, workers=None, sources=None, entries=None, strangers=200, more=()):
    """The status of a sound service, but for what is given."""
    registry, ledger = StatusRegistry(), LedgerView(b"key")
    registry.partitions = 2
    makers = [*([worker()] if workers is None else workers)]
    makers += [source()] if sources is None else sources
    for report in [ModelAuthors("w", ("heron",)), *(make() for make in makers), *more]:
        registry.pin(key_of(report), report)
    roles = {"heron": "watched"} | {f"stranger-{n}": "background" for n in range(strangers)}
    ledger.apply(put(Sample(account=n, role=r, posts=POSTS, joined=0)) for n, r in roles.items())
    ledger.apply(map(put, [entry("heron")] if entries is None else entries))
    return registry.status(ledger, StreamSettings())


OTHER = source(name="other")
BLIND = [
    ("no_source", {"sources": []}),
    ("source_ended", {"sources": [source(ended=True)]}),
    ("source_ended", {"sources": [source(60, ended=True)]}),
    ("source_gone", {"sources": [source(60)]}),
    ("source_disconnected", {"sources": [source(connected=False)]}),
    ("source_silent", {"sources": [source(idle_seconds=700)]}),
    ("source_unreadable", {"sources": [source(unreadable_share=1)]}),
    ("source_backlog", {"sources": [source(backlog_seconds=700, idle_seconds=700)]}),
    ("no_worker", {"workers": [worker(60)]}),
    ("partitions_unowned", {"workers": [worker(partitions=())]}),
    ("posts_skipped", {"workers": [worker(skipped_share=1)]}),
    ("nobody_watched", {"entries": []}),
    ("nobody_watched", {"entries": [entry("heron", **EXPIRED)]}),
    ("authors_not_ready", {"entries": [entry("unseen")]}),
    ("authors_not_ready", {"more": [ModelAuthors("w", ())]}),
    ("authors_not_ready", {"more": [ModelAuthors("w", ("heron",), ("heron",))]}),
    ("authors_not_ready too_little_background", {"strangers": 39}),
]
DEGRADED = [
    ("source_gone", {"sources": [source(60), OTHER]}),
    ("source_disconnected", {"sources": [source(connected=False), OTHER]}),
    ("source_silent", {"sources": [source(idle_seconds=700), OTHER]}),
    ("source_unreadable", {"sources": [source(unreadable_share=0.6)]}),
    ("source_warning", {"sources": [source(warning="posts were missed")]}),
    ("source_backlog", {"sources": [source(backlog_seconds=90)]}),
    ("partitions_unowned", {"workers": [worker(partitions=(0,))]}),
    ("worker_backlog", {"workers": [worker(lag_seconds=90)]}),
    ("posts_skipped", {"workers": [worker(skipped_share=0.6)]}),
    ("authors_not_ready", {"entries": [entry("heron"), entry("unseen")]}),
    ("crew_search_failed", {"workers": [worker(crew_search_fault="It raised OSError.")]}),
    ("thin_calibration", {"strangers": 40}),
    ("rate_capped", {"workers": [worker(new_accounts_per_day=200_000)]}),
    (
        "cap_exceeded",
        {
            "workers": [worker(new_accounts_per_day=1_000)],
            "entries": [entry("heron", false_alert_rate=0.05)],
        },
    ),
]
SOUND = [
    {},
    {"sources": [source(60, ended=True), OTHER]},
    {"sources": [source(60, process="before a restart"), source()]},
    {"workers": [worker(new_accounts_per_day=50_000, skipped_share=0.2, lag_seconds=5)]},
    {"entries": [entry("heron"), entry("old", **EXPIRED)]},
    {"workers": [worker(), worker(name="spare", partitions=())]},
]
CASES = [
    *(("not detecting", *case) for case in BLIND),
    *(("degraded", *case) for case in DEGRADED),
    *(("detecting", "", given) for given in SOUND),
]


@pytest.mark.parametrize(("detection", "reasons", "given"), CASES)
def test_the_status_says_whether_it_is_detecting_and_why_not(detection, reasons, given):
    status = status_of(**given)
    assert (status.detection, [one.reason for one in status.problems]) == (
        detection,
        reasons.split(),
    )
    assert not any(name in one.text for one in status.problems for name in status.authors)


def test_every_reason_has_a_case():
    assert {one for _, reasons, _ in CASES for one in reasons.split()} == set(get_args(Reason))


def test_an_author_with_only_templates_is_said_to_be_so():
    profile = AuthorProfile(name="heron", only_templates=True)
    status = status_of(more=[ModelAuthors("w", ()), profile])
    assert status.authors["heron"].readiness == "only templates"
    assert "only templates: 1" in status.problems[0].text


def test_an_author_who_attracts_strangers_is_said_to():
    status = status_of(more=[ModelAuthors("w", ("heron",), (), (("heron", 3.5),))])
    assert status.authors["heron"].attraction == 3.5


def test_a_worker_that_is_silent_or_replaced_is_not_counted():
    status = status_of(
        workers=[
            worker(60, name="silent", partitions=(5,)),
            worker(8, name="killed", partitions=(0, 1)),
            worker(1, name="heir", partitions=(0, 2)),
            worker(1, name="idle", partitions=()),
        ]
    )
    assert [one.name for one in status.workers] == ["heir", "idle"]


def test_the_rate_does_not_loosen_while_partitions_change_hands():
    whole = status_of(workers=[worker(new_accounts_per_day=40_000)])
    half = status_of(workers=[worker(new_accounts_per_day=20_000, partitions=(0,))])
    assert whole.false_alert_rate == half.false_alert_rate < 0.001


def test_released_reports_on_authors_still_decode():
    decode = msgspec.json.Decoder(Report).decode
    assert decode('{"type":"scoring","name":"w","authors":["a"]}') == ModelAuthors("w", ("a",))
    stored = '{"type":"insight","name":"a","habits":[],"drifted_at":null}'
    assert decode(stored) == AuthorProfile(name="a")


def test_a_share_is_of_the_last_ten_minutes(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(meter, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    skipped, shares = meter.ShareMeter(), []
    for minute in range(120):
        now[0] += 60
        skipped.add(0 if minute < 100 else 50, 50)
        shares.append(skipped.share())
    assert (shares[99], shares[-1]) == (0, 1)
