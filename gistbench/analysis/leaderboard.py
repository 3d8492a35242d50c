"""Rank a board's entries, with confidence intervals and paired significance tests."""

import statistics
from dataclasses import dataclass, replace
from typing import Any

from gistbench.analysis.caveats import board_caveats
from gistbench.analysis.conclusion import Verdict, conclude, how_to_finish
from gistbench.analysis.estimates import Estimate, Pair, measure, paired_test
from gistbench.analysis.exposure import exposures_of
from gistbench.analysis.oracle_choice import OracleChoice
from gistbench.analysis.totals import Totals, entry_totals
from gistbench.metrics import LIFT, METRICS, TASTE_AUC
from gistbench.records.contamination import Exposure
from gistbench.records.holdout import FEWEST_PER_GROUP
from gistbench.records.oracle import need_models
from gistbench.records.taste import GROUP_SIZE
from gistbench.scoring import BoardScores
from gistbench.serialising import json_shape
from gistbench.stats import SAME, Interval, PairedTest
from gistbench.store.boards import StoredBoard
from gistbench.store.citation_ratings import citation_note, citation_quality
from gistbench.store.database import Database
from gistbench.text import plural


@json_shape(
    only=[
        "model",
        "rank",
        "users",
        "evidence_figures",
        "estimate.ci",
        "tied_with",
        "control",
        "partial",
        "totals",
        "citation_quality",
        "held_out_figures",
        "tested_figures",
        "too_few_users",
        "exposure.exposed",
        "exposure.verdict",
        "users_due",
        "judged_itself",
    ],
    inline=["evidence_figures", "totals", "held_out_figures", "tested_figures"],
    rename={"exposure.verdict": "exposure"},
)
@dataclass(frozen=True)
class Row:
    """One entry's figures. `model` is its label.

    `metrics` has the mean or median of each of `METRICS` over the users on whom it was measured,
    or None if there are none. `estimates` has, where measured, the metric that the board is
    `ranked_by`, the score and the tested ones. `exposure` is what the contamination audit found of
    its model on this dataset.
    """

    model: str
    rank: int | None
    users: int
    metrics: dict[str, float | None]
    estimates: dict[str, Estimate]
    ranked_by: str
    control: bool
    totals: Totals
    citation_quality: float | None
    exposure: Exposure | None
    users_due: int
    judged_itself: bool

    @property
    def estimate(self) -> Estimate | None:
        return self.estimates.get(self.ranked_by)

    @property
    def headline(self) -> float:
        """The value that ranks. Only an entry among a leaderboard's `rows` has it, or `ci`."""
        return self.estimates[self.ranked_by].value

    @property
    def ci(self) -> Interval:
        return self.estimates[self.ranked_by].ci

    @property
    def partial(self) -> bool:
        """Whether it lacks some of the board's users, and so has no rank and no tests."""
        return self.estimate is not None and self.rank is None

    @property
    def tied_with(self) -> list[str]:
        return list(self.estimate.ties) if self.estimate else []

    @property
    def too_few_users(self) -> bool:
        """Whether some entry that it ties could not have been told from it, on any data."""
        ties = self.estimate.ties if self.estimate else {}
        return any(pair.too_few_users for pair in ties.values())

    # The released JSON and CSV have the metrics in these three runs of keys.

    @property
    def evidence_figures(self) -> dict[str, float | None]:
        return {key: value for key, value in self.metrics.items() if not METRICS[key].held_out}

    @property
    def held_out_figures(self) -> dict[str, float | None]:
        return {key: value for key, value in self.metrics.items() if METRICS[key].held_out}

    @property
    def tested_figures(self) -> dict[str, Interval | int | None]:
        figures: dict[str, Interval | int | None] = {}
        for key in (key for key, metric in METRICS.items() if metric.tested):
            estimate = self.estimates.get(key)
            figures[f"{key}_ci"] = estimate.ci if estimate else None
            figures[f"{key}_users"] = estimate.users if estimate else 0
        return figures


