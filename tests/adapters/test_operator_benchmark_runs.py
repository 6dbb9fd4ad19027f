"""operator_benchmark files through the real commands, and PyTorch's dashboard JSON."""

import json
import shutil

import pytest

from orchestrator.model.errors import UsageError
from orchestrator.store.pytorch_dashboard import export_pytorch_dashboard
from orchestrator.store.runs import Store
from tests.support.project import REPOSITORY, Project, two_cores

NAME = "hypot_rows16_columns16_cpu_dtypetorch.float32"
FAILING = """
    import operator_benchmark as op_bench
    from pt import configs

    class Failing(op_bench.TorchBenchmarkBase):
        def init(self, M):
            raise ValueError("no such size")

    op_bench.generate_pt_test(configs.SHORT, Failing)
"""


def example(folder):
    shutil.copytree(REPOSITORY / "configs", folder, dirs_exist_ok=True)
    return Project(folder)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The example's smallest cases, beside a failing case and a file that cannot be imported."""
    project = example(tmp_path_factory.mktemp("mixed"))
    project.write("pt/configs.py", "SHORT = [[{'M': 1}, {'tags': 'short'}]]")
    project.write("pt/failing_test.py", FAILING)
    project.write("pt/broken_test.py", "import absent")
    only = ["hypot_rows16_*", "hypot_rows1024_*", "Failing*", "broken*"]
    project.write_spec({"operator_benchmark": "pt/*_test.py", "only": only}, {"rounds": 2})
    project.submit("--tag", "short", expect=1)
    return project


def test_the_example_lists_its_gpu_cases_on_any_machine(tmp_path):
    cases = example(tmp_path).json("plan", "operator-benchmark.yaml")
    assert len({case["case_id"] for case in cases}) == len(cases) == 40
    assert sum(case["device"] == "cuda" for case in cases) == 20


def test_rows_have_the_attributes_and_the_rate(mixed):
    rows = mixed.rows_by("name")[NAME]
    assert [(row["status"], row["param_rows"]) for row in rows] == [("ok", 16)] * 2
    assert dict(rows[0]["rates"])["bytes"] == pytest.approx(3 * 1024 / rows[0]["median_s"])


def test_a_broken_file_or_init_fails_once_and_alone(mixed):
    failures = [(r["param_name"], r["message"]) for r in mixed.rows() if r["status"] != "ok"]
    assert sorted(failures) == [
        ("Failing_M1", "ValueError: no such size"),
        (
            "broken_test.py",
            "ImportError: cannot import broken_test.py: "
            "ModuleNotFoundError: No module named 'absent'",
        ),
    ]


def test_the_dashboard_gets_a_record_for_each_case_that_succeeded(mixed):
    mixed.sweep("download", "latest", "-o", "out.json")
    records = json.loads((mixed.folder / "out.json").read_text())
    assert [(each["model"]["name"], each["benchmark"]["mode"]) for each in records] == [
        (NAME, "inference"),
        *((f"{NAME}_{variant}", "training") for variant in ("bwdall", "bwd1", "bwd2")),
    ]
    rows = sorted(mixed.rows_by("name")[NAME], key=lambda row: row["round"])
    assert records[0] == {
        "benchmark": {
            "name": "PyTorch operator benchmark",
            "mode": "inference",
            "dtype": "float32",
            "extra_info": {
                "input_config": "rows: 16, columns: 16, device: cpu, dtype: torch.float32",
                "device": "cpu",
                "arch": rows[0]["hardware"],
                "use_compile": False,
                "operator_name": "hypot",
            },
        },
        "model": {"name": NAME, "type": "micro-benchmark", "origins": ["pytorch"]},
        "metric": {
            "name": "latency",
            "unit": "us",
            "benchmark_values": [row["median_s"] * 1e6 for row in rows],
            "target_value": None,
        },
    }


@two_cores
def test_the_dashboard_is_refused_results_that_it_would_blend(tmp_path):
    project = example(tmp_path)
    project.write_spec({"operator_benchmark": "pt/blend_test.py", "only": NAME}, threads=[1, 2])
    project.submit()
    with pytest.raises(UsageError, match="cannot tell thread counts apart"):
        export_pytorch_dashboard(Store(project.store).select(), tmp_path / "out.json")
    assert not (tmp_path / "out.json").exists()


def test_the_dashboard_is_refused_a_run_of_another_kind(tmp_path):
    runs = Store(REPOSITORY / "tests/store/format-1").select()
    with pytest.raises(UsageError, match=r"only operator_benchmark files.*use \.jsonl"):
        export_pytorch_dashboard(runs, tmp_path / "out.json")
