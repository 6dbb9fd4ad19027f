"""The commands that run sweeps keep their exit codes, `--json` keys, labels and variables."""

import json
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.compatibility.format_1 import PAIRED
from tests.compatibility.released import assert_keys
from tests.support import builds
from tests.support.project import Project, finish, wait_until

HELD = """
    import os
    import time
    from pathlib import Path

    def bench():
        Path(os.environ["FOLDER"], "began").touch()
        while not Path(os.environ["FOLDER"], "go").exists():
            time.sleep(0.02)
        return int
"""


def only_line(ended):
    [line] = ended.stdout.splitlines()
    return json.loads(line)


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    """One run that is cancelled, interrupted, and then resumed to its end."""
    folder = tmp_path_factory.mktemp("life")
    variables = {
        "SWEEP_STORE": str(folder / "named"),
        "SWEEP_LEASE_DIR": str(folder / "leases"),
        "SWEEP_PREPARE_SCOPE": "shared",
    }
    project = Project(folder, env=variables)
    prepare = f"echo once >> {shlex.quote(str(folder / 'prepared'))}"
    project.define(HELD, env={"FOLDER": str(folder)}, prepare=prepare)
    seen = SimpleNamespace(folder=folder)

    def held(*command):
        (folder / "began").unlink(missing_ok=True)
        process = project.start(*command, "--json")
        started.append(process)
        wait_until(lambda: (folder / "began").exists() or process.poll() is not None)
        return process

    started = []
    try:
        process = held("submit", "spec.yaml")
        [seen.running] = project.json("status")
        project.sweep("cancel", "latest")
        seen.cancelled = finish(process, 130)
        [seen.after_cancel] = project.json("status")
        process = held("resume", "latest")
        process.terminate()
        seen.interrupted = finish(process, 130)
    finally:
        for process in started:
            process.kill()
    (folder / "go").touch()
    seen.finished = project.sweep("resume", "latest", "--json")
    return seen


def test_a_stopped_run_exits_with_130_and_prints_one_line(life):
    lines = [only_line(life.cancelled), only_line(life.interrupted)]
    assert_keys(lines, "stopped")
    assert [line["state"] for line in lines] == ["cancelled", "interrupted"]


def test_status_keeps_the_states_running_and_cancelled(life):
    assert_keys([life.running, life.after_cancel], "run")
    assert (life.running["state"], life.after_cancel["state"]) == ("running", "cancelled")


def test_a_finished_resume_exits_with_0_and_prints_one_line(life):
    line = only_line(life.finished)
    assert_keys([line], "finished")
    assert (line["run_id"], line["state"], line["ok"]) == (life.running["run_id"], "finished", 1)


def test_sweep_store_names_the_store(life):
    assert (life.folder / "named" / life.running["run_id"]).is_dir()
    assert not (life.folder / "sweep-results").exists()


def test_sweep_lease_dir_names_the_folder_of_leases(life):
    assert any((life.folder / "leases").iterdir())


def test_commands_with_one_sweep_prepare_scope_prepare_once(life):
    assert (life.folder / "prepared").read_text() == "once\n"


def test_a_submit_with_a_failed_case_exits_with_1_and_prints_one_line(project):
    code = "import time\ndef bench():\n    print('noise', flush=True)\n    time.sleep(600)"
    project.define(code, {"timeout": 0.2}, threads=[1, 5000, 6000])
    line = only_line(project.submit("--json", expect=1))
    assert_keys([line], "finished")
    counts = [line[name] for name in ("ok", "failed", "skipped", "unfinished", "trials")]
    assert (line["state"], counts) == ("finished", [0, 1, 2, 0, 3])
    assert {row["status"] for row in project.rows()} == {"timeout", "skipped"}


@pytest.mark.parametrize("words", [["submit", "spec.yaml"], ["runs", "--no-such-option"]], ids=str)
def test_a_bad_spec_or_usage_exits_with_2(project, words):
    project.write_spec("fft", no_such_key=1)
    assert "such" in project.sweep(*words, expect=2).stderr


def test_a_regression_exits_with_3_though_a_case_failed_too(old):
    assert "slower" in old.sweep("compare", PAIRED, "--fail-on-regression", expect=3).stdout


def test_a_spent_time_budget_exits_with_4(project):
    project.define(HELD, env={"FOLDER": str(project.folder)})
    project.submit("--time-budget", "1s", expect=4)
    assert project.rows() == []


def test_a_night_keeps_its_keys_and_gives_its_runs_the_labels_night_and_nightly(project):
    project.define("def bench(): return int")
    project.write("main.yaml", "{schedule: '@daily', sweeps: [spec.yaml, missing.yaml]}")
    [night] = project.json("nightly", "main.yaml", "--once", expect=1)
    assert_keys([night], "night")
    assert_keys(night["sweeps"], "night_sweep")
    assert (night["nightly"], night["outcome"]) == ("main", "failed")
    assert [sweep["state"] for sweep in night["sweeps"]] == ["passed", "broken"]
    [row] = project.rows()
    assert row["run_id"] == night["sweeps"][0]["run_id"]
    assert {("night", night["night_id"]), ("nightly", "main")} <= set(row["labels"])


def test_a_bisection_keeps_its_keys_its_label_and_sweep_commit(project):
    def git(*words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, "-c", "commit.gpgsign=false", *words]
        return subprocess.check_output(command, cwd=project.folder, text=True).strip()

    git("init", "-q")
    for message in ("Start", "Slow down"):
        git("commit", "-q", "--allow-empty", "-m", message)
    slow = git("rev-parse", "HEAD")
    # The builds differ only if each is told its commit.
    slowdown = f'"$([ "$SWEEP_COMMIT" = {slow} ] && echo 30 || echo 1)"'
    command = f"{shlex.join([sys.executable, builds.__file__])} .venv {slowdown}"
    project.define(
        builds.BENCHMARK, builds.MEASURE | {"rounds": 2}, cases=[{"grid": {"kind": ["slows"]}}]
    )
    *runs, answer = project.json(
        "bisect", "spec.yaml", "--commits=HEAD~..HEAD", f"--build-command={command}", "--work=work"
    )
    assert_keys(runs, "bisect_run")
    assert_keys(runs[-1]["cases"], "compare")
    assert_keys([answer], "bisect_answer")
    assert answer["outcome"] == "found"
    assert slow.startswith(answer["build"])
    rows = project.rows()
    assert {(row["arm"], row["pairing"]) for row in rows} == {
        ("before", "interleaved"),
        ("after", "interleaved"),
    }
    assert all("bisect" in dict(row["labels"]) for row in rows)
