"""Whole runs are reduced as arrays. Each case must get what it would get by itself."""

import math
import random
import statistics
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from orchestrator.analysis.compare import compare_arms, compare_runs
from orchestrator.analysis.estimate import (
    choose_log_ratios,
    estimate_paired,
    estimate_unpaired,
    plan_looks,
    round_log_ratios,
)
from orchestrator.analysis.summary import summarise
from orchestrator.store.schema import TRIALS
from tests.analysis.datasets import ARMS, trial

ROOT = Path(__file__).parents[2]


def uneven_cases():
    """Returns rows by case and arm. Cases differ in their rounds, noise, blocks and pairing."""
    rng, cases = random.Random(0), {}
    for number in range(48):
        by_arm = cases[f"c{number:02}"] = {arm: [] for arm in ARMS}
        noise, has_slow_calls = rng.choice([0, 0.002, 0.1]), rng.random() < 0.3
        for index in range(rng.choice([1, 2, 6, 9, 15, 23])):
            blocks, pairing = rng.randint(1, 8), rng.choice(["interleaved"] * 9 + ["sequential"])
            for is_new, arm in enumerate(ARMS):
                seconds = 1e-3 * (1 + 0.1 * is_new * (number % 2))
                count = blocks + (rng.random() < 0.1)
                samples = [seconds * math.exp(rng.gauss(0, noise)) for _ in range(count)]
                quiet_s = statistics.fmean(samples) * (1 + 0.3 * is_new * has_slow_calls)
                columns = {
                    "samples_s": samples,
                    "pairing": pairing,
                    "rates": {"flop": rng.random()},
                }
                columns |= {"quiet_s": rng.choice([None] + [quiet_s] * 30)}
                columns |= {"extra_memory_bytes": rng.randrange(1000), "node": rng.choice("ab")}
                median = statistics.median(samples)
                by_arm[arm].append(trial(f"c{number:02}", arm, index, median, **columns))
    return cases


CASES = uneven_cases()


def in_pieces(size, arms=ARMS):
    rows = [row for by_arm in CASES.values() for arm in arms for row in by_arm[arm]]
    random.Random(0).shuffle(rows)
    table = pa.Table.from_pylist(rows, TRIALS)
    return [table.slice(start, size) for start in range(0, len(table), size)]


def assert_estimates(comparison, expected):
    found = {result.case.case_id: result.estimate for result in comparison.arms[0].results}
    assert found.keys() == expected.keys()
    for case_id, estimate in expected.items():
        assert astuple(found[case_id]) == pytest.approx(astuple(estimate), rel=1e-9), case_id


@pytest.mark.parametrize("rows_at_once", [150, 10_000])
def test_paired_estimates_are_those_that_stopped_the_cases(rows_at_once):
    expected = {}
    for case_id, by_arm in CASES.items():
        ratios = zip(*map(round_log_ratios, *by_arm.values()), strict=True)
        expected[case_id] = estimate_paired(choose_log_ratios(*ratios), len(plan_looks(6, 36)))
    found = compare_arms(in_pieces(rows_at_once), ARMS, rounds=6, max_rounds=36, margin=0.02)
    assert_estimates(found, expected)


def test_unpaired_estimates_are_welchs():
    expected = {
        case_id: estimate_unpaired(*([math.log(r["median_s"]) for r in by_arm[a]] for a in ARMS))
        for case_id, by_arm in CASES.items()
    }
    sides = (in_pieces(150, [arm]) for arm in ARMS)
    assert_estimates(compare_runs(*sides, margin=0.02, across_hardware=False), expected)


