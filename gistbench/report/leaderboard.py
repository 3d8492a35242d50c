"""A board's tables: the ranking, protocol 2's held-out figures, and failure rates and cost.

Their columns are chosen here, for the terminal, Markdown, LaTeX and the HTML report alike.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from rich.console import RenderableType

from gistbench.analysis.leaderboard import Leaderboard, Row, why_unmeasured
from gistbench.analysis.shortfall import out_of
from gistbench.metrics import LIFT, METRICS, TASTE_AUC, Metric
from gistbench.records.holdout import FEWEST_PER_GROUP
from gistbench.records.usage import Usage
from gistbench.report.exposure import exposure_cell, exposure_notes, exposure_warnings
from gistbench.report.numbers import (
    UNKNOWN,
    count,
    count_range,
    figure,
    interval,
    percent,
    signed_figure,
    signed_interval,
)
from gistbench.report.provenance import board_title, metric_name, provenance_notes, with_provenance
from gistbench.report.tables import Column, Table, tables_markdown, tables_terminal
from gistbench.report.usage import all_tokens, cost
from gistbench.scoring import BoardScores, cannot_measure
from gistbench.serialising import as_json
from gistbench.stats import ALPHA, Interval, fewest_users
from gistbench.text import listing, plural

CONTRADICTIONS_SHOWN = 3

_WHO_IS_TESTED = "The taste test takes the users with most evidence, in groups of five."

_RANK = Column[Row]("#", lambda row: row.rank or "-")
_MODEL = Column[Row](
    "Model", lambda row: f"{row.model} (partial)" if row.partial else row.model, kind="text"
)
_POOL_REMOVED = Column[Row]("Pool removed", lambda row: row.totals.pool_removed_rate, percent)
_RATES: list[Column[Row]] = [
    Column("Bad format", lambda row: row.totals.format_failure_rate, percent),
    Column("Filtered", lambda row: row.totals.filtered_rate, percent),
    Column("Cut", lambda row: row.totals.truncation_rate, percent),
    Column("Unjudged", lambda row: row.totals.unjudged_rate, percent),
    Column("No likes read", lambda row: row.totals.taste_failure_rate, percent),
    Column("Items unjudged", lambda row: row.totals.taste_unjudged_rate, percent),
    _POOL_REMOVED,
    Column("Unfinished", lambda row: row.totals.unfinished_users, count),
    Column("Tokens", lambda row: row.totals.model_usage, all_tokens),
    Column("Cost", lambda row: row.totals.model_usage, cost),
    Column("Judge cost", lambda row: row.totals.judge_usage, cost),
]
_USERS = Column[Row]("n", lambda row: row.users, count, name="Users", detail="n")
_CITATIONS = Column[Row](
    "Cite", lambda row: row.citation_quality, figure, name="Citations", detail="CiteEval"
)
_COST = Column[Row](
    "Cost", lambda row: row.totals.model_usage, cost, detail="model", html_only=True
)
_EXPOSURE = Column[Row]("Exposure", lambda row: row.exposure, exposure_cell, "text", detail="audit")


class Ties(NamedTuple):
    """The `ranks` that an entry was tested against, and cannot be told apart from.

    With `too_few_users`, it also ties some entry that it could not have been told from.
    """

    ranks: list[int]
    too_few_users: bool


def leaderboard_terminal(leaderboard: Leaderboard) -> RenderableType:
    return tables_terminal(leaderboard_tables(leaderboard))


def leaderboard_markdown(leaderboard: Leaderboard) -> str:
    """The leaderboard as the text of a Markdown file."""
    return tables_markdown(leaderboard_tables(leaderboard)) + "\n"


def leaderboard_records(leaderboard: Leaderboard) -> list[dict[str, Any]]:
    """A CSV row for each entry."""
    shared = {"statistic": leaderboard.statistic, "citation_note": leaderboard.citation_note}
    rows = [as_json(row) | shared for row in leaderboard.listed]
    return with_provenance(leaderboard.scores, rows)


def leaderboard_tables(leaderboard: Leaderboard) -> list[Table]:
    """The verdict and the ranking; and then failure rates and cost, if there are any."""
    scores = leaderboard.scores
    if not leaderboard.entries:
        stored = f"No user is scored yet. Stored: {listing(scores.stored.entries, 20)}."
        notes = [stored, leaderboard.waiting or "", *provenance_notes(scores)]
        return [Table(board_title(scores), notes=notes, signature=scores.stored.board.signature)]
    tables = []
    if scores.taste.entries:
        tables.append(both_tests_table(leaderboard))
    else:
        tables += [ranking_table(leaderboard)] if leaderboard.rows else []
        tables += [early_table(leaderboard)] if leaderboard.unranked else []
    notes = [*tables[0].notes, *exposure_warnings(leaderboard.entries), *board_notes(leaderboard)]
    tables[0] = replace(
        tables[0],
        lead=leaderboard.verdict.paragraphs,
        notes=[*notes, *provenance_notes(scores)],
        signature=scores.stored.board.signature,
    )
    if scores.stored.board.has_held_out_stage:
        tables.append(held_out_table(leaderboard))
    rates = rates_table(leaderboard)
    if any(column is not _POOL_REMOVED for column in rates.columns[1:]):
        tables.append(rates)
    return tables


def evidence_metrics(scores: BoardScores) -> dict[str, Metric]:
    """The metrics that the board can measure so far, but for the held-out ones."""
    return {
        key: metric
        for key, metric in METRICS.items()
        if not metric.held_out and not cannot_measure(scores.stored, key)
        if scores.oracle or not metric.needs_oracle
    }


def ranking_table(leaderboard: Leaderboard) -> Table:
    scores, rows = leaderboard.scores, leaderboard.rows
    # The metric that ranks comes last, beside its interval.
    metrics = [*(key for key in evidence_metrics(scores) if key != scores.metric), scores.metric]
    columns = [_RANK, _MODEL, *(_figure_column(leaderboard, key) for key in metrics)]
    columns += [*_test_columns(leaderboard, scores.metric), *_further_columns(leaderboard, rows)]
    users = out_of(leaderboard.users, leaderboard.users_due)
    title = f"{board_title(scores)}: {leaderboard.statistic}s over {users}"
    if scores.metric not in ("score", "ig_f1") or scores.chosen_metric:
        title += f", ranked by {metric_name(scores.metric)}"
    return Table.of(title, rows, columns, _ranking_notes(leaderboard), keys=2)


def both_tests_table(leaderboard: Leaderboard) -> Table:
    """Every entry, with lift and the score, each with its interval, and then the score's parts."""
    scores, rows = leaderboard.scores, leaderboard.entries
    of_taste = scores.taste_metric
    second = scores.evidence_metric if scores.metric == of_taste else scores.metric
    headlines = [of_taste, *([second] if any(second in row.estimates for row in rows) else [])]
    users = {
        "taste": {row.model: len(scores.taste.counted_users(row.model)) for row in rows},
        "evidence": {row.model: len(scores.of_entry(row.model)) for row in rows},
    }
    counts = {test: set(by_label.values()) - {0} for test, by_label in users.items()}

    def users_column(test: str) -> list[Column[Row]]:
        """Where the entries differ in their users, so that the title cannot say it."""
        column = replace(_USERS, value=lambda row: users[test][row.model], detail=f"n, {test}")
        return [column] if len(counts[test]) > 1 else []

    columns = [_RANK, _MODEL] if leaderboard.rows else [_MODEL]
    keys = len(columns)
    for key in headlines:
        ci, _users, ties = _test_columns(leaderboard, key)
        columns += [_figure_column(leaderboard, key), ci]
        columns += users_column("taste") if key == of_taste else []
        columns += [ties] if key == scores.metric and leaderboard.rows else []
    others = [] if of_taste == LIFT else ["coverage"]
    others += [] if scores.has_only_taste else evidence_metrics(scores)
    columns += [_figure_column(leaderboard, key) for key in others if key not in headlines]
    columns += [*users_column("evidence"), *_further_columns(leaderboard, rows)]

    def users_of(test: str) -> str:
        fewest, most = min(counts[test]), max(counts[test])
        due = scores.users_due(of_taste if test == "taste" else scores.evidence_metric)
        of_all = f" of {due:,}" if most < due else ""
        return f"{count_range(fewest, most)}{of_all} {'users' if max(most, due) > 1 else 'user'}"

    over = [f"{users_of(test)} for {test}" for test in counts if counts[test]]
    title = board_title(scores)
    title += f": {leaderboard.statistic}s over {', and '.join(over)}" if over else ""
    notes = [_WHO_IS_TESTED] if scores.taste.has_groups else []
    if len(counts["taste"]) > 1:
        notes.append("Entries differ in those users. --shared-users keeps the ones that all have.")
    if leaderboard.rows:
        title += f", ranked by {metric_name(scores.metric)}"
        notes += _ranking_notes(leaderboard)
    return Table.of(title, rows, columns, notes, keys=keys)


