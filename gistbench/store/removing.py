"""Remove entries or whole boards from a store. What they cost stays in `spending`."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gistbench.errors import InputError
from gistbench.files.database import erasing
from gistbench.records.board import NO_JUDGE, SELF_JUDGE
from gistbench.records.contamination import Exposure
from gistbench.records.events import Kind
from gistbench.store.boards import boards_by_id, no_such_entry
from gistbench.store.contamination import delete_exposure
from gistbench.store.database import Database
from gistbench.store.inventory import REMOVED, ListedBoard, ListedEntry, take_inventory
from gistbench.store.runs import RunDetails, list_runs, set_details
from gistbench.text import listing, name_key


class Removal(NamedTuple):
    """The entries that are to go from one board. The board goes with its last entry."""

    board: ListedBoard
    entries: list[ListedEntry]

    @property
    def is_whole_board(self) -> bool:
        return self.entries == self.board.entries


class RemovalPlan(NamedTuple):
    """All that is to go: entries, and findings of the contamination audit."""

    removals: list[Removal]
    exposures: list[Exposure]


def plan_removal(db: Database, labels: Sequence[str], board_id: int | None) -> RemovalPlan:
    """What would go: these labels from every board or from one, or with no label, that board.

    A finding goes with its model's last entry on its dataset, or by the model's name where that
    is no entry's label.
    """
    inventory, boards = take_inventory(db), boards_by_id(db)
    audited = [one.model for one in inventory.exposures] if board_id is None else []
    removals = _choose_entries(db, inventory.boards, labels, board_id, audited)
    going = {(board.id, entry.label) for board, entries in removals for entry in entries}
    owners = {
        (board.id, entry.label): (boards[board.id].data, entry.model)
        for board in inventory.boards
        for entry in board.entries
    }

    def goes(exposure: Exposure) -> bool:
        entries = {key for key, owner in owners.items() if owner == (exposure.data, exposure.model)}
        if entries & going:
            return entries <= going
        return board_id is None and exposure.model in labels

    return RemovalPlan(removals, list(filter(goes, inventory.exposures)))


def _choose_entries(
    db: Database,
    every: list[ListedBoard],
    labels: Sequence[str],
    board_id: int | None,
    audited: list[str],
) -> list[Removal]:
    """`audited` are the models that may be named although no entry has that label."""
    boards = [board for board in every if board_id in (None, board.id)]
    if board_id is not None and not boards:
        numbers = listing(board.id for board in every) or "none"
        raise InputError(f"{db.path} has no board {board_id}. Its boards are: {numbers}.")
    if not labels:
        return [Removal(board, board.entries) for board in boards]
    stored = [entry.label for board in boards for entry in board.entries]
    known = list(dict.fromkeys([*stored, *audited]))
    for label in labels:
        if label not in known:
            place = db.path if board_id is None else f"Board {board_id}"
            raise no_such_entry(place, label, known)
    return [
        Removal(board, chosen)
        for board in boards
        if (chosen := [entry for entry in board.entries if entry.label in labels])
    ]


def remove(db: Database, plan: RemovalPlan) -> None:
    """Carry out a plan, all or nothing. No entry goes that the plan does not list."""
    with erasing(db.execute), db.transaction():
        for exposure in plan.exposures:
            delete_exposure(db, exposure)
        for board, entries in plan.removals:
            for entry in entries:
                _remove_entry(db, board.id, entry)
            if not db.value("SELECT 1 FROM entries WHERE board_id = ? LIMIT 1", board.id):
                _remove_board(db, board.id)
        _drop_rows_of_users_without_results(db)


def _remove_entry(db: Database, board_id: int, entry: ListedEntry) -> None:
    place = "entries WHERE board_id = ? AND label = ?"
    statement = f"DELETE FROM results WHERE entry_id IN (SELECT id FROM {place})"
    db.execute(statement, board_id, entry.label)
    db.execute(f"DELETE FROM {place}", board_id, entry.label)

    _close_runs(db, board_id, entry.label)
    board = boards_by_id(db)[board_id]
    if board.judge == SELF_JUDGE and not board.mapper:
        _drop_unused_mappings(db, board_id)


def _close_runs(db: Database, board_id: int, label: str) -> None:
    """Or a later run under this label would be taken for the rest of a fresh run or a shard.

    The entry's events go, and a run's own go with its last entry.
    """
    left = {one for (one,) in db.rows("SELECT label FROM entries WHERE board_id = ?", board_id)}
    for run in list_runs(db, even_failed=True):
        details = run.details
        if run.board_id != board_id or label not in details.entries:
            continue
        details.reached_end = True
        db.execute("DELETE FROM events WHERE run_id = ? AND entry = ?", run.id, label)
        if left.isdisjoint(details.entries):
            details.shard = None
            statement = "DELETE FROM events WHERE run_id = ? AND kind != ?"
            db.execute(statement, run.id, Kind.ORACLE_OF_OTHER_JUDGE.value)
        set_details(db, run.id, details)


def _drop_unused_mappings(db: Database, board_id: int) -> None:
    """Where each model maps its own names, a removed one must not decide a later one's categories.

    Elsewhere a mapping is the board's own verdict, and is kept so as not to be paid for again.
    """
    db.connection.create_function("name_key", 1, name_key, deterministic=True)
    statement = """
        DELETE FROM mappings WHERE board_id = ?1 AND (user_id, name_key) NOT IN (
            SELECT user_id, name_key(name) FROM interests JOIN results ON results.id = result_id
            JOIN entries ON entries.id = entry_id WHERE board_id = ?1
        )
    """
    db.execute(statement, board_id)


def _remove_board(db: Database, board_id: int) -> None:
    """Empty a board, and keep its row and runs, which its spending hangs on, under other names.

    So a later run, import or merge with the same settings makes a new board, and inherits nothing.
    """
    for table in ("categories", "pool", "mappings", "holdout_items", "taste_users", "taste_items"):
        db.execute(f"DELETE FROM {table} WHERE board_id = ?", board_id)
    statement = "DELETE FROM events WHERE run_id IN (SELECT id FROM runs WHERE board_id = ?)"
    db.execute(statement, board_id)
    settings = replace(boards_by_id(db)[board_id], judge=NO_JUDGE, mapper=None).to_json()
    statement = "UPDATE boards SET signature = ?, settings = ?, oracle = NULL WHERE id = ?"
    db.execute(statement, REMOVED + uuid.uuid4().hex, settings, board_id)

    removed_before = (
        "SELECT id FROM runs WHERE uid IN (SELECT ? || uid FROM runs WHERE board_id = ?)"
    )
    db.execute(f"DELETE FROM spending WHERE run_id IN ({removed_before})", REMOVED, board_id)
    db.execute(f"DELETE FROM runs WHERE id IN ({removed_before})", REMOVED, board_id)
    statement = "UPDATE runs SET uid = ? || uid, details = ? WHERE board_id = ?"
    db.execute(statement, REMOVED, RunDetails("").to_json(), board_id)


def _drop_rows_of_users_without_results(db: Database) -> None:
    """Their histories and tested items are stored again with their next result."""
    results = """
        all_results JOIN entries ON entries.id = entry_id
        JOIN boards ON boards.id = entries.board_id
    """
    for table, parent in (("histories", "dataset_id"), ("holdout_items", "board_id")):
        db.execute(f"""
            DELETE FROM {table} WHERE ({parent}, user_id) NOT IN (
                SELECT DISTINCT {parent}, user_id FROM {results}
            )
        """)
    # A result is scored on the items of its whole group, who may have no result yet.
    db.execute("""
        DELETE FROM taste_items WHERE (board_id, user_id) NOT IN (
            SELECT board_id, user_id FROM taste_due JOIN entries ON entries.id = entry_id
            UNION SELECT board_id, user_id FROM taste_results JOIN entries ON entries.id = entry_id
        )
    """)
