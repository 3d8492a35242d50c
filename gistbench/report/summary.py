"""What `score --summary` prints: models by datasets, and the boards behind them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gistbench.analysis.leaderboard import Leaderboard, why_unmeasured
from gistbench.analysis.selection import label_of_repeats
from gistbench.analysis.shortfall import out_of
from gistbench.analysis.summary import Cell, LiftCell, ModelSummary, Summary
from gistbench.metrics import LIFT, METRICS
from gistbench.report.exposure import exposure_warnings
from gistbench.report.leaderboard import too_few_warnings
from gistbench.report.numbers import UNKNOWN, figure, signed_figure, signed_interval
from gistbench.report.provenance import board_title, metric_name
from gistbench.report.tables import Column, Table
from gistbench.report.usage import cost
from gistbench.serialising import as_json
from gistbench.text import in_words, listing, plural

_MODEL: list[Column[ModelSummary]] = [
    Column("#", lambda one: one.rank or "-"),
    Column("Model", lambda one: one.model + (" (incomplete)" if one.missing else ""), kind="text"),
]
_MEAN_RANK = Column[ModelSummary](
    "Mean rank", lambda one: UNKNOWN if one.mean_rank is None else f"{one.mean_rank:.2f}"
)
_COSTS: list[Column[ModelSummary]] = [
    Column("Cost", lambda one: one.model_usage, cost),
    Column("Judge cost", lambda one: one.judge_usage, cost),
]
_BOARDS: list[Column[Leaderboard]] = [
    Column("Board", lambda own: own.scores.stored.id),
    Column("Dataset", lambda own: own.scores.stored.dataset, kind="text"),
    Column("Seed", lambda own: own.scores.stored.board.settings["seed"]),
    Column("Users", lambda own: out_of(own.users, own.users_due).rpartition(" ")[0]),
    Column(
        "Ranked", lambda own: f"{sum(not r.partial for r in own.rows)} of {len(own.scores.labels)}"
    ),
    Column("Best by lift", lambda own: own.verdict.best_by_lift or "-", kind="text"),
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
            for key in ("datasets", "spread", "missing", "lift"):
                del overall[key]
            for dataset, cell in model.cells.items():
                own = cell._asdict() if cell else dict.fromkeys(Cell._fields) | {"complete": False}
                boards = [str(board.scores.stored.id) for board in summary.datasets[dataset]]
                place = {"model": model.model, "dataset": dataset, "dataset_mean": own.pop("mean")}
                lift = _lift_record(model.lifts[dataset])
                records.append({**place, **own, **overall, "boards": boards, **shared, **lift})
    return records


def _lift_record(cell: LiftCell | None) -> dict[str, float | None]:
    values = (cell.mean, *cell.ci, cell.users) if cell else (None, None, None, 0)
    return dict(zip(("lift", "lift_ci_low", "lift_ci_high", "lift_users"), values, strict=True))


def summary_tables(summaries: Sequence[Summary]) -> list[Table]:
    tables = []
    for summary in summaries:
        tables.append(models_table(summary, summary_caveats(summary, summaries)))
        tables += filter(None, [repeats_table(summary)])
        tables.append(boards_table(summary))
    return tables


def models_table(summary: Summary, caveats: Sequence[str] = (), means_first: bool = False) -> Table:
    """With `means_first`, the means come before the datasets, where a narrow screen shows them."""

    def dataset_columns(name: str) -> list[Column[ModelSummary]]:
        seeds = len(summary.datasets[name])
        lift = Column[ModelSummary](
            f"{name}: lift",
            lambda one: _lift_cell(one.lifts[name], seeds),
            merit=lambda one: _merit(one, one.lifts[name], seeds),
        )
        if summary.metric == LIFT:
            return [replace(lift, heading=name)]
        own = Column[ModelSummary](
            name,
            lambda one: _cell(one.cells[name], seeds),
            merit=lambda one: _merit(one, one.cells[name], seeds),
        )
        return [own, lift] if any(one.lifts[name] for one in summary.models) else [own]

    datasets = [column for name in summary.datasets for column in dataset_columns(name)]
    mean = Column[ModelSummary](
        "Mean",
        lambda one: figure(one.mean, signed=METRICS[summary.metric].signed),
        merit=lambda one: None if one.control else one.mean,
    )
    means = [mean, _MEAN_RANK]
    columns = _MODEL + (means + datasets if means_first else datasets + means) + _COSTS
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
    if METRICS[metric].needs_oracle and leaderboard.scores.has_only_taste:
        return "It has only the taste test. --metric lift shows it."
    is_asked = METRICS[metric].held_out and leaderboard.scores.stored.board.holdout
    if is_asked and all(entry.metrics[metric] is None for entry in leaderboard.entries):
        return why_unmeasured(leaderboard.scores, metric)
    return "Its own leaderboard says why."


def _legend(summary: Summary) -> list[str]:
    paid = f" What the runs paid in all: {cost(summary.spent)}." if summary.spent.calls else ""
    if summary.leaderboards[0].scores.is_of_taste(summary.metric):
        cell = f"{summary.statistic} in the taste test"
    else:
        cell = f"{summary.statistic} over users, with ± the standard deviation between seeds"
    legend = [
        f"Each cell is the mean over seeds of the {cell}. Mean and mean rank weigh each dataset "
        "the same. No gap is tested here: each board's leaderboard does that."
    ]
    if any(any(model.lifts.values()) for model in summary.models):
        legend.append(
            "Lift has its 95% interval. Seeds test nearly the same users, so they do not narrow it."
        )
    costs = "Costs are totals over the boards, with a cached reply at what it first cost."
    return [*legend, costs + paid]


def _merit(model: ModelSummary, cell: Cell | LiftCell | None, seeds: int) -> float | None:
    return cell.mean if cell and cell.seeds == seeds and not model.control else None


def _cell(cell: Cell | None, seeds: int) -> str:
    if cell is None:
        return UNKNOWN
    spread = "" if cell.seed_sd is None else f" ± {figure(cell.seed_sd)}"
    return figure(cell.mean) + spread + _seeds_had(cell.seeds, seeds)


def _lift_cell(cell: LiftCell | None, seeds: int) -> str:
    if cell is None:
        return UNKNOWN
    return f"{signed_figure(cell.mean)} {signed_interval(cell.ci)}{_seeds_had(cell.seeds, seeds)}"


def _seeds_had(had: int, seeds: int) -> str:
    return "" if had == seeds else f" ({had}/{seeds} seeds)"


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
        if own.scores.stored.board.has_held_out_stage and own.contradictions:
            warnings.append("Taste AUC contradicts the ranking. --metric taste_auc ranks by it.")
        warnings += [
            f"{label} has no standing in the taste test: {reason}."
            for label, entry in own.scores.taste.entries.items()
            if (reason := entry.why_no_standing)
        ]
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


def opening_paragraphs(summary: Summary) -> list[str]:
    """The result by lift, and by the summary's metric. Nothing is tested across boards."""
    boards = [own for own in summary.leaderboards if own.scores.taste.entries]
    if not any(LIFT in row.estimates for own in boards for row in own.entries):
        return [_highest_mean(summary)]
    wins = Counter(
        label_of_repeats(own.scores.stored.entries[best])
        for own in boards
        if (best := own.verdict.best_by_lift)
    )
    of_all = plural(len(boards), "board")
    winners = in_words([f"{label} is best on {n} of {of_all}" for label, n in wins.most_common()])
    by_lift = (
        f"By lift, which is the figure to choose by, {winners or 'no board has a winner'}. Each "
        "board's verdict, below, says how sure that is."
    )
    return [by_lift, _highest_mean(summary)]


def _highest_mean(summary: Summary) -> str:
    if not (first := [model for model in summary.models if model.rank == 1]):
        return "No model is ranked on every board, so there is no overall ranking yet."
    among = "Of the models that are on every board, " if summary.models[-1].missing else ""
    leaders = in_words([model.model for model in first])
    have = "have" if len(first) > 1 else "has"
    mean = figure(first[0].mean, signed=METRICS[summary.metric].signed)
    limits = ""
    if any(model.control for model in first):
        limits += " A control understands nobody, so that is a limit of this figure."
    own_judges = {
        label_of_repeats(own.scores.stored.entries[row.model])
        for own in summary.leaderboards
        for row in own.entries
        if row.judged_itself
    }
    if flattered := listing(model.model for model in first if model.model in own_judges):
        limits += f" But {flattered} judged itself, so it is no winner."
    return (
        f"{among}{leaders} {have} the highest mean {metric_name(summary.metric)} over "
        f"{plural(len(summary.datasets), 'dataset')}: {mean}."
    ) + limits
