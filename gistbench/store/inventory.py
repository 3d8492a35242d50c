"""What a store holds: its boards, their entries and runs, and what was spent on them."""

from dataclasses import dataclass

from gistbench.records.contamination import Exposure
from gistbench.records.usage import Usage, total
from gistbench.serialising import json_shape
from gistbench.store import taste
from gistbench.store.contamination import list_exposures
from gistbench.store.database import Database
from gistbench.store.runs import list_runs

REMOVED = "removed:"
"""What a removed board's signature starts with, and the uids of its runs."""


@dataclass(frozen=True)
class ListedEntry:
    """An entry. `users` have one of its `results`, of either test, and `last_run` made the newest.

    The taste test measures it on `taste_due` users.
    """

    label: str
    model: str
    users: int
    finished: int
    last_run: str | None
    results: int
    taste_due: int
    taste_finished: int


@dataclass(frozen=True)
class ListedRun:
    id: int
    started: str
    status: str
    entries: list[str]
    spent: Usage


@json_shape(add=["spent"], rename={"id": "board"})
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


@json_shape(
    only=["boards", "exposures", "spent_on_removed", "spent"],
    rename={"exposures": "contamination", "spent_on_removed": "spent_on_removed_boards"},
)
@dataclass(frozen=True)
class Inventory:
    """A store's boards, what had been spent on removed ones, and its contamination findings."""

    boards: list[ListedBoard]
    spent_on_removed: Usage
    exposures: list[Exposure]

    @property
    def spent(self) -> Usage:
        return total(board.spent for board in self.boards) + self.spent_on_removed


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
        SELECT label, model, COUNT(DISTINCT user_id),
            COUNT(DISTINCT user_id) - COUNT(DISTINCT CASE WHEN NOT finished THEN user_id END),
            MAX(started), COUNT(user_id)
        FROM entries LEFT JOIN all_results ON entry_id = entries.id
        LEFT JOIN runs ON runs.id = run_id
        WHERE entries.board_id = ? GROUP BY entries.id ORDER BY entries.id
    """
    entries = []
    for label, model, users, finished, last_run, results in db.rows(query, board_id):
        due = len(taste.due_users(db, board_id, label))
        tasted = due - len(taste.unfinished_users(db, board_id, label))
        entries.append(ListedEntry(label, model, users, finished, last_run, results, due, tasted))
    own = [run for run in list_runs(db, even_failed=True) if run.board_id == board_id]
    runs = [
        ListedRun(run.id, run.started, run.status, run.details.entries, _spent(db, run.id))
        for run in own
    ]
    return ListedBoard(board_id, own[-1].details.dataset if own else "", signature, entries, runs)


def _spent(db: Database, run_id: int) -> Usage:
    rows = db.rows("SELECT * FROM spending WHERE run_id = ?", run_id)
    return total(Usage(*usage) for _run_id, _stage, _model, *usage in rows)
