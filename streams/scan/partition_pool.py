"""The partitions, as the scan's process sees them: it sends them jobs, and answers their calls."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import compress
from operator import itemgetter
from threading import Lock
from typing import Any

import numpy as np

from samehand.models.detection.packing import pack
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.alerts import Alert
from samehand.models.schema.ledger import Change, Epoch, Sample
from samehand.streams.runner import Decisions, Runner
from samehand.streams.scan.forking import ChildProcess
from samehand.streams.scan.partition import Call, PackedModel, Partition, Share, ViewNeeded, serve
from samehand.streams.stages.batching import Amendment, MicroBatch
from samehand.streams.stages.ingest import Ingested
from samehand.streams.state.columns import PostColumns

Result = tuple[Ingested, Decisions]

_CALIBRATING = Lock()  # or one thread could pack a view while another replaces it


class PartitionPool:
    """Forks partitions from a runner that has a model and no work under way.

    Raises OSError if there is no room for them.
    """

    def __init__(self, runner: Runner, count: int) -> None:
        self._runner, ledger = runner, runner.engine.ledger
        # As the partitions have them.
        self._detector, self._revision = runner.engine.detector, ledger.revision
        self._entries = _entries_for_partitions(ledger)
        runner.release_all()
        with ExitStack() as processes:
            self._processes = [
                processes.enter_context(closing(_Process(runner, Share(number, count))))
                for number in range(count)
            ]
            self._end_processes = processes.pop_all().close
        runner.accounts.others = self

    def close(self) -> None:
        """Ends the processes, and drops whatever they have not written."""
        self._runner.accounts.others = None
        self._end_processes()

    def run(self, batch: MicroBatch, now: float) -> list[Future[Result]]:
        """Starts each partition on its share of some live posts, or of some removals."""
        self._hand_over()
        if batch.posts:
            return [
                one.thread.submit(one.run, batch.posts.unhashed, now) for one in self._processes
            ]
        return [one.thread.submit(one.remove, batch.amendments, now) for one in self._processes]

    def finalise(self) -> list[Alert]:
        """Has them test all that is untested."""
        self._hand_over()
        return [alert for alerts in self._each(Partition.finalise) for alert in alerts]

    def release(self, names: Sequence[str]) -> None:
        """Has them write these accounts, and drop them."""
        self._each(Partition.release, names)

    def flush(self) -> None:
        """Has them write their changed accounts."""
        self._each(Partition.flush)

    def flush_settled(self) -> None:
        """Has them write those that no finalising will change again."""
        self._each(Partition.flush_settled)

    def _hand_over(self) -> None:
        """Gives them back any accounts that the scan's own runner took, with all that is new."""
        runner, engine = self._runner, self._runner.engine
        is_new = engine.detector is not self._detector
        if not (is_new or runner.accounts.table.names or engine.ledger.revision != self._revision):
            return
        runner.accounts.release_all()
        changes = self._ledger_changes()
        self._detector = engine.detector
        for future in [one.thread.submit(one.update, changes, is_new) for one in self._processes]:
            future.result()

    def _ledger_changes(self) -> list[Change]:
        ledger, before = self._runner.engine.ledger, self._entries
        if ledger.revision == self._revision:
            return []
        now = self._entries = _entries_for_partitions(ledger)
        self._revision = ledger.revision
        changed = [Change(key, one) for key, one in now.items() if before.get(key) is not one]
        return [*map(Change, before.keys() - now.keys()), *changed]

    def _each(self, job: Callable[..., Any], *arguments: object) -> list[Any]:
        futures = [one.thread.submit(one.do, job, *arguments) for one in self._processes]
        return [future.result() for future in futures]


class _Process:
    """One partition's process. Its methods run one at a time, in its `thread`."""

    def __init__(self, runner: Runner, share: Share) -> None:
        self._runner, self._share = runner, share
        self._model = pack(runner.engine.detector)  # as the partition has it
        self._child = ChildProcess(partial(serve, share, runner, self._model))
        self.thread = ThreadPoolExecutor(1, "partition")

    def close(self) -> None:
        self._child.kill()
        self.thread.shutdown(cancel_futures=True)
        self._child.close()

    def run(self, posts: PostColumns, now: float) -> Result:
        """Returns what its share of the posts gave, with their rows among all of them."""
        own = self._share.holds(posts.names)
        if not (rows := np.flatnonzero(own[posts.owners]).tolist()):
            return Ingested(), Decisions([], [])
        ingested, decisions = self.do(Partition.run, posts.select(own), now)
        ingested.milestones = [one._replace(row=rows[one.row]) for one in ingested.milestones]
        return ingested, Decisions(*([(rows[at], one) for at, one in kind] for kind in decisions))

    def remove(self, amendments: Sequence[Amendment], now: float) -> Result:
        own = [*compress(amendments, self._share.holds([one.account for one in amendments]))]
        ingested = self.do(Partition.remove, own, now) if own else Ingested()
        return ingested, Decisions([], [])

    def update(self, changes: Sequence[Change], has_new_model: bool) -> None:
        self.do(Partition.follow, changes, self._packed_model() if has_new_model else None)

    def do(self, job: Callable[..., Any], *arguments: object) -> Any:
        """Has the partition do a job. If that fails, so does every later one."""
        try:
            self._child.send((job, arguments))
            while isinstance(message := self._child.receive(), Call | ViewNeeded):
                self._answer(message)
        except (EOFError, ConnectionError) as error:
            raise UserError(
                "One of the scan's processes has died, perhaps for want of memory."
            ) from error
        except Exception:
            self._child.kill()
            raise
        if isinstance(message, Exception):
            raise message
        return message

    def _answer(self, request: Call | ViewNeeded) -> None:
        state = self._runner.state
        if isinstance(request, Call):
            with state.lock:
                answer = request.method(state, *request.arguments)
            if request.is_answered:
                self._child.send(answer)
        else:
            detector = self._runner.engine.detector
            assert detector  # partitions get no posts without one
            with _CALIBRATING:
                detector.shards_in(request.view)
                model = self._packed_model()
            self._child.send(model)

    def _packed_model(self) -> PackedModel:
        before, self._model = self._model, pack(self._runner.engine.detector)
        names = {id(array): name for name, array in before.items()}
        return {name: names.get(id(array), array) for name, array in self._model.items()}


def merged(results: Sequence[Result]) -> Result:
    """Returns what one runner would have given for the whole batch, as far as a scan reads it."""
    whole, decisions = Ingested(), Decisions([], [])
    for ingested, (alerts, scores) in results:
        whole.counts += ingested.counts
        whole.skipped += ingested.skipped
        whole.changed |= ingested.changed
        whole.milestones += ingested.milestones
        whole.losses += ingested.losses
        whole.erased += ingested.erased
        whole.notices += ingested.notices
        whole.removed_scores += ingested.removed_scores
        decisions.alerts.extend(alerts)
        decisions.scores.extend(scores)
    for by_row in (whole.milestones, *decisions):
        by_row.sort(key=itemgetter(0))
    whole.sort_redactions()
    return whole, decisions


def _entries_for_partitions(ledger: LedgerView) -> dict[str, Any]:
    """The ledger's entries by key, but for those that only learning reads."""
    return {
        change.key: entry
        for change in ledger.changes()
        if not isinstance(entry := change.entry, Epoch)
        and not (isinstance(entry, Sample) and entry.role != "watched")
    }
