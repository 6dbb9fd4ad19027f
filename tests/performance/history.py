"""What history finds in seeded synthetic nights, as in docs/performance.md.

    python -m tests.performance.history [--seeds 20]

The target is the first row: 95% of 10% steps found
within two nights, and under one false alarm a week over all the series.
"""

import argparse
import sys

import numpy as np

from tests.support.histories import NOISE, detect, normal, plant, score

SHAPE = SERIES, NIGHTS = 1000, 60
PLANTED = 100


def wandering(rng, shape, deviation, memory):
    values = rng.normal(0, deviation, shape)
    for night in range(1, shape[1]):
        values[:, night] = memory * values[:, night - 1] + (1 - memory**2) ** 0.5 * values[:, night]
    return values


NOISES = {
    "2% noise": lambda rng: normal(rng, SHAPE),
    "heavy tails (t, 3 degrees)": lambda rng: rng.standard_t(3, SHAPE) * NOISE / 3**0.5,
    "1% of times 10-100% slow": lambda rng: (
        normal(rng, SHAPE) + (rng.random(SHAPE) < 0.01) * rng.uniform(0.1, 0.7, SHAPE)
    ),
    "unequal noise, 0.5-8%": lambda rng: (
        rng.normal(size=SHAPE) * rng.permutation(np.geomspace(0.005, 0.08, SERIES))[:, None]
    ),
    "machine moves 3% a night": lambda rng: normal(rng, SHAPE) + rng.normal(0, 0.03, NIGHTS),
    "machine wanders 3%": lambda rng: normal(rng, SHAPE) + wandering(rng, (1, NIGHTS), 0.03, 0.7),
    "each series wanders 2%": lambda rng: wandering(rng, SHAPE, NOISE, 0.5),
    "a tenth of times missing": lambda rng: np.where(
        rng.random(SHAPE) < 0.1, np.nan, normal(rng, SHAPE)
    ),
}


def steps(name, seeds):
    delays, alarms, nights, extra, misnamed = [], 0, 0, 0, 0
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        logs = NOISES[name](rng)
        quiet = detect(logs)
        alarms += sum(not each.with_the_rest for each in quiet)
        nights += len({each.found for each in quiet if each.with_the_rest})
        starts = plant(rng, logs, count=PLANTED)
        hits, others = score(detect(logs), starts)
        delays += [each.found - starts[row] for row, each in hits.items()]
        misnamed += sum(each.is_drift for each in hits.values())
        extra += sum(
            each.series in hits and each.found > hits[each.series].found for each in others
        )
    weeks, planted = seeds * NIGHTS / 7, seeds * PLANTED
    in_time = sum(delay < 2 for delay in delays) / planted
    print(
        f"| {name} | {in_time:.1%} | {len(delays) / planted:.1%} | {extra / planted:.1%} "
        f"| {misnamed / planted:.1%} "
        f"| {alarms / weeks:.2f} | {nights / weeks:.2f} |"
    )
    return in_time >= 0.95 and (alarms + nights) / weeks < 1


def drift(ratio, over, seeds):
    delays, named, again = [], 0, 0
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        logs = normal(rng, SHAPE)
        starts = plant(rng, logs, count=PLANTED, ratio=ratio, over=over, last=20)
        hits, others = score(detect(logs), starts)
        delays += [each.found - starts[row] + 1 for row, each in hits.items()]
        named += sum(each.is_drift for each in hits.values())
        again += len({each.series for each in others if each.series in hits})
    print(
        f"{ratio - 1:.0%} over {over} nights: {len(delays) / seeds / PLANTED:.1%} found, after a "
        f"median of {np.median(delays):.0f} nights; {named / len(delays):.0%} called drift, "
        f"{again / len(delays):.1%} reported again"
    )


def across_the_board(name, share, seeds):
    in_time = found = wrong = 0
    count = int(share * SERIES)
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        logs = NOISES[name](rng)
        starts = plant(rng, logs, count=count, first=30, last=31)
        hits, others = score(detect(logs), starts)
        in_time += sum(each.found < 32 for each in hits.values())
        found += len(hits)
        wrong += len(others)
    print(
        f"{share:.0%} of series step 10% on one night, {name}: {in_time / seeds / count:.1%} found "
        f"within two nights, {found / seeds / count:.1%} in all, {wrong / seeds:.1f} other alarms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args().seeds
    print(f"{SERIES:,} series, {NIGHTS} nights, a new build each night, {seeds} seeds\n")
    print(
        "| Noise | 10% steps found within two nights | Found in all | Reported again "
        "| Called drift | False alarms a week | Nights a week that all moved together |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    is_met, *_ = (steps(name, seeds) for name in NOISES)
    print()
    for ratio, over in ((1.1, 40), (1.1, 20), (1.2, 40), (1.2, 10)):
        drift(ratio, over, seeds)
    for share in (0.3, 0.5, 0.7, 1.0):
        across_the_board("2% noise", share, seeds)
    across_the_board("machine moves 3% a night", 1.0, seeds)
    print(f"\nThe target is {'met' if is_met else 'missed'}.")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
