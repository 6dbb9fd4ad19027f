import os
import shutil
import subprocess
import sys
import threading

import psutil
import pytest
import torch

from sweeps.benchmarks import parallel_add as parallel_add_module
from sweeps.benchmarks.op import op
from sweeps.benchmarks.parallel_add import parallel_add
from sweeps.harness.failures import Wrong
from tests.support.project import REPOSITORY, linux_only

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inductor")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(folder))
        patch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "1")  # Probing the compiler takes many seconds.
        yield folder


def compile_as_a_new_trial(workload):
    torch.compiler.reset()
    workload.compile()


def test_eager_addition_is_checked_to_five_digits_and_counts_tasks(check):
    workload = parallel_add(65_536, "cpu")
    assert (workload.compile, workload.counters) == (None, {"tasks": 65_536})
    assert check(workload) < 1e-7
    with pytest.raises(Wrong):
        check(workload, lambda result: result * (1 + 3e-5))


@needs_compiler
def test_each_thread_count_has_its_own_cached_loop_and_no_worker_stays(cache, check):
    children, threads = set(psutil.Process().children()), set(threading.enumerate())
    libraries = []
    for count in (4, 2, 4):
        torch.set_num_threads(count)
        workload = parallel_add(256, "cpu", compile=True)
        compile_as_a_new_trial(workload)  # It raises unless the loop is on `count` threads.
        assert check(workload) < 1e-7
        libraries.append({path: path.stat().st_mtime_ns for path in cache.rglob("*.so")})
    assert len(libraries[1]) == len(libraries[0]) + 1
    assert libraries[2] == libraries[1]
    assert set(psutil.Process().children()) <= children
    assert set(threading.enumerate()) <= threads


def test_a_call_that_runs_no_parallel_loop_is_refused(monkeypatch):
    monkeypatch.setattr(parallel_add_module, "compile_for_timing", lambda function, **_: function)
    torch.set_num_threads(2)
    with pytest.raises(RuntimeError, match="did not generate a parallel loop on 2 threads"):
        parallel_add(256, "cpu", compile=True).compile()


@needs_compiler
def test_a_compiled_backward_pass_can_be_repeated_without_compiling_again(check):
    workload = op("torch.Tensor.sigmoid", "cpu", [{"shape": [64]}], backward=True, compile=True)
    compile_as_a_new_trial(workload)
    with torch.compiler.set_stance("fail_on_recompile"), torch.autograd.profiler.profile() as seen:
        workload.call()
    assert "CompiledFunctionBackward" in {event.name for event in seen.function_events}
    assert check(workload) < 1e-6


@linux_only
def test_what_templates_import_leaves_no_thread_or_process_even_with_no_cpp_compiler():
    code = (
        "import psutil, sweeps.harness.compiler; me = psutil.Process();"
        "print(me.num_threads(), len(me.children()))"
    )
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "CXX": "absent"}
    del env["TORCHINDUCTOR_VEC_ISA_OK"]
    output = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=REPOSITORY)
    assert output.split() == [b"1", b"0"]