def brief_table(leaderboard: Leaderboard) -> Table:
    """For a first look: the verdict, then lift and the score alone, with what each means."""
    lift_ci, *_ = _test_columns(leaderboard, LIFT)
    columns = [_MODEL, _figure_column(leaderboard, LIFT), lift_ci]
    rows = sorted(leaderboard.entries, key=lambda row: row.metrics[LIFT] or 0, reverse=True)
    notes = [
        "Lift: 0 is what one list for everyone gets. 95% CI: its confidence interval.",
        "Score: from 0 to 1, how well cited items back the interests that were named.",
        *leaderboard.caveats,
    ]
    table = Table.of("", rows, [*columns, _figure_column(leaderboard, "score")], notes)
    return replace(table, lead=leaderboard.verdict.paragraphs)


def _further_columns(leaderboard: Leaderboard, rows: Sequence[Row]) -> list[Column[Row]]:
    """Those that only some boards have anything in."""
    columns = []
    if any(row.citation_quality is not None for row in rows):
        columns.append(_CITATIONS)
    if any(row.totals.model_usage and row.totals.model_usage.dollars for row in rows):
        columns.append(_COST)
    return [*columns, _EXPOSURE] if leaderboard.exposures else columns


def early_table(leaderboard: Leaderboard) -> Table:
    """The entries that are not ranked, with the figures that need no oracle."""
    metrics = [
        key for key, one in evidence_metrics(leaderboard.scores).items() if not one.needs_oracle
    ]
    columns = [_MODEL, *(_figure_column(leaderboard, key) for key in metrics), _USERS]
    if leaderboard.exposures:
        columns.append(_EXPOSURE)
    notes = []
    if leaderboard.waiting and not leaderboard.rows:
        notes.append("These figures need no oracle. --metric ranks and compares by them.")
    title = f"{board_title(leaderboard.scores)}: not ranked yet"
    return Table.of(title, leaderboard.unranked, columns, notes)


