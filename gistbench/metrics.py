"""The formulas. Every figure lies between 0 and 1, and an empty case is 0."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from math import fsum
from typing import NamedTuple

from gistbench.records.scores import UserScore
from gistbench.records.taxonomy import Category

METRICS = {
    "ig_precision": "IG_P",
    "ig_recall": "IG_R",
    "ig_f1": "IG_F1",
    "is": "IS",
    "score": "Score",
}
"""The heading of each figure by its name in JSON, in the order of `Scores`."""


class CategoryScore(NamedTuple):
    """G_c, the share of a category's interests that are verified; S_c, their mean specificity.

    S_c is None where none of them has a retrieval result.
    """

    groundedness: float
    specificity: float | None


class Scores(NamedTuple):
    """A user's IG_P, IG_R, IG_F1, IS and score. The last two are None where not measured."""

    precision: float
    recall: float
    f1: float
    specificity: float | None
    score: float | None

    @property
    def headline(self) -> float:
        """What entries are ranked by: the score, or IG_F1 where that is not measured."""
        return self.f1 if self.score is None else self.score

    def as_row(self, user_id: str, dataset: str, model: str, oracle_count: int) -> UserScore:
        headline = (self.f1, self.specificity, self.score)
        return UserScore(user_id, dataset, model, *headline, oracle_count, *self[:2])


def harmonic_mean(a: float, b: float) -> float:
    return 2 * a * b / (a + b) if a + b else 0.0


def retrieval_score(correct: int, backing: int) -> float:
    """correct / k, or 0 for an interest with no valid citation."""
    return min(correct / backing, 1.0) if backing else 0.0


def category_scores(
    interests: Iterable[tuple[Category, bool, float | None]],
) -> dict[Category, CategoryScore]:
    """Group each interest's (category, verified, specificity or None) by category."""
    verdicts: defaultdict[Category, list[bool]] = defaultdict(list)
    tested: defaultdict[Category, list[float]] = defaultdict(list)
    for category, verified, specificity in interests:
        verdicts[category].append(verified)
        if specificity is not None:
            tested[category].append(specificity)
    return {
        category: CategoryScore(
            sum(verified) / len(verified), _mean(tested[category]) if category in tested else None
        )
        for category, verified in verdicts.items()
    }


def verified_categories(categories: Mapping[Category, CategoryScore]) -> set[Category]:
    return {category for category, scores in categories.items() if scores.groundedness}


def score_user(
    categories: Mapping[Category, CategoryScore],
    oracle: Collection[Category] | int,
    *,
    measure_specificity: bool = True,
) -> Scores:
    """Score a user's predicted categories C against their oracle O.

        IG_P  = sum(G_c) / |C|        IG_R = sum(G_c for c in O) / |O|
        IG_F1 = HM(IG_P, IG_R)        IS   = mean(S_c for c with G_c > 0)
        score = HM(IG_F1, IS)

    Where only the oracle's size is known, IG_R = sum(G_c) / size, capped at 1.
    """
    grounded = {c: scores for c, scores in categories.items() if scores.groundedness}
    found = fsum(scores.groundedness for scores in grounded.values())
    precision = _share(found, len(categories))
    if isinstance(oracle, int):
        recall = min(_share(found, oracle), 1.0)
    else:
        recall = _share(
            fsum(s.groundedness for c, s in grounded.items() if c in oracle), len(oracle)
        )
    f1 = harmonic_mean(precision, recall)
    if not measure_specificity:
        return Scores(precision, recall, f1, None, None)
    specificity = _mean([s.specificity for s in grounded.values() if s.specificity is not None])
    return Scores(precision, recall, f1, specificity, harmonic_mean(f1, specificity))


def _share(part: float, whole: int) -> float:
    return part / whole if whole else 0.0


def _mean(values: list[float]) -> float:
    return _share(fsum(values), len(values))  # fsum, so that order never changes a digit
