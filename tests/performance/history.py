"""What history finds in seeded synthetic nights, as in docs/performance.md.

    python -m tests.performance.history [--seeds 20]

A clear step is one of 10% that is at least four times its series' noise. The targets are under one
false alarm a week over all the series, with 95% of clear steps found within two nights under 2%
noise, and 90% under heavy tails and under unequal noise. Tune on seeds from 100 up, not on these.
"""

import argparse
import sys

import numpy as np

from tests.support.histories import (
    NOISE,
    clear_steps,
    detect,
    heavy_tailed,
    normal,
    plant,
    score,
    unequal,
)

SHAPE = SERIES, NIGHTS = 1000, 60
PLANTED = 100


def wandering(rng, shape, deviation, memory):
    values = rng.normal(0, deviation, shape)
    for night in range(1, shape[1]):
        values[:, night] = memory * values[:, night - 1] + (1 - memory**2) ** 0.5 * values[:, night]
    return values


def equal(logs):
    return logs, np.full(SERIES, NOISE)


NORMAL, HEAVY, UNEQUAL = "2% noise", "heavy tails (t, 3 degrees)", "unequal noise, 0.5-8%"
# Each gives the log times, and each series' noise apart from the machine's and from bad nights.
NOISES = {
    NORMAL: lambda rng: equal(normal(rng, SHAPE)),
    HEAVY: lambda rng: equal(heavy_tailed(rng, SHAPE)),
    "1% of times 10-100% slow": lambda rng: equal(
        normal(rng, SHAPE) + (rng.random(SHAPE) < 0.01) * rng.uniform(0.1, 0.7, SHAPE)
    ),
    UNEQUAL: lambda rng: unequal(rng, normal(rng, SHAPE)),
    "heavy tails and unequal noise": lambda rng: unequal(rng, heavy_tailed(rng, SHAPE)),
    "machine moves 3% a night": lambda rng: equal(normal(rng, SHAPE) + rng.normal(0, 0.03, NIGHTS)),
    "machine wanders 3%": lambda rng: equal(
        normal(rng, SHAPE) + wandering(rng, (1, NIGHTS), 0.03, 0.7)
    ),
    "each series wanders 2%": lambda rng: equal(wandering(rng, SHAPE, NOISE, 0.5)),
    "a tenth of times missing": lambda rng: equal(
        np.where(rng.random(SHAPE) < 0.1, np.nan, normal(rng, SHAPE))
    ),
}
TARGETS = {NORMAL: 0.95, HEAVY: 0.9, UNEQUAL: 0.9}


def steps(name, seeds):
    """Prints a row. Returns the share of clear steps found in time, and the alarms a week."""
    delays, clear_delays, alarms, nights, extra, misnamed = [], [], 0, 0, 0, 0
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        logs, noise = NOISES[name](rng)
        quiet = detect(logs)
        alarms += sum(not each.with_the_rest for each in quiet)
        nights += len({each.found for each in quiet if each.with_the_rest})
        starts = plant(rng, logs, count=PLANTED)
        hits, others = score(detect(logs), starts)
        delay = {row: each.found - starts[row] for row, each in hits.items()}
        delays += delay.values()
        clear_delays += [delay.get(row, np.inf) for row in clear_steps(noise, starts)]
        misnamed += sum(each.is_drift for each in hits.values())
        extra += sum(
            each.series in hits and each.found > hits[each.series].found for each in others
        )
    weeks, planted = seeds * NIGHTS / 7, seeds * PLANTED
    in_time = sum(delay < 2 for delay in delays) / planted
    clear_in_time = np.mean(np.array(clear_delays) < 2)
    print(
        f"| {name} | {clear_in_time:.1%} | {in_time:.1%} | {len(delays) / planted:.1%} "
        f"| {extra / planted:.1%} | {misnamed / planted:.1%} "
        f"| {alarms / weeks:.2f} | {nights / weeks:.2f} |"
    )
    return clear_in_time, (alarms + nights) / weeks


def check_targets(results):
    """Prints each target with its figure, and says whether all are met."""
    checks = []
    for name, least in TARGETS.items():
        in_time, alarms = results[name]
        checks += [
            (in_time >= least, f"{name}, {least:.0%} of clear steps in two nights: {in_time:.1%}"),
            (alarms < 1, f"{name}, under one false alarm a week: {alarms:.2f}"),
        ]
    for is_met, target in checks:
        print(f"{'Met' if is_met else 'Missed'}: {target}")
    return all(is_met for is_met, _ in checks)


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
        logs, _ = NOISES[name](rng)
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
        "| Noise | Clear steps found within two nights | All 10% steps | Found in the end "
        "| Reported again | Called drift | False alarms a week "
        "| Nights a week that all moved together |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    results = {name: steps(name, seeds) for name in NOISES}
    print()
    for ratio, over in ((1.1, 40), (1.1, 20), (1.2, 40), (1.2, 10)):
        drift(ratio, over, seeds)
    for share in (0.3, 0.5, 0.7, 1.0):
        across_the_board(NORMAL, share, seeds)
    across_the_board("machine moves 3% a night", 1.0, seeds)
    print()
    return 0 if check_targets(results) else 1


if __name__ == "__main__":
    sys.exit(main())
