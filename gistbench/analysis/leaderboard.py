"""A board's models, ranked."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from gistbench.records.oracle_use import GivenOracle
from gistbench.stats import bootstrap_interval
from gistbench.store.boards import StoredBoard, board_oracle
from gistbench.store.database import Database
from gistbench.store.scores import BoardScores, load_profiles, score_profiles


@dataclass(frozen=True)
class Row:
    """One entry's means over its scored users. A `partial` one lacks some of the board's."""

    model: str
    users: int
    partial: bool
    ig_precision: float
    ig_recall: float
    ig_f1: float
    specificity: float | None
    score: float | None
    ci: tuple[float, float]

    @property
    def headline(self) -> float:
        return self.ig_f1 if self.score is None else self.score


@dataclass(frozen=True)
class Leaderboard:
    """Best first, with partial entries below the ranking."""

    scores: BoardScores
    rows: list[Row]

    def to_json(self) -> dict[str, Any]:
        stored = self.scores.stored
        models = [
            {"is" if name == "specificity" else name: value for name, value in vars(row).items()}
            for row in self.rows
        ]
        return {"dataset": stored.dataset, "signature": stored.board.signature, "models": models}


def build_leaderboard(
    db: Database, stored: StoredBoard, given: GivenOracle | None = None
) -> Leaderboard:
    """Score against `given`, or else against the oracle file that the board was run with."""
    scores = score_profiles(stored, load_profiles(db, stored), given or board_oracle(db, stored.id))
    rows = []
    for label, by_user in scores.figures.items():
        if figures := list(by_user.values()):
            means: list[Any] = [
                None if None in column else fmean(column) for column in zip(*figures, strict=True)
            ]
            ci = bootstrap_interval([f.f1 if f.score is None else f.score for f in figures])
            p, r, f1, specificity, score = means
            partial = len(figures) < len(scores.oracle)
            rows.append(Row(label, len(figures), partial, p, r, f1, specificity, score, ci))
    rows.sort(key=lambda row: (row.partial, -row.headline, row.model))
    return Leaderboard(scores, rows)
