"""How a board's figures were made: its settings, its data and what its runs noticed."""

from collections.abc import Iterable
from pathlib import PurePath

from gistbench.analysis.leaderboard import Leaderboard
from gistbench.analysis.verdicts import signal_name
from gistbench.report.html.wording import oracle_source
from gistbench.report.numbers import percent
from gistbench.report.usage import USAGE_HEADINGS, cost_cells, usage_rows
from gistbench.store.boards import StoredBoard, board_taxonomy
from gistbench.store.database import Database
from gistbench.store.queries import dataset_size
from gistbench.store.runs import DONE, board_spending
from gistbench.text import plural


def settings(db: Database, leaderboard: Leaderboard) -> dict[str, str]:
    """Each fact by name. Those that are not known are left out."""
    scores = leaderboard.scores
    stored, board = scores.stored, scores.stored.board
    details = [run.details for run in stored.runs]
    taxonomy = board_taxonomy(db, stored.id)
    test = (
        f"Up to {board.max_backing} cited items in a test of {board.test_set_size}, with "
        f"distractors from a pool of up to {board.pool_size:,}"
    )
    oracle = oracle_source(leaderboard)
    ours = not board.imported
    facts = {
        "Dataset": stored.dataset + _size(db, stored),
        "Source": _distinct(_without_folders(run.source) for run in details),
        "Data revision": _distinct(run.revision for run in details),
        "Data digest": board.data,
        "Judge": board.judge_label + ("" if board.use_judge else " (only to map categories)"),
        "Judge's endpoint": _distinct(run.judge_url for run in details),
        "Models' endpoint": _distinct(run.model_url for run in details),
        "Taxonomy": board.taxonomy + (f", {len(taxonomy):,} categories" if taxonomy else ""),
        "Evidence rule": signal_name(board.rule.describe()).capitalize() if ours else "",
        "Specificity": (test if ours else "") if board.use_judge else "Not measured",
        "Oracle": oracle[0].upper() + oracle[1:],
        "Oracle digest": scores.oracle_digest if scores.oracle else "",
        "Seed": str(board.seed) if ours else "",
        "Runs": f"{len(details):,}, the last on {stored.runs[-1].started[:10]}",
        "Run with": f"gistbench {_distinct(run.version for run in details)}" if ours else "",
    }
    return {name: value for name, value in facts.items() if value}


def health_table(leaderboard: Leaderboard) -> list[list[str]]:
    """Each entry's rates and its share of the calls, headings first."""
    table = [
        [
            *("Model", "Unusable replies", "Cut replies", "Unjudged", "Pool removed"),
            *("Unfinished users", "Model's tokens", "Model's cost", "Judge's cost"),
        ]
    ]
    for row in leaderboard.rows:
        totals = row.totals
        rates = (
            totals.format_failure_rate,
            totals.truncation_rate,
            totals.unjudged_rate,
            totals.pool_removed_rate,
        )
        table.append(
            [row.model, *map(percent, rates), f"{totals.unfinished:,}", *cost_cells(totals)]
        )
    return table


def spending_table(db: Database, stored: StoredBoard) -> list[list[str]]:
    """What the runs paid, by stage and model, headings first. It is empty without any call."""
    spent = board_spending(db, stored.id)
    return [USAGE_HEADINGS, *usage_rows(spent)] if spent else []


def run_warnings(stored: StoredBoard) -> list[str]:
    """What the runs warned of, and what the engine adapted, each once."""
    notes = []
    if (status := stored.runs[-1].status) != DONE:
        notes.append(f"The last run is recorded as {status}.")
    for run in stored.runs:
        notes += run.details.warnings
        for model, seen in run.details.observations.items():
            notes += [
                f"{model} was served as {n}." for n in seen.get("served_as", ()) if n != model
            ]
            notes += [f"Adapted for {model}: {change}." for change in seen.get("adaptations", ())]
    return list(dict.fromkeys(notes))


def _size(db: Database, stored: StoredBoard) -> str:
    size = dataset_size(db, stored.dataset_id)
    if size is None:
        return ""
    return ": " + ", ".join(map(plural, size, ("user", "object", "engagement")))


def _without_folders(source: str) -> str:
    """A report travels, and the layout of its author's disk need not."""
    path = PurePath(source)
    return path.name if path.is_absolute() else source


def _distinct(values: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, values)))
