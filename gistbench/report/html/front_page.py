"""The front page of `report --summary`, which links to a report of each board."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gistbench.analysis.leaderboard import Leaderboard
from gistbench.analysis.summary import summarise
from gistbench.files import StrPath, write_text
from gistbench.report.html.page import redact_leaderboard, render_page
from gistbench.report.html.wording import control_meanings
from gistbench.report.summary import (
    BOARD_HEADINGS,
    board_cells,
    models_table,
    opening_sentence,
    repeats_table,
    summary_caveats,
)
from gistbench.report.tables import Table
from gistbench.store.database import Database


@dataclass(frozen=True)
class _Section:
    """One summary. `boards` has each board's cells, by the name of its report's file."""

    models: Table
    caveats: list[str]
    repeats: Table | None
    boards: dict[str, list[str]]


def board_page(front_page: StrPath, board_id: int) -> Path:
    """Where a board's report goes: `report-board-3.html`, beside `report.html`."""
    path = Path(front_page)
    return path.parent / f"{path.stem}-board-{board_id}.html"


def write_front_page(
    db: Database,
    leaderboards: Sequence[Leaderboard],
    path: StrPath,
    *,
    evidence: bool = True,
    title: str | None = None,
) -> None:
    """Write the summary of these boards. Without `evidence`, it names no private file."""
    summaries = summarise(
        db, [own if evidence else redact_leaderboard(own) for own in leaderboards]
    )
    sections = [
        _Section(
            _mean_first(models_table(summary), len(summary.datasets)),
            summary_caveats(summary, summaries),
            repeats_table(summary),
            {
                board_page(path, own.scores.stored.id).name: board_cells(own)
                for own in summary.leaderboards
            },
        )
        for summary in summaries
    ]
    context = {
        "title": title,
        "opening": opening_sentence(summaries[0]),
        "sections": sections,
        "controls": control_meanings(
            {label: e for own in leaderboards for label, e in own.scores.stored.entries.items()}
        ),
        "board_headings": BOARD_HEADINGS,
    }
    write_text(path, render_page("summary.html", context))


def _mean_first(table: Table, datasets: int) -> Table:
    """Move the mean and the mean rank before the datasets, where a narrow screen shows them."""

    def reordered(row: Sequence[str]) -> list[str]:
        mean = table.keys + datasets
        return [
            *row[: table.keys],
            *row[mean : mean + 2],
            *row[table.keys : mean],
            *row[mean + 2 :],
        ]

    return replace(table, headings=reordered(table.headings), rows=list(map(reordered, table.rows)))
