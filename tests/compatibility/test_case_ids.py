"""A case keeps its id, or its history would end and `--case` would miss it."""

import hashlib
import json
import shutil
import subprocess

import pytest

from tests.support.project import Project, finish, linux_only

SPEC = """
    benchmark: bench.py:bench
    cases:
      - {tags: none}
      - {tags: grid, grid: {n: [1, 2], dtype: [float32]}}
      - {tags: rows, rows: [{b: true, a: null}, {text: "007"}]}
      - {tags: floats, grid: {x: [1, 1.0, 0.1, 1e-7, 1e22, -0.5]}}
      - {tags: non-ascii, rows: [{größe: "naïve 日本 🙂"}]}
      - {tags: nested, rows: [{x: {z: [1, [2.5]], a: {b: []}}}]}
      - tags: fuzzed
        fuzz:
          samples: 2
          params:
            a: {uniform: [0, 1.0]}
            b: {uniform: [0, 1000]}
            c: {loguniform: [2, 4096]}
            d: {choice: [sum, mean, max], weights: [3, 1, 1]}
      - tags: tensors
        fuzz: {samples: 3, params: {x: {tensor: {dimensions: [2, 3], sizes: [2, 512]}}}}
"""
IDS = {
    "none": ["c5c72a752541231e"],
    "grid": ["c312c8a1386122d2", "c7c00a1e05161b8f"],
    "rows": ["c690d967ffba886b", "c9879db53198ad54"],
    "floats": [
        "c45e929b1ecc9744",
        "c54971456a316a4f",
        "c5a08c790db47744",
        "c8d7ffe386cd8975",
        "c9c4e98cdc4e684a",
        "cad87bbce4f43a7e",
    ],
    "non-ascii": ["c14265ad7e617626"],
    "nested": ["c5a4b2048f39484d"],
    "fuzzed": ["c6fdf9de1104bf81", "cbe8b443b3233626"],
    "tensors": ["c0eab7874e21070f", "c97f6904310faa73", "cdf85cab3463585e"],
}
PLACES = {
    ("cpu", 1): "c5c72a752541231e",
    ("cpu", 4): "c62ebd1102174109",
    ("cuda", 1): "c1767d0a5cb326ac",
}
SEEDED = ["c490ad0e1949f7bc", "c8f896d13274fd73"]
# The number of cases, and a digest of their ids.
SHIPPED = {
    "fft": (255, "3da92e584b9b9f5b"),
    "fft-all": (168, "5db56006485ddb51"),
    "fft-full": (880, "3d0648dfa843ff4d"),
    "fft-r2c": (52, "98cfb670f4942614"),
    "op": (48, "30124dac3c322526"),
    "parallel_add": (32, "7d988a2a00ec1be5"),
    "stack": (94, "040a549e6eb2f80e"),
}
OPERATOR_BENCHMARK = """
    import operator_benchmark as op_bench
    import torch

    CONFIGS = op_bench.cross_product_configs(
        M=[8], dtype=[torch.float32], device=["cpu"], tags=["short"]
    )

    class Add(op_bench.TorchBenchmarkBase):
        def init(self, M, dtype, device):
            self.inputs = {"x": torch.rand(M, device=device, requires_grad=self.auto_set())}
            self.set_module_name("add")

        def forward(self, x):
            return x + x

    op_bench.generate_pt_test(CONFIGS, Add)
    op_bench.generate_pt_gradient_test(CONFIGS, Add)
"""
GOOGLE_BENCHMARK = """
    #include <benchmark/benchmark.h>
    static void BM_add(benchmark::State& state) { for (auto _ : state) {} }
    BENCHMARK(BM_add)->Arg(8);
    BENCHMARK(BM_add)->Arg(8);
    BENCHMARK(BM_add)->Name("other");
    BENCHMARK_MAIN();
"""


@pytest.fixture
def planned(project):
    project.write("bench.py", "def bench(**params): return int")
    (project.folder / "spec.yaml").write_text(SPEC, encoding="utf-8")
    return lambda *options: project.json("plan", "spec.yaml", *options)


def test_each_kind_of_param_keeps_its_ids(planned):
    ids = {}
    for case in planned():
        ids.setdefault(case["tags"][0], []).append(case["case_id"])
    assert {tag: sorted(each) for tag, each in ids.items()} == IDS


def test_each_device_and_thread_count_keeps_its_id(planned):
    cases = planned("--tag=none", "--set=devices=[cpu, cuda]", "--set=threads=[1, 4]")
    assert {(case["device"], case["threads"]): case["case_id"] for case in cases} == PLACES


def test_another_seed_keeps_its_ids(planned):
    assert sorted(case["case_id"] for case in planned("--tag=fuzzed", "--set=seed=7")) == SEEDED


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """They start together, to save time."""
    project = Project(tmp_path_factory.mktemp("shipped"))
    started = {name: project.start("plan", name, "--json") for name in SHIPPED}
    yield started
    for process in started.values():
        with process:
            process.terminate()


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_spec_keeps_its_ids(shipped, name):
    count, digest = SHIPPED[name]
    ids = sorted(json.loads(line)["case_id"] for line in finish(shipped[name]).stdout.splitlines())
    assert (len(ids), hashlib.sha256(" ".join(ids).encode()).hexdigest()[:16]) == (count, digest)


def test_the_cases_of_an_operator_benchmark_file_keep_their_ids(project):
    project.write("pt/add_test.py", OPERATOR_BENCHMARK)
    project.write_spec({"operator_benchmark": "pt/*_test.py", "only": ["add_*"]})
    cases = project.json("plan", "spec.yaml")
    assert {case["params"]["name"]: case["case_id"] for case in cases} == {
        "add_M8_dtypetorch.float32_cpu": "c42f9a56f53cf449",
        "add_M8_dtypetorch.float32_cpu_bwdall": "c0f9cd32919daf9a",
        "add_M8_dtypetorch.float32_cpu_bwd1": "c77cab426ede8e27",
    }


@linux_only
def test_the_cases_of_a_google_benchmark_keep_their_ids(project):
    project.write("bench.cpp", GOOGLE_BENCHMARK)
    command = ["c++", "-std=c++17", "bench.cpp", "-o", "bench", "-lbenchmark", "-pthread"]
    if not shutil.which("c++") or subprocess.run(command, cwd=project.folder).returncode:
        pytest.skip("needs a C++ compiler and Google Benchmark (Debian: g++ libbenchmark-dev)")
    shutil.copy(project.folder / "bench", project.folder / "patched")
    arms = {"main": {}, "patched": {"binary": "patched"}}
    project.write_spec({"google_benchmark": "bench", "only": ["BM_add/*"]}, arms=arms)
    assert {case["case_id"]: case["params"] for case in project.json("plan", "spec.yaml")} == {
        "c42f86e2aa5ae256": {"name": "BM_add/8"},
        "c6b065101af498f4": {"name": "BM_add/8", "occurrence": 2},
    }
