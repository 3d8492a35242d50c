"""Group users by what they liked, and objects by what they are about, with no model."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import normalize

from gistbench.data.rows import Array
from gistbench.errors import InputError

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
