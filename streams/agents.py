"""The Faust agents. Every post in the service passes through these four, in order:

    featurise -> ingest -> score -> publish

Each is a thin loop over a stage in `stages/`. They pass on rounds, which hold the waiting records
of all the worker's partitions. The work runs on the engine thread, so the event loop stays free.
"""

from collections.abc import Sequence

from samehand.models.records import Record
from samehand.streams.faust_app import FaustApp
from samehand.streams.runner import Scored
from samehand.streams.service.rounds import Round
from samehand.streams.service.worker import Worker
from samehand.streams.stages.batching import MicroBatch
from samehand.streams.stages.ingest import Ingested


def add_agents(app: FaustApp, worker: Worker) -> None:
    """Adds the agents to an app. They take their input from `worker.submit`."""

    @app.stage
    async def featurise(records: Round[list[Sequence[Record]]]) -> None:
        """Normalises posts and hashes their n-grams."""
        batches = await records.run("featurise", lambda job: worker.featurise(job.value))
        for part in batches.split():
            await part.send(ingest.put)
        records.done.set()

    @app.stage
    async def ingest(batches: Round[MicroBatch]) -> None:
        """Learns at an update point; then drops repeats, keeps posts and applies deletes."""
        await score.put(
            await batches.run("ingest", lambda job: job.runner.ingest(job.value, job.arrived))
        )

    @app.stage
    async def score(ingested: Round[Ingested]) -> None:
        """Prefilters every post, and verifies the candidates with both models."""
        await publish.put(await ingested.run("score", lambda job: job.runner.score(job.value)))

    @app.stage
    async def publish(scored: Round[Scored]) -> None:
        """Decides the alerts, and sends them."""
        decided = await scored.run(
            "alert", lambda job: (job.value.ingested, job.runner.alert(job.value))
        )
        await decided.publish(worker.backend)

    worker.queue.first_stage = featurise.put
