"""Calls whose time is easy to get wrong."""

import json

import pytest

from tests.support.project import Project, linux_only, two_cores

SPIN = """
    import itertools, time

    def spin(seconds):
        end = time.thread_time() + seconds  # so that a busy machine takes none of it
        while time.thread_time() < end:
            pass
"""


def submit(folder, code, kinds, measure=None, expect=0, **spec):
    """Runs with the default settings, other than those in `measure`."""
    project = Project(folder)
    project.write("bench.py", code)
    spec = {"benchmark": "bench.py:bench", "cases": [{"grid": {"kind": kinds}}], **spec}
    project.write("spec.yaml", json.dumps(spec | {"measure": {"rounds": 1, **(measure or {})}}))
    project.output = project.submit(expect=expect).stdout
    return project


def shown(project):
    return {case["params"]["kind"]: case for case in project.json("show")}


COMPILED = """
    import itertools, logging, torch

    def bench(kind):
        x, names = torch.randn(256), (f"step{i}" for i in itertools.count())
        def broken(graph, inputs):
            raise RuntimeError("no")
        def with_a_break(x, name):
            x = x.sin()
            torch._dynamo.graph_break()
            return x.cos()
        def skipped(x, name):
            for _ in range(2):
                torch._dynamo.graph_break()
                x = x.sin()
            return x
        odd = {"break": with_a_break, "skipped": skipped}
        function = odd.get(kind, lambda x, name: x.sin() * len(name))
        backend = broken if kind == "fails" else "eager"
        step = torch.compile(function, backend=backend, fullgraph=kind == "whole")
        if kind in ("endless", "whole"):
            torch._dynamo.config.recompile_limit = 200
        if kind == "gave up":
            logging.disable()
            for _ in range(20):
                step(x, next(names))
        torch._dynamo.config.suppress_errors = kind == "fails"
        changes = kind in ("endless", "whole", "gave up")
        return lambda: step(x, next(names) if changes else "same")
"""


def test_recompiling_and_falling_back_to_eager_are_flagged_with_their_cause(tmp_path):
    causes = {
        "endless": "while the call was being timed, because a guard of `<lambda>` failed: name ==",
        "whole": "while the call was being timed",
        "gave up": "limit of recompilations and fell back to eager, because",
        "fails": "failed on `<lambda>` and fell back to eager",
        "skipped": "made no graph",
    }
    project = submit(tmp_path, COMPILED, [*causes, "once", "break"], {"warmup": 0.001})
    cases = shown(project)
    for kind, cause in causes.items():
        assert (cases[kind]["status"], "recompiled" in cases[kind]["flags"]) == ("ok", True), kind
        assert cause in cases[kind]["message"]
    for kind in ("once", "break"):
        assert "recompiled" not in cases[kind]["flags"]
        assert cases[kind]["message"] is None
    assert "because a guard" in " ".join(project.output.split())


SLOW_START = f"""{SPIN}
    def bench(kind, slow_for=0.15):
        began = []
        def call():
            began.append(began[0] if began else time.perf_counter())
            is_slow = time.perf_counter() - began[0] < slow_for
            end = time.thread_time() + kind * (1.25 if is_slow else 1)
            print(int(is_slow), end="")  # Its cost varies, so it is part of the call's fixed time.
            spin(end - time.thread_time())
        return call
"""


# The case of 0.0002 s is held up in its first round's warm-up, for all of its slow start.
HELD_UP_ONCE = """
    def held_up(kind):
        call, calls, mark = bench(kind), itertools.count(), pathlib.Path(MARK)
        def maybe_late():
            if next(calls) == 1 and kind == 0.0002 and not mark.exists():
                mark.touch()
                time.sleep(0.2)
            call()
        return maybe_late
"""


def test_a_slow_start_is_waited_out_in_every_round(tmp_path):
    code = f"{SLOW_START}{HELD_UP_ONCE}\n    import pathlib\n    MARK = {str(tmp_path / 'mark')!r}"
    kinds = [0.009, 0.0001, 0.0002]
    project = submit(tmp_path, code, kinds, {"rounds": 3}, benchmark="bench.py:held_up")
    for row in project.rows():
        timed_calls = len(row["samples_s"]) * row["calls_per_block"]
        assert set(row["log"][-timed_calls:]) == {"0"}


def test_a_slow_start_in_one_arm_is_no_slowdown(tmp_path):
    arms = {"old": {"params": {"slow_for": 0}}, "new": {}}
    project = submit(tmp_path, SLOW_START, [0.0001], {"rounds": 3, "max_rounds": 3}, arms=arms)
    assert project.json("compare")[0]["ratio"] == pytest.approx(1, abs=0.05)


def test_an_arm_that_starts_like_the_other_and_then_gets_quicker_is_faster(tmp_path):
    arms = {"old": {"params": {"slow_for": 1000}}, "new": {"params": {"slow_for": 0.04}}}
    code = SLOW_START.replace("time.perf_counter() - began[0]", "len(began) * kind")
    # A busy machine adds some 25 µs to a call, which must not be much of it.
    project = submit(tmp_path, code, [0.0005], {"max_rounds": 1}, arms=arms)
    assert project.json("compare")[0]["ratio"] == pytest.approx(0.8, abs=0.05)


