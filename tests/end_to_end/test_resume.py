import json
import os
import signal
import subprocess
import sys
import time

from tests.support.project import finish, linux_only, two_cores, wait_until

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
    for _ in range(2):
        driver.send_signal(signal.SIGINT)
        time.sleep(0.02)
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
    project.env["ATEN_CPU_CAPABILITY"] = "default"
    assert "ATEN_CPU_CAPABILITY" in project.sweep("resume", "latest", "--failed", expect=2).stderr

    del project.env["ATEN_CPU_CAPABILITY"]
    project.sweep("resume", "latest", "--failed")
    rows = project.rows_by("index")
    assert rows[0] == untouched
    assert [(row["round"], row["status"]) for row in rows[1]] == [(0, "ok"), (1, "ok")]


@two_cores
@linux_only
def test_resume_failed_keeps_the_failure_if_an_installed_module_changed_or_no_node_fits(project):
    module = project.write("site/kernels.py", "def bench(): raise ValueError('broken')")
    project.write_spec("kernels:bench", threads=[2], env={"PYTHONPATH": str(module.parent)})
    project.submit(expect=1)
    [failure] = project.rows()
    assert json.loads(failure["env"]) == {"PYTHONPATH": str(module.parent)}

    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    refused = project.sweep("resume", "latest", "--failed", prefix=one_core, expect=2)
    assert "No node here can run 1 case (2 threads)" in refused.stderr
    module.write_text("def bench(): return int")
    assert "benchmark module" in project.sweep("resume", "latest", "--failed", expect=2).stderr
    assert project.rows() == [failure]


def test_a_module_that_changes_during_a_run_is_not_mixed_into_it(project):
    code = """
        def bench():
            with open(__file__, "a") as file:
                print("# edited", file=file)
            return int
    """
    module = project.write("site/kernels.py", code)
    project.write_spec("kernels:bench", {"rounds": 2}, env={"PYTHONPATH": str(module.parent)})
    assert f"{module} was changed during the run" in project.submit(expect=4).stdout
    assert project.journalled() == 0


def test_a_driver_killed_during_the_merge_leaves_no_dataset_and_resume_only_merges(project):
    project.define(NOTHING, cases=[{"grid": {"index": [0, 1]}}])
    die_at_the_merge = """
        import os, pyarrow.parquet as pq
        from orchestrator.cli.app import main

        pq.ParquetWriter.close = lambda _: os.kill(os.getpid(), 9)
        main()
    """
    script = project.write("driver.py", die_at_the_merge)
    done = subprocess.run(
        [sys.executable, script, "submit", "spec.yaml"], cwd=project.folder, check=False
    )
    assert (done.returncode, project.rows()) == (-signal.SIGKILL, [])
    assert project.json("status")[0]["state"] == "interrupted"
    project.sweep("resume", "latest", "--address", "127.0.0.1:1")  # It needs no cluster.
    assert len(project.rows()) == 2
    assert not list(project.store.glob("*/.*.partial"))


def test_an_interrupt_during_an_import_gives_the_usual_exit_code(project):
    project.define(NOTHING)
    interrupt_an_import = """
        import sys
        from orchestrator.cli.app import main

        class Finder:
            def find_spec(self, name, *_):
                if name == "orchestrator.run.driver":  # A dataclass is made with `exec` too.
                    exec("import signal; signal.raise_signal(signal.SIGTERM)")

        sys.meta_path.insert(0, Finder())
        main()
    """
    project.write("driver.py", interrupt_an_import)
    command = [sys.executable, "-m", "driver", "submit", "spec.yaml"]
    assert subprocess.run(command, cwd=project.folder, check=False).returncode == 130


