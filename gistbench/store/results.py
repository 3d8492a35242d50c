"""Write and read one user's evidence."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, fields
from typing import NamedTuple

import orjson

from gistbench.records.engagement import Engagement, History
from gistbench.records.evidence import (
    ChunkFailure,
    Citation,
    Counters,
    Finding,
    RetrievalTest,
    Specificity,
    UserResult,
)
from gistbench.records.holdout import GROUPS, GroupCount, HeldOutCounts, HeldOutItem, HeldOutResult
from gistbench.records.outcome import UserOutcome
from gistbench.records.usage import Usage
from gistbench.store.database import Database, stored_json, stored_time

COUNTER_COLUMNS = ", ".join(field.name for field in fields(Counters))
HOLDOUT_COUNTS = ", ".join(f"{group}, {group}_selected" for group in GROUPS)


class Renewal(NamedTuple):
    """The entries whose results from before `since` a --fresh run replaces."""

    labels: Collection[str] = ()
    since: float = 0.0


_NO_RENEWAL = Renewal()


def known_categories(db: Database, board_id: int, user_id: str, renewal: Renewal) -> dict[str, int]:
    """The names already mapped for this user, by `name_key`, while any result still uses them."""
    query = """
        SELECT label, started >= ? FROM entries CROSS JOIN results ON entry_id = entries.id
        JOIN runs ON runs.id = run_id WHERE entries.board_id = ? AND user_id = ? AND NOT stale
    """
    current = db.rows(query, stored_time(renewal.since), board_id, user_id)
    if not any(is_new or label not in renewal.labels for label, is_new in current):
        return {}
    query = "SELECT name_key, category_id FROM mappings WHERE board_id = ? AND user_id = ?"
    return dict(db.rows(query, board_id, user_id))


def settled_users(db: Database, board_id: int, label: str, since: float) -> dict[str, str]:
    """The users whom runs `since` that time left nothing to ask, with their fingerprints."""
    query = """
        SELECT user_id, fingerprint FROM results
        JOIN entries ON entries.id = entry_id JOIN runs ON runs.id = run_id
        WHERE entries.board_id = ? AND label = ? AND finished AND NOT unjudged AND started >= ?
    """
    return dict(db.rows(query, board_id, label, stored_time(since)))


def unjudged_questions(db: Database, board_id: int, labels: Collection[str]) -> tuple[int, int]:
    """How many questions went unjudged in these entries' current results, and were asked."""
    query = """
        SELECT label, SUM(unjudged), SUM(questions) FROM results
        JOIN entries ON entries.id = entry_id WHERE board_id = ? AND NOT stale GROUP BY label
    """
    rows = [row for row in db.rows(query, board_id) if row[0] in labels]
    return sum(row[1] for row in rows), sum(row[2] for row in rows)


def save_outcome(
    db: Database,
    board_id: int,
    run_id: int,
    history: History,
    outcome: UserOutcome,
    renewal: Renewal = _NO_RENEWAL,
) -> bool:
    """Store a user's evidence in one transaction, replacing those of the same entries.

    Returns False, and stores nothing, if another process has mapped one of the names differently
    since they were read. An unfinished result never replaces a finished one of the same profile.
    """
    user_id = outcome.user_id
    with db.transaction():
        known = known_categories(db, board_id, user_id, renewal)
        if outcome.categories and not known:
            db.execute("DELETE FROM mappings WHERE board_id = ? AND user_id = ?", board_id, user_id)
        if any(known.get(name, new) != new for name, new in outcome.categories.items()):
            return False
        mappings = ((board_id, user_id, *mapping) for mapping in outcome.categories.items())
        db.insert("mappings", mappings, verb="INSERT OR IGNORE")
        if outcome.results or outcome.tastes:  # `store forget` must know whose the items are
            _save_history(db, board_id, history)
        for label, result in outcome.results.items():
            query = "SELECT id FROM entries WHERE board_id = ? AND label = ?"
            place = (db.value(query, board_id, label), user_id)
            query = (
                "SELECT fingerprint FROM results WHERE entry_id = ? AND user_id = ? AND finished"
            )
            if result.finished or db.value(query, *place) != result.fingerprint:
                db.execute("DELETE FROM results WHERE entry_id = ? AND user_id = ?", *place)
                _save_result(db, (*place, run_id), len(history.engagements) or None, result)
    return True


