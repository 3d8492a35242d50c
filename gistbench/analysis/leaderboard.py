"""Rank a board's entries, with confidence intervals and paired significance tests."""

import statistics
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from gistbench.analysis.totals import Totals, entry_totals
from gistbench.metrics import METRICS
from gistbench.records.contamination import Exposure
from gistbench.records.holdout import FEWEST_PER_GROUP
from gistbench.records.oracle import MIN_ORACLE_MODELS, need_models
from gistbench.scoring import BoardScores, score_board
from gistbench.stats import (
    ALPHA,
    SAME,
    Interval,
    PairedTest,
    bootstrap_interval,
    holm,
    median_interval,
    paired_p_value,
    sign_p_value,
    too_few_users,
)
from gistbench.store.boards import StoredBoard, board_oracle
from gistbench.store.citation_ratings import citation_note, citation_quality
from gistbench.store.contamination import exposures_to
from gistbench.store.database import Database
from gistbench.store.queries import users_with_hidden_citations
from gistbench.text import listing, plural

TASTE = "taste_auc"
TESTED_HELD_OUT = (TASTE, "identity_auc")
"""The held-out metrics that always get an interval and paired tests, whatever the ranking is by."""


class HeldOutFigure(NamedTuple):
    """The `users` that a held-out metric stands on, and its interval."""

    users: int
    ci: Interval


@dataclass(frozen=True)
class EntrySummary:
    """One entry's figures. `model` is its label.

    `metrics` has the mean or median of each of `METRICS` over the users on whom it was measured,
    or None if there are none. `held_out` has those of `TESTED_HELD_OUT` that were measured.
    `exposure` is what the contamination audit found of its model on this dataset.
    """

    model: str
    control: bool
    users: int
    metrics: dict[str, float | None]
    held_out: dict[str, HeldOutFigure]
    totals: Totals
    citation_quality: float | None
    exposure: Exposure | None

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "rank": None,
            "users": self.users,
            **{key: self.metrics[key] for key, one in METRICS.items() if not one.held_out},
            "ci": None,
            "tied_with": [],
            "control": self.control,
            "partial": False,
            **self.totals.to_json(),
            "citation_quality": self.citation_quality,
            **self._held_out_json(),
            "too_few_users": False,
            "exposed": self.exposure.exposed if self.exposure else None,
            "exposure": self.exposure.verdict if self.exposure else None,
        }

    def _held_out_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {
            k: self.metrics[k] for k, one in METRICS.items() if one.held_out
        }
        for key in TESTED_HELD_OUT:
            figure = self.held_out.get(key)
            document[f"{key}_ci"] = list(figure.ci) if figure else None
            document[f"{key}_users"] = figure.users if figure else 0
        return document


@dataclass(frozen=True)
class Row(EntrySummary):
    """An entry that has the metric that the board is ranked by: `headline`, with its interval `ci`.

    `tied_with` lists the entries that do not differ significantly from this one, and
    `too_few_users` is whether some of them could not have, on any data.
    An entry that lacks some of the board's users is partial: it has no rank and no tests.
    """

    rank: int | None
    headline: float
    ci: Interval
    tied_with: list[str]
    too_few_users: bool

    @property
    def partial(self) -> bool:
        return self.rank is None

    def to_json(self) -> dict[str, Any]:
        ranking = {"rank": self.rank, "ci": list(self.ci), "tied_with": self.tied_with}
        marks = {"partial": self.partial, "too_few_users": self.too_few_users}
        return {**super().to_json(), **ranking, **marks}


class Pair(NamedTuple):
    """Two ranked entries, `a` above `b`. `p_value` is Holm-corrected over all the listed pairs.

    With `too_few_users`, it could not have been significant whatever the scores.
    """

    a: str
    b: str
    difference: float
    p_value: float
    too_few_users: bool = False

    @property
    def distinct(self) -> bool:
        return self.p_value < ALPHA


