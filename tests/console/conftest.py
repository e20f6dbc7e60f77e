import pytest

from tests.console.browser import chromium
from tests.console.running import running


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def console(tmp_path):
    with running(tmp_path / "state") as started:
        yield started
