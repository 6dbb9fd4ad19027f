import signal

from tests.support.project import finish, wait_until

NOTHING = "def bench(index): return lambda: None"


def test_a_driver_killed_midway_resumes_to_every_trial_exactly_once(new_project):
    project = new_project()
    project.define(NOTHING, {"min_time": 0}, cases=[{"grid": {"index": list(range(501))}}])
    driver = project.start("submit", "spec.yaml")
    wait_until(lambda: project.journalled() >= 200)
    driver.kill()
    finish(driver, -signal.SIGKILL)
    project.sweep("download", "latest", "-o", "before.jsonl")
    before = (project.folder / "before.jsonl").read_text().splitlines()
    assert 200 <= len(before) < 501

    (project.folder / "spec.yaml").unlink()
    project.sweep("resume", "latest")
    assert sorted(row["param_index"] for row in project.rows()) == list(range(501))
    project.sweep("download", "latest", "-o", "after.jsonl")
    assert (project.folder / "after.jsonl").read_text().splitlines()[: len(before)] == before


def test_ctrl_c_gives_the_resume_command_and_a_live_run_cannot_be_resumed(project):
    project.define("import time\ndef bench(): time.sleep(600)")
    driver = project.start("submit", "spec.yaml", "--store", "else where")
    [record] = wait_until(lambda: list(project.folder.glob("else where/*/run.json")))
    assert project.json("status", "--store", "else where")[0]["state"] == "running"
    refused = project.sweep("resume", "latest", "--store", "else where", expect=2)
    assert "still running" in refused.stderr
    driver.send_signal(signal.SIGINT)
    assert f"sweep resume {record.parent.name} --store 'else where'" in finish(driver, 130).stderr


def test_resume_failed_replaces_the_failed_row_unless_the_code_has_changed(project):
    mended = project.folder / "mended"
    code = f"""
        import os

        def bench(index):
            assert index == 0 or os.path.exists({str(mended)!r})
            return lambda: None
    """
    project.define(code, {"rounds": 2}, cases=[{"grid": {"index": [0, 1]}}])
    project.submit(expect=1)
    untouched = project.rows_by("index")[0]
    mended.touch()

    project.write("bench.py", NOTHING)
    assert "bench.py has changed" in project.sweep("resume", "latest", "--failed", expect=2).stderr

    project.write("bench.py", code)
    project.sweep("resume", "latest", "--failed")
    rows = project.rows_by("index")
    assert rows[0] == untouched
    assert [(row["round"], row["status"]) for row in rows[1]] == [(0, "ok"), (1, "ok")]