def _save_history(db: Database, board_id: int, history: History) -> None:
    place = (db.value("SELECT dataset_id FROM boards WHERE id = ?", board_id), history.user_id)
    if not db.value("SELECT 1 FROM histories WHERE dataset_id = ? AND user_id = ? LIMIT 1", *place):
        db.insert(
            "histories",
            (
                (*place, position, row.object_id, row.interaction_type, row.object_text)
                for position, row in enumerate(history.objects.values())
            ),
        )


def _save_result(
    db: Database, place: tuple[int, str, int], history_length: int | None, result: UserResult
) -> None:
    row = (*place, result.finished, result.fingerprint, history_length, *astuple(result.counters))
    id_ = db.execute(f"INSERT INTO results VALUES (NULL{', ?' * len(row)}, 0)", *row)
    findings = list(enumerate(result.findings))
    untested = (None, None, None)
    db.insert(
        "interests",
        (
            (id_, n, f.name, f.category, f.verified, f.reason, *(f.specificity or untested))
            for n, f in findings
        ),
    )
    db.insert(
        "evidence",
        (
            (
                id_,
                n,
                f.excerpt,
                f.rationale,
                *map(stored_json, (f.invented_ids, *(f.test or untested))),
            )
            for n, f in findings
        ),
    )
    db.insert(
        "citations",
        (
            (id_, n, rank, cited.object_id, cited.signal, cited.relevant)
            for n, finding in findings
            for rank, cited in enumerate(finding.citations)
        ),
    )
    db.insert("failures", ((id_, *failure) for failure in result.failures))
    db.insert("usage", ((id_, *key, *astuple(usage)) for key, usage in result.usage.items()))


def load_history(db: Database, dataset_id: int, user_id: str) -> History:
    """The user's distinct objects, newest first. It is empty for imported results."""
    query = """
        SELECT object_id, text, signal FROM histories
        WHERE dataset_id = ? AND user_id = ? ORDER BY position
    """
    rows = db.rows(query, dataset_id, user_id)
    return History(user_id, [Engagement(user_id, *row) for row in rows])


def load_result(db: Database, board_id: int, label: str, history: History) -> UserResult | None:
    """An entry's result for the user whose history this is, as it was saved."""
    query = f"""
        SELECT results.id, finished, fingerprint, {COUNTER_COLUMNS}
        FROM results JOIN entries ON entries.id = entry_id
        WHERE board_id = ? AND label = ? AND user_id = ?
    """
    with db.transaction(writing=False):
        if not (rows := db.rows(query, board_id, label, history.user_id)):
            return None
        id_, finished, fingerprint, *counters = rows[0]
        query = "SELECT chunk, reason, reply FROM failures WHERE result_id = ? ORDER BY chunk"
        result = UserResult(
            _load_findings(db, id_, history),
            [ChunkFailure(*row) for row in db.rows(query, id_)],
            Counters(*counters),
            finished=bool(finished),
            fingerprint=fingerprint,
        )
        for _, stage, model, *usage in db.rows("SELECT * FROM usage WHERE result_id = ?", id_):
            result.usage[stage, model] = Usage(*usage)
        query = f"SELECT {HOLDOUT_COUNTS}, selected_ids, hidden_cited FROM holdout_results"
        for *counts, selected, cited in db.rows(f"{query} WHERE result_id = ?", id_):
            ids = orjson.loads(selected), orjson.loads(cited)
            result.held_out = HeldOutResult(held_out_counts(counts), *ids)
    return result


