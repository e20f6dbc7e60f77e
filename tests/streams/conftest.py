import pytest

from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.streams.model_manager import ModelManager
from tests.streams.partition import enrolled


@pytest.fixture(scope="module")
def detector():
    return ModelManager(DEFAULT_HALF_LIFE, None).learn(enrolled().ledger.corpus(), True)


@pytest.fixture
def ready(detector):
    partition = enrolled()
    partition.monitor.use(detector)
    assert partition.seek() == []
    return partition
