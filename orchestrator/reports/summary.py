"""What the terminal and the dashboard lead with when they show a run's cases."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.grouped import Array, as_numpy, number_distinct
from orchestrator.analysis.steady import has_enough_quiet_rounds
from orchestrator.model.formatting import plural
from orchestrator.store.filters import rows_with


def with_shown_times(cases: pa.Table) -> pa.Table:
    """Adds `shown_s` and `shown_spread`, which are steady where `is_steady`, and else medians.

    All the arms of a case are in one measure. A `steady_s` that would stand alone becomes null.
    """
    is_steady = pa.array(_is_steady(cases))
    steady_s = pc.if_else(is_steady, cases["steady_s"], None)
    spread = pc.if_else(is_steady, cases["steady_spread"], cases["spread"])
    return (
        cases.set_column(cases.schema.get_field_index("steady_s"), "steady_s", steady_s)
        .append_column("is_steady", is_steady)
        .append_column("shown_s", pc.coalesce(steady_s, cases["median_s"]))
        .append_column("shown_spread", spread)
    )


def _is_steady(cases: pa.Table) -> Array:
    """Arms that stand side by side each need enough quiet rounds, as they do in a comparison."""
    place, _ = number_distinct(cases.select(["case_id", "hardware"]).columns)
    is_timed, has_one, has_two = (
        as_numpy(cases[name].is_valid()) for name in ("median_s", "steady_s", "steady_spread")
    )
    has_enough = has_enough_quiet_rounds(has_one * (1 + has_two), as_numpy(cases["rounds"]))
    arms, lacking = (np.bincount(place, each)[place] for each in (is_timed, is_timed & ~has_enough))
    is_steady: Array = has_one & ((arms == 1) | (lacking == 0))
    return is_steady


def warn_of_differing_outputs(cases: pa.Table) -> str | None:
    count = len(rows_with(cases, outputs="differ")["case_id"].unique())
    return f"The arms' outputs differ in {plural(count, 'case')}." if count else None


def describe_disturbance(cases: pa.Table) -> str | None:
    """Says in a line how busy the machine was. It is None for a run without probes."""
    is_probed = as_numpy(cases["quiet_share"].is_valid())
    probed = cases.select(["quiet_share"]).filter(is_probed)
    if not len(probed):
        return None
    if not pc.max(probed["quiet_share"]).as_py():
        return (
            "The cores were disturbed throughout, so there are no steady times. Medians stand in."
        )
    line = (
        f"The cores were disturbed {1 - pc.mean(probed['quiet_share']).as_py():.0%} of the time, "
        "which steady times leave out"
    )
    if count := len(cases["case_id"].filter(is_probed & ~_is_steady(cases)).unique()):
        return f"{line}. Medians stand in for {plural(count, 'case')} with too few quiet rounds."
    return f"{line}."