@json_shape(
    only=[
        "provenance",
        "verdict.best_by_lift",
        "verdict.paragraphs",
        "statistic",
        "users",
        "waiting",
        "unscored",
        "citation_note",
        "listed",
        "pairs",
        "unlisted",
        "held_out_pairs",
        "contradictions",
        "scores.saw_future",
        "too_few_users",
        "exposures",
        "users_due",
    ],
    inline=["provenance"],
    rename={
        "listed": "models",
        "unlisted": "unranked",
        "exposures": "contamination",
        "verdict.paragraphs": "verdict",
    },
)
@dataclass(frozen=True)
class Leaderboard:
    """A board's rows, best first and partial entries last. They hold means, unless `median`.

    `unranked` has the entries that lack the ranking's metric, as for want of an oracle. `tests` has
    the pairs of ranked entries, for that metric and for each tested one.
    """

    scores: BoardScores
    rows: list[Row]
    unranked: list[Row]
    tests: dict[str, list[Pair]]
    median: bool
    citation_note: str | None
    verdict: Verdict

    @property
    def provenance(self) -> dict[str, Any]:
        return board_json(self.scores)

    @property
    def users(self) -> int:
        return len(self.scores.ranked_users)

    @property
    def users_due(self) -> int:
        return self.scores.users_due(self.scores.metric)

    @property
    def pairs(self) -> list[Pair]:
        return self.tests[self.scores.metric]

    @property
    def held_out_pairs(self) -> dict[str, list[Pair]]:
        return {key: pairs for key, pairs in self.tests.items() if METRICS[key].tested}

    @property
    def statistic(self) -> str:
        return "median" if self.median else "mean"

    @property
    def test(self) -> PairedTest:
        return paired_test(self.median)

    @property
    def too_few_users(self) -> bool:
        """Whether some pair could not have been told apart, whatever its scores."""
        return any(pair.too_few_users for pair in self.pairs)

    @property
    def caveats(self) -> list[str]:
        return board_caveats(self.scores)

    @property
    def contradictions(self) -> list[Pair]:
        """The pairs whose lower-ranked entry has a significantly higher `taste_auc`."""
        ranks = {row.model: row.rank for row in self.rows if row.rank}
        pairs = [pair for pair in self.tests.get(TASTE_AUC, ()) if {pair.a, pair.b} <= ranks.keys()]
        by_rank = (pair if ranks[pair.a] <= ranks[pair.b] else pair.reversed for pair in pairs)
        return [
            pair
            for pair in by_rank
            if pair.distinct and pair.difference < 0 and ranks[pair.a] != ranks[pair.b]
        ]

    @property
    def entries(self) -> list[Row]:
        """Every entry that has finished a user, the ranked ones first."""
        return [*self.rows, *self.unranked]

    @property
    def exposures(self) -> list[Exposure]:
        """The contamination finding of each listed model that has one."""
        found = (row.exposure for row in self.entries if row.exposure)
        return list({one.to_stored(): one for one in found}.values())

    @property
    def listed(self) -> list[Row]:
        """The entries of `models` in JSON, and of the CSV file."""
        return self.entries if self.scores.lists_early else self.rows

    @property
    def unlisted(self) -> list[Row]:
        """The other entries, which JSON has under `unranked`."""
        return [] if self.scores.lists_early else self.unranked

    @property
    def unscored(self) -> list[str]:
        """The entries that have results, but no scored user."""
        return [label for label in self.scores.labels if not self.scores.by_entry[label]]

    @property
    def waiting(self) -> str | None:
        """What the users who are not scored yet are waiting for, if there are any."""
        return waiting_for(self.scores)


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
        "caveats": board_caveats(scores),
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


def waiting_for(scores: BoardScores) -> str | None:
    """What the users who are not scored yet are waiting for, if there are any."""
    if scores.has_only_taste:
        return None
    counts = [n for user, n in scores.models_finished.items() if user not in scores.oracle]
    models = [entry for entry in scores.stored.entries.values() if not entry.is_control]
    if counts and len(scores.contributors) < len(models):
        return f"Not scored: {plural(len(counts), 'user')} whom too few of the contributors have."
    if not scores.oracle:
        return need_models(max(counts, default=0))
    if not counts:
        return None
    return f"Not scored yet: {plural(len(counts), 'user')}. {need_models(min(counts))}"


