"""A comparison as one HTML file that needs no network."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

from orchestrator.analysis.comparison import CaseResult, Comparison
from orchestrator.analysis.features import Case
from orchestrator.formatting import format_seconds
from orchestrator.reports import wording
from orchestrator.reports.wording import CaseLabels, Repro


def render(comparison: Comparison, repro: Repro) -> str:
    environment = Environment(
        loader=PackageLoader("orchestrator.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    labels = CaseLabels(comparison)
    size_name, sizes = _size_axis([r.case for arm in comparison.arms for r in arm.results])
    arms = [
        {"cases": [_case_data(result, labels, sizes, repro) for result in arm.results]}
        for arm in comparison.arms
    ]
    return environment.get_template("comparison.html").render(
        comparison=comparison,
        wording=wording,
        labels=labels,
        repro=repro,
        data={"margin": comparison.margin, "sizeName": size_name, "arms": arms},
        style=_asset("comparison.css"),
        scripts=[Markup(get_plotlyjs()), _asset("charts.js"), _asset("cases.js")],
    )


def _asset(name: str) -> Markup:
    return Markup((files("orchestrator.reports") / "templates" / name).read_text("utf-8"))


def _size_axis(cases: Sequence[Case]) -> tuple[str | None, dict[str, float]]:
    """The size of the inputs if it varies, else the positive param with the most values."""
    axes: dict[str, dict[str, float]] = {}
    for case in cases:
        for name, value in case.params.items():
            if type(value) in (int, float) and value > 0:
                axes.setdefault(name, {})[case.case_id] = value
    elements: dict[str, float] = {
        case.case_id: case.layout.size for case in cases if case.layout and case.layout.size
    }
    if len(set(elements.values())) > 1:
        return "elements in the largest input", elements
    spreads = {name: len(set(values.values())) for name, values in axes.items()}
    widest = max(spreads, key=spreads.__getitem__, default=None)
    return (widest, axes[widest]) if widest and spreads[widest] > 1 else (None, {})


def _case_data(
    result: CaseResult, labels: CaseLabels, sizes: dict[str, float], repro: Repro
) -> dict[str, Any]:
    estimate = result.estimate
    times = result.baseline_s, result.new_s
    return {
        "label": labels.of_result(result),
        "outcome": result.outcome,
        "remark": wording.remark(result),
        "repro": wording.repro_command(result, repro),
        "hardware": result.hardware,
        "threads": result.case.threads,
        "size": sizes.get(result.case.case_id),
        "rounds": result.rounds,
        "ratio": _short(estimate.ratio) if estimate else None,
        "interval": [_short(end) for end in (estimate and estimate.interval) or ()],
        "times": [_short(time) for time in times if time],
        "texts": [
            wording.format_ratio(estimate),
            wording.format_interval(estimate),
            *(format_seconds(time) if time else "" for time in times),
        ],
    }


def _short(value: float) -> float:
    return float(f"{value:.5g}")
