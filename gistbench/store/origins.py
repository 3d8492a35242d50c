"""What made an entry's stored results, so that results of different origins never share a row."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gistbench.records.board import Entry, is_llm
from gistbench.records.evidence import NO_ANSWER
from gistbench.records.outcome import EVIDENCE, TASTE, TestName
from gistbench.store.boards import boards_by_id
from gistbench.store.database import Database, stored_time
from gistbench.store.runs import RunDetails

_TABLES = {EVIDENCE: "results", TASTE: "taste_results"}
_OF_ENTRY = "entry_id = (SELECT id FROM entries WHERE board_id = ? AND label = ?)"


class Origin(NamedTuple):
    """Where some of an entry's results came from: ready profiles, or a model and its prompt.

    `object_name` is the part of the prompt that neither the board nor the entry fixes.
    """

    from_file: bool
    object_name: str
    served_as: set[str]


def entry_origins(
    db: Database, board_id: int, entry: Entry, since: float = 0.0, schema: str = "main"
) -> list[Origin]:
    """The origins of the entry's finished results, of runs `since` that time, oldest first."""
    query = f"""
        SELECT fingerprint != '', details FROM {schema}.all_results
        JOIN {schema}.entries ON entries.id = entry_id JOIN {schema}.runs ON runs.id = run_id
        WHERE entries.board_id = ? AND label = ? AND finished AND started >= ?
        GROUP BY run_id, fingerprint != '' ORDER BY started
    """
    origins = []
    for from_file, text in db.rows(query, board_id, entry.label, stored_time(since)):
        run = RunDetails.from_json(text)
        served_as = run.served_as(entry.model, run.model_urls.get(entry.label))
        origins.append(Origin(bool(from_file), run.object_name, served_as))
    return origins


def runs_with_results(
    db: Database, label: str | None = None, since: float = 0.0, schema: str = "main"
) -> set[int]:
    """The ids of the runs `since` that time that made a current result, of this entry if given."""
    query = f"""
        SELECT DISTINCT run_id FROM {schema}.all_results
        JOIN {schema}.entries ON entries.id = entry_id JOIN {schema}.runs ON runs.id = run_id
        WHERE label = IFNULL(?, label) AND NOT stale AND started >= ?
    """
    return {run_id for (run_id,) in db.rows(query, label, stored_time(since))}


def judge_difference(db: Database, our_id: int, their_id: int) -> str | None:
    """What shows that the attached `source` had another judge or mapper on this board, if any."""

    def names(model: str, schema: str, board_id: int) -> set[str]:
        current = runs_with_results(db, schema=schema)
        rows = db.rows(f"SELECT id, details FROM {schema}.runs WHERE board_id = ?", board_id)
        runs = [RunDetails.from_json(details) for id_, details in rows if id_ in current]
        return {name for run in runs for name in run.served_as(model, run.judge_url)}

    board = boards_by_id(db)[our_id]
    for model in filter(is_llm, filter(None, (board.judge, board.mapper))):
        ours, theirs = names(model, "main", our_id), names(model, "source", their_id)
        if ours and theirs and ours.isdisjoint(theirs):
            return f"{model} judged one as {min(ours)} and the other as {min(theirs)}"
    return None


def origin_difference(entry: Entry, ours: Sequence[Origin], theirs: Sequence[Origin]) -> str | None:
    """What keeps two sets of an entry's results from sharing a row, if anything."""
    if not ours or not theirs:
        return None
    if {one.from_file for one in ours}.isdisjoint(one.from_file for one in theirs):
        return "one comes from calls and the other from a file"
    if ours[0].from_file:
        return None
    nouns = {one.object_name for one in ours}.isdisjoint(one.object_name for one in theirs)
    if nouns and entry.uses_object_name:
        return "their prompts have another --object-name"
    names, other_names = served_names(ours), served_names(theirs)
    if names and other_names and names.isdisjoint(other_names):
        return f"one was served as {min(names)} and the other as {min(other_names)}"
    return None


def served_names(origins: Iterable[Origin]) -> set[str]:
    return {name for origin in origins for name in origin.served_as}


def stored_entry(db: Database, board_id: int, label: str) -> Entry | None:
    """The entry under this label, if it has any result."""
    query = """
        SELECT settings FROM entries WHERE board_id = ? AND label = ?
        AND EXISTS (SELECT 1 FROM all_results WHERE entry_id = entries.id)
    """
    settings = db.value(query, board_id, label)
    return Entry.from_json(settings) if settings else None


def stored_fingerprints(db: Database, board_id: int, label: str, test: TestName) -> dict[str, str]:
    """The fingerprint of each of the entry's results, by user. It is empty where a call made it."""
    query = f"SELECT user_id, fingerprint FROM {_TABLES[test]} WHERE {_OF_ENTRY}"
    return dict(db.rows(query, board_id, label))


def users_stored_before(
    db: Database, board_id: int, label: str, test: TestName, time: float
) -> list[str]:
    query = f"""
        SELECT user_id FROM {_TABLES[test]} JOIN runs ON runs.id = run_id
        WHERE {_OF_ENTRY} AND started < ?
    """
    return [user_id for (user_id,) in db.rows(query, board_id, label, stored_time(time))]


def mark_stale(
    db: Database, board_id: int, label: str, test: TestName, user_ids: Iterable[str]
) -> None:
    change = "stale = 1, finished = 0" if test == EVIDENCE else "stale = 1"
    statement = f"UPDATE {_TABLES[test]} SET {change} WHERE {_OF_ENTRY} AND user_id = ?"
    with db.transaction():
        for user_id in user_ids:
            db.execute(statement, board_id, label, user_id)


def count_stale(db: Database, board_id: int, label: str, test: TestName) -> int:
    query = f"SELECT COUNT(*) FROM {_TABLES[test]} WHERE {_OF_ENTRY} AND stale"
    return int(db.value(query, board_id, label))


def has_answered(db: Database, board_id: int, label: str) -> bool:
    """Whether any call behind the entry's current results was neither refused nor empty."""
    queries = [
        f"""
        SELECT 1 FROM results WHERE {_OF_ENTRY} AND NOT stale AND chunks
        > (SELECT COUNT(*) FROM failures WHERE result_id = results.id AND reason IN (?, ?))
        """,
        f"""
        SELECT 1 FROM taste_results WHERE {_OF_ENTRY} AND NOT stale
        AND IFNULL(failure, '') NOT IN (?, ?)
        """,
    ]
    return any(db.value(f"{query} LIMIT 1", board_id, label, *NO_ANSWER) for query in queries)
