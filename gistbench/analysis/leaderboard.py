"""Rank a board's entries, with confidence intervals and paired significance tests."""

import statistics
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

from gistbench.analysis.totals import Totals, entry_totals
from gistbench.metrics import METRICS
from gistbench.records.oracle import MIN_ORACLE_MODELS, need_models
from gistbench.scoring import BoardScores, load_profiles, score_profiles
from gistbench.stats import (
    ALPHA,
    SAME,
    Interval,
    bootstrap_interval,
    holm,
    median_interval,
    paired_p_value,
    sign_p_value,
)
from gistbench.store.boards import StoredBoard, board_oracle
from gistbench.store.citation_ratings import citation_note, citation_quality
from gistbench.store.database import Database
from gistbench.text import listing, plural


@dataclass(frozen=True)
class Row:
    """One entry's line of a leaderboard. `model` is its label.

    `metrics` has the mean or median of each of `METRICS` over the users on whom it was measured,
    or None if there are none. `headline` is the one that entries are ranked by, and `ci` is its
    interval. `tied_with` lists the entries that do not differ significantly from this one.
    An entry that lacks some of the board's scored users is partial: it has no rank and no tests.
    """

    model: str
    rank: int | None
    control: bool
    users: int
    metrics: dict[str, float | None]
    headline: float
    ci: Interval
    tied_with: list[str]
    totals: Totals
    citation_quality: float | None

    @property
    def partial(self) -> bool:
        return self.rank is None

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "rank": self.rank,
            "users": self.users,
            **self.metrics,
            "ci": list(self.ci),
            "tied_with": self.tied_with,
            "control": self.control,
            "partial": self.partial,
            **self.totals.to_json(),
            "citation_quality": self.citation_quality,
        }


class Pair(NamedTuple):
    """Two ranked entries, `a` above `b`. `p_value` is Holm-corrected over all the board's pairs."""

    a: str
    b: str
    difference: float
    p_value: float

    @property
    def distinct(self) -> bool:
        return self.p_value < ALPHA


@dataclass(frozen=True)
class Leaderboard:
    """A board's rows, best first and partial entries last. They hold means, unless `median`."""

    scores: BoardScores
    rows: list[Row]
    pairs: list[Pair]
    median: bool = False
    citation_note: str | None = None

    @property
    def statistic(self) -> str:
        return "median" if self.median else "mean"

    @property
    def caveats(self) -> list[str]:
        """The warnings that are shown wherever these scores appear."""
        return scoring_caveats(self.scores)

    @property
    def unscored(self) -> list[str]:
        """The entries that have results, but no scored user."""
        return sorted(label for label, by_user in self.scores.by_entry.items() if not by_user)

    @property
    def waiting(self) -> str | None:
        """What the users who are not scored yet are waiting for, if there are any."""
        return waiting_for(self.scores)

    def to_json(self) -> dict[str, Any]:
        return {
            **board_json(self.scores),
            "statistic": self.statistic,
            "users": len(self.scores.oracle),
            "waiting": self.waiting,
            "unscored": self.unscored,
            "citation_note": self.citation_note,
            "models": [row.to_json() for row in self.rows],
            "pairs": [pair._asdict() for pair in self.pairs],
        }


def board_json(scores: BoardScores) -> dict[str, Any]:
    """The JSON keys that identify a board and its oracle, shared by every result with scores."""
    stored, given = scores.stored, scores.given
    return {
        "board": stored.id,
        "dataset": stored.dataset,
        "signature": stored.board.signature,
        "oracle": {
            "digest": scores.oracle_digest if scores.oracle else None,
            "contributors": oracle_contributors(scores),
            "file": given.name if given else None,
            "frozen": bool(given and given.frozen),
        },
        "metric": scores.metric,
        "caveats": scoring_caveats(scores),
    }


def oracle_contributors(scores: BoardScores) -> list[str]:
    """The entries that feed some scored user's oracle."""
    given = scores.given
    closed = given.oracle.category_ids if given and given.frozen else {}
    return [
        label
        for label in scores.contributors
        if any(user not in closed for user in scores.by_entry[label])
    ]