def test_cancel_a_time_budget_and_fail_fast_each_stop_a_run_that_can_go_on(project):
    mode = project.write("mode", "slow")
    code = f"""
        import time

        def bench(index):
            mode = open({str(mode)!r}).read()
            time.sleep(600 if mode == "slow" else 0)
            assert mode != "failing"
            return int
    """
    project.define(code, cases=[{"grid": {"index": list(range(8))}}])
    driver = project.start("submit", "spec.yaml", "--json")
    wait_until(lambda: list(project.store.glob("*/run.json")))
    assert "is cancelled" in project.sweep("cancel", "latest").stdout
    cancelled = finish(driver, 130)
    assert "Cancelled" in cancelled.stderr
    assert json.loads(cancelled.stdout)["state"] == "cancelled"

    assert (
        "time budget" in project.sweep("resume", "latest", "--time-budget", "1s", expect=4).stderr
    )
    mode.write_text("failing")
    project.sweep("resume", "latest", "--fail-fast", expect=1)
    assert project.journalled() == 1
    mode.write_text("mended")
    project.sweep("resume", "latest", "--failed")
    assert [row["status"] for row in project.rows()] == ["ok"] * 8


def test_a_suspended_driver_does_not_turn_trials_into_timeouts(project):
    begun = project.folder / "begun"
    code = f"""
        import pathlib, time

        def bench():
            pathlib.Path({str(begun)!r}).touch()
            time.sleep(0.5)
            return int
    """
    project.define(code, {"timeout": 3})
    driver = project.start("submit", "spec.yaml")
    wait_until(begun.exists)
    driver.send_signal(signal.SIGSTOP)
    time.sleep(4)
    driver.send_signal(signal.SIGCONT)
    finish(driver)
    assert [row["status"] for row in project.rows()] == ["ok"]


def test_the_next_agent_removes_a_killed_ones_workspace_and_spares_a_live_ones(project):
    scratch = project.write("scratch/other", "").parent
    project.env["TMPDIR"] = str(scratch)
    project.define("import time\ndef bench(): time.sleep(600)")

    def start():
        before = set(scratch.glob("*/harness"))
        driver = project.start("submit", "spec.yaml")
        [harness] = wait_until(lambda: set(scratch.glob("*/harness")) - before)
        return driver, harness.parent

    killed, abandoned = start()
    spared, in_use = start()
    killed.kill()
    finish(killed, -signal.SIGKILL)
    last, _ = start()
    found = abandoned.exists(), in_use.exists()
    for driver in (spared, last):
        driver.kill()
        finish(driver, -signal.SIGKILL)
    assert found == (False, True)


def test_a_cancel_that_comes_while_resume_loads_the_benchmark_stops_the_run(project):
    hold, loading = project.folder / "hold", project.folder / "loading"
    code = f"""
        import os, time

        while os.path.exists({str(hold)!r}):
            open({str(loading)!r}, "w").close()
            time.sleep(0.02)

        def bench():
            time.sleep(600)
    """
    project.define(code, {"timeout": 20})
    first = project.start("submit", "spec.yaml")
    wait_until(lambda: list(project.store.glob("*/run.json")))
    first.terminate()
    finish(first, 130)
    hold.touch()
    driver = project.start("resume", "latest", "--json")
    wait_until(loading.exists)
    cancel = project.start("cancel", "latest")
    wait_until(lambda: list(project.store.glob("*/.cancel")))
    hold.unlink()
    cancelled = finish(driver, 130)
    assert "Cancelled" in cancelled.stderr
    assert json.loads(cancelled.stdout)["state"] == "cancelled"
    assert "is cancelled" in finish(cancel).stdout


@linux_only
def test_a_daemons_memory_counts_against_the_limit_of_the_trial_that_started_it(project):
    code = """
        import subprocess, sys, time

        def bench():
            eat = "import time; held = b'x' * 600 * 2**20; time.sleep(600)"
            subprocess.Popen([sys.executable, "-c", eat], start_new_session=True)
            time.sleep(600)
    """
    project.define(code, {"memory_limit": "512 MiB", "timeout": 20})
    project.submit(expect=1)
    assert [row["status"] for row in project.rows()] == ["oom"]
