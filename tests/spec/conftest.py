import textwrap

import pytest

from orchestrator.spec.loading import load_plan
from orchestrator.spec.problems import SpecError


@pytest.fixture
def plan(tmp_path):
    def load(text, *overrides, tags=()):
        path = tmp_path / "spec.yaml"
        if isinstance(text, str):
            text = f"benchmark: fft\n{textwrap.dedent(text).lstrip()}".encode()
        path.write_bytes(text)
        return load_plan(path, overrides, tags)

    return load


@pytest.fixture
def params(plan):
    return lambda text, *overrides: [case.params for case in plan(text, *overrides).cases]


@pytest.fixture
def problems(plan, tmp_path):
    def refused(text, *overrides):
        with pytest.raises(SpecError) as caught:
            plan(text, *overrides)
        return str(caught.value).replace(f"{tmp_path}/", "").splitlines()

    return refused
