"""Look for damage in a store, to tell a broken file from a fault of this program."""

import json
import sqlite3
from collections import deque
from collections.abc import Callable

from gistbench.errors import GistbenchError
from gistbench.records.board import Board, Entry
from gistbench.records.citation_rating import Rater
from gistbench.records.contamination import Exposure
from gistbench.records.oracle import GivenOracle
from gistbench.store.database import IN_MEMORY, Database
from gistbench.store.runs import RunDetails


def _ids(text: str) -> list[str]:
    ids = json.loads(text)
    if not isinstance(ids, list) or not all(isinstance(id_, str) for id_ in ids):
        raise TypeError("not a list of ids")
    return ids


_JSON_COLUMNS: dict[tuple[str, str], Callable[[str], object]] = {
    ("boards", "settings"): lambda text: Board.from_json(text).signature,
    ("boards", "oracle"): GivenOracle.from_json,
    ("entries", "settings"): lambda text: Entry.from_json(text).label,
    ("runs", "details"): lambda text: RunDetails(**json.loads(text)),
    ("rated_profiles", "rater"): Rater.from_json,
    ("contamination", "finding"): Exposure.from_stored,
    ("evidence", "invented_ids"): _ids,
    ("evidence", "test_items"): _ids,
    ("evidence", "test_answers"): _ids,
    ("evidence", "test_picks"): _ids,
    ("holdout_results", "selected_ids"): _ids,
    ("holdout_results", "hidden_cited"): _ids,
}


def find_damage(db: Database) -> str | None:
    """The first thing that is wrong with the store, if any. This reads the whole file."""
    try:
        return _damaged_pages(db) or _damaged_json(db)
    except (sqlite3.DatabaseError, GistbenchError) as error:
        return str(error.__cause__ or error)


def _damaged_pages(db: Database) -> str | None:
    if (verdict := db.value("PRAGMA integrity_check(1)")) != "ok":
        return str(verdict).splitlines()[-1]
    if table := db.value("PRAGMA foreign_key_check"):
        return f"a row of {table} belongs to nothing"
    with Database(IN_MEMORY, create=True) as sound:
        for (table,) in sound.rows("SELECT name FROM sqlite_master WHERE type = 'table'"):
            columns = sound.value("SELECT group_concat(name) FROM pragma_table_info(?)", table)
            deque(db.connection.execute(f"SELECT {columns} FROM {table}"), maxlen=0)
    return None


def _damaged_json(db: Database) -> str | None:
    for (table, column), parse in _JSON_COLUMNS.items():
        query = f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL"
        try:
            for (text,) in db.connection.execute(query):
                parse(text)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return f"the JSON in {table}.{column} cannot be read"
    return None
