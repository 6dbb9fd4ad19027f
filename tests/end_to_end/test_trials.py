"""What holds for every trial, on the in-process agent and on a two-node Ray cluster alike."""

import itertools
import json
import os
import signal

import pytest

from tests.support.project import finish, is_running, linux_only, two_cores, wait_until

REPORTER = """
    import json, os, signal, time, numpy, torch
    from pathlib import Path
    from helpers.numbers import FACTOR

    AT_IMPORT = torch.rand(1).item()

    def bench(index):
        x = torch.randn(8, 6).t() * FACTOR
        print(json.dumps({
            "pid": os.getpid(), "template": os.getppid(), "file": __file__, "at": time.time(),
            "env": dict(os.environ), "nice": os.nice(0),
            "first": str([x[0, 0].item(), AT_IMPORT, numpy.random.rand()]),
            "blocked": len(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
            "data": (Path(__file__).parent / "data.txt").read_text(),
            "listed": Path(f"inputs/{index % 2}").read_text(),
        }))
        return lambda: x + 1
"""
HOSTILE_SHELL = {
    "OMP_NUM_THREADS": "7",
    "MKL_NUM_THREADS": "5",
    "OMP_PROC_BIND": "true",
    "MY_TOKEN": "s3cret",
}


@pytest.fixture(scope="module")
def reported(new_project):
    project = new_project(HOSTILE_SHELL)
    project.write("helpers/numbers.py", "FACTOR = 2")
    project.write("data.txt", "named in the code")
    for name in "01":
        project.write(f"inputs/{name}", "listed in the spec")
    project.define(
        REPORTER,
        {"rounds": 2},
        cases=[{"grid": {"index": list(range(8))}}],
        threads=[1, 2, 4096],
        env={"FROM_SPEC": 1},
        files=["inputs/*"],
    )
    project.output = project.submit().stdout
    project.timed = [
        row | json.loads(row["log"]) for row in project.rows() if row["status"] == "ok"
    ]
    return project


@two_cores
def test_each_case_has_one_row_for_each_round(reported):
    keys = sorted((row["param_index"], row["threads"], row["round"]) for row in reported.timed)
    assert keys == list(itertools.product(range(8), [1, 2], [0, 1]))


def test_each_trial_is_a_process_and_each_round_has_new_templates(reported):
    assert len({row["pid"] for row in reported.timed}) == len(reported.timed)
    first, second = ({r["template"] for r in reported.timed if r["round"] == n} for n in (0, 1))
    assert first.isdisjoint(second)
    assert len(first) == len({row["node"] for row in reported.timed if row["round"] == 0})


def test_cases_do_not_run_in_the_order_of_the_plan(reported):
    in_order = sorted((r for r in reported.timed if r["threads"] == 1), key=lambda r: r["at"])
    first = [row["param_index"] for row in in_order if row["round"] == 0]
    assert sorted(first) != first


@linux_only
def test_threads_follow_the_case_whatever_the_shell_says(reported):
    for row in reported.timed:
        assert len(row["cpus"]) == row["torch_threads"] == row["omp_threads"] == row["threads"]
        assert row["mkl_threads"] in (None, row["threads"])
        assert row["env"]["OMP_NUM_THREADS"] == str(row["threads"])


def test_a_trial_inherits_no_secret_niceness_or_blocked_signal(reported):
    for row in reported.timed:
        assert not {"MY_TOKEN", "RAY_AUTH_TOKEN", "OMP_PROC_BIND"} & row["env"].keys()
        assert "runtime_resources" not in row["env"].get("PYTHONPATH", "")
        assert (row["env"]["FROM_SPEC"], row["nice"], row["blocked"]) == ("1", os.nice(0), 0)


def test_the_benchmarks_files_travel_with_it(reported):
    found = {(row["data"], row["listed"]) for row in reported.timed}
    assert found == {("named in the code", "listed in the spec")}


def test_a_case_gets_the_same_inputs_in_every_trial(reported):
    assert len({(row["param_index"], row["first"]) for row in reported.timed}) == 8


def test_the_layout_is_read_from_the_real_tensor(reported):
    observed = {"name": "x", "shape": [6, 8], "strides": [1, 6], "dtype": "float32"}
    assert reported.timed[0]["inputs"] == [observed | {"device": "cpu", "contiguous": False}]


