import random

import pytest

from orchestrator.model.case import Case
from orchestrator.model.errors import SweepError
from orchestrator.results.reading import read_summary
from orchestrator.store import dataset
from tests.performance.stored_runs import new_run

CASES = [Case.of("b", f'{{"n":{n}}}', "cpu", 1) for n in range(300)]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Its rounds are scattered over several batches, and its cases over several parts."""
    monkeypatch.setattr(dataset, "_CASES_IN_A_PART", 70)
    monkeypatch.setattr(dataset, "_BATCH_ROWS", 256)
    run, _ = new_run(tmp_path)
    run.write_cases(CASES)
    entries = [
        [
            {"case_id": case.case_id, "params": case.params_json, "arm": arm, "status": "ok"}
            | {"median_s": n + round_ + 1.0}
            for arm in ("main", "fix")
        ]
        for n, case in enumerate(CASES)
        for round_ in range(3)
    ]
    random.Random(0).shuffle(entries)
    run.journal.replace(entries)
    return run


def test_a_summary_made_in_parts_has_every_round_and_the_order_of_the_plan_and_the_arms(run):
    columns = ["case_id", "params", "arm", "rounds", "median_s"]
    assert [tuple(row.values()) for row in read_summary(run).select(columns).to_pylist()] == [
        (case.case_id, case.params_json, arm, 3, n + 2)
        for n, case in enumerate(CASES)
        for arm in ("main", "fix")
    ]


def test_a_trial_of_a_case_that_the_plan_lacks_is_an_error_that_names_it(run):
    run.write_cases(CASES[1:])
    with pytest.raises(SweepError, match=CASES[0].case_id):
        read_summary(run)


@pytest.mark.parametrize("most_rows", [64, 256, 1024, 1536, 16_384])
def test_a_journal_gives_every_row_in_order_whatever_the_size_of_a_batch(run, most_rows):
    batches = list(dataset.trial_batches(run, ["case_id", "median_s"], most_rows))
    assert [row for batch in batches for row in batch.to_pylist()] == [
        {"case_id": row["case_id"], "median_s": row["median_s"]}
        for entry in run.journal.read()
        for row in entry
    ]
    assert max(map(len, batches)) <= most_rows
