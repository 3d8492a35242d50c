"""The taste test's formulas: how well a profile orders hidden items, its user's and others'."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import fsum
from typing import NamedTuple

from gistbench.records.engagement import POSITIVE
from gistbench.records.taste import GRADES, GroupTest, HiddenItem, TasteResult


class Contrast(NamedTuple):
    """One profile on its own user's items and on a group mate's, without what the other has seen.

    `own` is A(T_v without H_u), and `theirs` is A(T_u without H_v).
    """

    mate: str
    own: float
    theirs: float


class TasteScores(NamedTuple):
    """The figures of one profile, or their means. None means not measured."""

    lift: float | None = None
    taste_auc: float | None = None
    identity_auc: float | None = None
    coverage: float | None = None


def ordering(items: Iterable[HiddenItem], result: TasteResult) -> float | None:
    """A(X): the mean of sign(s(i) - s(j)) / 2, over the pairs in which i has the higher grade.

    It lies from -0.5 to 0.5, and is None where there is no such pair.
    """
    cells = Counter((GRADES[item.signal], result.stance(item.object_id)) for item in items)
    pairs = agreement = 0
    for (grade, stance), count in cells.items():
        for (lower_grade, other_stance), other_count in cells.items():
            if grade > lower_grade:
                pairs += count * other_count
                sign = (stance > other_stance) - (stance < other_stance)
                agreement += sign * count * other_count
    return agreement / pairs / 2 if pairs else None


def contrasts(user_id: str, test: GroupTest, result: TasteResult) -> list[Contrast]:
    """The user's profile against each group mate. A set without a pair counts as 0."""
    return [
        Contrast(
            mate,
            own=ordering(_unseen_by(mate, test[user_id]), result) or 0.0,
            theirs=ordering(_unseen_by(user_id, test[mate]), result) or 0.0,
        )
        for mate in sorted(test)
        if mate != user_id
    ]


def mean_lift(found: Sequence[Contrast]) -> float:
    """The mean of own - theirs. Over a whole group with one list for all, it is exactly 0."""
    return fsum(one.own - one.theirs for one in found) / len(found)


def score_taste(user_id: str, test: GroupTest, result: TasteResult) -> TasteScores:
    """Score the profile of user v, where u runs over v's group mates.

        lift         = mean of A(T_v without H_u) - A(T_u without H_v)
        taste_auc    = 0.5 + A(T_v)
        coverage     = the share of v's tested positives that the likes cover
        identity_auc = 0.5 + (coverage - that share of the mates' positives outside H_v) / 2

    Lift needs group mates, and items of different grades.
    """
    own_order, coverage = ordering(test[user_id], result), _coverage(test[user_id], result)
    mates = [item for mate in test if mate != user_id for item in _unseen_by(user_id, test[mate])]
    of_mates = _coverage(mates, result)
    has_lift = len(test) > 1 and own_order is not None
    return TasteScores(
        lift=mean_lift(contrasts(user_id, test, result)) if has_lift else None,
        taste_auc=None if own_order is None else 0.5 + own_order,
        identity_auc=None
        if coverage is None or of_mates is None
        else 0.5 + (coverage - of_mates) / 2,
        coverage=coverage,
    )


def mean_scores(scores: Sequence[TasteScores]) -> TasteScores:
    """Each figure's mean over those of the `scores` that measured it."""
    columns = (
        [value for value in column if value is not None] for column in zip(*scores, strict=True)
    )
    return TasteScores(*(fsum(values) / len(values) if values else None for values in columns))


def _unseen_by(user_id: str, items: Iterable[HiddenItem]) -> list[HiddenItem]:
    return [item for item in items if user_id not in item.seen_by]


def _coverage(items: Iterable[HiddenItem], result: TasteResult) -> float | None:
    covered = [item.object_id in result.about_likes for item in items if item.signal in POSITIVE]
    return sum(covered) / len(covered) if covered else None
