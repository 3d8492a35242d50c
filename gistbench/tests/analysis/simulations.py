"""Seeded experiments whose truth is known, to see how often the statistics are wrong."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.stats import beta

from gistbench import stats
from gistbench.run.precision import users_wanted


class Population(NamedTuple):
    """Scores from a beta distribution, but for a share of users who score 0."""

    a: float
    b: float
    zeros: float = 0.0

    def draw(self, rng, count):
        return rng.beta(self.a, self.b, count) * (rng.random(count) >= self.zeros)

    @property
    def mean(self):
        return (1 - self.zeros) * self.a / (self.a + self.b)

    @property
    def median(self):
        return beta.ppf(max(0.5 - self.zeros, 0) / (1 - self.zeros), self.a, self.b)

    def half_width(self, users):
        """About that of the mean of so many users."""
        square = (1 - self.zeros) * beta.moment(2, self.a, self.b)
        return 1.96 * np.sqrt((square - self.mean**2) / users)


POPULATIONS = {
    "symmetric": Population(5, 5),
    "skewed": Population(0.5, 4),
    "good, 10% zeros": Population(12, 4, 0.1),
    "weak, 80% zeros": Population(2, 5, 0.8),
}


def rate(happened, trials):
    rng = np.random.default_rng(2026)
    return sum(bool(happened(rng)) for _ in range(trials)) / trials


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


def mean_coverage(population, trials, users=30, interval=stats.bootstrap_interval):
    return rate(lambda rng: covers(interval(population.draw(rng, users)), population.mean), trials)


def median_coverage(population, trials, users=30):
    truth = population.median
    return rate(
        lambda rng: covers(stats.median_interval(population.draw(rng, users)), truth), trials
    )


def stopped_coverage(population, trials, users=100):
    """Under --precision, set to what about so many users give."""
    half_width = population.half_width(users)

    def trial(rng):
        scores = []
        while wanted := users_wanted(scores, half_width):
            scores += list(population.draw(rng, wanted))
        return covers(stats.bootstrap_interval(scores), population.mean)

    return rate(trial, trials)


def false_positives(population, trials, models=2, users=30):
    """How often any pair of equally good models is told apart, on users who differ in ease."""

    def trial(rng):
        ease = rng.uniform(0.5, 1, users)
        scores = [ease * population.draw(rng, users) for _ in range(models)]
        p_values = [stats.paired_p_value(a - b) for a, b in combinations(scores, 2)]
        return min(stats.holm(p_values)) < stats.ALPHA

    return rate(trial, trials)


def spearman_coverage(points, trials, r=0.7):
    truth = 6 / np.pi * np.arcsin(r / 2)  # of two normal variables whose Pearson's r is `r`

    def trial(rng):
        x, y = rng.multivariate_normal([0, 0], [[1, r], [r, 1]], points).T
        return covers(stats.spearman_interval(stats.spearman(x, y), points), truth)

    return rate(trial, trials)
