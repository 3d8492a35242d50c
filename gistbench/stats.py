"""Statistics over users. Every result is seeded, and none depends on the order of the users."""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gistbench.serialising import json_shape

ALPHA = 0.05
RESAMPLES = 10_000
SAME = 1e-12
"""Scores this close differ by rounding alone."""

_TAILS = (ALPHA / 2, 1 - ALPHA / 2)
_FEW_GROUPS = 8
_CELLS_IN_MEMORY = 250_000

Array = NDArray[np.float64]
PairedTest = Callable[[Sequence[float]], float]


@json_shape(as_list=True)
class Interval(NamedTuple):
    """A 95% confidence interval."""

    low: float
    high: float

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2


SCORE_RANGE = Interval(0.0, 1.0)
SIGNED_RANGE = Interval(-1.0, 1.0)


def bootstrap_interval(values: Sequence[float], within: Interval = SCORE_RANGE) -> Interval:
    """The studentised bootstrap interval of the mean of values that lie `within` a range.

    Unlike the percentile interval, it keeps its coverage on a few skewed values. One value says
    nothing of the spread, so its interval is the whole range.
    """
    data = np.sort(np.asarray(values, dtype=float))
    if len(data) < 2:
        return within
    mean, spread = math.fsum(data) / len(data), float(data.std())
    if spread < SAME:
        return Interval(mean, mean)
    if mean < 0:  # so that the interval of B - A mirrors that of A - B to the last digit
        low, high = bootstrap_interval(list(-data), Interval(-within.high, -within.low))
        return Interval(-high, -low)
    # Where most values are 0, a resample may have no spread, and its t would be infinite.
    least_spread = spread / math.sqrt(len(data))
    centred, t = data - mean, []
    for picks in _resamples(len(data)):
        drawn = centred[picks]
        means = drawn.mean(axis=1)
        variances = np.einsum("ij,ij->i", drawn, drawn) / len(data) - means**2
        t.append(means / np.sqrt(np.maximum(variances, least_spread**2)))
    high, low = np.clip(mean - spread * np.quantile(np.concatenate(t), _TAILS), *within)
    return Interval(float(low), float(high))


def allowing_for_unseen(ci: Interval, mean: float, users: int, unseen: Interval) -> Interval:
    """Widen an interval for a kind of user that the sample missed, whose value is in `unseen`.

    No resample holds such a user, yet they may be about 3.7 / `users` of everyone: the exact upper
    bound on a share that was never seen.
    """
    share = 1 - _TAILS[0] ** (1 / users)
    ends = [mean + share * (value - mean) for value in unseen]
    return Interval(min(ci.low, *ends), max(ci.high, *ends))


def mean_interval(values: Sequence[float]) -> Interval:
    """The bootstrap interval of scores, which has a width even where all are the same."""
    ci = bootstrap_interval(values)
    return ci if ci.half_width else allowing_for_unseen(ci, ci.low, len(values), SCORE_RANGE)


def group_interval(values: Sequence[float], within: Interval = SIGNED_RANGE) -> Interval:
    """The bootstrap interval of groups' means, and for a few groups at least Student's.

    A bootstrap of a handful of values is far too narrow, and the groups' means are nearly normal.
    """
    from scipy.special import stdtrit

    low, high = bootstrap_interval(values, within)
    if 1 < len(values) < _FEW_GROUPS:
        reach = stdtrit(len(values) - 1, _TAILS[1]) * stdev(values) / math.sqrt(len(values))
        low, high = min(low, fmean(values) - reach), max(high, fmean(values) + reach)
    return Interval(float(max(low, within.low)), float(min(high, within.high)))


def median_interval(values: Sequence[float], within: Interval = SCORE_RANGE) -> Interval:
    """The percentile bootstrap interval of the median."""
    data = np.sort(np.asarray(values, dtype=float))
    if len(data) < 2:
        return within
    medians = [np.median(data[picks], axis=1) for picks in _resamples(len(data))]
    return _percentiles(np.concatenate(medians))


