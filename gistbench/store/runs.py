"""The record of each run: where it was pointed, what it noticed and what it paid."""

import json
import uuid
from dataclasses import asdict, astuple, dataclass, field
from typing import Any, Literal

from gistbench.records.stored import from_stored
from gistbench.records.usage import Ledger, Usage, new_ledger
from gistbench.store.database import Database, stored_now
from gistbench.version import __version__

RUNNING, DONE, INCOMPLETE, FAILED = "running", "done", "incomplete", "failed"

LISTED = f"(runs.status != '{FAILED}' OR runs.id IN (SELECT run_id FROM all_results))"
"""SQL for the runs that count: not those that failed before storing anything, as after a typo."""


@dataclass
class RunDetails:
    """What a run was asked for, and what it noticed.

    `observations` is the engine's, by model. `shard` is (I, N). Each URL is a place, as in
    `records.places`. A run with `same_model` vouched that its places were the earlier ones' models.

    A fresh run asked again whatever was older than `fresh_since`, and put the older results of the
    `renewed` entries out of date. `model_urls` is by label. `options` has what it takes to make the
    run again that neither the board nor the entries hold. `set_oracle` says that it replaced or
    dropped the board's oracle file.

    `due` has, by label, how many users the entry has in the evidence test once the run and all its
    fellow shards are done. `stopped` says what cut the run short. A log that `has_times` is split
    by them, and not at random.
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
    version: str = __version__
    model_urls: dict[str, str] = field(default_factory=dict)
    renewed: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    set_oracle: bool = False
    due: dict[str, int] | None = None
    stopped: Literal["budget", "error", "interrupt"] | None = None
    has_times: bool | None = None
    same_model: bool = False

    def served_as(self, model: str, place: str | None = None) -> set[str]:
        """The names that the model was served under: at this place, if the run had several."""
        seen = self.observations.get(model, {})
        return set(seen.get("served_at", {}).get(place, seen.get("served_as", ())))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "RunDetails":
        return from_stored(cls, json.loads(text))


@dataclass(frozen=True)
class Run:
    id: int
    board_id: int
    started: str
    status: str
    details: RunDetails


def has_results(db: Database, run: Run, label: str | None = None, user: str | None = None) -> bool:
    """Whether some result that the run made, of this entry and user if given, is still current."""
    of_user = "?4 IS NULL" if user is None else "user_id = ?4"
    query = f"""
        SELECT 1 FROM entries CROSS JOIN all_results ON entry_id = entries.id
        WHERE board_id = ?1 AND run_id = ?2 AND label = IFNULL(?3, label) AND {of_user}
        AND NOT stale LIMIT 1
    """
    return bool(db.value(query, run.board_id, run.id, label, user))


def start_run(db: Database, board_id: int, details: RunDetails) -> int:
    row = (uuid.uuid4().hex, board_id, stored_now(), RUNNING, details.to_json())
    return db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", *row)


def update_run(db: Database, run_id: int, status: str, details: RunDetails, spent: Ledger) -> None:
    with db.transaction():
        row = (status, details.to_json(), run_id)
        db.execute("UPDATE runs SET status = ?, details = ? WHERE id = ?", *row)
        rows = ((run_id, *key, *astuple(usage)) for key, usage in spent.items())
        db.insert("spending", rows, verb="REPLACE")


def set_details(db: Database, run_id: int, details: RunDetails) -> None:
    db.execute("UPDATE runs SET details = ? WHERE id = ?", details.to_json(), run_id)


def list_runs(db: Database, *, even_failed: bool = False) -> list[Run]:
    """The `LISTED` runs, or all of them, oldest first."""
    query = f"""
        SELECT id, board_id, started, status, details FROM runs
        WHERE ? OR {LISTED} ORDER BY started, id
    """
    return [
        Run(id_, board_id, started, status, RunDetails.from_json(details))
        for id_, board_id, started, status, details in db.rows(query, even_failed)
    ]


def unfinished_fresh_since(
    db: Database, board_id: int, entries: list[str], shard: list[int] | None
) -> float | None:
    """When the latest fresh run of these entries began, if it is worth finishing."""
    for run in reversed(list_runs(db, even_failed=True)):
        details = run.details
        is_same = set(details.entries) == set(entries) and details.shard == shard
        if run.board_id == board_id and is_same and details.fresh_since:
            return None if details.reached_end else details.fresh_since
    return None


def board_spending(db: Database, board_id: int) -> Ledger:
    """What all of a board's runs paid."""
    spent = new_ledger()
    query = "SELECT spending.* FROM spending JOIN runs ON id = run_id WHERE board_id = ?"
    for _, stage, model, *usage in db.rows(query, board_id):
        spent[stage, model] += Usage(*usage)
    return spent
