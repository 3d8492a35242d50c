"""What a store holds: its boards, their entries and runs, and what was spent on them."""

from dataclasses import asdict, dataclass
from typing import Any

from gistbench.records.contamination import Exposure
from gistbench.records.usage import Usage, total
from gistbench.store.contamination import list_exposures
from gistbench.store.database import Database
from gistbench.store.runs import RunDetails

REMOVED = "removed:"
"""What a removed board's signature starts with, and the uids of its runs."""


@dataclass(frozen=True)
class ListedEntry:
    """An entry. `users` have a result, and `last_run` is when the newest one's run started."""

    label: str
    model: str
    users: int
    finished: int
    last_run: str | None


@dataclass(frozen=True)
class ListedRun:
    id: int
    started: str
    status: str
    entries: list[str]
    spent: Usage


@dataclass(frozen=True)
class ListedBoard:
    """A board, even one without results. Its runs are oldest first."""

    id: int
    dataset: str
    signature: str
    entries: list[ListedEntry]
    runs: list[ListedRun]

    @property
    def spent(self) -> Usage:
        return total(run.spent for run in self.runs)

    def to_json(self) -> dict[str, Any]:
        return {
            "board": self.id,
            "dataset": self.dataset,
            "signature": self.signature,
            "entries": [asdict(entry) for entry in self.entries],
            "runs": [{**asdict(run), "spent": _usage_json(run.spent)} for run in self.runs],
            "spent": _usage_json(self.spent),
        }


@dataclass(frozen=True)
class Inventory:
    """A store's boards, what had been spent on removed ones, and its contamination findings."""

    boards: list[ListedBoard]
    spent_on_removed: Usage
    exposures: list[Exposure]

    @property
    def spent(self) -> Usage:
        return total(board.spent for board in self.boards) + self.spent_on_removed

    def to_json(self) -> dict[str, Any]:
        return {
            "boards": [board.to_json() for board in self.boards],
            "contamination": [exposure.to_json() for exposure in self.exposures],
            "spent_on_removed_boards": _usage_json(self.spent_on_removed),
            "spent": _usage_json(self.spent),
        }


def take_inventory(db: Database) -> Inventory:
    with db.transaction(writing=False):
        boards = [
            _board(db, board_id, signature)
            for board_id, signature in db.rows("SELECT id, signature FROM boards ORDER BY id")
            if not signature.startswith(REMOVED)
        ]
        # A removed run that a merge has brought back is counted on its board.
        query = """
            SELECT id FROM runs WHERE uid GLOB ?
            AND substr(uid, ?) NOT IN (SELECT uid FROM runs) ORDER BY id
        """
        removed = db.rows(query, f"{REMOVED}*", len(REMOVED) + 1)
        spent_on_removed = total(_spent(db, run_id) for (run_id,) in removed)
        return Inventory(boards, spent_on_removed, list_exposures(db))


def _board(db: Database, board_id: int, signature: str) -> ListedBoard:
    query = """
        SELECT label, model, COUNT(results.id), COUNT(NULLIF(finished, 0)), MAX(started)
        FROM entries LEFT JOIN results ON entry_id = entries.id LEFT JOIN runs ON runs.id = run_id
        WHERE entries.board_id = ? GROUP BY entries.id ORDER BY entries.id
    """
    entries = [ListedEntry(*row) for row in db.rows(query, board_id)]
    dataset, runs = "", []
    query = "SELECT id, started, status, details FROM runs WHERE board_id = ? ORDER BY started, id"
    for run_id, started, status, text in db.rows(query, board_id):
        details = RunDetails.from_json(text)
        dataset = details.dataset
        runs.append(ListedRun(run_id, started, status, details.entries, _spent(db, run_id)))
    return ListedBoard(board_id, dataset, signature, entries, runs)


def _spent(db: Database, run_id: int) -> Usage:
    rows = db.rows("SELECT * FROM spending WHERE run_id = ?", run_id)
    return total(Usage(*usage) for _run_id, _stage, _model, *usage in rows)


def _usage_json(usage: Usage) -> dict[str, Any]:
    """`dollars` sums the calls that have a price. `cost` is null unless all do."""
    return {**asdict(usage), "cost": usage.cost}