def paired_p_value(differences: Sequence[float]) -> float:
    """The two-sided randomisation test that paired differences are symmetric about 0.

    It tries every way to flip their signs if there are at most `RESAMPLES`, and else that many at
    random. Sampling cannot show a p below 1 / `RESAMPLES`, which a correction for hundreds of pairs
    needs, so Hoeffding's upper bound on the exact p is given where it is lower still.
    """
    data = np.sort(np.asarray(differences, dtype=float))
    data = data[np.abs(data) > SAME]
    observed, count = abs(math.fsum(data)), len(data)
    sizes = np.sort(np.abs(data))

    def as_extreme(flips: NDArray[np.integer]) -> int:
        return int((np.abs(sizes.sum() - 2 * (flips @ sizes)) >= observed - SAME * count).sum())

    if (patterns := 1 << count) <= RESAMPLES:
        return as_extreme((np.arange(patterns)[:, None] >> np.arange(count)) & 1) / patterns
    bound = 2 * math.exp(-(observed**2) / (2 * float(sizes @ sizes)))
    if bound < 1 / RESAMPLES:
        return max(bound, sys.float_info.min)
    rng = np.random.default_rng(0)
    found = sum(
        as_extreme(np.unpackbits(rng.integers(256, size=(n, count // 8 + 1), dtype="u1"), 1, count))
        for n in _batches(count)
    )
    return (found + 1) / (RESAMPLES + 1)


def sign_p_value(differences: Sequence[float]) -> float:
    """The exact two-sided sign test that the median of paired differences is 0."""
    from scipy.special import bdtr

    wins, losses = sum(d > SAME for d in differences), sum(d < -SAME for d in differences)
    tail = float(bdtr(min(wins, losses), wins + losses, 0.5))
    return max(min(2 * tail, 1.0), sys.float_info.min)


def sign_flip_p_value(differences: Sequence[int]) -> float:
    """The exact one-sided test that whole paired differences, symmetric about 0, sum this high."""
    chances = np.ones(1)  # of each sum of the positive differences, when all signs are random
    for size in filter(None, map(abs, differences)):
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    tail = float(chances[sum(d for d in differences if d > 0) :].sum())
    return max(min(tail, 1.0), sys.float_info.min)


def matching_p_value(matches: NDArray[np.bool_]) -> float:
    """The permutation test that answers match their own questions more often than others.

    `matches[i, j]` is whether answer i would be right for question j.
    """
    hits, count = int(matches.trace()), len(matches)
    if not hits:
        return 1.0
    rng, answers = np.random.default_rng(0), np.arange(count)
    orders = (rng.permuted(np.tile(answers, (size, 1)), axis=1) for size in _batches(count))
    found = sum(int((matches[answers, order].sum(axis=1) >= hits).sum()) for order in orders)
    return (found + 1) / (RESAMPLES + 1)


def binomial_interval(hits: int, trials: int) -> Interval:
    """Clopper and Pearson's exact interval of a share."""
    from scipy.special import betaincinv

    low = betaincinv(hits, trials - hits + 1, _TAILS[0]) if hits else 0
    high = betaincinv(hits + 1, trials - hits, _TAILS[1]) if hits < trials else 1
    return Interval(float(low), float(high))


def too_few_users(users: Sequence[int], test: PairedTest = paired_p_value) -> list[bool]:
    """For tests on these numbers of users, which could not pass Holm's correction on any data."""
    return [p >= ALPHA for p in holm([_least_p_value(count, test) for count in users])]


def fewest_users(pairs: int, test: PairedTest = paired_p_value) -> int:
    """The fewest users on whom one of this many pairs can be told apart."""
    return next(n for n in itertools.count(1) if pairs * _least_p_value(n, test) < ALPHA)


@cache
def _least_p_value(users: int, test: PairedTest) -> float:
    return test([1.0] * users)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for testing them all, in the order given."""
    corrected, highest = [1.0] * len(p_values), 0.0
    for step, position in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - step) * p_values[position])
        corrected[position] = min(highest, 1.0)
    return corrected


def cohen_kappa(a: Sequence[Hashable], b: Sequence[Hashable]) -> float | None:
    """Two raters' agreement beyond chance. None if both give one and the same label throughout."""
    agreed = sum(first == second for first, second in zip(a, b, strict=True))
    counts = Counter(b)
    by_chance = sum(count * counts[label] for label, count in Counter(a).items())
    possible = len(a) ** 2 - by_chance
    return (agreed * len(a) - by_chance) / possible if possible else None


def pearson(x: Sequence[float], y: Sequence[float]) -> float | None:
    """Pearson's r. Like the other correlations, it is None where either side never varies."""
    return float(np.corrcoef(x, y)[0, 1]) if _vary(x, y) else None


def spearman(x: Sequence[float], y: Sequence[float]) -> float | None:
    """Spearman's rho, with tied values sharing their mean rank."""
    from scipy.stats import rankdata

    return pearson(rankdata(x), rankdata(y))


def kendall(x: Sequence[float], y: Sequence[float]) -> float | None:
    """Kendall's tau-b."""
    from scipy.stats import kendalltau

    return float(kendalltau(x, y).statistic) if _vary(x, y) else None


def spearman_interval(rho: float, pairs: int) -> Interval:
    """Fisher's interval, with Bonett and Wright's variance: (1 + rho^2 / 2) / (pairs - 3).

    A perfect rho has no Fisher transform, so its interval starts from the next highest that the
    pairs allow. Under four pairs, the interval is the whole range.
    """
    if pairs < 4:
        return SIGNED_RANGE
    size = min(abs(rho), 1 - 12 / (pairs**3 - pairs))
    reach = NormalDist().inv_cdf(_TAILS[1]) * math.sqrt((1 + size**2 / 2) / (pairs - 3))
    near = math.tanh(math.atanh(size) - reach)
    far = max(math.tanh(math.atanh(size) + reach), abs(rho))
    return Interval(near, far) if rho >= 0 else Interval(-far, -near)


def _vary(x: Sequence[float], y: Sequence[float]) -> bool:
    return len(set(x)) > 1 and len(set(y)) > 1


def _percentiles(estimates: Array) -> Interval:
    return Interval(*map(float, np.quantile(estimates, _TAILS)))


def _batches(count: int) -> Iterator[int]:
    """Split `RESAMPLES` of `count` values each into batches that fit a processor's cache."""
    size = max(_CELLS_IN_MEMORY // count, 1)
    return (min(size, RESAMPLES - start) for start in range(0, RESAMPLES, size))


def _resamples(count: int) -> Iterator[NDArray[np.int64]]:
    rng = np.random.default_rng(0)
    return (rng.integers(count, size=(size, count)) for size in _batches(count))