def held_out_table(leaderboard: Leaderboard) -> Table:
    scores, columns, meanings = leaderboard.scores, [_RANK, _MODEL], []
    for key, metric in scores.metrics.items():
        if metric.held_out:
            columns.append(_figure_column(leaderboard, key))
            columns += _test_columns(leaderboard, key) if metric.tested else []
            meanings.append(f"{metric.heading}: {metric.meaning}")
    users = f"n: The users with {FEWEST_PER_GROUP} items in both groups."
    share = scores.stored.board.holdout or 0
    title = f"{board_title(scores)}: the held-out {100 * share:g}% of each history"
    notes = [*meanings, users, *held_out_warnings(leaderboard)]
    return Table.of(title, leaderboard.entries, columns, notes, keys=2)


def rates_table(leaderboard: Leaderboard) -> Table:
    """Each entry's failure rates, unfinished users and share of the calls, but for those all 0."""
    rows = leaderboard.entries
    columns = [
        one for one in _RATES if any(one.value(row) not in (None, 0, Usage()) for row in rows)
    ]
    title = f"{board_title(leaderboard.scores)}: failure rates and cost"
    return Table.of(title, rows, [Column("Model", lambda row: row.model, kind="text"), *columns])


def _figure_column(leaderboard: Leaderboard, key: str) -> Column[Row]:
    metric = METRICS[key]

    def merit(row: Row) -> float | None:
        competes = not (row.control or row.partial or row.judged_itself)
        return row.metrics[key] if competes and key != "coverage" else None

    return Column(
        metric.heading,
        lambda row: row.metrics[key],
        signed_figure if metric.signed else figure,
        metric=key,
        name=metric.name,
        detail=leaderboard.statistic if metric.name == metric.heading else metric.heading,
        short_name=metric.short_name,
        merit=merit,
    )


