"""Read back what a test's run stored."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from gistbench.store.boards import list_boards
from gistbench.store.database import Database
from gistbench.store.results import load_history, load_result
from gistbench.store.taste import board_groups

EVIDENCE_ONLY = ("--only", "evidence")
THREE = ("-m", "strong", "-m", "middling", "-m", "weak", "--judge", "judge")


def query(sql, *values, store="r.db"):
    with closing(sqlite3.connect(store)) as db, db:
        return db.execute(sql, values).fetchall()


def result_of(label, user, store="r.db"):
    with Database(store) as db:
        stored = list_boards(db)[0]
        return load_result(db, stored.id, label, load_history(db, stored.dataset_id, user))


def findings_of(label, user, store="r.db"):
    return {finding.name: finding for finding in result_of(label, user, store).findings}


def evidence(store="r.db"):
    """Every stored finding, in a form that is equal for two runs only if they found the same."""
    rows = query(
        "SELECT label, user_id FROM results JOIN entries ON entries.id = entry_id", store=store
    )
    return {(label, user): result_of(label, user, store).findings for label, user in rows}


def last_run(store="r.db"):
    [(status, details)] = query(
        "SELECT status, details FROM runs ORDER BY id DESC LIMIT 1", store=store
    )
    latest = "SELECT message FROM events WHERE run_id = (SELECT MAX(id) FROM runs) ORDER BY id"
    warnings = [message for (message,) in query(latest, store=store)]
    return {"status": status, "warnings": warnings, **json.loads(details)}


def events(store="r.db"):
    """The kind, entry and user of every stored event."""
    return query("SELECT kind, entry, user_id FROM events ORDER BY id", store=store)


def predict(profiles, name="mine"):
    """Write {user: {interest: ids}} as predictions, and return the options that score them."""
    lines = [
        {
            "user_id": user,
            "interests": [{"interest": n, "item_ids": ids} for n, ids in named.items()],
        }
        for user, named in profiles.items()
    ]
    Path(f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return ("-m", name, "--predictions", f"{name}.jsonl")


def write_oracle(ids, **keys):
    Path("oracle.json").write_text(json.dumps({"oracle": ids, **keys}))
    return ("--oracle", "oracle.json")


def tastes(store="r.db"):
    """Every taste result that is not out of date, without what it cost."""
    columns = "likes, dislikes, row_limit, about_likes, about_dislikes, unjudged"
    rows = query(
        f"SELECT label, user_id, {columns} FROM taste_results "
        "JOIN entries ON entries.id = entry_id WHERE NOT stale",
        store=store,
    )
    return {(label, user): values for label, user, *values in rows}


def found(store="r.db"):
    """What both tests found."""
    return evidence(store), tastes(store)


def groups(store="r.db"):
    """The members of each group of the first board, in order, and then its lone users."""
    with Database(store) as db:
        return [group.members for group in board_groups(db, 1)]
