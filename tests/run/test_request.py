import os

import pytest

import orchestrator
from orchestrator.run.agent_config import make_agent_config
from orchestrator.run.request import NewRun, Resume, RunRequest
from orchestrator.spec.loading import load_plan

FUNCTION = """
benchmark: bench.py:bench
files: [binary]
prepare: echo ready
cases:
  - fuzz: {samples: 2, params: {n: {loguniform: [2, 4096]}, x: {uniform: [1.0, 4.0]}}}
    grid: {odd: [123456789012345678901234567890, 1.0, "007", null]}
arms: {old: {params: {scale: 1.0}}, new: {python: ../venv, env: {A: "1"}}}
measure: {memory_limit: 1.5 GiB, rounds: 50}
"""
EXISTING = """
benchmark: {google_benchmark: binary, only: "add*"}
arms: {old: {}, new: {binary: binary}}
"""


@pytest.mark.parametrize("spec", [FUNCTION, EXISTING], ids=["function", "existing"])
def test_the_head_gets_exactly_what_was_sent(tmp_path, spec):
    (tmp_path / "spec.yaml").write_text(spec)
    (tmp_path / "bench.py").touch()
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    (tmp_path / "binary").chmod(0o700)
    plan = load_plan(tmp_path / "spec.yaml", tags=[], case_ids=[])
    new, config = NewRun.of(plan, {"a": "b"}), make_agent_config(plan.spec, plan.path)
    for work in (new, Resume(new.run_id, rerun_failed=True)):
        request = RunRequest(work, "/store", strict=True, time_budget=90.0, config=config)
        arrived = RunRequest.decode(request.encode())
        assert arrived == request
        assert repr(arrived.config.arms) == repr(config.arms)  # as 1.0 == 1


def test_paths_that_are_not_utf_8_arrive_as_they_were(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    (folder / "spec.yaml").write_text("benchmark: fft")
    plan = load_plan(folder / "spec.yaml", tags=[], case_ids=[])
    request = RunRequest(NewRun.of(plan, {}), str(folder))
    assert RunRequest.decode(request.encode()) == request


@pytest.mark.parametrize("key", [b'"plan":', b'"time_budget":', b'"fail_on":'])
def test_a_request_with_an_unknown_key_is_refused(tmp_path, key):
    (tmp_path / "spec.yaml").write_text("benchmark: fft")
    plan = load_plan(tmp_path / "spec.yaml", tags=[], case_ids=[])
    sent = RunRequest(NewRun.of(plan, {}), "/store").encode()
    with pytest.raises(orchestrator.SweepError, match="Install the same version on both"):
        RunRequest.decode(sent.replace(key, b'"renamed":'))


def test_a_request_that_is_cut_short_is_refused():
    sent = RunRequest(Resume("r1"), "/store").encode()
    for length in range(len(sent)):
        with pytest.raises(orchestrator.SweepError, match="cannot read its request"):
            RunRequest.decode(sent[:length])


def test_the_api_raises_its_own_error_for_a_spec_that_cannot_be_read():
    with pytest.raises(orchestrator.SweepError, match="too long"):
        orchestrator.submit("x" * 300 + ".yaml")
