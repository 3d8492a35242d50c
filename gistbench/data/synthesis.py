"""Make a shareable dataset from a private one, by sampling each history from a cohort of users."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from gistbench.data.cohorts import CATEGORIES, TextSpace
from gistbench.data.dataset import Dataset
from gistbench.data.inspection import Spread
from gistbench.data.rows import IS_POSITIVE, Array, Coded, Rows
from gistbench.errors import InputError
from gistbench.records.engagement import SIGNALS
from gistbench.seeds import seeded
from gistbench.text import plural

MIN_COHORT = 10
_CLUSTERING_ROWS = 200  # of each user's likes
_MEASURED_HISTORIES = 300
_MEASURED_ROWS = 200  # of each history
_OVERDRAW = 10


@dataclass(frozen=True)
class Recipe:
    """`users` is how many histories to make: 0 for as many as there are real users.

    No real user gives more than `max_share` of a history. An object that fewer than
    `min_object_users` engaged with is left out.
    """

    users: int = 0
    min_cohort: int = MIN_COHORT
    max_share: float = 0.25
    min_object_users: int = 1
    seed: int = 42

    def __post_init__(self) -> None:
        if self.min_cohort < MIN_COHORT:
            raise InputError(f"--min-cohort must be {MIN_COHORT} or more.")
        if not 1 / self.min_cohort <= self.max_share <= 1:
            raise InputError(f"--max-share must be from {1 / self.min_cohort:.3g} to 1.")


@dataclass(frozen=True)
class Shape:
    """What is compared between the real histories and the synthetic ones."""

    users: int
    engagements: int
    signal_shares: dict[str, float]
    history_lengths: Spread
    categories: int
    categories_per_history: float


@dataclass(frozen=True)
class Synthesis:
    """Synthetic rows, and how they compare.

    `category_distance` is the total variation distance between the two sets' category shares.
    `single_user_rows` counts the rows whose object only one real user engaged with.
    """

    rows: Rows
    cohort_sizes: list[int]
    largest_share: float
    single_user_rows: int
    real: Shape
    synthetic: Shape
    category_distance: float

    def to_json(self) -> dict[str, object]:
        shapes = {
            name: vars(shape) | {"history_lengths": shape.history_lengths._asdict()}
            for name, shape in (("real", self.real), ("synthetic", self.synthetic))
        }
        return {name: value for name, value in vars(self).items() if name != "rows"} | shapes


def synthesize(dataset: Dataset, recipe: Recipe) -> Synthesis:
    """The same dataset and recipe give the same rows. They have new ids, and no times."""
    rows = dataset.rows
    # With the digest in the seed, only someone who has the private log can undo the shuffles.
    rng = np.random.default_rng(seeded("synthesize", recipe.seed, dataset.digest).getrandbits(128))
    _, first_rows = np.unique(rows.objects.paired_with(rows.users), return_index=True)
    audience = np.bincount(rows.objects.codes[first_rows])[rows.objects.codes]

    real = [dataset.positions(user) for user in dataset.user_ids]
    shared = [kept for at in real if len(kept := at[audience[at] >= recipe.min_object_users])]
    if len(shared) < recipe.min_cohort:
        raise InputError(
            f"{dataset.name} has {plural(len(shared), 'user')} with rows to share, and a cohort "
            f"needs at least {recipe.min_cohort}. Nothing was written. Use a log with more users."
        )
    positive = IS_POSITIVE[rows.signals]
    likes = [_some(at[positive[at]], _CLUSTERING_ROWS, rng) for at in shared]
    texts, liked = _texts(rows, likes)
    space = TextSpace.fit(texts, int(rng.integers(2**31)))
    cohorts = space.cohorts(texts, liked, recipe.min_cohort)

    made = _histories(rows, [[shared[user] for user in cohort] for cohort in cohorts], recipe, rng)
    at = np.concatenate(made)
    real_categories, made_categories = _category_counts(rows, [real, made], space, rng)
    shares = [counts.sum(axis=0) / counts.sum() for counts in (real_categories, made_categories)]
    return Synthesis(
        _renamed(rows, made, rng),
        sorted(map(len, cohorts)),
        max(_largest_share(rows.users.codes[history]) for history in made),
        int((audience[at] == 1).sum()),
        _shape(rows, real, real_categories),
        _shape(rows, made, made_categories),
        float(np.abs(shares[0] - shares[1]).sum() / 2),
    )


def _histories(
    rows: Rows, cohorts: list[list[Array]], recipe: Recipe, rng: np.random.Generator
) -> list[Array]:
    """The positions of each synthetic history's rows. Cohorts make histories as they have users."""
    seats = rng.permutation(np.repeat(np.arange(len(cohorts)), list(map(len, cohorts))))
    quotas = np.bincount(np.resize(seats, recipe.users or len(seats)), minlength=len(cohorts))
    made = []
    for members, quota in zip(cohorts, quotas, strict=True):
        pool, lengths = np.concatenate(members), list(map(len, members))
        for length in np.quantile(lengths, (np.arange(quota) + rng.random(quota)) / max(quota, 1)):
            made.append(_draw(rows, pool, round(length), recipe.max_share, rng))
    if not (made := [history for history in made if len(history)]):
        raise InputError(
            f"No history can be drawn in which each user gives at most {recipe.max_share:.0%}: "
            "there are too few objects. Raise --max-share, or use a larger log."
        )
    return [made[at] for at in rng.permutation(len(made))]


