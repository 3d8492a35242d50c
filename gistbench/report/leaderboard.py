"""A leaderboard as tables: the ranking, then failure rates and cost."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from rich.console import RenderableType

from gistbench.analysis.leaderboard import Leaderboard, Row
from gistbench.metrics import METRICS
from gistbench.report.numbers import UNKNOWN, figure, interval, percent
from gistbench.report.provenance import board_title, metric_name, provenance_notes, with_provenance
from gistbench.report.tables import Table, tables_markdown, tables_terminal
from gistbench.report.usage import cost_cells
from gistbench.stats import ALPHA
from gistbench.text import listing, plural


def leaderboard_terminal(leaderboard: Leaderboard) -> RenderableType:
    return tables_terminal(leaderboard_tables(leaderboard))


def leaderboard_markdown(leaderboard: Leaderboard) -> str:
    """The leaderboard as the text of a Markdown file."""
    return tables_markdown(leaderboard_tables(leaderboard)) + "\n"


def leaderboard_records(leaderboard: Leaderboard) -> list[dict[str, Any]]:
    """A CSV row for each entry."""
    statistic = {"statistic": leaderboard.statistic, "citation_note": leaderboard.citation_note}
    rows = [{**row.to_json(), **statistic} for row in leaderboard.rows]
    return with_provenance(leaderboard.scores, rows)


def leaderboard_tables(leaderboard: Leaderboard) -> list[Table]:
    """The ranking comes first. Rates and cost follow, unless none of them is known."""
    scores, rows = leaderboard.scores, leaderboard.rows
    title, signature = board_title(scores), scores.stored.board.signature
    if not rows:
        stored = f"No user is scored yet. Stored: {listing(scores.stored.entries, 20)}."
        notes = [stored, leaderboard.waiting or "", *provenance_notes(scores)]
        return [Table(title, notes=notes, signature=signature)]
    rated = any(row.citation_quality is not None for row in rows)
    metric_headings = [metric.heading for metric in METRICS.values()]
    headings = ["#", "Model", *metric_headings, "95% CI", "n", "Ties"]
    if rated:
        headings.append("Cite")
    ranks = {row.model: row.rank for row in rows if row.rank}
    ranking = Table(
        f"{title}: {leaderboard.statistic}s over {plural(len(scores.oracle), 'user')}",
        headings,
        [_ranking_cells(row, ranks, rated) for row in rows],
        _notes(leaderboard),
        signature,
        keys=2,
        text={1, headings.index("Ties")},
    )
    spent = [_spending_cells(row) for row in rows]
    if all(cell == UNKNOWN for cells in spent for cell in cells[1:]):
        return [ranking]
    headings = ["Model", "Bad format", "Unjudged", "Pool removed", "Tokens", "Cost", "Judge cost"]
    return [ranking, Table(f"{title}: failure rates and cost", headings, spent)]


def _ranking_cells(row: Row, ranks: dict[str, int], rated: bool) -> list[str]:
    cells = [
        str(row.rank or "-"),
        f"{row.model} (partial)" if row.partial else row.model,
        *(figure(row.metrics[metric]) for metric in METRICS),
        interval(row.ci),
        f"{row.users:,}",
        _ranges(ranks[label] for label in row.tied_with) or (UNKNOWN if row.partial else "-"),
    ]
    if rated:
        cells.append(figure(row.citation_quality))
    return cells


def _ranges(numbers: Iterable[int]) -> str:
    """The numbers in order, with each run given by its ends."""
    steps = groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in steps]
    return ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _spending_cells(row: Row) -> list[str]:
    totals = row.totals
    rates = (totals.format_failure_rate, totals.unjudged_rate, totals.pool_removed_rate)
    return [row.model, *map(percent, rates), *cost_cells(totals)]


def _notes(leaderboard: Leaderboard) -> list[str]:
    scores, rows = leaderboard.scores, leaderboard.rows
    test = "sign" if leaderboard.median else "paired randomisation"
    notes = [
        f"CI: bootstrap interval of the {leaderboard.statistic} {metric_name(scores.metric)}. "
        f"Ties: the ranks that an entry cannot be told apart from ({test} test, Holm-corrected, "
        f"at the {ALPHA:.0%} level)."
    ]
    if any(row.control for row in rows):
        notes.append("Controls (control:) are scored against the oracle, but never add to it.")
    if any(row.partial for row in rows):
        notes.append(
            "A partial entry lacks some of the scored users, so it is not ranked. "
            "Run it on the rest, or use gistbench compare on the users it has."
        )
    if leaderboard.unscored:
        notes.append(f"No scored user yet: {listing(leaderboard.unscored)}.")
    if unfinished := [row for row in rows if row.totals.unfinished]:
        counts = (f"{plural(row.totals.unfinished, 'user')} of {row.model}" for row in unfinished)
        notes.append(f"Left unfinished by the judge: {listing(counts)}. Run again to go on.")
    notes += filter(None, [leaderboard.waiting, leaderboard.citation_note])
    return [*notes, *provenance_notes(scores)]
