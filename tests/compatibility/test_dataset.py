"""A new run's dataset keeps its columns, their types, and the names of its statuses and flags."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from orchestrator import load, submit
from tests.compatibility.format_1 import INTERRUPTED, SLOWS, project_with_the_store, replace_in_run
from tests.compatibility.released import RELEASED
from tests.support.project import Project

# test_running.py has `timeout`, since so short a limit could strike these too.
STATUSES = ["ok", "skipped", "error", "crashed", "oom", "wrong"]
BENCHMARK = """
    import itertools
    import os
    import subprocess
    import time

    import torch
    from sweeps import Skip, Workload

    def bench(kind, **_):
        x = torch.zeros(4)
        if kind == "skipped":
            raise Skip("not here")
        if kind == "error":
            raise ValueError
        if kind == "oom":
            raise MemoryError
        if kind == "crashed":
            os._exit(7)
        if kind == "wrong":
            return Workload(lambda: x, reference=x + 1)
        if kind == "changes":
            return lambda: x.add_(1)
        if kind == "drifts":
            calls = itertools.count(1)
            return lambda: time.sleep(0.004 * next(calls))
        if kind == "shares":
            # The rival inherits this trial's one core, and ends with it.
            subprocess.Popen(["sh", "-c", "while kill -0 $PPID; do :; done"])
            return lambda: sum(range(10_000))
        return int
"""
PARAMS = {"flag": True, "n": 1, "scale": 0.5, "shape": [2], "options": {"fused": True}}
PARAM_COLUMNS = {
    "param_kind": "string",
    "param_flag": "bool",
    "param_n": "int64",
    "param_scale": "double",
    "param_shape": "list of int64",
    "param_options": "struct",
    "param_options.fused": "bool",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dataset"))
    kinds = [*STATUSES, "changes", "drifts", "shares"]
    chosen = {"rows": [PARAMS], "grid": {"kind": kinds}, "tags": ["chosen"]}
    spec = project.define(BENCHMARK, cases=[chosen, {"grid": {"kind": ["left out"]}}])
    project.run_id = submit(
        spec,
        store=project.store,
        tags=["chosen"],
        overrides={"measure.min_time": 0.6},
        labels={"team": "kernels"},
    )
    project.by_kind = {row["param_kind"]: row for row in project.rows()}
    return project


def spelling(kind):
    if pa.types.is_map(kind):
        return f"map of {kind.key_type} to {kind.item_type}"
    if pa.types.is_list(kind):
        return f"list of {spelling(kind.value_type)}"
    return "struct" if pa.types.is_struct(kind) else str(kind)


def types_of(fields, prefix=""):
    types = {}
    for field in fields:
        types[prefix + field.name] = spelling(field.type)
        inner = field.type.value_type if pa.types.is_list(field.type) else field.type
        if pa.types.is_struct(inner):
            types |= types_of(inner, f"{field.name}.")
    return types


def assert_columns(schema, shape):
    released = {name: kind for kind, names in RELEASED[shape].items() for name in names}
    released |= PARAM_COLUMNS
    types = types_of(schema)
    assert {name: types.get(name) for name in released} == released


def test_submit_returns_the_id_of_a_run_with_its_tags_overrides_and_labels(run):
    assert type(run.run_id) is str
    assert "left out" not in run.by_kind
    row = run.by_kind["ok"]
    assert (row["run_id"], row["labels"]) == (run.run_id, [("team", "kernels")])
    assert (row["sweep"], row["arm"], row["round"], row["timer"]) == ("spec", "default", 0, "wall")
    schema = pq.read_schema(run.store / run.run_id / "trials.parquet")
    metadata = json.loads(schema.metadata[b"sweep"])
    assert metadata["format_version"] >= 1
    assert metadata["runs"][0]["spec"]["measure"]["min_time"] == 0.6


def test_the_stored_dataset_keeps_its_columns_and_types(run):
    assert_columns(pq.read_schema(run.store / run.run_id / "trials.parquet"), "by_trial")


@pytest.mark.parametrize("shape", ["by_trial", "by_case"])
def test_load_and_download_keep_their_columns_and_types(run, shape):
    by_case = shape == "by_case"
    table = load(store=run.store, by_case=by_case)
    assert isinstance(table, pa.Table)
    assert_columns(table.schema, shape)
    run.sweep("download", "latest", "-o", f"{shape}.parquet", *["--by-case"] * by_case)
    assert_columns(pq.read_schema(run.folder / f"{shape}.parquet"), shape)


def test_each_status_keeps_its_name(run):
    assert [run.by_kind[status]["status"] for status in STATUSES] == STATUSES


def test_the_flags_of_a_trial_keep_their_names(run):
    assert "input_changed" in run.by_kind["changes"]["flags"]
    assert {"noisy", "unsettled"} <= set(run.by_kind["drifts"]["flags"])


def test_a_trial_that_shares_its_core_is_flagged_as_disturbed(run):
    row = run.by_kind["shares"]
    if row["cpus"] is None or row["preempted_s"] is None:
        pytest.skip("needs pinning, and a kernel that counts a thread's waits")
    assert "disturbed" in row["flags"]


def test_a_case_whose_rounds_had_two_builds_is_flagged_as_mixed_software(tmp_path):
    project = project_with_the_store(tmp_path)
    first_round = '"round":0,"python_path":"/venv/bin/python","python_version":"3.11.7",'
    first_round += '"torch_path":"/venv/lib/python3.11/site-packages/torch","torch_version":"'
    replace_in_run(project.store / INTERRUPTED, {first_round: f"{first_round}other-"})
    with pytest.warns(UserWarning, match=INTERRUPTED):
        cases = load(INTERRUPTED, store=project.store, by_case=True).to_pylist()
    assert "mixed_software" in next(case["flags"] for case in cases if case["case_id"] == SLOWS)
