import os
from pathlib import Path

from hypothesis import settings

from tests.servers.kafka import broker, kafka  # noqa: F401
from tests.servers.offline import no_default_hosts  # noqa: F401

# Processes that tests start must run this checkout, whichever one is installed.
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1] / "src")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
