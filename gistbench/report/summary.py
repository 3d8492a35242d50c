"""What `score --summary` prints: models by datasets, and the boards behind them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from gistbench.analysis.leaderboard import Leaderboard, why_unmeasured
from gistbench.analysis.summary import Cell, ModelSummary, Summary
from gistbench.metrics import METRICS
from gistbench.report.exposure import exposure_warnings
from gistbench.report.leaderboard import too_few_warnings
from gistbench.report.numbers import UNKNOWN, count, figure
from gistbench.report.provenance import board_title, metric_name
from gistbench.report.tables import Column, Table
from gistbench.report.usage import cost
from gistbench.serialising import as_json
from gistbench.text import listing, plural

_MODEL: list[Column[ModelSummary]] = [
    Column("#", lambda one: one.rank or "-"),
    Column("Model", lambda one: one.model + (" (incomplete)" if one.missing else ""), kind="text"),
]
_MEANS: list[Column[ModelSummary]] = [
    Column("Mean", lambda one: one.mean, figure),
    Column("Mean rank", lambda one: UNKNOWN if one.mean_rank is None else f"{one.mean_rank:.2f}"),
]
_COSTS: list[Column[ModelSummary]] = [
    Column("Cost", lambda one: one.model_usage, cost),
    Column("Judge cost", lambda one: one.judge_usage, cost),
]
_BOARDS: list[Column[Leaderboard]] = [
    Column("Board", lambda own: own.scores.stored.id),
    Column("Dataset", lambda own: own.scores.stored.dataset, kind="text"),
    Column("Seed", lambda own: own.scores.stored.board.settings["seed"]),
    Column("Users", lambda own: own.users, count),
    Column(
        "Ranked", lambda own: f"{sum(not r.partial for r in own.rows)} of {len(own.scores.labels)}"
    ),
    Column("Data", lambda own: own.scores.stored.board.settings["data"], kind="text"),
    Column("Oracle", lambda own: own.provenance["oracle"]["digest"] or UNKNOWN, kind="text"),
]


def summary_json(summaries: Sequence[Summary]) -> dict[str, Any]:
    """The first summary's keys stand at the top. Those with other settings are under `others`."""
    first, *others = (
        {**as_json(summary), "caveats": summary_caveats(summary, summaries)}
        for summary in summaries
    )
    return {**first, "others": others}


def summary_records(summaries: Sequence[Summary]) -> list[dict[str, Any]]:
    """A CSV row for each model and dataset, which repeats the model's overall figures."""
    records = []
    for summary in summaries:
        shared = {
            "metric": summary.metric,
            "statistic": summary.statistic,
            "signature": summary.signature,
            "caveats": summary_caveats(summary, summaries),
        }
        for model in summary.models:
            overall = as_json(model)
            for key in ("datasets", "spread", "missing"):
                del overall[key]
            for dataset, cell in model.cells.items():
                own = cell._asdict() if cell else dict.fromkeys(Cell._fields) | {"complete": False}
                boards = [str(board.scores.stored.id) for board in summary.datasets[dataset]]
                place = {"model": model.model, "dataset": dataset, "dataset_mean": own.pop("mean")}
                records.append({**place, **own, **overall, "boards": boards, **shared})
    return records


def summary_tables(summaries: Sequence[Summary]) -> list[Table]:
    tables = []
    for summary in summaries:
        tables.append(models_table(summary, summary_caveats(summary, summaries)))
        tables += filter(None, [repeats_table(summary)])
        tables.append(boards_table(summary))
    return tables


def models_table(summary: Summary, caveats: Sequence[str] = (), means_first: bool = False) -> Table:
    """With `means_first`, the means come before the datasets, where a narrow screen shows them."""

    def dataset_column(name: str) -> Column[ModelSummary]:
        return Column(name, lambda one: _cell(one.cells[name], len(summary.datasets[name])))

    datasets = [dataset_column(name) for name in summary.datasets]
    columns = _MODEL + (_MEANS + datasets if means_first else datasets + _MEANS) + _COSTS
    title = f"{summary.statistic.capitalize()} {metric_name(summary.metric)} by dataset"
    notes = [*(_legend(summary) if summary.models else ()), *caveats]
    return Table.of(title, summary.models, columns, notes, summary.signature, keys=2)


def repeats_table(summary: Summary) -> Table | None:
    """The spread between repeats, for the models that have any."""
    rows = [
        [model.model, *map(_repeats_cell, model.cells.values())]
        for model in summary.models
        if any(cell and cell.repeats > 1 for cell in model.cells.values())
    ]
    note = (
        "The standard deviation between repeats of one seed, which have the same users and tests. "
        "Their number is in brackets."
    )
    return (
        Table("Spread over repeats", ["Model", *summary.datasets], rows, [note]) if rows else None
    )