def why_unmeasured(scores: BoardScores, metric: str | None = None) -> str:
    """What to say where no user has this held-out metric, or the one that ranks."""
    metric = metric or scores.metric
    if scores.stored.board.tests_taste and not scores.taste.entries:
        return f"No user has {metric}, since the taste test was not made. Run with --only taste."
    for label, entry in scores.taste.entries.items():
        if reason := entry.why_no_standing:
            return f"{label} has no {metric} yet: {reason}. {how_to_finish(scores, label)}"
    if scores.taste.has_one_signal:
        return f"This log has one signal, so it has no {metric}. Use identity_auc."
    if scores.stored.board.tests_taste:
        return f"No user has {metric}. It takes {GROUP_SIZE} users with differently received items."
    rivals = {TASTE_AUC: "that they passed over", "identity_auc": "that only others liked"}
    advice = " On a log with no negative signal, use identity_auc." if metric == TASTE_AUC else ""
    return (
        f"No user has {metric}. It needs the judge's verdicts on {FEWEST_PER_GROUP} held-out items "
        f"that a user liked, and on {FEWEST_PER_GROUP} {rivals.get(metric, 'of another group')}."
        + advice
    )


def build_leaderboard(db: Database, stored: StoredBoard) -> Leaderboard:
    """Rank a board by its means, against the oracle file that it was run with, if any."""
    return rank_entries(db, OracleChoice().score(db, stored))


def rank_entries(db: Database, scores: BoardScores, *, median: bool = False) -> Leaderboard:
    """Rank by the mean over users, or by the median. Equal values share a rank."""
    average = statistics.median if median else statistics.fmean
    ranking = measure(scores, scores.metric, None, median=median)
    tested = [key for key, metric in scores.metrics.items() if metric.tested]
    standings = {
        key: ranking
        if key == scores.metric
        else measure(scores, key, ranking.standing, median=median)
        for key in dict.fromkeys([*tested, scores.metric])
    }
    tests = {key: own.pairs for key, own in standings.items()}
    if (key := scores.evidence_metric) not in standings:  # the verdict is the same under --metric
        standings[key] = measure(replace(scores, chosen_metric=key), key, None, median=median)
    quality = citation_quality(db, scores.stored.id)
    exposures = exposures_of(db, scores.stored)

    users_due = scores.users_due(scores.metric)

    def rank(label: str) -> int:
        values = [ranking.estimates[other].value for other in ranking.standing]
        return 1 + sum(value > ranking.estimates[label].value + SAME for value in values)

    def row(label: str) -> Row:
        entry = scores.stored.entries[label]
        values = {key: list(scores.values(label, key).values()) for key in METRICS}
        estimates = {key: own.estimates[label] for key, own in standings.items() if values[key]}
        by_taste = estimates.get(scores.metric) if scores.is_of_taste(scores.metric) else None
        return Row(
            model=label,
            rank=rank(label) if label in ranking.standing else None,
            users=by_taste.users if by_taste else len(scores.of_entry(label)),
            metrics={key: average(found) if found else None for key, found in values.items()},
            estimates=estimates,
            ranked_by=scores.metric,
            control=entry.is_control,
            totals=entry_totals(db, scores, label),
            citation_quality=quality.get(label),
            exposure=exposures.get(label),
            users_due=users_due,
            judged_itself=scores.judged_itself(label),
        )

    rows = sorted(map(row, ranking.estimates), key=lambda row: row.partial)
    by_lift = standings[LIFT].standing if LIFT in standings else []
    others = [
        one for one in dict.fromkeys([*by_lift, *scores.labels]) if one not in ranking.estimates
    ]
    unranked = [row(one) for one in others if scores.of_entry(one) or one in scores.taste.entries]
    with_standing = {
        key: {label: one for label, one in own.estimates.items() if label in own.standing}
        for key, own in standings.items()
    }
    return Leaderboard(
        scores,
        rows,
        unranked,
        tests=tests,
        median=median,
        citation_note=citation_note(db, scores.stored.id),
        verdict=conclude(scores, with_standing, waiting_for(scores)),
    )
