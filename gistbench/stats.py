"""Statistics over users. Every result is seeded, and so repeatable."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 10_000


def bootstrap_interval(values: Sequence[float], seed: int = 0) -> tuple[float, float]:
    """The 95% percentile interval of the mean."""
    data = np.sort(np.asarray(values, dtype=float))
    rng = np.random.default_rng(seed)
    means = [rng.choice(data, (RESAMPLES // 10, len(data))).mean(axis=1) for _ in range(10)]
    low, high = np.quantile(np.concatenate(means), [0.025, 0.975])
    return float(low), float(high)
