"""The record of each run: where it was pointed, what it noticed and what it paid."""

import json
import uuid
from dataclasses import asdict, astuple, dataclass, field
from typing import Any

from gistbench.records.usage import Ledger, Usage, new_ledger
from gistbench.store.database import Database, stored_now
from gistbench.version import __version__

RUNNING, DONE, INCOMPLETE, FAILED = "running", "done", "incomplete", "failed"


@dataclass
class RunDetails:
    """What a run was asked for, and what it noticed.

    `observations` is the engine's, by model. `shard` is (I, N). URLs hold no secrets.

    A fresh run asked again whatever was older than `fresh_since`, and put the older results of the
    `renewed` entries out of date. `model_urls` is by label. `options` has what it takes to make the
    run again that neither the board nor the entries hold.
    """

    dataset: str
    source: str = ""
    revision: str | None = None
    object_name: str = "item"
    entries: list[str] = field(default_factory=list)
    model_url: str | None = None
    judge_url: str | None = None
    shard: list[int] | None = None
    fresh_since: float = 0.0
    reached_end: bool = False
    observations: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    version: str = __version__
    model_urls: dict[str, str] = field(default_factory=dict)
    renewed: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    def failure_in(self, warning: str) -> tuple[str, str] | None:
        """The label and the user of a warning that starts with `failure_warning`, or None."""
        for label in sorted(self.entries, key=len, reverse=True):
            start, found, _ = f"{warning} ".partition(f" is unfinished for {label}. ")
            if found and start.startswith("User "):
                return label, start.removeprefix("User ")
        return None


@dataclass(frozen=True)
class Run:
    id: int
    board_id: int
    started: str
    status: str
    details: RunDetails


def failure_warning(label: str, user_id: str) -> str:
    """How a run records that a call got no reply, which leaves no result.

    The wording is a file format. Being a warning, it is erased with its user or its entry.
    """
    return f"User {user_id} is unfinished for {label}."


def users_with_failed_calls(db: Database, board_id: int, label: str) -> set[str]:
    """The users for whom a call of this entry got no reply, and no later run stored a result."""
    query = """
        SELECT user_id FROM results JOIN entries ON entries.id = entry_id
        WHERE run_id = ? AND label = ?
    """
    users: set[str] = set()
    for run in list_runs(db):
        if run.board_id != board_id:
            continue
        if users:
            users -= {user_id for (user_id,) in db.rows(query, run.id, label)}
        failures = filter(None, map(run.details.failure_in, run.details.warnings))
        users |= {user_id for failed, user_id in failures if failed == label}
    return users


def runs_with_results(db: Database) -> set[int]:
    """The ids of the runs that made some result which has not been replaced since."""
    return {id_ for (id_,) in db.rows("SELECT DISTINCT run_id FROM results WHERE NOT stale")}


def start_run(db: Database, board_id: int, details: RunDetails) -> int:
    row = (uuid.uuid4().hex, board_id, stored_now(), RUNNING, json.dumps(asdict(details)))
    return db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", *row)


def update_run(db: Database, run_id: int, status: str, details: RunDetails, spent: Ledger) -> None:
    with db.transaction():
        row = (status, json.dumps(asdict(details)), run_id)
        db.execute("UPDATE runs SET status = ?, details = ? WHERE id = ?", *row)
        rows = ((run_id, *key, *astuple(usage)) for key, usage in spent.items())
        db.insert("spending", rows, verb="REPLACE")


def list_runs(db: Database) -> list[Run]:
    """Oldest first, without those that failed before storing anything, as after a mistyped name."""
    query = """
        SELECT id, board_id, started, status, details FROM runs
        WHERE status != ? OR id IN (SELECT run_id FROM results) ORDER BY started, id
    """
    return [
        Run(id_, board_id, started, status, RunDetails(**json.loads(details)))
        for id_, board_id, started, status, details in db.rows(query, FAILED)
    ]


def unfinished_fresh_since(
    db: Database, board_id: int, entries: list[str], shard: list[int] | None
) -> float | None:
    """When the latest fresh run of these entries began, if it is worth finishing."""
    query = "SELECT details FROM runs WHERE board_id = ? ORDER BY started DESC, id DESC"
    for (text,) in db.rows(query, board_id):
        run = RunDetails(**json.loads(text))
        if run.fresh_since and (set(run.entries), run.shard) == (set(entries), shard):
            had_cut_prompts = any(
                seen["suspected_truncations"] for seen in run.observations.values()
            )
            return None if run.reached_end or had_cut_prompts else run.fresh_since
    return None


def board_spending(db: Database, board_id: int) -> Ledger:
    """What all of a board's runs paid."""
    spent = new_ledger()
    query = "SELECT spending.* FROM spending JOIN runs ON id = run_id WHERE board_id = ?"
    for _, stage, model, *usage in db.rows(query, board_id):
        spent[stage, model] += Usage(*usage)
    return spent