def _test_columns(leaderboard: Leaderboard, key: str) -> list[Column[Row]]:
    """A metric's interval, the users that it stands on, and its ties."""
    ranks = {row.model: row.rank for row in leaderboard.rows if row.rank}

    def ci(row: Row) -> Interval | None:
        return row.estimates[key].ci if key in row.estimates else None

    def users(row: Row) -> int:
        return row.estimates[key].users if key in row.estimates else 0

    def ties(row: Row) -> Ties | None:
        if not row.rank or key not in row.estimates:
            return None
        pairs = row.estimates[key].ties
        tested = [ranks[other] for other, pair in pairs.items() if not pair.too_few_users]
        return Ties(tested, too_few_users=len(tested) < len(pairs))

    metric = METRICS[key]
    whose = f"n, {(metric.short_name or metric.name).lower()}" if metric.tested else ""
    return [
        Column(
            "95% CI",
            ci,
            signed_interval if METRICS[key].signed else interval,
            kind="interval",
            metric=key,
        ),
        replace(_USERS, value=users, detail=whose or "n", short_name=whose),
        Column("Ties", ties, _ties_cell, kind="ties", metric=key),
    ]


def _ties_cell(ties: Ties | None) -> str:
    if ties is None:
        return UNKNOWN
    untested = "too few users" if ties.too_few_users else ""
    return "; ".join(filter(None, [_ranges(ties.ranks), untested])) or "-"


def _ranges(numbers: Iterable[int]) -> str:
    """The numbers in order, with each run given by its ends."""
    steps = groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in steps]
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _ranking_notes(leaderboard: Leaderboard) -> list[str]:
    scores, rows = leaderboard.scores, leaderboard.rows
    test = "sign" if leaderboard.median else "paired randomisation"
    name = metric_name(scores.metric)
    ci_of, ties_by = ("to its left", f" by {name}") if scores.taste.entries else (name, "")
    notes = [
        f"CI: bootstrap interval of the {leaderboard.statistic} {ci_of}. Ties: the ranks that an "
        f"entry cannot be told apart from{ties_by} ({test} test, Holm-corrected, at the "
        f"{ALPHA:.0%} level)."
    ]
    notes += too_few_warnings(leaderboard)
    if scores.oracle and any(row.control for row in rows):
        notes.append("Controls (control:) are scored against the oracle, but never add to it.")
    if any(row.partial for row in rows):
        notes.append(
            "A partial entry lacks some of the scored users, so it is not ranked. "
            "Run it on the rest, or give --shared-users to rank on the users that all have."
        )
    return notes


def board_notes(leaderboard: Leaderboard) -> list[str]:
    """What the first table lacks, and where its further columns come from."""
    notes = exposure_notes(leaderboard.entries)
    if leaderboard.unscored and leaderboard.scores.oracle:
        notes.append(f"No scored user yet: {listing(leaderboard.unscored)}.")
    if leaderboard.waiting and leaderboard.scores.oracle:  # or else the verdict says it
        notes.append(leaderboard.waiting)
    return [*notes, *filter(None, [leaderboard.citation_note])]


def held_out_warnings(leaderboard: Leaderboard) -> list[str]:
    """Where the `taste_auc` of a protocol 2 board is unmeasured or contradicts the ranking."""
    warnings = []
    if not leaderboard.scores.stored.board.has_held_out_stage:
        return []
    if not any(TASTE_AUC in entry.estimates for entry in leaderboard.entries):
        warnings.append(why_unmeasured(leaderboard.scores, TASTE_AUC))
    if pairs := leaderboard.contradictions:
        reversals = (
            f"{pair.b} beats {pair.a} by {figure(-pair.difference)}"
            for pair in sorted(pairs, key=lambda pair: pair.difference)
        )
        warnings.append(
            f"Taste AUC contradicts the ranking (significantly, Holm-corrected): "
            f"{listing(reversals, CONTRADICTIONS_SHOWN)}. --metric taste_auc ranks by it."
        )
    return warnings


def too_few_warnings(leaderboard: Leaderboard) -> list[str]:
    """The line for a board on which some test could not have passed, on any of its figures."""
    scores, families = leaderboard.scores, leaderboard.tests
    if scores.stored.board.tests_taste:  # whose verdict speaks of lift
        families = {scores.metric: leaderboard.pairs}
    short = {key: pairs for key, pairs in families.items() if any(p.too_few_users for p in pairs)}
    if not short:
        return []
    pairs = max(map(len, short.values()))
    needed = fewest_users(pairs, leaderboard.test) * max(map(scores.users_per_value, short))
    which = "" if leaderboard.too_few_users else f" in {' or '.join(map(metric_name, short))}"
    return [
        f"Too few users to tell models apart{which}, however large the gap: testing "
        f"{plural(pairs, 'pair')} takes at least {needed} users."
    ]
