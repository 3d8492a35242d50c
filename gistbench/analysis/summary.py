"""Models by datasets: one table for the boards that differ only in their data and their seed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import sqrt
from statistics import fmean, stdev, variance
from typing import Any, NamedTuple

from gistbench.analysis.estimates import Estimate
from gistbench.analysis.leaderboard import Leaderboard, Row, rank_entries
from gistbench.analysis.selection import label_of_repeats
from gistbench.metrics import LIFT
from gistbench.records.board import Board, Entry
from gistbench.records.engagement import SIGNALS
from gistbench.records.taxonomy import NO_TAXONOMY
from gistbench.records.usage import Usage, total
from gistbench.scoring import BoardScores
from gistbench.serialising import json_shape
from gistbench.stats import SAME, Interval
from gistbench.store.database import Database
from gistbench.store.runs import board_spending


class Cell(NamedTuple):
    """One model on one dataset: the mean over its `seeds`, each the mean of its repeats.

    `seed_sd` is the standard deviation between seeds, and `repeat_sd` that between the repeats of
    one seed, averaged as a variance. Each is None without two values, and the taste test has no
    `seed_sd`. `repeats` is the most that a seed has. A cell is `complete` if it has every seed that
    the dataset has.
    """

    mean: float
    seed_sd: float | None
    repeat_sd: float | None
    seeds: int
    repeats: int
    complete: bool


class LiftCell(NamedTuple):
    """One model's lift on one dataset, averaged like a `Cell`, on at most `users` users.

    Seeds and repeats test nearly the same users, so they must not narrow the interval: its ends are
    the means of theirs.
    """

    mean: float
    ci: Interval
    users: int
    seeds: int


class MissingBoard(NamedTuple):
    """A board on which a model is not ranked. If `partial`, it has only some of the users."""

    board: int
    dataset: str
    seed: int
    partial: bool


@json_shape(
    only=[
        "model",
        "rank",
        "datasets",
        "mean",
        "mean_rank",
        "cells",
        "missing",
        "control",
        "model_usage.cost",
        "judge_usage.cost",
        "total_cost",
        "lifts",
    ],
    rename={"lifts": "lift", "cells": "spread", "judge_usage.cost": "judge_cost"},
)
@dataclass(frozen=True)
class ModelSummary:
    """An entry and its repeats, over all boards. `cells` and `lifts` are by dataset, or None.

    A model with `missing` boards has no `mean`, `mean_rank` or `rank`, since it may have skipped
    the hard ones. The usages are None where some of the calls were made elsewhere.
    """

    model: str
    control: bool
    cells: dict[str, Cell | None]
    lifts: dict[str, LiftCell | None]
    missing: list[MissingBoard]
    model_usage: Usage | None
    judge_usage: Usage | None
    mean: float | None = None
    mean_rank: float | None = None
    rank: int | None = None

    @property
    def datasets(self) -> dict[str, float | None]:
        return {name: cell.mean if cell else None for name, cell in self.cells.items()}

    @property
    def total_cost(self) -> float | None:
        usage = _known_total([self.model_usage, self.judge_usage])
        return usage.cost if usage else None


@json_shape(
    only=["metric", "statistic", "signature", "models", "boards", "left_out_ids", "spent.cost"],
    rename={"left_out_ids": "left_out", "spent.cost": "spent"},
)
@dataclass(frozen=True)
class Summary:
    """The boards that share `settings`, and their models, best first and incomplete ones last.

    `datasets` has the boards that count, by column, and `left_out` those on which nobody is ranked.
    `ambiguous` lists the labels that stand for different settings on different boards. `spent` is
    what the runs of all these boards paid.
    """

    settings: dict[str, str]
    datasets: dict[str, list[Leaderboard]]
    left_out: list[Leaderboard]
    models: list[ModelSummary]
    ambiguous: list[str]
    spent: Usage

    @property
    def leaderboards(self) -> list[Leaderboard]:
        """All of its boards, those that count first."""
        return [*(own for boards in self.datasets.values() for own in boards), *self.left_out]

    @property
    def metric(self) -> str:
        return self.leaderboards[0].scores.metric

    @property
    def statistic(self) -> str:
        return self.leaderboards[0].statistic

    @property
    def signature(self) -> str:
        """That of its only board; or what its boards share, with each rule as they have it."""
        boards = [own.scores.stored.board for own in self.leaderboards]
        if len(boards) == 1:
            return boards[0].signature
        rules = " or ".join(sorted({board.settings["rule"] for board in boards}))
        return "|".join(f"{k}:{value}" for k, value in (self.settings | {"rule": rules}).items())

    @property
    def boards(self) -> list[dict[str, Any]]:
        """Where the scores of each board that counts come from."""
        return [
            {
                **own.provenance,
                "dataset": name,
                "seed": own.scores.stored.board.seed,
                "users": own.users,
                "users_due": own.users_due,
                "saw_future": own.scores.saw_future,
            }
            for name, leaderboards in self.datasets.items()
            for own in leaderboards
        ]

    @property
    def left_out_ids(self) -> list[int]:
        return [own.scores.stored.id for own in self.left_out]


def shared_settings(board: Board) -> dict[str, str]:
    """The settings that boards must share to be averaged: all but the data and the seed.

    Which clauses of the rule apply follows from the data, so only its thresholds count.
    """
    settings = replace(board, rule=replace(board.rule, signals=SIGNALS)).settings
    return {name: value for name, value in settings.items() if name not in ("data", "seed")}


def summarise(db: Database, leaderboards: Sequence[Leaderboard]) -> list[Summary]:
    """A summary for each set of shared settings, the one with the most ranked entries first."""
    groups: defaultdict[tuple[tuple[str, str], ...], list[Leaderboard]] = defaultdict(list)
    taxonomies = _taxonomy_names([own.scores.stored.board for own in leaderboards])
    for own in leaderboards:
        board = own.scores.stored.board
        settings = {**shared_settings(board), "taxonomy": taxonomies[board]}
        groups[tuple(settings.items())].append(own)
    ordered = sorted(groups.items(), key=lambda group: -sum(len(own.rows) for own in group[1]))
    return [_summary(db, dict(settings), group) for settings, group in ordered]


def _taxonomy_names(boards: Sequence[Board]) -> dict[Board, str]:
    """What each board's taxonomy is called in a summary, which boards must share to be averaged.

    A dataset may bring its own, as the official split does. So where boards are alike otherwise and
    no dataset has two taxonomies, they share one name that lists them all.
    """
    names = {}
    for board in boards:
        wanted = {**shared_settings(board), "taxonomy": ""}
        alike = [one for one in boards if {**shared_settings(one), "taxonomy": ""} == wanted]
        used = sorted({one.taxonomy for one in alike})
        one_each = len({(one.data, one.taxonomy) for one in alike}) == len({o.data for o in alike})
        names[board] = "+".join(used) if one_each and NO_TAXONOMY not in used else board.taxonomy
    return names


def _summary(db: Database, settings: dict[str, str], group: list[Leaderboard]) -> Summary:
    if not any(own.scores.oracle or own.scores.chosen_metric for own in group):
        group = [_by_lift(db, own) for own in group]  # which needs no third model
    # Without an oracle, or a group of users, a board may be ranked by another metric than the rest.
    metric = max(
        (own.scores for own in group), key=lambda one: (bool(one.oracle), one.metric == LIFT)
    ).metric
    group = sorted(group, key=lambda own: own.scores.stored.id)
    counted, left_out = [], []
    for own in group:
        if own.scores.metric == metric and any(not row.partial for row in own.rows):
            counted.append(own)
        else:
            left_out.append(own)
    datasets = _by_dataset(counted)
    entries: defaultdict[str, list[Entry]] = defaultdict(list)
    for own in counted:
        for label in own.scores.labels:
            entry = own.scores.stored.entries[label]
            entries[label_of_repeats(entry)].append(replace(entry, repeat=1))
    models = [_model(name, alike[0].is_control, datasets) for name, alike in entries.items()]
    return Summary(
        settings,
        datasets,
        left_out,
        _ranked(models),
        ambiguous=[
            name for name, alike in entries.items() if not all(map(alike[0].is_like, alike))
        ],
        spent=total(total(board_spending(db, own.scores.stored.id).values()) for own in group),
    )


def _by_lift(db: Database, own: Leaderboard) -> Leaderboard:
    """The board ranked by lift, if it has any."""
    if not any(LIFT in row.estimates for row in own.entries):
        return own
    return rank_entries(db, own.scores.ranked_by(LIFT), median=own.median)


def _name(scores: BoardScores, label: str) -> str:
    return label_of_repeats(scores.stored.entries[label])


def _by_dataset(leaderboards: Sequence[Leaderboard]) -> dict[str, list[Leaderboard]]:
    """Group boards by their data. Where two logs share a name, each also gets its digest."""
    by_digest: defaultdict[str, list[Leaderboard]] = defaultdict(list)
    for own in leaderboards:
        by_digest[own.scores.stored.board.data].append(own)
    names = {digest: boards[-1].scores.stored.dataset for digest, boards in by_digest.items()}
    uses = Counter(names.values())
    return {
        f"{name}@{digest[:12]}" if uses[name] > 1 else name: by_digest[digest]
        for digest, name in names.items()
    }


def _model(name: str, control: bool, datasets: Mapping[str, list[Leaderboard]]) -> ModelSummary:
    cells: dict[str, Cell | None] = {}
    lifts: dict[str, LiftCell | None] = {}
    missing, totals = [], []
    for dataset, leaderboards in datasets.items():
        by_seed, entries_by_seed = [], []
        for own in leaderboards:
            entries = [entry for entry in own.entries if _name(own.scores, entry.model) == name]
            entries_by_seed.append(entries)
            rows = [entry for entry in entries if entry.estimate]
            totals += [entry.totals for entry in entries]
            if values := [row.headline for row in rows if not row.partial]:
                by_seed.append(values)
            else:
                stored = own.scores.stored
                missing.append(MissingBoard(stored.id, dataset, stored.board.seed, bool(rows)))
        cells[dataset] = _cell(by_seed, leaderboards) if by_seed else None
        lifts[dataset] = _lift_cell(entries_by_seed)
    model_usage = _known_total([own.model_usage for own in totals])
    judge_usage = _known_total([own.judge_usage for own in totals])
    return ModelSummary(name, control, cells, lifts, missing, model_usage, judge_usage)


def _cell(by_seed: Sequence[Sequence[float]], leaderboards: Sequence[Leaderboard]) -> Cell:
    scores = leaderboards[0].scores
    means = [fmean(repeats) for repeats in by_seed]
    variances = [variance(repeats) for repeats in by_seed if len(repeats) > 1]
    return Cell(
        mean=fmean(means),
        seed_sd=stdev(means) if len(means) > 1 and not scores.is_of_taste(scores.metric) else None,
        repeat_sd=sqrt(fmean(variances)) if variances else None,
        seeds=len(means),
        repeats=max(map(len, by_seed)),
        complete=len(means) == len(leaderboards),
    )


def _lift_cell(rows_by_seed: Sequence[Sequence[Row]]) -> LiftCell | None:
    found = ([row.estimates[LIFT] for row in own if LIFT in row.estimates] for own in rows_by_seed)
    if not (by_seed := [repeats for repeats in found if repeats]):
        return None

    def mean_of(figure: Callable[[Estimate], float]) -> float:
        return fmean(fmean(map(figure, repeats)) for repeats in by_seed)

    return LiftCell(
        mean=mean_of(lambda one: one.value),
        ci=Interval(mean_of(lambda one: one.ci.low), mean_of(lambda one: one.ci.high)),
        users=max(one.users for repeats in by_seed for one in repeats),
        seeds=len(by_seed),
    )


def _known_total(usages: Sequence[Usage | None]) -> Usage | None:
    return None if None in usages or not usages else total(filter(None, usages))


def _ranked(models: Iterable[ModelSummary]) -> list[ModelSummary]:
    """Rank the complete models among themselves. Each dataset weighs the same."""
    by_name = {model.model: model for model in models}
    values = {
        name: [cell.mean for cell in model.cells.values() if cell]
        for name, model in by_name.items()
        if not model.missing
    }
    means = {name: fmean(own) for name, own in values.items()}
    columns = list(zip(*values.values(), strict=True))
    complete = [
        replace(
            by_name[name],
            mean=means[name],
            mean_rank=fmean(map(_shared_rank, values[name], columns)),
            rank=1 + sum(other > means[name] + SAME for other in means.values()),
        )
        for name in values
    ]
    incomplete = [model for model in by_name.values() if model.missing]
    return [
        *sorted(complete, key=lambda model: (model.rank, model.mean_rank, model.model)),
        *sorted(incomplete, key=lambda model: (len(model.missing), model.model)),
    ]


def _shared_rank(value: float, column: Sequence[float]) -> float:
    """A value's rank in a column that holds it. Equal values share the mean of their ranks."""
    ahead = sum(other > value + SAME for other in column)
    level = sum(abs(other - value) <= SAME for other in column)
    return ahead + (level + 1) / 2
