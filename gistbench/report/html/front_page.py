"""The front page of `report --summary`, which links to a report of each board."""

from collections.abc import Sequence
from pathlib import Path

from gistbench.analysis.leaderboard import Leaderboard
from gistbench.analysis.summary import summarise
from gistbench.files import StrPath, write_text
from gistbench.report.html.page import redact_leaderboard, render_page
from gistbench.report.html.wording import control_meanings
from gistbench.report.summary import (
    boards_table,
    models_table,
    opening_paragraphs,
    repeats_table,
    summary_caveats,
)
from gistbench.store.database import Database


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
        {
            "models": models_table(summary, means_first=True),
            "caveats": summary_caveats(summary, summaries),
            "repeats": repeats_table(summary),
            "boards": boards_table(summary),
            "leaderboards": summary.leaderboards,
            "links": [board_page(path, own.scores.stored.id).name for own in summary.leaderboards],
        }
        for summary in summaries
    ]
    context = {
        "title": title,
        "evidence": evidence,
        "opening": opening_paragraphs(summaries[0]),
        "sections": sections,
        "controls": control_meanings(
            {label: e for own in leaderboards for label, e in own.scores.stored.entries.items()}
        ),
    }
    write_text(path, render_page("summary.html", context), private=evidence)
