import shutil

import pytest

from tests.support import fake_gpu_path
from tests.support.project import Project

BENCHMARK = """
    import time, torch
    import fake_gpu
    from sweeps import Workload

    def bench(kind):
        x = torch.randn(1000)
        original = x.clone()

        def slow_and_large_reference():
            time.sleep(0.3)
            return torch.ones(100_000_000)[:1000] * x * 2

        return {
            "right": Workload(lambda: x * 2, reference=x.double() * 2, counters={"bytes": 8000}),
            "wrong": Workload(lambda: x * 2.01, inputs=[x], reference=lambda: x * 2),
            "tolerated": Workload(lambda: x * 2.01, inputs=[x], reference=x * 2, tolerance=0.01),
            "input elsewhere": Workload(int, inputs={"y": x.to("meta")}),
            "plain": lambda: x * 2,
            "halves": Workload(lambda: x.div_(2), inputs=[x], reference=lambda: x / 2),
            "decays": Workload(lambda: x.div_(4), inputs=[x], reference=lambda: x / 2),
            "restored": Workload(
                lambda: x.div_(2), reference=x / 2, before_each=lambda: x.copy_(original)
            ),
            "slow check": Workload(lambda: x * 2, inputs=[x], reference=slow_and_large_reference),
        }[kind]
"""
KINDS = [
    "right",
    "wrong",
    "tolerated",
    "input elsewhere",
    "halves",
    "decays",
    "restored",
    "slow check",
]


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("checked"))
    shutil.copy(fake_gpu_path, project.folder)
    cases = [
        {"grid": {"kind": KINDS}, "where": "device == 'cpu'"},
        {"grid": {"kind": ["plain"]}, "where": "device == 'cuda'"},
    ]
    project.define(BENCHMARK, {"rounds": 2}, cases=cases, devices=["cpu", "cuda"])
    project.submit(expect=1)
    return project


def first(project, kind):
    return project.rows_by("kind")[kind][0]


def test_a_right_result_keeps_its_error_and_its_counters_become_rates(checked):
    row = first(checked, "right")
    assert (row["status"], row["relative_error"], row["extra_memory_bytes"] < 100) == (
        "ok",
        0,
        True,
    )
    assert row["rates"] == [("bytes", pytest.approx(8000 / row["median_s"]))]
    assert "B/s" in checked.sweep("show").stdout


def test_a_wrong_result_has_its_error_and_no_time(checked):
    [row] = checked.rows_by("kind")["wrong"]
    assert (row["status"], row["median_s"], row["rates"]) == ("wrong", None, None)
    assert 0.001 < row["relative_error"] < 0.005
    assert first(checked, "decays")["status"] == "wrong"  # though its input has become all zeros
    assert first(checked, "tolerated")["status"] == "ok"


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("input elsewhere", "input y is on meta, but the case is for cpu"),
        ("plain", "the result is on cpu, but the case is for cuda"),
    ],
)
def test_a_case_that_ran_on_another_device_is_wrong(checked, kind, message):
    assert (first(checked, kind)["status"], first(checked, kind)["message"]) == ("wrong", message)


def test_a_changed_input_is_flagged_and_is_no_failure(checked):
    flagged = {kind for kind in KINDS if "input_changed" in (first(checked, kind)["flags"] or [])}
    assert flagged == {"halves", "restored"}
    assert {first(checked, kind)["status"] for kind in flagged} == {"ok"}


def test_a_slow_check_is_made_once_and_does_not_count_toward_peak_memory(checked):
    rows = checked.rows_by("kind")["slow check"]
    assert [row["relative_error"] for row in rows] == [0, None]
    assert rows[0]["peak_memory_bytes"] < 100 * 2**20
