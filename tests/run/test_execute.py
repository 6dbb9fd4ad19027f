"""A request gives the same events and the same outcome, here and in a child."""

import psutil
import pytest

from orchestrator.model.errors import ExitCode, SweepError, UsageError
from orchestrator.model.events import (
    Connecting,
    LogLine,
    Progress,
    RunOutcome,
    RunStarted,
    Tally,
    TrialFailed,
    WaitingForNodes,
)
from orchestrator.run.execute import execute
from orchestrator.run.remote import Child, EventReader, encode_event
from orchestrator.run.request import NewRun, Resume, RunRequest
from orchestrator.spec.loading import load_plan

DIVIDE = "def bench(n): return lambda: 1 / n"
anywhere = pytest.mark.parametrize("child", [None, Child()], ids=["here", "in-a-child"])


def request_for(project, code=DIVIDE, request=None, **spec):
    plan = load_plan(project.define(code, **{"cases": [{"grid": {"n": [0, 1]}}], **spec}))
    return RunRequest(NewRun.of(plan, {}), str(project.store), **(request or {}))


@anywhere
def test_a_run_with_a_failed_case_finishes(project, child):
    request, events = request_for(project), []
    outcome = execute(request, events.append, child)
    run_id = request.work.run_id
    assert outcome[:3] == (run_id, "finished", ExitCode.CASE_FAILED)
    assert outcome.tally == Tally(ok=1, failed=1, trials=2)
    assert outcome.require_finished() == run_id
    connecting, started, failed = (e for e in events if not isinstance(e, LogLine | Progress))
    assert isinstance(connecting, Connecting)
    assert started == RunStarted(run_id, Tally(unfinished=2))
    assert isinstance(failed, TrialFailed)
    assert failed.status == "error"


@anywhere
def test_an_outcome_tells_a_sweep_that_no_node_fits_from_a_broken_one(project, child):
    too_wide = execute(request_for(project, threads=100_000), child=child)
    broken = execute(request_for(project, "import missing"), child=child)
    assert (too_wide.no_case_fits, broken.no_case_fits) == (True, False)
    for outcome in (too_wide, broken):
        assert (outcome.state, outcome.exit_code) == ("not_started", ExitCode.USAGE)
        with pytest.raises(UsageError):
            outcome.require_finished()


@anywhere
def test_a_stopped_run_says_how_to_resume_and_does(project, child):
    request = request_for(project, request={"fail_fast": True}, measure={"rounds": 3})
    stopped = execute(request, child=child)
    assert stopped.state == "interrupted"
    assert stopped.resume_command == f"sweep resume {stopped.run_id} --store {project.store}"
    resumed = execute(RunRequest(Resume(stopped.run_id), request.store), child=child)
    assert resumed.tally == Tally(ok=1, failed=1, trials=4)


def test_a_child_that_is_killed_leaves_an_interrupted_outcome(project):
    request = request_for(project, "import time\ndef bench(n): time.sleep(600)")
    others = psutil.Process().children()

    def kill(event):
        if isinstance(event, RunStarted):
            [driver] = set(psutil.Process().children()) - set(others)
            driver.kill()

    outcome = execute(request, kill, Child())
    assert (outcome.state, outcome.exit_code) == ("interrupted", ExitCode.NOT_FINISHED)
    with pytest.raises(SweepError, match=r"(?s)killed by SIGKILL.*sweep resume"):
        outcome.require_finished()


def test_every_event_crosses_a_pipe_whole_and_other_lines_stay_text():
    text = 'two\nlines, a \x1e, "quotes" and \u2028'
    sent = [
        Connecting(text),
        WaitingForNodes(1.5),
        RunStarted("r1", Tally(unfinished=3)),
        Progress(Tally(ok=1), 4, 0.25),
        TrialFailed("oom", text),
        LogLine(text, is_warning=True),
    ]
    outcome = RunOutcome("r1", "finished", ExitCode.REGRESSION, text, tally=Tally(ok=3))
    others = ['RunOutcome ["r2", "finished", 0]', "Run r3: 1 case to measure", "\x1eProgress ["]
    received = []
    reader = EventReader(received.append)
    for line in "\n".join([*map(encode_event, [*sent, outcome]), *others]).split("\n"):
        reader.read(line)
    assert [(type(e), e) for e in received] == [
        (type(e), e) for e in [*sent, *map(LogLine, others)]
    ]
    assert reader.outcome == outcome