def test_a_summary_has_each_cases_own_statistics():
    summaries = summarise(pa.concat_tables(in_pieces(150))).to_pylist(maps_as_pydicts="strict")
    assert len(summaries) == len(CASES) * len(ARMS)
    for summary in summaries:
        rows = CASES[summary["case_id"]][summary["arm"]]
        times = [row["median_s"] for row in rows]
        work = statistics.median(row["rates"]["flop"] * row["median_s"] for row in rows)
        low, middle, high = statistics.quantiles(times * (1 + (len(rows) == 1)), method="inclusive")
        expected = {
            "rounds": len(rows),
            "median_s": statistics.median(times),
            "fastest_s": min(times),
            "slowest_s": max(times),
            "spread": (high - low) / middle if len(rows) > 1 else None,
            "rates": {"flop": work / statistics.median(times)},
            "extra_memory_bytes": statistics.median_low(r["extra_memory_bytes"] for r in rows),
            "nodes": sorted({row["node"] for row in rows}),
        }
        assert {name: summary[name] for name in expected} == expected


def with_mishaps():
    """Returns the rows on two kinds of hardware, with some lost, failed, skipped or unplaced."""
    rng, rows = random.Random(1), []
    for row in pa.concat_tables(in_pieces(150)).to_pylist():
        for hardware in ("Xeon", "EPYC"):
            status = rng.choices(["ok", "lost", "error", "skipped"], [900, 90, 5, 5])[0]
            if status != "lost":
                is_unplaced = status == "error" and rng.random() < 0.3
                steady_s = row["quiet_s"] if rng.random() < 0.6 else None
                changes = {"hardware": None if is_unplaced else hardware, "status": status}
                rows.append(row | changes | {"steady_s": steady_s, "quiet_share": rng.random()})
    return pa.Table.from_pylist(rows, TRIALS.append(pa.field("steady_s", pa.float64())))


def figures(comparison):
    [arm] = comparison.arms
    measured = [each for each in arm.results if each.estimate]
    return {
        **arm.counts,
        "rounds": sum(each.rounds for each in measured),
        "baseline_s": sum(each.baseline_s for each in measured),
        "new_s": sum(each.new_s for each in measured),
        "p_values": sum(each.estimate.p_value for each in measured),
        **{f"{each.hardware} low": each.estimate.log_low for each in arm.means},
        **{f"{each.hardware} high": each.estimate.log_high for each in arm.means},
    }


# These were worked out one case at a time, with `math.fsum` and `statistics`.
PAIRED = {
    "slower": 35,
    "inconclusive": 25,
    "same": 21,
    "failed": 15,
    "rounds": 665,
    "baseline_s": 0.07808419696,
    "new_s": 0.08583230295,
    "p_values": 37.30560546,
    "EPYC low": 0.07489516352,
    "Xeon low": 0.08093891229,
    "EPYC high": 0.1081549401,
    "Xeon high": 0.100749671,
}
UNPAIRED = {
    "slower": 40,
    "inconclusive": 20,
    "same": 18,
    "failed": 15,
    "rounds": 375,
    "baseline_s": 0.07808419696,
    "new_s": 0.08853275892,
    "p_values": 28.2195671,
    "EPYC low": 0.0999537619,
    "Xeon low": 0.1152683646,
    "EPYC high": 0.1154389581,
    "Xeon high": 0.130380547,
}


def test_a_run_with_mishaps_has_its_known_figures():
    table = with_mishaps()
    paired = compare_arms(table, ARMS, rounds=6, max_rounds=36, margin=0.02)
    assert figures(paired) == pytest.approx(PAIRED, rel=1e-8)
    sides = (table.filter(pc.equal(table["arm"], arm)) for arm in ARMS)
    unpaired = compare_runs(*sides, margin=0.02, across_hardware=False)
    assert figures(unpaired) == pytest.approx(UNPAIRED, rel=1e-8)


def test_a_comparison_with_nothing_to_adjust_does_not_import_scipy_stats():
    script = (
        "import sys; from tests.analysis.datasets import compare, pair\n"
        "for ratio in (1, 2): print(*compare(pair('a', ratio)).arms[0].counts)\n"
        "print('scipy.stats' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert printed.split() == ["same", "slower", "False"]
