"""Verdicts and scores, as the public API gives them."""

from dataclasses import dataclass


@dataclass
class IGResult:
    """Whether an interest's evidence held."""

    user_id: str
    dataset: str
    model: str
    interest: str
    verified: bool


@dataclass
class ISResult:
    """A retrieval test: of `backing` cited items, `correct` were among the `selected` picks."""

    user_id: str
    dataset: str
    model: str
    interest: str
    correct: int
    selected: int
    backing: int


@dataclass
class UserScore:
    """One model's scores for one user. None means not measured.

    `ig_normalized` is IG_F1, `is_normalized` is IS, and `harmonic_mean` is the score. Only a
    held-out board lists users who have no oracle yet, and so no recall, IG_F1 or score.
    """

    user_id: str
    dataset: str
    model: str
    ig_normalized: float | None
    is_normalized: float | None
    harmonic_mean: float | None
    oracle_count: int | None
    ig_precision: float | None = 0.0
    ig_recall: float | None = 0.0
    taste_auc: float | None = None
    identity_auc: float | None = None
    coverage: float | None = None
    lift: float | None = None
    taste_group: int | None = None
