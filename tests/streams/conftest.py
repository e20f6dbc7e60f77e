import pytest

from tests.streams.partition import trained


@pytest.fixture
def ready():
    return trained()
