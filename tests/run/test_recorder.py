import pytest

from orchestrator.model.errors import SweepError
from orchestrator.run.backlog import Backlog, RoundRule
from orchestrator.run.recorder import Recorder
from orchestrator.store.journal import encode_entry
from orchestrator.store.runs import Store
from tests.support.stored import case, trial, write_run


def test_a_frozen_drivers_write_that_lands_during_a_resume_doubles_no_row(tmp_path):
    only = case(n=1)
    run = write_run(Store(tmp_path), [trial(only, 1.0)], finished=False)
    backlog = Backlog([only], RoundRule(2, lambda _, rows: rows[0]["round"] == 0), 0)
    recorder = Recorder(run, run.read_record(), backlog)
    recorder.replay(drop_failures=False)
    assert backlog.tasks_left == 1

    run.journal.append([encode_entry(recorder.label(only, [trial(only, 2.0, round=1)[1]]))])
    recorder.reopen(drop_failures=False)
    recorder.add(recorder.label(only, [trial(only, 3.0, round=1)[1]]))
    recorder.merge()
    assert [(row["round"], row["median_s"]) for [row] in run.journal.read()] == [(0, 1), (1, 3)]
    assert run.read_record().tally.trials == 2


def test_a_run_whose_journal_lost_a_row_does_not_finish(tmp_path):
    only = case(n=1)
    run = write_run(Store(tmp_path), [trial(only, 1.0)], finished=False)
    recorder = Recorder(run, run.read_record(), Backlog([only], RoundRule(1, lambda *_: False), 0))
    recorder.replay(drop_failures=False)
    (tmp_path / run.run_id / "journal").write_text("damaged\n")
    with pytest.raises(SweepError, match="0 intact rows, but was given 1"):
        recorder.merge()
    assert (run.state(), run.has_dataset()) == ("interrupted", False)


def test_a_finished_run_whose_journal_lost_a_row_resumes_only_without_its_dataset(tmp_path):
    only = case(n=1)
    run = write_run(Store(tmp_path), [trial(only, 1.0)])
    (tmp_path / run.run_id / "journal").write_text("")
    backlog = Backlog([only], RoundRule(1, lambda *_: False), 0)
    with pytest.raises(SweepError, match=r"trials\.parquet too.*move the Parquet file away"):
        Recorder(run, run.read_record(), backlog).replay(drop_failures=False)

    (tmp_path / run.run_id / "trials.parquet").rename(tmp_path / "kept.parquet")
    backlog = Backlog([only], RoundRule(1, lambda *_: False), 0)
    Recorder(run, run.read_record(), backlog).replay(drop_failures=False)
    assert backlog.tasks_left == 1