@dataclass(frozen=True)
class Leaderboard:
    """A board's rows, best first and partial entries last. They hold means, unless `median`.

    `unranked` has the entries that lack the ranking's metric, as for want of an oracle.
    `held_out_pairs` has the tests of the ranked entries on each of `TESTED_HELD_OUT`, in the order
    of `pairs`. `saw_future` counts, by entry, the users for whom it cites held-out objects.
    """

    scores: BoardScores
    rows: list[Row]
    pairs: list[Pair]
    median: bool = False
    citation_note: str | None = None
    unranked: list[EntrySummary] = field(default_factory=list)
    held_out_pairs: dict[str, list[Pair]] = field(default_factory=dict)
    saw_future: dict[str, int] = field(default_factory=dict)

    @property
    def statistic(self) -> str:
        return "median" if self.median else "mean"

    @property
    def test(self) -> PairedTest:
        return _paired_test(self.median)

    @property
    def too_few_users(self) -> bool:
        """Whether some pair could not have been told apart, whatever its scores."""
        return any(pair.too_few_users for pair in self.pairs)

    @property
    def caveats(self) -> list[str]:
        """The warnings that are shown wherever these scores appear."""
        return scoring_caveats(self.scores)

    @property
    def contradictions(self) -> list[Pair]:
        """The pairs whose lower-ranked entry has a significantly higher `taste_auc`."""
        ranks = {row.model: row.rank for row in self.rows}
        return [
            pair
            for pair in self.held_out_pairs.get(TASTE, ())
            if pair.distinct and pair.difference < 0 and ranks[pair.a] != ranks[pair.b]
        ]

    @property
    def entries(self) -> list[EntrySummary]:
        """Every entry that has finished a user, the ranked ones first."""
        return [*self.rows, *self.unranked]

    @property
    def exposures(self) -> list[Exposure]:
        """The contamination finding of each listed model that has one."""
        return list(
            {one.exposure.model: one.exposure for one in self.entries if one.exposure}.values()
        )

    @property
    def listed(self) -> list[EntrySummary]:
        """The entries of `models` in JSON, and of the CSV file."""
        return self.entries if self.scores.lists_early else list(self.rows)

    @property
    def unscored(self) -> list[str]:
        """The entries that have results, but no scored user."""
        return [label for label in self.scores.labels if not self.scores.by_entry[label]]

    @property
    def waiting(self) -> str | None:
        """What the users who are not scored yet are waiting for, if there are any."""
        return waiting_for(self.scores)

    def to_json(self) -> dict[str, Any]:
        return {
            **board_json(self.scores),
            "statistic": self.statistic,
            "users": len(self.scores.ranked_users),
            "waiting": self.waiting,
            "unscored": self.unscored,
            "citation_note": self.citation_note,
            "models": [entry.to_json() for entry in self.listed],
            "pairs": [pair._asdict() for pair in self.pairs],
            "unranked": [] if self.scores.lists_early else [one.to_json() for one in self.unranked],
            "held_out_pairs": {
                key: [pair._asdict() for pair in pairs]
                for key, pairs in self.held_out_pairs.items()
            },
            "contradictions": [pair._asdict() for pair in self.contradictions],
            "saw_future": self.saw_future,
            "too_few_users": self.too_few_users,
            "contamination": [exposure.to_json() for exposure in self.exposures],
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
    if scores.only_labels is not None:
        caveats.append(
            "Limited to chosen entries or users (-m, --shared-users). The oracle is still that of "
            "the whole board."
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


def why_unmeasured(metric: str) -> str:
    """What to say where no user has this held-out metric."""
    rivals = {TASTE: "that they passed over", "identity_auc": "that only others liked"}
    advice = " On a log with no negative signal, use identity_auc." if metric == TASTE else ""
    return (
        f"No user has {metric}. It needs the judge's verdicts on {FEWEST_PER_GROUP} held-out items "
        f"that a user liked, and on {FEWEST_PER_GROUP} {rivals.get(metric, 'of another group')}."
        + advice
    )


def build_leaderboard(db: Database, stored: StoredBoard) -> Leaderboard:
    """Rank a board by its means, against the oracle file that it was run with, if any."""
    return rank_entries(db, score_board(db, stored, board_oracle(db, stored.id)))


def rank_entries(db: Database, scores: BoardScores, *, median: bool = False) -> Leaderboard:
    """Rank by the mean over users, or by the median. Equal values share a rank."""
    average = statistics.median if median else statistics.fmean
    headlines = {
        label: average(values.values())
        for label in scores.labels
        if (values := scores.headlines(label))
    }
    order = sorted(headlines, key=lambda label: -round(headlines[label], 12))
    everyone = len(scores.ranked_users)
    complete = [label for label in order if len(scores.of_entry(label)) == everyone]
    pairs = _test_pairs(scores, scores.metric, complete, median)
    held_out_pairs = {
        key: pairs if key == scores.metric else _test_pairs(scores, key, complete, median)
        for key in TESTED_HELD_OUT
        if key in scores.metrics
    }
    quality = citation_quality(db, scores.stored.id)
    exposures = exposures_to(db, scores.stored.board.data)
    interval = median_interval if median else bootstrap_interval

    def summary(label: str) -> EntrySummary:
        values = {key: list(scores.values(label, key).values()) for key in METRICS}
        return EntrySummary(
            model=label,
            control=scores.stored.entries[label].is_control,
            users=len(scores.of_entry(label)),
            metrics={key: average(found) if found else None for key, found in values.items()},
            held_out={
                key: HeldOutFigure(len(values[key]), interval(values[key]))
                for key in held_out_pairs
                if values[key]
            },
            totals=entry_totals(db, scores, label),
            citation_quality=quality.get(label),
            exposure=exposures.get(scores.stored.entries[label].model),
        )

    def row(label: str) -> Row:
        ahead = sum(headlines[other] > headlines[label] + SAME for other in complete)
        ties = ties_of(label, pairs)
        return Row(
            **vars(summary(label)),
            rank=ahead + 1 if label in complete else None,
            headline=headlines[label],
            ci=interval(list(scores.headlines(label).values())),
            tied_with=list(ties),
            too_few_users=any(pair.too_few_users for pair in ties.values()),
        )

    saw_future = users_with_hidden_citations(db, scores.stored.id)
    others = [label for label in scores.labels if label not in headlines]
    return Leaderboard(
        scores,
        sorted(map(row, order), key=lambda row: row.partial),
        pairs,
        median,
        citation_note(db, scores.stored.id),
        unranked=[summary(label) for label in others if scores.of_entry(label)],
        held_out_pairs=held_out_pairs,
        saw_future={label: saw_future[label] for label in scores.labels if label in saw_future},
    )


def _paired_test(median: bool) -> PairedTest:
    return sign_p_value if median else paired_p_value


def _test_pairs(scores: BoardScores, metric: str, labels: list[str], median: bool) -> list[Pair]:
    """Test each pair of entries on the users for whom both have the metric."""
    average, test = statistics.median if median else statistics.fmean, _paired_test(median)
    values = {label: scores.values(label, metric) for label in labels}
    pairs, sizes = [], []
    for a, b in combinations(labels, 2):
        if users := [user for user in values[a] if user in values[b]]:
            first, second = [values[a][u] for u in users], [values[b][u] for u in users]
            p_value = test([x - y for x, y in zip(first, second, strict=True)])
            pairs.append(Pair(a, b, average(first) - average(second), p_value))
            sizes.append(len(users))
    p_values = holm([pair.p_value for pair in pairs])
    return [
        pair._replace(p_value=p_value, too_few_users=too_few)
        for pair, p_value, too_few in zip(pairs, p_values, too_few_users(sizes, test), strict=True)
    ]


def ties_of(label: str, pairs: list[Pair]) -> dict[str, Pair]:
    """The entries that this one cannot be told apart from, best first, each with its test."""
    tied = (pair for pair in pairs if not pair.distinct and label in (pair.a, pair.b))
    return {pair.b if pair.a == label else pair.a: pair for pair in tied}
