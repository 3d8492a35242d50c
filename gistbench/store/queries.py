"""The queries behind scores, leaderboards and reports. They return evidence and counts only."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from gistbench.records.evidence import REASONS, Counters
from gistbench.records.holdout import HeldOutCounts
from gistbench.records.taxonomy import Category
from gistbench.records.usage import Usage
from gistbench.store.database import Database
from gistbench.store.events import users_with_failed_calls
from gistbench.store.results import COUNTER_COLUMNS, HOLDOUT_COUNTS, held_out_counts

_RESULTS = "results JOIN entries ON entries.id = entry_id"
_JUDGED = "category IS NOT NULL AND verified IS NOT NULL"


class JudgedInterest(NamedTuple):
    """An interest with a category and a verdict. The counts are None without a retrieval test."""

    category: Category
    verified: bool
    correct: int | None
    backing: int | None


class JudgedProfile(NamedTuple):
    """The judged interests of one entry, for one user whom it has finished."""

    label: str
    user_id: str
    interests: list[JudgedInterest]


class ResultSummary(NamedTuple):
    """One user's result without its interests. `from_file` is true for `--predictions`."""

    user_id: str
    finished: bool
    from_file: bool
    counters: Counters


class StageUsage(NamedTuple):
    """The calls, tokens and cost of one stage, for one user."""

    user_id: str
    stage: str
    usage: Usage


class VerdictCounts(NamedTuple):
    """How many of a user's interests were judged, were verified, and failed for each reason."""

    interests: int
    verified: int
    reasons: dict[str, int]


class DatasetSize(NamedTuple):
    users: int
    objects: int
    engagements: int


def judged_profiles(
    db: Database, board_id: int, user_ids: Collection[str] | None = None
) -> Iterator[JudgedProfile]:
    """Yield a board's finished results, or those of `user_ids`. Call it inside a transaction."""
    results = f"SELECT results.id, label, user_id FROM {_RESULTS} WHERE board_id = ? AND finished"
    interests = f"""
        SELECT category, verified, correct, backing FROM interests WHERE result_id = ? AND {_JUDGED}
    """
    for result_id, label, user_id in db.rows(results, board_id):
        if user_ids is None or user_id in user_ids:
            rows = db.rows(interests, result_id)
            yield JudgedProfile(label, user_id, [JudgedInterest(*row) for row in rows])


def held_out_results(db: Database, board_id: int) -> dict[tuple[str, str], HeldOutCounts]:
    """The counts of each measured held-out test, by entry label and user."""
    query = f"""
        SELECT label, user_id, {HOLDOUT_COUNTS}
        FROM {_RESULTS} JOIN holdout_results ON result_id = results.id WHERE board_id = ?
    """
    return {
        (label, user_id): counts
        for label, user_id, *columns in db.rows(query, board_id)
        if (counts := held_out_counts(columns))
    }


def users_with_hidden_citations(db: Database, board_id: int) -> dict[str, int]:
    """For each entry that cites held-out objects, the number of users for whom it does."""
    query = f"""
        SELECT label, COUNT(*) FROM {_RESULTS} JOIN holdout_results ON result_id = results.id
        WHERE board_id = ? AND hidden_cited != '[]' AND NOT stale GROUP BY label
    """
    return dict(db.rows(query, board_id))


def board_users(db: Database, board_id: int) -> list[str]:
    """The sorted ids of all users with a result on the board, scored or not."""
    query = f"SELECT DISTINCT user_id FROM {_RESULTS} WHERE board_id = ? ORDER BY user_id"
    return [user_id for (user_id,) in db.rows(query, board_id)]


def count_with_finished(db: Database, board_id: int, label: str, user_ids: Collection[str]) -> int:
    """How many users these are, together with those whom the entry has finished."""
    query = f"SELECT user_id FROM {_RESULTS} WHERE board_id = ? AND label = ? AND finished"
    return len({*user_ids, *(user_id for (user_id,) in db.rows(query, board_id, label))})


