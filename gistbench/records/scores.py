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

    `ig_normalized` is IG_F1, `is_normalized` is IS, and `harmonic_mean` is the score.
    """

    user_id: str
    dataset: str
    model: str
    ig_normalized: float
    is_normalized: float | None
    harmonic_mean: float | None
    oracle_count: int
    ig_precision: float = 0.0
    ig_recall: float = 0.0