def held_out_counts(columns: Sequence[int]) -> HeldOutCounts | None:
    """The record for the columns `HOLDOUT_COUNTS`, which are all NULL where unmeasured."""
    if None in columns:
        return None
    return HeldOutCounts(*map(GroupCount, columns[::2], columns[1::2]))


def load_held_out_items(db: Database, board_id: int, user_id: str) -> list[HeldOutItem]:
    """The user's held-out test. It is empty on a board without --holdout."""
    query = """
        SELECT object_id, text, kind FROM holdout_items
        WHERE board_id = ? AND user_id = ? ORDER BY object_id
    """
    return [HeldOutItem(*row) for row in db.rows(query, board_id, user_id)]


def _load_findings(db: Database, result_id: int, history: History) -> list[Finding]:
    findings = []
    query = """
        SELECT name, excerpt, rationale, category, verified, reason, correct, selected, backing,
            invented_ids, test_items, test_answers, test_picks
        FROM interests JOIN evidence USING (result_id, position)
        WHERE result_id = ? ORDER BY position
    """
    for name, excerpt, rationale, category, verified, reason, *rest in db.rows(query, result_id):
        finding = Finding(name, [], [], excerpt, rationale, category, _to_bool(verified), reason)
        invented, items, answers, picks = (text and orjson.loads(text) for text in rest[3:])
        finding.invented_ids = invented
        finding.test = None if items is None else RetrievalTest(items, answers, picks)
        finding.specificity = None if rest[0] is None else Specificity(*rest[:3])
        findings.append(finding)
    query = """
        SELECT position, object_id, signal, relevant FROM citations
        WHERE result_id = ? ORDER BY position, rank
    """
    for position, object_id, signal, relevant in db.rows(query, result_id):
        text = history.objects[object_id].object_text
        findings[position].citations.append(Citation(object_id, signal, text, _to_bool(relevant)))
    return findings


def _to_bool(value: int | None) -> bool | None:
    return None if value is None else bool(value)


def finished_results(db: Database, board_id: int) -> list[tuple[str, str, int]]:
    """The user, label and id of each finished result, in the order of the entries."""
    query = """
        SELECT user_id, label, results.id FROM results JOIN entries ON entries.id = entry_id
        WHERE board_id = ? AND finished ORDER BY entries.id
    """
    return db.rows(query, board_id)


def history_size(db: Database, dataset_id: int, user_id: str) -> int:
    """How many distinct objects the user's stored history has."""
    query = "SELECT COUNT(*) FROM histories WHERE dataset_id = ? AND user_id = ?"
    return int(db.value(query, dataset_id, user_id))


def verified_names(db: Database, result_id: int) -> list[str]:
    query = "SELECT name FROM interests WHERE result_id = ? AND verified ORDER BY position"
    return [name for (name,) in db.rows(query, result_id)]


def relevant_citations(db: Database, result_id: int) -> list[tuple[str, str]]:
    """The interest's name and the object's id, for each citation that verified an interest."""
    query = """
        SELECT name, object_id FROM interests JOIN citations USING (result_id, position)
        WHERE result_id = ? AND verified AND relevant
    """
    return db.rows(query, result_id)


def times_cited(db: Database, result_id: int) -> list[int]:
    """For each object that a result cites, the number of interests that cite it."""
    query = "SELECT COUNT(*) FROM citations WHERE result_id = ? GROUP BY object_id"
    return [count for (count,) in db.rows(query, result_id)]


def failed_chunks(db: Database, board_id: int, label: str, reason: str) -> dict[str, int]:
    """How many of the entry's chunks failed for this reason, by user."""
    query = """
        SELECT user_id, COUNT(*) FROM results JOIN failures ON result_id = results.id
        JOIN entries ON entries.id = entry_id
        WHERE board_id = ? AND label = ? AND reason = ? GROUP BY user_id
    """
    return dict(db.rows(query, board_id, label, reason))