LAZY = """
    import concurrent.futures, functools, itertools, time, torch

    def bench(kind):
        xs, pool = [torch.randn(8, 8)] * 3, concurrent.futures.ThreadPoolExecutor(1)
        count = itertools.count()
        def waited():
            future = pool.submit(int)
            future.result()
            return future
        return {
            "map": lambda: map(torch.matmul, xs, xs),
            "chain": lambda: itertools.chain(x @ x for x in xs),
            "generators": lambda: [(x @ x for x in xs)] * 2,
            "future": lambda: pool.submit(time.sleep, 0.05),
            "futures": lambda: [pool.submit(time.sleep, 0.05) for _ in xs],
            "torch future": torch.futures.Future,
            "lambda": lambda: lambda: xs[0] @ xs[0],
            "partial": lambda: functools.partial(torch.matmul, *xs[:2]),
            "nested": lambda: (xs[0], {"a": [map(torch.sin, xs)]}),
            "functions": lambda: [x.sin for x in xs],
            "ok: reversed": lambda: reversed([x.sin() for x in xs]),
            "ok: state": lambda: (next(count), count),
            "ok: waited": waited,
            "ok: module": lambda: torch.nn.Linear(2, 2),
            "ok: vjp": lambda: torch.func.vjp(torch.sin, xs[0]),
            "ok: done list": lambda: iter([x @ x for x in xs]),
            "ok: nothing": list,
        }[kind]
"""


def test_a_call_that_returns_before_its_work_is_done_is_an_error(tmp_path):
    errors = {
        **dict.fromkeys(["map", "chain", "nested"], "lazy iterator"),
        **dict.fromkeys(["future", "futures", "torch future"], "future that has not finished"),
        **dict.fromkeys(["lambda", "partial", "functions"], "without calling it"),
        "generators": "generator",
    }
    kinds = ("waited", "module", "vjp", "done list", "nothing", "reversed", "state")
    fine = [f"ok: {kind}" for kind in kinds]
    cases = shown(submit(tmp_path, LAZY, [*errors, *fine], {"min_time": 0}, expect=1))
    assert {kind: cases[kind]["status"] for kind in fine} == dict.fromkeys(fine, "ok")
    for kind, words in errors.items():
        assert cases[kind]["status"] == "error"
        assert words in cases[kind]["message"]


PROFILES = """
    import torch
    from torch.autograd import profiler, profiler_legacy
    from sweeps import Workload

    def bench(kind):
        x = torch.randn(16, 16)
        if kind == "left on":
            bench.running = torch.profiler.profile().__enter__()
            return Workload(lambda: x @ x, reference=x @ x)
        module = {"new": torch.profiler, "autograd": profiler, "legacy": profiler_legacy}[kind]
        def call():
            with module.profile():
                return x @ x
        return Workload(call, reference=x @ x)
"""


def test_a_benchmark_may_use_the_profiler_and_is_still_checked(tmp_path):
    kinds = ["new", "autograd", "legacy", "left on"]
    for case in shown(submit(tmp_path, PROFILES, kinds, {"min_time": 0.01})).values():
        assert (case["status"], case["message"], case["relative_error"]) == ("ok", None, 0)


WORKERS = """
    import os, queue, subprocess, sys, threading, time, torch
    from torch.utils.data import DataLoader, IterableDataset

    class Slow(IterableDataset):
        def __init__(self, seconds):
            self.seconds = seconds
        def __iter__(self):
            while True:
                time.sleep(self.seconds)
                yield torch.zeros(4)

    def bench(kind, seconds):
        if kind == "loader":
            return iter(DataLoader(Slow(seconds), batch_size=None, num_workers=1)).__next__
        if kind == "own session":
            loop = f"while sleep {seconds}; do echo; done"
            child = subprocess.Popen(loop, shell=True, stdout=-1, start_new_session=True)
            return child.stdout.readline
        if kind == "thread":
            items = queue.Queue(2)
            threading.Thread(target=lambda: [*map(items.put, Slow(seconds))], daemon=True).start()
            return items.get
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        return lambda: time.sleep(seconds)
"""


@linux_only
def test_workers_do_not_run_on_in_the_other_arms_turn(tmp_path):
    arms = {"old": {"params": {"seconds": 0.1}}, "new": {"params": {"seconds": 0.06}}}
    kinds = ["loader", "own session", "thread", "idle thread"]
    project = submit(tmp_path, WORKERS, kinds, {"max_rounds": 1, "min_time": 0.6}, arms=arms)
    for kind, rows in project.rows_by("kind").items():
        assert [row["median_s"] for row in rows] == pytest.approx([0.1, 0.06], rel=0.25), kind
        assert rows[0]["pairing"] == ("interleaved" if kind == "idle thread" else "sequential")


@linux_only
@two_cores
def test_cores_are_leased_for_a_trials_children_and_leave_its_threads_alone(project):
    code = """
        import subprocess
        def bench(n):
            print(subprocess.check_output("unset OMP_NUM_THREADS; nproc", shell=True, text=True))
            return int
    """
    project.define(code, cores=2, cases=[{"grid": {"n": [1, 2]}}])
    project.submit()
    for row in project.rows():
        assert (len(row["cpus"]), row["torch_threads"], row["log"].strip()) == (2, 1, "2")
    assert "needs 4,096 physical cores" in project.submit("--set", "cores=4096", expect=2).stderr
    assert "each thread needs a core" in project.submit("--set", "threads=3", expect=2).stderr


BURSTS = f"""{SPIN}
    def bench(kind, extra=9):
        count = itertools.count(1)
        return lambda: spin(kind * (1 + extra * (next(count) % 10 == 0)))
"""


def test_every_tenth_call_being_slow_counts_in_a_ratio(tmp_path):
    arms = {"old": {"params": {"extra": 0}}, "new": {}}
    project = submit(tmp_path, BURSTS, [3e-5, 1e-3], {"rounds": 6, "max_rounds": 15}, arms=arms)
    for line in project.json("compare"):
        assert line["verdict"] == "slower"
        assert line["ratio"] == pytest.approx(1.9, rel=0.25)