def test_a_row_has_its_samples_and_provenance(reported):
    for row in reported.timed:
        assert min(row["samples_s"]) == row["min_s"] <= row["median_s"] <= max(row["samples_s"])
        assert row["first_call_s"] > 0
        assert all(row[name] for name in ("hardware", "node", "torch_version", "started_at"))


def test_a_case_that_fits_nowhere_is_skipped_up_front_with_one_row(reported):
    skipped = [row for row in reported.rows() if row["threads"] == 4096]
    assert [(row["status"], row["median_s"]) for row in skipped] == [("skipped", None)] * 8
    assert reported.output.index("needs 4,096 physical cores") < reported.output.index("to measure")


def test_the_first_line_says_where_it_runs(reported):
    where = "the Ray cluster at" if "RAY_ADDRESS" in reported.env else "this machine alone"
    assert reported.output.startswith(f"Running on {where}")
    assert len({row["node"] for row in reported.timed}) == (2 if "Ray" in where else 1)


MISBEHAVING = """
    import ctypes, os, subprocess, sys, time, torch
    import sweeps

    def bench(kind):
        daemon = subprocess.Popen("setsid sleep 600 & echo stray $!", shell=True)
        daemon.wait()
        if kind == "raises":
            raise ValueError("[/bold] went wrong")
        if kind == "exits":
            sys.exit(0)
        if kind == "skips":
            raise sweeps.Skip("not today")
        if kind == "returns a tensor":
            return torch.ones(1)
        if kind == "sets threads":
            torch.set_num_threads(3)
        if kind == "floods":
            sys.stdout.buffer.write(b"\\xff" * 50_000_000 + b"the end")
        return {
            "segfaults": lambda: ctypes.string_at(0),
            "vanishes": lambda: os._exit(0),
            "hangs": lambda: time.sleep(600),
            "asks too much": lambda: torch.empty(2**60, dtype=torch.uint8),
            "allocates": lambda: torch.ones(200 * 2**20, dtype=torch.uint8),
            "eats memory": lambda: [torch.ones(2**20) for _ in range(10**6)],
            "forgets to call": lambda: torch.ones(1).sum,
            "is lazy": lambda: (n for n in range(10**9)),
        }.get(kind, lambda: None)
"""
FAULTS = {
    "raises": ("error", "ValueError: [/bold] went wrong", 'bench.py", line 9, in bench'),
    "exits": ("error", "SystemExit", "sys.exit(0)"),
    "skips": ("skipped", "not today", ""),
    "returns a tensor": ("error", "returned Tensor where the call to time should be", ""),
    "sets threads": ("error", "is 3 but the case has 1", ""),
    "segfaults": ("crashed", "SIGSEGV", "in string_at"),
    "vanishes": ("crashed", "exited with code 0", ""),
    "hangs": ("timeout", "no result in 15 s", "in <lambda>"),
    "asks too much": ("oom", "allocate", ""),
    "eats memory": ("oom", "passed `measure.memory_limit` (1 GiB)", ""),
    "forgets to call": ("error", "returns `sum` without calling it", ""),
    "is lazy": ("error", "its work is never done", ""),
}


@pytest.fixture(scope="module")
def misbehaved(new_project):
    project = new_project()
    kinds = [*FAULTS, "floods", "allocates", "behaves"]
    project.define(
        MISBEHAVING,
        # A busy guest can take over 5 s to fill that much memory.
        {"rounds": 2, "timeout": 15, "memory_limit": "1 GiB"},
        cases=[{"grid": {"kind": kinds}}],
    )
    project.output = project.submit(expect=1).stdout
    return project


@linux_only
@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_costs_one_row_with_its_reason_and_log(misbehaved, kind):
    status, message, log = FAULTS[kind]
    [row] = misbehaved.rows_by("kind")[kind]
    assert (row["status"], row["median_s"], row["samples_s"]) == (status, None, None)
    assert message in row["message"]
    assert log in row["log"]


@linux_only
def test_other_cases_are_unharmed_and_a_flood_is_only_cut_short(misbehaved):
    rows = misbehaved.rows_by("kind")
    assert [row["status"] for row in rows["behaves"] + rows["floods"]] == ["ok"] * 4
    log = rows["floods"][0]["log"]
    assert len(log) < 12_000
    assert "bytes cut" in log
    assert log.endswith("the end")


