import functools

import httpx
import pytest

from tests.compatibility.format_1 import project_with_the_store
from tests.support.project import serving


@pytest.fixture(scope="session")
def old(tmp_path_factory):
    """A project whose store is a copy of the release's. It is shared, so it is only read."""
    project = project_with_the_store(tmp_path_factory.mktemp("old"))
    project.json = functools.cache(project.json)
    return project


@pytest.fixture(scope="session")
def site(old):
    """A client of a real server of that store."""
    with (
        serving(old, old.store) as address,
        httpx.Client(base_url=address, timeout=120, trust_env=False) as client,
    ):
        yield client
