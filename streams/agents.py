"""The Faust agents. Every post in the service passes through these four, in order:

    featurise -> ingest -> score -> publish

Each is a thin loop over a stage in `stages/`. The work runs on the engine thread, so the event loop
stays free. From ingest to publish a batch holds its partition's lock, as a checkpoint does.
"""

from collections.abc import Sequence

from samehand.models.records import Record
from samehand.streams.faust_app import FaustApp
from samehand.streams.runner import Scored
from samehand.streams.service.job import Job
from samehand.streams.service.worker import Worker
from samehand.streams.stages.batching import MicroBatch
from samehand.streams.stages.ingest import Ingested


def add_agents(app: FaustApp, worker: Worker) -> None:
    """Adds the agents to an app. They take their input from `worker.submit`."""

    @app.stage
    async def featurise(job: Job[Sequence[Record]]) -> None:
        """Normalises posts and hashes their n-grams."""
        batches = await job.run("featurise", worker.featurise, job.value)
        for part in job.split(batches):
            await ingest.put(part)

    @app.stage
    async def ingest(job: Job[MicroBatch]) -> None:
        """Learns at an update point; then drops repeats, keeps posts and applies deletes."""
        job = await job.locked()
        ingested = await job.run("ingest", job.runner.ingest, job.value, job.arrived)
        await score.put(job.next(ingested))

    @app.stage
    async def score(job: Job[Ingested]) -> None:
        """Prefilters every post, and verifies the candidates with both models."""
        scored = await job.run("score", job.runner.score, job.value)
        await publish.put(job.next(scored))

    @app.stage
    async def publish(job: Job[Scored]) -> None:
        """Decides the alerts, and sends them."""
        output = await job.run("alert", job.runner.alert, job.value)
        await job.publish(output, job.value.ingested)

    worker.first_stage = featurise.put
