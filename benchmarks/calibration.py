"""How often the intervals hold the truth, and the tests see a gap that is not there.

    python -m benchmarks.calibration [--trials 1000] [--resamples 1000] [--only evidence|taste]

Every figure is seeded. With 1,000 trials, its standard error is 0.7 points. To be quick, it
draws a tenth of the resamples that `score` does.
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.simulated_groups import group_lifts
from gistbench import stats
from gistbench.tests.analysis import simulations

GROUPS = (2, 4, 6, 8, 12, 20, 40)
GROUPS_PER_TRIAL = 5  # simulated once, for every trial to draw from


def percentile_interval(values: np.ndarray) -> np.ndarray:
    resamples = np.random.default_rng(0).choice(values, (stats.RESAMPLES, len(values)))
    return np.quantile(resamples.mean(axis=1), [0.025, 0.975])


EXPERIMENTS = {
    "Coverage of the mean, 30 users": simulations.mean_coverage,
    "  the same with a percentile interval": partial(
        simulations.mean_coverage, interval=percentile_interval
    ),
    "Coverage of the median, 30 users": simulations.median_coverage,
    "Coverage under --precision, ~40 users": partial(simulations.stopped_coverage, users=40),
    "Coverage under --precision, ~100 users": simulations.stopped_coverage,
    "False positives, 2 models": simulations.false_positives,
    "Any false positive, 4 models": partial(simulations.false_positives, models=4),
}


def report_evidence(trials: int) -> None:
    print(f"{'':40}", *(f"{name:>16}" for name in simulations.POPULATIONS))
    for name, experiment in EXPERIMENTS.items():
        rates = [experiment(population, trials) for population in simulations.POPULATIONS.values()]
        print(f"{name:40}", *(f"{rate:16.1%}" for rate in rates), flush=True)
    for points in (5, 10, 30, 200):
        coverage = simulations.spearman_coverage(points, trials)
        print(f"Coverage of Spearman's rho, {points} points: {coverage:.1%}")


def report_taste(trials: int) -> None:
    lifts, rng = group_lifts(GROUPS_PER_TRIAL * trials), np.random.default_rng(0)
    print(f"{'The interval of lift excludes 0':40}", *(f"{name:>16}" for name in lifts))
    for groups in GROUPS:
        rates = [
            np.mean([excludes_zero(sample) for sample in rng.choice(own, (trials, groups))])
            for own in lifts.values()
        ]
        print(f"{f'  {groups} groups':40}", *(f"{rate:16.1%}" for rate in rates), flush=True)


def excludes_zero(lifts: np.ndarray) -> bool:
    low, high = stats.group_interval(lifts.tolist())
    return low > stats.SAME or high < -stats.SAME


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--resamples", type=int, default=1000)
    parser.add_argument("--only", choices=["evidence", "taste"])
    arguments = parser.parse_args()
    stats.RESAMPLES = arguments.resamples
    if arguments.only != "taste":
        report_evidence(arguments.trials)
    if arguments.only != "evidence":
        report_taste(arguments.trials)