def _draw(rows: Rows, pool: Array, length: int, share: float, rng: np.random.Generator) -> Array:
    """About `length` rows of distinct objects in random order, at most `share` from one user."""
    length = max(length, math.ceil(1 / share))
    drawn = _some(pool, _OVERDRAW * length, rng)
    drawn = drawn[np.sort(np.unique(rows.objects.codes[drawn], return_index=True)[1])]
    givers = rows.users.codes[drawn]
    by_giver = np.argsort(givers, kind="stable")
    turn = np.empty(len(drawn), np.int64)
    turn[by_giver] = np.arange(len(drawn)) - np.searchsorted(givers[by_giver], givers[by_giver])
    while len(history := drawn[turn < int(share * length + 1e-9)][:length]) < length:
        length = len(history)
    shuffled: Array = rng.permutation(history)
    return shuffled


def _some(values: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` of the values, in random order."""
    return rng.choice(values, min(count, len(values)), replace=False)


def _texts(rows: Rows, histories: Sequence[Array]) -> tuple[list[str], sparse.csr_matrix]:
    """The distinct texts in some histories, sorted, and how often each history has each."""
    column = rows.texts.take(np.concatenate(histories)).compacted().in_text_order()
    cells = (np.ones(len(column.codes), np.float32), (_owners(histories), column.codes))
    shape = (len(histories), len(column.values))
    return column.values.to_pylist(), sparse.csr_matrix(cells, shape)


def _owners(histories: Sequence[Array]) -> Array:
    return np.repeat(np.arange(len(histories)), list(map(len, histories)))


def _category_counts(
    rows: Rows, sets: list[list[Array]], space: TextSpace, rng: np.random.Generator
) -> list[Array]:
    """For each set, the rows by category of a sample of its histories."""
    samples = [
        [
            _some(histories[at], _MEASURED_ROWS, rng)
            for at in _some(np.arange(len(histories)), _MEASURED_HISTORIES, rng)
        ]
        for histories in sets
    ]
    texts, held = _texts(rows, [history for sample in samples for history in sample])
    return np.split(held @ np.eye(CATEGORIES)[space.categories(texts)], [len(samples[0])])


def _shape(rows: Rows, histories: list[Array], category_counts: Array) -> Shape:
    signals = np.bincount(rows.signals[np.concatenate(histories)], minlength=len(SIGNALS))
    shares = dict(zip(SIGNALS, (signals / signals.sum()).tolist(), strict=True))
    return Shape(
        len(histories),
        int(signals.sum()),
        {signal: shares[signal] for signal in rows.signal_counts},
        Spread.of(np.array(list(map(len, histories)))),
        int(category_counts.any(axis=0).sum()),
        float((category_counts > 0).sum(axis=1).mean()),
    )


def _largest_share(givers: Array) -> float:
    return float(np.unique(givers, return_counts=True)[1].max() / len(givers))


def _renamed(rows: Rows, histories: list[Array], rng: np.random.Generator) -> Rows:
    at = np.concatenate(histories)
    objects = rows.objects.take(at).compacted().in_text_order()
    taken = {*rows.users.values.to_pylist(), *rows.objects.values.to_pylist()}
    return Rows(
        Coded(_owners(histories), _new_ids("u", len(histories), taken)),
        Coded(
            rng.permutation(len(objects.values))[objects.codes],
            _new_ids("o", len(objects.values), taken),
        ),
        rows.texts.take(at).compacted(),
        rows.signals[at],
        np.full(len(at), np.nan),
    )


def _new_ids(prefix: str, count: int, taken: set[str]) -> pa.Array:
    """Numbered ids, none of which could be mistaken for a real one."""
    ids = [f"{prefix}{number}" for number in range(1, count + 1)]
    if taken.isdisjoint(ids):
        return pa.array(ids, pa.large_string())
    return _new_ids(f"s{prefix}", count, taken)
