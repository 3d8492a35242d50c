"""Write and read the events of runs."""

from collections import defaultdict
from collections.abc import Iterable

from gistbench.records.events import Event, Kind
from gistbench.records.stored import NewerStoreError
from gistbench.store.database import Database
from gistbench.store.runs import LISTED
from gistbench.text import encodable


def add_events(db: Database, run_id: int, events: Iterable[Event]) -> None:
    """Add those that the run does not have yet."""
    rows = (
        (None, run_id, event.kind.value, event.entry, event.user_id, encodable(event.message))
        for event in events
    )
    db.insert("events", rows, verb="INSERT OR IGNORE")


def board_events(db: Database, board_id: int) -> defaultdict[int, list[Event]]:
    """The events of a board's runs, by run id, in the order in which they happened."""
    query = """
        SELECT run_id, kind, message, entry, user_id FROM events JOIN runs ON runs.id = run_id
        WHERE board_id = ? ORDER BY events.id
    """
    events = defaultdict(list)
    for run_id, name, *columns in db.rows(query, board_id):
        try:
            kind = Kind(name)
        except ValueError:
            raise NewerStoreError(f"the unknown event {name!r}") from None
        events[run_id].append(Event(kind, *columns))
    return events


def users_with_failed_calls(db: Database, board_id: int, label: str) -> set[str]:
    """The users for whom a call of this entry got no reply, and no later run stored a result."""
    query = f"""
        SELECT user_id FROM events JOIN runs ON runs.id = run_id
        WHERE board_id = ?1 AND entry = ?2 AND kind = ?3 AND {LISTED} AND NOT EXISTS (
            SELECT 1 FROM results JOIN runs later ON later.id = results.run_id
            WHERE entry_id = (SELECT id FROM entries WHERE board_id = ?1 AND label = ?2)
            AND results.user_id = events.user_id
            AND (later.started, later.id) > (runs.started, runs.id)
        )
    """
    return {user_id for (user_id,) in db.rows(query, board_id, label, Kind.FAILED_CALL.value)}