def tests_taken(db: Database, board_id: int) -> list[str]:
    """The names of the tests that the board has some result of."""
    query = """
        SELECT DISTINCT test FROM all_results JOIN entries ON entries.id = entry_id
        WHERE board_id = ?
    """
    return [test for (test,) in db.rows(query, board_id)]


def users_on_both_boards(db: Database, first_id: int, second_id: int) -> list[str]:
    """The ids of the users with a result on each of two boards."""
    query = f"""
        SELECT user_id FROM {_RESULTS}
        WHERE board_id IN (?, ?) GROUP BY user_id HAVING COUNT(DISTINCT board_id) = 2
    """
    return [user_id for (user_id,) in db.rows(query, first_id, second_id)]


def history_lengths(db: Database, board_id: int) -> dict[str, int]:
    """Each user's number of engagements. An imported board has none."""
    query = f"""
        SELECT user_id, MAX(history_length) FROM {_RESULTS}
        WHERE board_id = ? AND history_length IS NOT NULL GROUP BY user_id
    """
    return dict(db.rows(query, board_id))


def result_summaries(db: Database, board_id: int, label: str) -> list[ResultSummary]:
    """A summary of each of an entry's results, finished or not.

    A user whom failed calls have left without a result has an empty, unfinished one.
    """
    query = f"""
        SELECT user_id, finished, fingerprint, {COUNTER_COLUMNS} FROM {_RESULTS}
        WHERE board_id = ? AND label = ? AND NOT stale
    """
    stored = [
        ResultSummary(user_id, bool(finished), bool(fingerprint), Counters(*counts))
        for user_id, finished, fingerprint, *counts in db.rows(query, board_id, label)
    ]
    failed = users_with_failed_calls(db, board_id, label) - {one.user_id for one in stored}
    return stored + [ResultSummary(user, False, False, Counters()) for user in sorted(failed)]


def stale_labels(db: Database, board_id: int, user_id: str) -> set[str]:
    """The entries that have moved on since their result for this user was made."""
    query = f"SELECT label FROM {_RESULTS} WHERE board_id = ? AND user_id = ? AND stale"
    return {label for (label,) in db.rows(query, board_id, user_id)}


def stage_usages(db: Database, board_id: int, label: str) -> list[StageUsage]:
    """An entry's usage, ordered by user and stage so that sums of costs are reproducible."""
    query = f"""
        SELECT user_id, usage.* FROM {_RESULTS} JOIN usage ON result_id = results.id
        WHERE board_id = ? AND label = ? ORDER BY user_id, stage
    """
    return [
        StageUsage(user_id, stage, Usage(*usage))
        for user_id, _result_id, stage, _model, *usage in db.rows(query, board_id, label)
    ]


def verdict_counts(db: Database, board_id: int, label: str) -> dict[str, VerdictCounts]:
    """An entry's counts, by user. A user without a judged interest is left out."""
    reason_sums = ", ".join("SUM(reason IS ?)" for _ in REASONS)
    query = f"""
        SELECT user_id, COUNT(*), SUM(verified), {reason_sums}
        FROM {_RESULTS} JOIN interests ON result_id = results.id
        WHERE board_id = ? AND label = ? AND {_JUDGED} GROUP BY user_id
    """
    return {
        user_id: VerdictCounts(interests, verified, dict(zip(REASONS, reasons, strict=True)))
        for user_id, interests, verified, *reasons in db.rows(query, *REASONS, board_id, label)
    }


def dataset_size(db: Database, dataset_id: int) -> DatasetSize | None:
    """The size of a dataset, or None where the store does not know it."""
    [counts] = db.rows("SELECT users, objects, engagements FROM datasets WHERE id = ?", dataset_id)
    return None if None in counts else DatasetSize(*counts)


def retrieval_test_sizes(db: Database, board_id: int) -> tuple[int, int] | None:
    """The fewest and the most items in any of a board's retrieval tests, if it has any."""
    query = f"""
        SELECT MIN(json_array_length(test_items)), MAX(json_array_length(test_items))
        FROM {_RESULTS} JOIN evidence ON result_id = results.id
        WHERE board_id = ? AND json_array_length(test_items)
    """
    [(fewest, most)] = db.rows(query, board_id)
    return (fewest, most) if most else None
