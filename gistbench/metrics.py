"""The metrics and their formulas. Each lies between 0 and 1, and an empty case is 0."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from math import fsum
from typing import NamedTuple

from gistbench.records.scores import UserScore
from gistbench.records.taxonomy import Category


class Metric(NamedTuple):
    """One column of results.

    `field` is the attribute of `Scores` that holds it, and `heading` heads its column in a table.
    The HTML report also shows `name`, or `short_name` on a narrow screen.
    """

    field: str
    heading: str
    name: str
    short_name: str


METRICS = {
    "ig_precision": Metric("precision", "IG_P", "Precision", "Precision"),
    "ig_recall": Metric("recall", "IG_R", "Recall", "Recall"),
    "ig_f1": Metric("f1", "IG_F1", "Groundedness", "Grounded"),
    "is": Metric("specificity", "IS", "Specificity", "Specific"),
    "score": Metric("score", "Score", "Score", "Score"),
}
"""Every metric by its JSON key. All output formats take their columns from here, in this order."""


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
    specificity: float | None = None
    score: float | None = None

    def value(self, metric: str) -> float | None:
        """The value of a metric, given its key in `METRICS`."""
        value: float | None = getattr(self, METRICS[metric].field)
        return value

    def as_row(self, user_id: str, dataset: str, model: str, oracle_count: int) -> UserScore:
        """These scores as the Python API and `-o` give them."""
        return UserScore(
            user_id=user_id,
            dataset=dataset,
            model=model,
            ig_normalized=self.f1,
            is_normalized=self.specificity,
            harmonic_mean=self.score,
            oracle_count=oracle_count,
            ig_precision=self.precision,
            ig_recall=self.recall,
        )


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
        return Scores(precision=precision, recall=recall, f1=f1)
    specificity = _mean([s.specificity for s in grounded.values() if s.specificity is not None])
    score = harmonic_mean(f1, specificity)
    return Scores(precision=precision, recall=recall, f1=f1, specificity=specificity, score=score)


def _share(part: float, whole: int) -> float:
    return part / whole if whole else 0.0


def _mean(values: list[float]) -> float:
    return _share(fsum(values), len(values))  # fsum, so that order never changes a digit
