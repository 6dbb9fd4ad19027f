import signal

import pytest

import orchestrator
from orchestrator.store.runs import Store
from tests.support.project import finish, wait_until


def test_a_killed_run_on_s3_is_never_seen_as_finished_and_resumes_to_each_trial_once(s3, project):
    gate = project.folder / "gate"
    code = f"""
        import os, time

        def bench(index):
            while index == 0 and not os.path.exists({str(gate)!r}):
                time.sleep(0.05)
            return lambda: None
    """
    project.define(code, cases=[{"grid": {"index": list(range(20))}}])
    project.env["SWEEP_STORE"] = s3
    driver, store = project.start("submit", "spec.yaml"), Store(s3)
    [(run, _)] = wait_until(lambda: [each for each in store.select() if each.record.tally.trials])
    assert run.state() == "running"
    driver.kill()
    finish(driver, -signal.SIGKILL)
    assert run.state() == "interrupted"
    with pytest.warns(UserWarning, match="has not finished"):
        before = orchestrator.load(store=s3).to_pylist()
    assert 0 < len(before) < 20

    gate.touch()
    project.sweep("resume", "latest")
    after = orchestrator.load(store=s3).to_pylist()
    assert run.state() == "finished"
    assert after[: len(before)] == before
    assert sorted(row["param_index"] for row in after) == list(range(20))
    assert not project.store.exists()
