"""Does the ranking survive without each model's part in the oracle, and is the oracle complete?"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import comb
from statistics import fmean
from typing import Any, NamedTuple

from gistbench.analysis.leaderboard import Leaderboard, board_json, build_leaderboard
from gistbench.errors import InputError
from gistbench.metrics import verified_categories
from gistbench.records.taxonomy import Category
from gistbench.scoring import BoardScores, require_evidence_test, score_profiles
from gistbench.serialising import json_shape
from gistbench.stats import SAME, kendall
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database

STILL_GROWING = 0.05
"""The share of the oracle that the last model must add, for the oracle to count as growing."""


@dataclass(frozen=True)
class Swap:
    """Two entries that change places when a model is left out of the oracle.

    `overtaken` led `by` on the board. If `distinct`, that lead was significant.
    """

    overtaken: str
    by: str
    distinct: bool


@dataclass(frozen=True)
class Omission:
    """The ranked entries' `scores`, on the same users, with one model out of the oracle."""

    model: str
    oracle_size: float
    scores: dict[str, float]
    kendall: float | None
    swaps: list[Swap]


class Growth(NamedTuple):
    """A user's mean oracle size with this many models, over every choice of them."""

    models: int
    oracle_size: float


@json_shape(
    add=["board", "scores", "ranking_holds", "others_hold", "still_growing"],
    omit=["leaderboard"],
    inline=["board"],
)
@dataclass(frozen=True)
class OracleAudit:
    """How the ranking and the oracle's size depend on the models that feed the oracle.

    `last_gain` is the share of the models' oracle that would be lost with one model fewer.
    """

    leaderboard: Leaderboard
    users: int
    oracle_size: float
    left_out: list[Omission]
    growth: list[Growth]
    last_gain: float | None

    @property
    def board(self) -> dict[str, Any]:
        return board_json(self.leaderboard.scores)

    @property
    def scores(self) -> dict[str, float]:
        return _ranked(self.leaderboard)

    @property
    def ranking_holds(self) -> bool | None:
        """Whether the ranking is the same with each model left out. None without a ranking."""
        if not self.leaderboard.pairs:
            return None
        return not any(omission.swaps for omission in self.left_out)

    @property
    def others_hold(self) -> bool | None:
        """Whether the ranking holds for all but the model left out, whose recall can fall."""
        name_of = self.leaderboard.scores.stored.model_name
        if not self.leaderboard.pairs:
            return None
        return all(
            omission.model in (name_of(swap.overtaken), name_of(swap.by))
            for omission in self.left_out
            for swap in omission.swaps
        )

    @property
    def still_growing(self) -> bool | None:
        return None if self.last_gain is None else self.last_gain >= STILL_GROWING


def audit_oracle(db: Database, stored: StoredBoard) -> OracleAudit:
    """Leave out each model in turn, with all of its entries."""
    require_evidence_test(db, stored, "for an oracle")
    leaderboard = build_leaderboard(db, stored)
    scores = leaderboard.scores
    if not scores.oracle:
        advice = leaderboard.waiting or "Finish its run first."
        raise InputError(f"Board {stored.id} has no oracle to audit yet. {advice}")
    feeding = [label for label in scores.contributors if scores.by_entry[label]]
    models = sorted(set(map(stored.model_name, feeding)))
    if len(models) < 2:
        raise InputError(
            f"Leaving a model out needs two that feed the oracle, and board {stored.id} has "
            f"{len(models)}. Run another."
        )
    left_out = [_omit(leaderboard, model) for model in models]
    growth, last_gain = _growth(scores)
    return OracleAudit(
        leaderboard, len(scores.oracle), _mean_size(scores), left_out, growth, last_gain
    )


def _ranked(leaderboard: Leaderboard) -> dict[str, float]:
    return {row.model: row.headline for row in leaderboard.rows if not row.partial}


def _mean_size(scores: BoardScores) -> float:
    return fmean(map(scores.oracle_size, scores.oracle))


def _omit(leaderboard: Leaderboard, model: str) -> Omission:
    scores, before = leaderboard.scores, _ranked(leaderboard)
    profiles = {
        label: {user: by_user[user] for user in scores.by_entry[label]}
        for label, by_user in scores.profiles.items()
    }
    others = [label for label in scores.stored.entries if scores.stored.model_name(label) != model]
    without = score_profiles(
        scores.stored, profiles, scores.given, min_models=0, contributors=others
    )
    after = {label: fmean(without.headlines(label).values()) for label in before}
    swaps = [
        Swap(pair.a, pair.b, pair.distinct)
        for pair in leaderboard.pairs
        if pair.difference > SAME and after[pair.b] > after[pair.a] + SAME
    ]
    tau = kendall(list(before.values()), list(after.values()))
    return Omission(model, _mean_size(without), after, tau, swaps)


def _growth(scores: BoardScores) -> tuple[list[Growth], float | None]:
    """The mean oracle size for each number of models, k.

    A user whom fewer than k models have finished counts with all that have.
    """
    curves = [_user_growth(scores, user) for user in scores.oracle]
    longest = max(map(len, curves))
    growth = [
        Growth(k, fmean(curve[min(k, len(curve) - 1)] for curve in curves))
        for k in range(1, longest)
    ]
    steps = [curve[-2:] for curve in curves if len(curve) > 2]
    whole = sum(last for _, last in steps)
    return growth, sum(last - before for before, last in steps) / whole if whole else None


def _user_growth(scores: BoardScores, user: str) -> list[float]:
    """The expected number of categories that k of the user's n models verify, for k from 0 to n.

    A category that c models verify is missed with probability C(n - c, k) / C(n, k).
    """
    found: defaultdict[str, set[Category]] = defaultdict(set)
    for label in scores.contributors:
        if (profile := scores.profiles[label].get(user)) is not None:
            found[scores.stored.models[label]] |= verified_categories(profile)
    finders = Counter(category for categories in found.values() for category in categories)
    n, categories = len(found), sorted(Counter(finders.values()).items())
    return [
        sum(count * (1 - comb(n - c, k) / comb(n, k)) for c, count in categories)
        for k in range(n + 1)
    ]
