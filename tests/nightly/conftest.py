import pytest

from tests.nightly.support import Clock, webhook


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr("orchestrator.nightly.clock.now", lambda: clock.time)
    monkeypatch.setattr("orchestrator.nightly.clock.sleep", clock.sleep)
    return clock


@pytest.fixture
def hook():
    with webhook() as server:
        yield server
