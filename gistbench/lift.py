"""The taste test's formulas: how well a profile orders hidden items, its user's and others'."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import fsum
from typing import NamedTuple

from gistbench.records.engagement import POSITIVE
from gistbench.records.taste import GRADES, GroupTest, HiddenItem, TasteResult
from gistbench.serialising import json_shape


class Pairs(NamedTuple):
    """A set's pairs of different grades. Those neither `in_order` nor `reversed` are tied."""

    pairs: int
    in_order: int
    reversed: int

    @classmethod
    def of(cls, items: Iterable[HiddenItem], result: TasteResult) -> "Pairs":
        cells = Counter((GRADES[item.signal], result.stance(item.object_id)) for item in items)
        pairs = in_order = reversed_ = 0
        for (grade, stance), (other_grade, other_stance) in product(cells, repeat=2):
            if grade > other_grade:
                count = cells[grade, stance] * cells[other_grade, other_stance]
                pairs += count
                in_order += count * (stance > other_stance)
                reversed_ += count * (stance < other_stance)
        return cls(pairs, in_order, reversed_)

    @property
    def order(self) -> float:
        """A(X): the mean of sign(s(i) - s(j)) / 2, over the pairs in which i has the higher grade.

        It lies from -0.5 to 0.5, and is 0 where there is no such pair.
        """
        return (self.in_order - self.reversed) / self.pairs / 2 if self.pairs else 0.0


@json_shape(add=["own_order", "their_order", "difference"])
@dataclass(frozen=True)
class Contrast:
    """One profile on its own user's items and on a group mate's, without what the other has seen.

    `own_pairs` are those of T_v without H_u, and `their_pairs` those of T_u without H_v.
    """

    mate: str
    own_pairs: Pairs
    their_pairs: Pairs

    @property
    def own_order(self) -> float:
        return self.own_pairs.order

    @property
    def their_order(self) -> float:
        return self.their_pairs.order

    @property
    def difference(self) -> float:
        return self.own_order - self.their_order


class TasteScores(NamedTuple):
    """The figures of one profile, or their means. None means not measured."""

    lift: float | None = None
    taste_auc: float | None = None
    identity_auc: float | None = None
    coverage: float | None = None


def contrasts(user_id: str, test: GroupTest, result: TasteResult) -> list[Contrast]:
    """The user's profile against each group mate."""
    return [
        Contrast(
            mate,
            own_pairs=Pairs.of(_unseen_by(mate, test[user_id]), result),
            their_pairs=Pairs.of(_unseen_by(user_id, test[mate]), result),
        )
        for mate in sorted(test)
        if mate != user_id
    ]


def mean_lift(found: Sequence[Contrast]) -> float:
    """The mean of own - theirs. Over a whole group with one list for all, it is exactly 0."""
    return fsum(one.difference for one in found) / len(found)


def score_taste(user_id: str, test: GroupTest, result: TasteResult) -> TasteScores:
    """Score the profile of user v, where u runs over v's group mates.

        lift         = mean of A(T_v without H_u) - A(T_u without H_v)
        taste_auc    = 0.5 + A(T_v)
        coverage     = the share of v's tested positives that the likes cover
        identity_auc = 0.5 + (coverage - that share of the mates' positives outside H_v) / 2

    Lift needs group mates, and items of different grades.
    """
    own, coverage = Pairs.of(test[user_id], result), _coverage(test[user_id], result)
    mates = [item for mate in test if mate != user_id for item in _unseen_by(user_id, test[mate])]
    of_mates = _coverage(mates, result)
    has_lift = len(test) > 1 and own.pairs > 0
    return TasteScores(
        lift=mean_lift(contrasts(user_id, test, result)) if has_lift else None,
        taste_auc=0.5 + own.order if own.pairs else None,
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
