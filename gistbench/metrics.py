"""The metrics and their formulas. Unless said, each lies from 0 to 1, and an empty case is 0."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from math import fsum
from typing import Any, NamedTuple

from gistbench.records.holdout import FEWEST_PER_GROUP, GroupCount, HeldOutCounts
from gistbench.records.scores import UserScore
from gistbench.records.taxonomy import Category


class Metric(NamedTuple):
    """One figure that is measured for each user, and all that any format says of it.

    `field` is the attribute of `Scores` that holds it, and `heading` heads its column in a table.
    The HTML report also shows `name`, or `short_name` on a narrow screen, and `meaning`. `explain`
    shows `formula`. A `held_out` metric is measured on hidden items, by `lift.py`. One that is
    `tested` always gets an interval and paired tests, whatever the ranking is by. A `signed` one
    lies from -1 to 1. `empty` is what an empty profile gets.
    """

    field: str
    heading: str
    name: str
    meaning: str
    formula: str
    short_name: str = ""
    needs_oracle: bool = False
    needs_judge: bool = False
    held_out: bool = False
    tested: bool = False
    signed: bool = False
    empty: float = 0.0

    @property
    def full_name(self) -> str:
        """The heading, with the name in words where that is an abbreviation."""
        return self.heading if self.name in self.heading else f"{self.name} ({self.heading})"


LIFT, TASTE_AUC = "lift", "taste_auc"

METRICS = {
    "ig_precision": Metric(
        field="precision",
        heading="IG_P",
        name="Precision",
        meaning="How much of what the model said is backed by the items it cited.",
        formula="sum of G_c / categories named",
    ),
    "ig_recall": Metric(
        field="recall",
        heading="IG_R",
        name="Recall",
        meaning="How much it found of the user's oracle: the categories known to hold for them.",
        formula="sum of G_c in the oracle / the oracle's categories",
        needs_oracle=True,
    ),
    "ig_f1": Metric(
        field="f1",
        heading="IG_F1",
        name="Groundedness",
        short_name="Grounded",
        meaning="The harmonic mean of precision and recall.",
        formula="harmonic mean of IG_P and IG_R",
        needs_oracle=True,
    ),
    "is": Metric(
        field="specificity",
        heading="IS",
        name="Specificity",
        short_name="Specific",
        meaning="How well an interest's name picks out its items among distractors.",
        formula="mean S_c where G_c > 0",
        needs_judge=True,
    ),
    "score": Metric(
        field="score",
        heading="Score",
        name="Score",
        meaning="The harmonic mean of groundedness and specificity.",
        formula="harmonic mean of IG_F1 and IS",
        needs_oracle=True,
        needs_judge=True,
    ),
    TASTE_AUC: Metric(
        field="taste_auc",
        heading="Taste AUC",
        name="Taste AUC",
        short_name="Taste",
        meaning="How often a profile puts the better received of two hidden items first. 0.5 is "
        "chance, and a list of what everybody likes beats it.",
        formula="0.5 + (pairs ordered rightly - wrongly) / all pairs / 2",
        empty=0.5,
        held_out=True,
        tested=True,
    ),
    "identity_auc": Metric(
        field="identity_auc",
        heading="Identity AUC",
        name="Identity AUC",
        short_name="Identity",
        meaning="How much more it covers of its user's liked items than of other people's. That is "
        "recognising a feed, and 0.5 is chance.",
        formula="0.5 + (coverage - that of others' liked items) / 2",
        empty=0.5,
        held_out=True,
        tested=True,
    ),
    "coverage": Metric(
        field="coverage",
        heading="Coverage",
        name="Coverage",
        meaning="The share of the liked items covered.",
        formula="the tested positives that are covered / all of them",
        held_out=True,
    ),
    LIFT: Metric(
        field="lift",
        heading="Lift",
        name="Lift",
        meaning="How much better a profile orders its own user's next items than other people's. "
        "One list for everyone gets 0.",
        formula="mean over group mates of (order on own items - order on the mate's)",
        held_out=True,
        tested=True,
        signed=True,
    ),
}
"""Every metric by its JSON key. All output formats take their columns from here, in this order."""

# The fields of `UserScore` that have the reference's names. The others are named by their keys.
_REFERENCE_NAMES = {"ig_f1": "ig_normalized", "is": "is_normalized", "score": "harmonic_mean"}


class CategoryScore(NamedTuple):
    """G_c, the share of a category's interests that are verified; S_c, their mean specificity.

    S_c is None where none of them has a retrieval result.
    """

    groundedness: float
    specificity: float | None


class Scores(NamedTuple):
    """One entry's metrics for one user. None means not measured."""

    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    specificity: float | None = None
    score: float | None = None
    taste_auc: float | None = None
    identity_auc: float | None = None
    coverage: float | None = None
    lift: float | None = None

    def value(self, metric: str) -> float | None:
        """The value of a metric, given its key in `METRICS`."""
        value: float | None = getattr(self, METRICS[metric].field)
        return value

    def as_row(self, user_id: str, dataset: str, model: str, oracle_count: int | None) -> UserScore:
        """These scores as the Python API and `-o` give them."""
        values: dict[str, Any] = {_REFERENCE_NAMES.get(k, k): self.value(k) for k in METRICS}
        return UserScore(user_id, dataset, model, oracle_count=oracle_count, **values)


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
    oracle: Collection[Category] | int | None,
    held_out: HeldOutCounts | None = None,
    *,
    measure_specificity: bool = True,
) -> Scores:
    """Score a user's predicted categories C against their oracle O.

        IG_P  = sum(G_c) / |C|        IG_R = sum(G_c for c in O) / |O|
        IG_F1 = HM(IG_P, IG_R)        IS   = mean(S_c for c with G_c > 0)
        score = HM(IG_F1, IS)

    Where only the oracle's size is known, IG_R = sum(G_c) / size, capped at 1. Without an
    oracle, only IG_P and IS are measured. Only a board of protocol 2 has `held_out` counts.
    """
    grounded = {c: scores for c, scores in categories.items() if scores.groundedness}
    found = fsum(scores.groundedness for scores in grounded.values())
    precision = _share(found, len(categories))
    scores = Scores(precision)
    if measure_specificity:
        tested = [s.specificity for s in grounded.values() if s.specificity is not None]
        scores = scores._replace(specificity=_mean(tested))
    if held_out:
        scores = scores._replace(
            taste_auc=held_out_auc(held_out.liked, held_out.passed_over),
            identity_auc=held_out_auc(held_out.liked, held_out.others),
            coverage=_share(held_out.liked.selected, held_out.liked.shown),
        )
    if oracle is None:
        return scores
    if isinstance(oracle, int):
        recall = min(_share(found, oracle), 1.0)
    else:
        in_oracle = fsum(s.groundedness for c, s in grounded.items() if c in oracle)
        recall = _share(in_oracle, len(oracle))
    f1 = harmonic_mean(precision, recall)
    score = None if scores.specificity is None else harmonic_mean(f1, scores.specificity)
    return scores._replace(recall=recall, f1=f1, score=score)


def held_out_auc(liked: GroupCount, rivals: GroupCount) -> float | None:
    """0.5 + (c(liked) - c(rivals)) / 2, where c is the share of a group that a profile covers.

    It is the chance that a liked item outranks a rival, with ties as half. So an empty profile gets
    0.5, as does one that covers everything. It is None with fewer than 2 items in either group.
    """
    if min(liked.shown, rivals.shown) < FEWEST_PER_GROUP:
        return None
    return 0.5 + (liked.selected / liked.shown - rivals.selected / rivals.shown) / 2


def _share(part: float, whole: int) -> float:
    return part / whole if whole else 0.0


def _mean(values: list[float]) -> float:
    return _share(fsum(values), len(values))  # fsum, so that order never changes a digit
