import pytest
from rich.console import Console

from orchestrator.reports import html, markdown, terminal
from tests.analysis.datasets import compare, pair, trial
from tests.reports import examples


def terminal_text(comparison, repro):
    console = Console(width=80)
    with console.capture() as capture:
        console.print(terminal.render(comparison, repro))
    return capture.get()


pytestmark = pytest.mark.parametrize("render", [terminal_text, markdown.render, html.render])


def test_a_run_where_everything_failed_says_why(render):
    rows = [trial("a", "main", 0, None, status="error", message="no such op", hardware=None)]
    assert "error in main: no such op" in render(compare(rows), examples.repro)


def test_a_single_round_is_shown_without_an_interval(render):
    assert "no interval" in render(compare(pair("a", 2, rounds=1)), examples.repro)


def test_a_trials_flags_are_shown_beside_its_ratio(render):
    comparison = compare(pair("a", 2, flags=["unsettled"]))
    assert "flagged: unsettled" in render(comparison, examples.repro)
