"""The second half of migration 5: turn the warnings in `runs.details` into events.

This is the only code that reads a message. The wordings are those of store versions 1 to 4.
"""

import json
import re
import sqlite3
from collections.abc import Mapping

from gistbench.records.events import Event, Kind, by_entry
from gistbench.text import encodable

_WORDINGS = {
    Kind.NAME_TOO_LONG: r"The name of the interest .* does not fit the judge's context",
    Kind.JUDGE_CANNOT_READ: r"\S+ reads English, and met text in another script",
    Kind.REPLICA_SET_ASIDE: r"\S+ is set aside, to be tried again later",
    Kind.BATCH_LOST: r"(A batch of|Batch) .* is gone, so its calls are sent again",
    Kind.WORKER_LOST: r"A Ray worker was lost",
    Kind.PRECISION_MISSED: r"Precision \S+ was not reached",
    Kind.JUDGE_CHANGED: r"The judge .* is now served as ",
    Kind.FAILED_EXAM: r".* (could not finish|failed) the exam",
    Kind.CUT_REPLIES: r"Replies were cut off at the output cap(?P<counts>.*)",
    Kind.EMPTY_REPLIES: r"Replies were empty(?P<counts>.*)",
    Kind.CITED_HELD_OUT: r"(?P<label>.*) cites held-out objects",
    Kind.STALE_RESULTS: r"(?P<label>.*) has moved on since it was run on ",
    Kind.SELF_JUDGED: r"(?P<judge>.*) judges its own answers",
    Kind.CUT_PROMPTS: r"(?P<model>.*?) at .* counted \d+ tokens in a prompt of about ",
    Kind.UNFINISHED_THINKING: r"(?P<model>.*) spent its output cap on thinking",
    Kind.MIXED_MODELS: r"(?P<model>.*) is served as both ",
}


def move_warnings(connection: sqlite3.Connection) -> None:
    """Give every warning at least one event, with the same words."""
    query = (
        "SELECT runs.id, board_id, settings, details FROM runs JOIN boards ON boards.id = board_id"
    )
    for run_id, board_id, settings, text in connection.execute(query).fetchall():
        board, details = json.loads(settings), json.loads(text)
        entries = "SELECT label, model FROM entries WHERE board_id = ?"
        stored = dict(connection.execute(entries, (board_id,)))
        models = {label: stored.get(label, "") for label in details["entries"]}
        for warning in details.pop("warnings"):
            for event in _events(encodable(warning), models):
                for one in by_entry(event, models, judges=(board["judge"], board.get("mapper"))):
                    connection.execute(
                        "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?, ?)",
                        (run_id, one.kind.value, one.entry, one.user_id, one.message),
                    )
        statement = "UPDATE runs SET details = ? WHERE id = ?"
        connection.execute(statement, (json.dumps(details), run_id))


def _events(warning: str, models: Mapping[str, str]) -> list[Event]:
    """`models` has the model of each of the run's entries, by label."""
    for label in sorted(models, key=len, reverse=True):
        start, found, _ = f"{warning} ".partition(f" is unfinished for {label}. ")
        if found and start.startswith("User "):
            return [Event(Kind.FAILED_CALL, warning, label, start.removeprefix("User "))]
    for kind, wording in _WORDINGS.items():
        if match := re.match(wording, warning):
            named = match.groupdict()
            labels = [label for label, model in models.items() if _names(named, label, model)]
            whole_run = Event(kind, warning, model=named.get("model"))
            return [Event(kind, warning, label) for label in labels] or [whole_run]
    return [Event(Kind.OTHER, warning)]


def _names(named: Mapping[str, str], label: str, model: str) -> bool:
    """Whether the groups that a wording has matched name this entry."""
    counted = rf"chunks? for {re.escape(label)}(, \d| and \d|\. Raise|\. If)"
    is_counted = bool(re.search(counted, named.get("counts", "")))
    return is_counted or named.get("label") == label or named.get("judge") == model
