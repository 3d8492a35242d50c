"""One metric's estimate for each entry, with its interval and the paired tests between them."""

import statistics
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from gistbench.metrics import METRICS
from gistbench.scoring import BoardScores
from gistbench.stats import (
    ALPHA,
    SCORE_RANGE,
    SIGNED_RANGE,
    Interval,
    PairedTest,
    bootstrap_interval,
    fewest_users,
    group_interval,
    holm,
    mean_interval,
    median_interval,
    paired_p_value,
    sign_p_value,
    too_few_users,
)


class Pair(NamedTuple):
    """Two ranked entries, `a` above `b`. `p_value` is Holm-corrected over all the listed pairs.

    With `too_few_users`, it could not have been significant whatever the scores.
    """

    a: str
    b: str
    difference: float
    p_value: float
    too_few_users: bool = False

    @property
    def distinct(self) -> bool:
        return self.p_value < ALPHA

    @property
    def reversed(self) -> "Pair":
        return self._replace(a=self.b, b=self.a, difference=-self.difference)


class Estimate(NamedTuple):
    """An entry's value of one metric, and the `users` that it stands on.

    `ties` has the entries that it cannot be told apart from, best first, each with its test.
    """

    value: float
    ci: Interval
    users: int
    ties: dict[str, Pair]


class Standings(NamedTuple):
    """The `estimates` by label, the highest first. Only entries with a `standing` are tested."""

    estimates: dict[str, Estimate]
    standing: list[str]
    pairs: list[Pair]


def measure(
    scores: BoardScores, metric: str, ranked: Sequence[str] | None, *, median: bool
) -> Standings:
    """Where entries are `ranked` by another metric of the same test, its order is theirs too."""
    average = statistics.median if median else statistics.fmean
    values = {label: scores.values(label, metric) for label in scores.labels}
    means = {label: average(own.values()) for label, own in values.items() if own}
    order = sorted(means, key=lambda label: -round(means[label], 12))
    if scores.is_of_taste(metric):  # an entry that is unfinished has no values
        standing = order
    elif ranked is not None:
        standing = list(ranked)
    else:
        everyone = len(scores.ranked_users)
        standing = [label for label in order if len(scores.of_entry(label)) == everyone]
    pairs = _test_pairs(scores, metric, standing, median)
    estimates = {
        label: Estimate(
            means[label],
            interval_of(scores, metric, list(values[label].values()), median=median),
            len(values[label]) * scores.users_per_value(metric),
            _ties(label, pairs),
        )
        for label in order
    }
    return Standings(estimates, standing, pairs)


def interval_of(
    scores: BoardScores,
    metric: str,
    values: Sequence[float],
    *,
    median: bool = False,
    of_differences: bool = False,
) -> Interval:
    within = SIGNED_RANGE if of_differences or METRICS[metric].signed else SCORE_RANGE
    if median:
        # Under six values, even their whole range holds the median less than 95% of the time.
        is_too_few = scores.is_of_taste(metric) and len(values) < fewest_users(1, sign_p_value)
        return within if is_too_few else median_interval(values, within)
    if scores.is_of_taste(metric):
        return group_interval(values, within)
    if of_differences or scores.stored.board.is_older:  # which gives its release's figures
        return bootstrap_interval(values, within)
    return mean_interval(values)


def paired_test(median: bool) -> PairedTest:
    return sign_p_value if median else paired_p_value


def _test_pairs(scores: BoardScores, metric: str, labels: list[str], median: bool) -> list[Pair]:
    """Test each pair of entries on the users for whom both have the metric."""
    average, test = statistics.median if median else statistics.fmean, paired_test(median)
    values = {label: scores.values(label, metric) for label in labels}
    pairs, sizes = [], []
    for a, b in combinations(labels, 2):
        if users := [user for user in values[a] if user in values[b]]:
            first, second = [values[a][u] for u in users], [values[b][u] for u in users]
            p_value = test([x - y for x, y in zip(first, second, strict=True)])
            pairs.append(Pair(a, b, average(first) - average(second), p_value))
            sizes.append(len(users))
    p_values = holm([pair.p_value for pair in pairs])
    return [
        pair._replace(p_value=p_value, too_few_users=too_few)
        for pair, p_value, too_few in zip(pairs, p_values, too_few_users(sizes, test), strict=True)
    ]


def _ties(label: str, pairs: list[Pair]) -> dict[str, Pair]:
    tied = (pair for pair in pairs if not pair.distinct and label in (pair.a, pair.b))
    return {pair.b if pair.a == label else pair.a: pair for pair in tied}