def scoring_caveats(scores: BoardScores) -> list[str]:
    """The board's caveats, and those of the oracle that it is scored against."""
    caveats, given = scores.stored.board.caveats, scores.given
    if given and given.sizes_only:
        caveats.append(
            f"Recall uses only the sizes of the oracle {given.name}, and is capped at 1."
        )
    from_file = given.oracle.category_ids if given else {}
    if any(
        scores.models_finished[user] < MIN_ORACLE_MODELS
        for user in scores.oracle
        if user not in from_file
    ):
        caveats.append(
            f"Small oracle: fewer than {MIN_ORACLE_MODELS} models feed it "
            f"({listing(scores.contributors)}), which flatters their recall."
        )
    if empty := sum(not scores.oracle_size(user) for user in scores.oracle):
        caveats.append(
            f"Empty oracle for {empty:,} of {plural(len(scores.oracle), 'user')}: every model "
            "scores 0 on them. Their histories may be too short for the evidence rule."
        )
    return caveats


def waiting_for(scores: BoardScores) -> str | None:
    """What the users who are not scored yet are waiting for, if there are any."""
    counts = [n for user, n in scores.models_finished.items() if user not in scores.oracle]
    models = [entry for entry in scores.stored.entries.values() if not entry.is_control]
    if counts and len(scores.contributors) < len(models):
        return f"Not scored: {plural(len(counts), 'user')} whom too few of the contributors have."
    if not scores.oracle:
        return need_models(max(counts, default=0))
    if not counts:
        return None
    return f"Not scored yet: {plural(len(counts), 'user')}. {need_models(min(counts))}"


def build_leaderboard(db: Database, stored: StoredBoard) -> Leaderboard:
    """Rank a board by its means, against the oracle file that it was run with, if any."""
    profiles = load_profiles(db, stored)
    return rank_entries(db, score_profiles(stored, profiles, board_oracle(db, stored.id)))


def rank_entries(db: Database, scores: BoardScores, *, median: bool = False) -> Leaderboard:
    """Rank by the mean over users, or by the median. Equal values share a rank."""
    average = statistics.median if median else statistics.fmean
    headlines = {
        label: average(values.values())
        for label in sorted(scores.by_entry)
        if (values := scores.headlines(label))
    }
    order = sorted(headlines, key=lambda label: -round(headlines[label], 12))
    complete = [label for label in order if len(scores.by_entry[label]) == len(scores.oracle)]
    pairs = _test_pairs(scores, {label: headlines[label] for label in complete}, median)
    tied = {frozenset((pair.a, pair.b)) for pair in pairs if not pair.distinct}
    quality = citation_quality(db, scores.stored.id)
    interval = median_interval if median else bootstrap_interval

    def metric_average(label: str, metric: str) -> float | None:
        values = scores.values(label, metric)
        return average(values.values()) if values else None

    def row(label: str) -> Row:
        ahead = sum(headlines[other] > headlines[label] + SAME for other in complete)
        return Row(
            model=label,
            rank=ahead + 1 if label in complete else None,
            control=scores.stored.entries[label].is_control,
            users=len(scores.by_entry[label]),
            metrics={metric: metric_average(label, metric) for metric in METRICS},
            headline=headlines[label],
            ci=interval(list(scores.headlines(label).values())),
            tied_with=[other for other in complete if frozenset((label, other)) in tied],
            totals=entry_totals(db, scores, label),
            citation_quality=quality.get(label),
        )

    rows = sorted(map(row, order), key=lambda row: row.partial)
    return Leaderboard(scores, rows, pairs, median, citation_note(db, scores.stored.id))


def _test_pairs(scores: BoardScores, ranking: dict[str, float], median: bool) -> list[Pair]:
    test = sign_p_value if median else paired_p_value
    values = {label: scores.headlines(label) for label in ranking}
    pairs = list(combinations(ranking, 2))
    p_values = holm([test([values[a][u] - values[b][u] for u in scores.oracle]) for a, b in pairs])
    return [
        Pair(a, b, ranking[a] - ranking[b], p) for (a, b), p in zip(pairs, p_values, strict=True)
    ]
