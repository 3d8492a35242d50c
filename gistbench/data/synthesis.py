"""Make a shareable dataset from a private one, by sampling each history from a cohort of users."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import normalize

from gistbench.data.dataset import Dataset
from gistbench.data.inspection import Spread
from gistbench.data.layout import OBJECT, SIGNAL, TEXT, TIME, USER
from gistbench.data.rows import Array, categorical, signal_counts
from gistbench.errors import InputError
from gistbench.records.engagement import POSITIVE, SIGNALS
from gistbench.seeds import seeded
from gistbench.serialising import json_shape
from gistbench.text import plural

MIN_COHORT = 10
_CLUSTERING_ROWS = 200  # of each user's likes
_MEASURED_HISTORIES = 300
_MEASURED_ROWS = 200  # of each history
_OVERDRAW = 10

CATEGORIES = 35
_DIMENSIONS = 64
_TERMS = 30_000
_FITTING_TEXTS = 50_000
_TEXT_CHARACTERS = 500
_MANY_POINTS = 5000
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Chinese and Japanese have no spaces, so each pair of characters is a term.
_TERM = r"(?=([\u3040-\u9fff]{2}|\b[^\W\u3040-\u9fff]{2,}))"


@dataclass(frozen=True)
class SynthesisSettings:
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
    """Figures of a set of histories, for comparing the synthetic ones with the real."""

    users: int
    engagements: int
    signal_shares: dict[str, float]
    history_lengths: Spread
    categories: int
    categories_per_history: float


@json_shape(omit=["rows"])
@dataclass(frozen=True)
class Synthesis:
    """Synthetic rows, and how they compare.

    `category_distance` is the total variation distance between the two sets' category shares.
    `single_user_rows` counts the rows whose object only one real user engaged with.
    """

    rows: pd.DataFrame
    cohort_sizes: list[int]
    largest_share: float
    single_user_rows: int
    real: Shape
    synthetic: Shape
    category_distance: float


@dataclass(frozen=True)
class TextSpace:
    """TF-IDF vectors, fitted to a sample of a dataset's texts."""

    vectorizer: TfidfVectorizer
    seed: int

    @classmethod
    def fit(cls, texts: list[str], seed: int) -> "TextSpace":
        vectorizer = TfidfVectorizer(
            preprocessor=lambda text: _WORD_BREAK.sub(" ", text[:_TEXT_CHARACTERS]).lower(),
            token_pattern=_TERM,
            stop_words="english",
            max_features=_TERMS,
            binary=True,
            dtype=np.float32,
        )
        try:
            return cls(vectorizer.fit(texts[:: 1 + len(texts) // _FITTING_TEXTS]), seed)
        except ValueError:
            raise InputError(
                "The texts hold no words to group users by. Check the column of texts."
            ) from None

    def cohorts(self, texts: list[str], likes: sparse.csr_matrix, least: int) -> list[Array]:
        """Groups of at least `least` users. `likes` has a row per user, and a column per text."""
        terms = TfidfTransformer().fit_transform(likes @ self.vectorizer.transform(texts))
        points = self._reduced(terms)
        # With no clusters to spare, a few odd users would take one, and force two tastes together.
        labels = self._clusters(points, 2 * len(points) // least)
        groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        return _dissolve_small(groups, points, least)

    def categories(self, texts: list[str]) -> Array:
        """For each text, which of at most `CATEGORIES` clusters it falls in."""
        return self._clusters(self._reduced(self.vectorizer.transform(texts)), CATEGORIES)

    def _reduced(self, terms: sparse.csr_matrix) -> Array:
        if min(terms.shape) <= _DIMENSIONS:
            points: Array = normalize(terms).toarray()
        else:
            reduction = TruncatedSVD(_DIMENSIONS, random_state=self.seed)
            points = normalize(reduction.fit_transform(terms))
        return points

    def _clusters(self, points: Array, count: int) -> Array:
        method = KMeans if len(points) <= _MANY_POINTS else MiniBatchKMeans
        count = min(count, len(points), _MANY_POINTS // 5)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # identical points give fewer clusters, which is fine
            labels: Array = method(count, n_init=3, random_state=self.seed).fit_predict(points)
        return labels


def synthesize(dataset: Dataset, recipe: SynthesisSettings) -> Synthesis:
    """The same dataset and recipe give the same rows. They have new ids, and no times."""
    rows = dataset.rows
    # With the digest in the seed, only someone who has the private log can undo the shuffles.
    rng = np.random.default_rng(seeded("synthesize", recipe.seed, dataset.digest).getrandbits(128))
    objects = _codes(rows, OBJECT)
    audience = np.bincount(objects[~rows.duplicated([USER, OBJECT])])[objects]

    real = [dataset.positions(user) for user in dataset.user_ids]
    shared = [kept for at in real if len(kept := at[audience[at] >= recipe.min_object_users])]
    if len(shared) < recipe.min_cohort:
        raise InputError(
            f"{dataset.name} has {plural(len(shared), 'user')} with rows to share, and a cohort "
            f"needs at least {recipe.min_cohort}. Nothing was written. Use a log with more users."
        )
    positive = rows[SIGNAL].isin(POSITIVE).to_numpy()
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
        max(_largest_share(_codes(rows, USER)[history]) for history in made),
        int((audience[at] == 1).sum()),
        _shape(rows, real, real_categories),
        _shape(rows, made, made_categories),
        float(np.abs(shares[0] - shares[1]).sum() / 2),
    )


def _histories(
    rows: pd.DataFrame,
    cohorts: list[list[Array]],
    recipe: SynthesisSettings,
    rng: np.random.Generator,
) -> list[Array]:
    """The positions of each synthetic history's rows. Cohorts make histories as they have users."""
    owners = rng.permutation(np.repeat(np.arange(len(cohorts)), list(map(len, cohorts))))
    quotas = np.bincount(np.resize(owners, recipe.users or len(owners)), minlength=len(cohorts))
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


def _draw(
    rows: pd.DataFrame, pool: Array, length: int, share: float, rng: np.random.Generator
) -> Array:
    """About `length` rows of distinct objects in random order, at most `share` from one user."""
    length = max(length, math.ceil(1 / share))
    drawn = _some(pool, _OVERDRAW * length, rng)
    drawn = drawn[np.sort(np.unique(_codes(rows, OBJECT)[drawn], return_index=True)[1])]
    sources = _codes(rows, USER)[drawn]
    by_source = np.argsort(sources, kind="stable")
    turn = np.empty(len(drawn), np.int64)
    turn[by_source] = np.arange(len(drawn)) - np.searchsorted(
        sources[by_source], sources[by_source]
    )
    while len(history := drawn[turn < int(share * length + 1e-9)][:length]) < length:
        length = len(history)
    shuffled: Array = rng.permutation(history)
    return shuffled


def _some(values: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` of the values, in random order."""
    return rng.choice(values, min(count, len(values)), replace=False)


def _texts(rows: pd.DataFrame, histories: Sequence[Array]) -> tuple[list[str], sparse.csr_matrix]:
    """The distinct texts in some histories, sorted, and how often each history has each."""
    texts, codes = _sorted_values(rows[TEXT].array[np.concatenate(histories)])
    cells = (np.ones(len(codes), np.float32), (_owners(histories), codes))
    return texts, sparse.csr_matrix(cells, (len(histories), len(texts)))


def _codes(rows: pd.DataFrame, column: str) -> Array:
    codes: Array = rows[column].array.codes
    return codes


def _sorted_values(column: pd.Categorical) -> tuple[list[str], Array]:
    """The values that a column uses, sorted, and each row's position among them."""
    used = column.remove_unused_categories()
    values = sorted(used.categories.tolist())
    return values, used.reorder_categories(pd.Index(values, dtype=object)).codes


def _owners(histories: Sequence[Array]) -> Array:
    return np.repeat(np.arange(len(histories)), list(map(len, histories)))


def _category_counts(
    rows: pd.DataFrame, sets: list[list[Array]], space: TextSpace, rng: np.random.Generator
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


def _shape(rows: pd.DataFrame, histories: list[Array], category_counts: Array) -> Shape:
    signals = np.bincount(_codes(rows, SIGNAL)[np.concatenate(histories)], minlength=len(SIGNALS))
    shares = dict(zip(SIGNALS, (signals / signals.sum()).tolist(), strict=True))
    return Shape(
        len(histories),
        int(signals.sum()),
        {signal: shares[signal] for signal in signal_counts(rows)},
        Spread.of(np.array(list(map(len, histories)))),
        int(category_counts.any(axis=0).sum()),
        float((category_counts > 0).sum(axis=1).mean()),
    )


def _largest_share(sources: Array) -> float:
    return float(np.unique(sources, return_counts=True)[1].max() / len(sources))


def _renamed(rows: pd.DataFrame, histories: list[Array], rng: np.random.Generator) -> pd.DataFrame:
    """The rows of the histories, with new ids in random order and no times."""
    made = rows.take(np.concatenate(histories))
    objects, codes = _sorted_values(made[OBJECT].array)
    taken = {*rows[USER].cat.categories, *rows[OBJECT].cat.categories}
    new_columns = {
        USER: _new_ids("u", len(histories), taken)[_owners(histories)],
        OBJECT: _new_ids("o", len(objects), taken)[rng.permutation(len(objects))[codes]],
        TIME: np.nan,
    }
    return made.assign(**new_columns)


def _new_ids(prefix: str, count: int, taken: set[str]) -> pd.Categorical:
    """Numbered ids, none of which could be mistaken for a real one."""
    ids = [f"{prefix}{number}" for number in range(1, count + 1)]
    if taken.isdisjoint(ids):
        return categorical(ids)
    return _new_ids(f"s{prefix}", count, taken)


def _dissolve_small(groups: list[Array], points: Array, least: int) -> list[Array]:
    """Send the members of the smallest group to their nearest others, until none is too small."""
    members = [group.tolist() for group in groups]
    centres = normalize(np.array([points[group].mean(axis=0) for group in groups]))
    while len(members[smallest := int(np.argmin(list(map(len, members))))]) < least:
        leaving, centres = members.pop(smallest), np.delete(centres, smallest, axis=0)
        for user, nearest in zip(
            leaving, (points[leaving] @ centres.T).argmax(axis=1), strict=True
        ):
            members[nearest].append(user)
    return [np.sort(group) for group in members]