@linux_only
def test_peak_memory_is_the_trials_own(misbehaved):
    rows = misbehaved.rows_by("kind")
    assert 190 < rows["allocates"][0]["peak_memory_bytes"] / 2**20 < 260
    assert rows["behaves"][0]["peak_memory_bytes"] / 2**20 < 50


@linux_only
def test_no_trial_leaves_a_process_behind(misbehaved):
    strays = [int(row["log"].split()[1]) for row in misbehaved.rows()]
    assert len(strays) == len(FAULTS) + 6
    assert not any(map(is_running, strays))


@linux_only
def test_failures_are_shown_as_they_happen_and_the_summary_fits_a_screen(misbehaved):
    progress, _, summary = misbehaved.output.partition("\n\n")
    assert "kind=raises (1 thread): ValueError: [/bold] went wrong" in progress
    assert len(summary.splitlines()) <= 24
    assert "sweep repro" in summary
    assert "\x1b" not in misbehaved.output


def test_a_benchmark_that_cannot_be_loaded_fails_once_before_the_sweep(new_project):
    project = new_project()
    project.define("import no_such_module", cases=[{"grid": {"n": [1, 2, 3]}}])
    errors = project.submit(expect=2).stderr
    assert errors.count("No module named 'no_such_module'") == 1
    assert f'"{project.folder}/bench.py", line 1' in errors
    assert not project.store.exists()


@linux_only
def test_two_runs_at_once_both_finish_and_never_share_a_core(new_project):
    project = new_project()
    code = """
        import time

        def bench(index):
            print(time.time())
            time.sleep(0.1)
            print(time.time())
            return lambda: None
    """
    project.define(code, cases=[{"grid": {"index": list(range(8))}}], threads=[1, 2])
    for process in [project.start("submit", "spec.yaml") for _ in range(2)]:
        finish(process)
    rows = [row for row in project.rows() if row["status"] == "ok"]
    assert len({row["run_id"] for row in rows}) == 2
    for cpu in {cpu for row in rows for cpu in row["cpus"]}:
        spans = sorted([*map(float, row["log"].split())] for row in rows if cpu in row["cpus"])
        assert all(earlier[1] < later[0] for earlier, later in itertools.pairwise(spans))


@linux_only
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_nothing_outlives_the_driver(new_project, how):
    project = new_project()
    pids = project.folder / "pids"
    project.define(f"""
        import os, subprocess, time

        def bench():
            stray = subprocess.Popen(["sleep", "600"], start_new_session=True)
            with open({str(pids)!r}, "w") as file:
                print(os.getpid(), os.getppid(), stray.pid, file=file)
            time.sleep(600)
    """)
    driver = project.start("submit", "spec.yaml")
    started = wait_until(lambda: pids.exists() and [int(pid) for pid in pids.read_text().split()])
    driver.send_signal(how)
    finish(driver, 130 if how == signal.SIGTERM else -how)
    wait_until(lambda: not any(map(is_running, started)), seconds=30)
    assert project.json("status", "latest")[0]["state"] == "interrupted"


@linux_only
def test_a_killed_template_costs_no_row_and_leaves_nothing(new_project):
    project = new_project()
    stray = project.folder / "stray"
    project.define(f"""
        import os, signal, subprocess, time
        from pathlib import Path

        def bench():
            stray = Path({str(stray)!r})
            if not stray.exists():
                sleeper = subprocess.Popen(["sleep", "600"], start_new_session=True)
                stray.write_text(str(sleeper.pid))
                os.kill(os.getppid(), signal.SIGKILL)
                time.sleep(600)
            print(os.path.exists("/proc/" + stray.read_text()))
            return int
    """)
    project.submit()
    assert [(row["status"], row["log"]) for row in project.rows()] == [("ok", "False\n")]


@linux_only
@two_cores
def test_a_matrix_product_works_on_each_of_its_threads(project):
    code = """
        import glob, torch

        def bench():
            x = torch.randn(1024, 1024)
            for _ in range(5):
                x @ x
            for path in glob.glob("/proc/self/task/*/schedstat"):
                print(open(path).read().split()[0])
            return int
    """
    project.define(code, threads=[2])
    project.submit()
    most, second, *_ = sorted(map(int, project.rows()[0]["log"].split()), reverse=True)
    assert second > most / 4