def boards_table(summary: Summary) -> Table:
    return Table.of("The boards", summary.leaderboards, _BOARDS, keys=2)


def summary_caveats(summary: Summary, summaries: Sequence[Summary]) -> list[str]:
    """What is left out or kept apart, and the warnings of the boards that count."""
    caveats = [_kept_apart(summary, other) for other in summaries if other is not summary]
    for own in summary.left_out:
        caveats.append(
            f"Left out: {board_title(own.scores)}, where no entry is ranked by "
            f"{metric_name(summary.metric)}. {_why_left_out(own, summary.metric)}"
        )
    caveats += [_what_it_lacks(model) for model in summary.models if model.missing]
    caveats += [
        f"{label} stands for different settings on different boards, which are averaged here."
        for label in summary.ambiguous
    ]
    return [*caveats, *_board_warnings(summary)]


def _why_left_out(leaderboard: Leaderboard, metric: str) -> str:
    if METRICS[metric].needs_oracle and leaderboard.waiting:
        return leaderboard.waiting
    is_asked = METRICS[metric].held_out and leaderboard.scores.stored.board.holdout
    if is_asked and not any(metric in entry.estimates for entry in leaderboard.entries):
        return why_unmeasured(leaderboard.scores, metric)
    return "Its own leaderboard says why."


def _legend(summary: Summary) -> list[str]:
    paid = f" What the runs paid in all: {cost(summary.spent)}." if summary.spent.calls else ""
    return [
        f"Each cell is the mean over seeds of the {summary.statistic} over users, with ± the "
        "standard deviation between seeds. Mean and mean rank weigh each dataset the same. No gap "
        "is tested here: each board's leaderboard does that.",
        "Costs are totals over the boards, with a cached reply at what it first cost." + paid,
    ]


def _cell(cell: Cell | None, seeds: int) -> str:
    if cell is None:
        return UNKNOWN
    spread = "" if cell.seed_sd is None else f" ± {figure(cell.seed_sd)}"
    return figure(cell.mean) + spread + ("" if cell.complete else f" ({cell.seeds}/{seeds} seeds)")


def _repeats_cell(cell: Cell | None) -> str:
    return f"{figure(cell.repeat_sd)} ({cell.repeats})" if cell else UNKNOWN


def _kept_apart(summary: Summary, other: Summary) -> str:
    ours, theirs = summary.settings, other.settings
    differences = (
        f"{name} {theirs.get(name, 'off')} (here {ours.get(name, 'off')})"
        for name in {**ours, **theirs}
        if ours.get(name) != theirs.get(name)
    )
    return f"Summarised apart, for having {', '.join(differences)}: {_boards(other.leaderboards)}."


def _what_it_lacks(model: ModelSummary) -> str:
    boards = (
        f"{board.dataset} at seed {board.seed}{' (some users)' if board.partial else ''}"
        for board in model.missing
    )
    sentence = f"{model.model} has no mean or rank, since it lacks {listing(boards)}."
    if any(board.partial for board in model.missing):
        sentence += " score --shared-users ranks on the users that all have."
    return sentence


def _board_warnings(summary: Summary) -> list[str]:
    """Each warning once, with the boards that it is about unless that is all of them."""
    counted = [own for boards in summary.datasets.values() for own in boards]
    where: defaultdict[str, list[Leaderboard]] = defaultdict(list)
    for own in counted:
        warnings = [*own.caveats, *too_few_warnings(own)]
        warnings += exposure_warnings(own.entries)
        if own.contradictions:
            warnings.append("Taste AUC contradicts the ranking. --metric taste_auc ranks by it.")
        if partial := [row.model for row in own.rows if row.partial]:
            warnings.append(f"Not counted, for lacking some users: {listing(partial)}.")
        for warning in warnings:
            where[warning].append(own)
    return [
        warning if len(boards) == len(counted) else f"On {_boards(boards)}: {warning}"
        for warning, boards in where.items()
    ]


def _boards(leaderboards: Sequence[Leaderboard]) -> str:
    ids = sorted(own.scores.stored.id for own in leaderboards)
    return f"{'boards' if len(ids) > 1 else 'board'} {listing(ids, 20)}"


def opening_sentence(summary: Summary) -> str:
    """The result in a sentence. It claims no significance, since nothing is tested."""
    if not (first := [model for model in summary.models if model.rank == 1]):
        return "No model is ranked on every board, so there is no overall ranking yet."
    among = "Of the models that are on every board, " if summary.models[-1].missing else ""
    leaders = listing(model.model for model in first)
    have = "have" if len(first) > 1 else "has"
    return (
        f"{among}{leaders} {have} the highest mean {metric_name(summary.metric)} over "
        f"{plural(len(summary.datasets), 'dataset')}: {figure(first[0].mean)}."
    )
