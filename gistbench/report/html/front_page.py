"""The front page of `report --summary`, which links to a report of each board."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gistbench.analysis.leaderboard import Leaderboard
from gistbench.analysis.summary import summarise
from gistbench.files import StrPath, write_text
from gistbench.report.html.page import redact_leaderboard, render_page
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
            models_table(summary),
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
        "board_headings": BOARD_HEADINGS,
    }
    write_text(path, render_page("summary.html", context))
