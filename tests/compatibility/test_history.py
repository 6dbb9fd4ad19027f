"""History keeps its keys and the meaning of its labels, over nights in the release's format.

The nights are copies of the stored one with chosen times, so no noise can move a finding.
"""

import hashlib
import json
import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.compatibility.format_1 import NIGHT, PAIRED, STORE, TRACKED
from tests.compatibility.released import assert_keys
from tests.support.project import Project

DAYS = range(1, 15)
FIRST_SLOW_DAY = 13


def run_on(day):
    return f"r202501{day:02}-023000-000000"


def copy_run(source, store, day, labels, factors):
    folder = shutil.copytree(STORE / source, store / run_on(day))
    (folder / "journal").unlink()  # It would name the other run, and a finished run needs none.
    table = pq.read_table(folder / "trials.parquet")
    scale = [factors.get(kind, 1.0) for kind in table["param_kind"].to_pylist()]
    for name, column in {
        "run_id": pa.array([folder.name] * len(table)),
        "median_s": pc.multiply(table["median_s"], pa.array(scale)),
    }.items():
        table = table.set_column(table.column_names.index(name), name, column)
    pq.write_table(table, folder / "trials.parquet")
    record = json.loads((folder / "run.json").read_text()) | {
        "run_id": folder.name,
        "name": "tracked",
        "labels": labels,
        "created_at": f"2025-01-{day:02}T02:30:00Z",
        "finished_at": f"2025-01-{day:02}T02:31:00Z",
        "sha256": hashlib.sha256((folder / "trials.parquet").read_bytes()).hexdigest(),
    }
    (folder / "run.json").write_text(json.dumps(record))


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """Two cases get slower and one faster. The paired run, as the rerun, confirms only `slows`."""
    project = Project(tmp_path_factory.mktemp("nights"))
    for day in DAYS:
        night = f"n202501{day:02}-023000"
        factor = (3 if day >= FIRST_SLOW_DAY else 1) + day % 3 / 100
        factors = dict.fromkeys(["slows", "steady"], factor) | {"gains": 1 / factor}
        copy_run(TRACKED, project.store, day, {"night": night, "nightly": "main"}, factors)
        folder = project.store / "nights/main" / night
        for path in shutil.copytree(STORE / "nights/main" / NIGHT, folder).iterdir():
            path.write_text(path.read_text().replace(NIGHT, night).replace(TRACKED, run_on(day)))
    # With `nightly` too, so that only their own labels keep them out of the series.
    copy_run(PAIRED, project.store, 20, {"nightly": "main", "confirms": run_on(14)}, {})
    copy_run(PAIRED, project.store, 21, {"nightly": "main", "bisect": "4f2a9c1e"}, {})
    return project


@pytest.fixture(scope="module")
def series(nights):
    return nights.json("history", "tracked")


def test_a_change_keeps_its_keys_and_the_label_confirms_settles_its_standing(series):
    assert_keys(series, "series")
    changes = {each["params"]["kind"]: change for each in series for change in each["changes"]}
    assert_keys(list(changes.values()), "change")
    names = ("kind", "direction", "standing", "rerun_id")
    assert {case: tuple(change[name] for name in names) for case, change in changes.items()} == {
        "slows": ("step", "slower", "confirmed", run_on(20)),
        "steady": ("step", "slower", "not_reproduced", run_on(20)),
        "gains": ("step", "faster", "suspected", None),
    }
    around = [changes["slows"][f"{name}_run_id"] for name in ("before", "began", "found")]
    assert around == [run_on(12), run_on(13), run_on(14)]


def test_runs_with_the_label_confirms_or_bisect_are_in_no_series(series):
    assert {run for each in series for run in each["median_s"]} == set(map(run_on, DAYS))


def test_retention_knows_a_files_runs_by_the_labels_night_and_nightly(nights):
    nights.write("file.yaml", "{name: main, schedule: '@daily', sweeps: [stack], keep_nights: 12}")
    [preview] = nights.json("nightly", "file.yaml", "--dry-run")
    assert sorted(preview["remove"]) == [run_on(1), run_on(2)]
