"""Write and read the taste test: a board's groups and their items, and each entry's results."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple

import orjson

from gistbench.errors import IncompleteError
from gistbench.records.taste import (
    Group,
    GroupTest,
    HiddenItem,
    TasteProfile,
    TasteResult,
    groups_by_user,
)
from gistbench.records.usage import Usage
from gistbench.store.database import Database, stored_json, stored_time

_ENTRY = "(SELECT id FROM entries WHERE board_id = ?1 AND label = ?2)"


def board_groups(db: Database, board_id: int, schema: str = "main") -> list[Group]:
    """The board's groups in order, and then its lone users."""
    query = f"""
        SELECT user_id, taste_group FROM {schema}.taste_users WHERE board_id = ?
        ORDER BY taste_group, user_id
    """
    members, alone = defaultdict(list), []
    for user_id, number in db.rows(query, board_id):
        if number is None:
            alone.append(Group(None, (user_id,)))
        else:
            members[number].append(user_id)
    return [*(Group(number, tuple(sorted(own))) for number, own in members.items()), *alone]


def add_groups(db: Database, board_id: int, groups: Iterable[Group]) -> None:
    """Add those that are new. A lone user who joins a group loses the results of their own test."""
    held = groups_by_user(board_groups(db, board_id))
    number = max((group.number or 0 for group in held.values()), default=0)
    for group in groups:
        earlier = {held[user] for user in group.members if user in held}
        if [one.members for one in earlier] == [group.members]:
            continue
        if any(one.number for one in earlier):
            raise IncompleteError(
                "Another process has just put some of these users into other groups. Run the same "
                "command to go on."
            )
        for lone in earlier:
            dissolve(db, board_id, lone)
        number += bool(group.number)
        new_number = number if group.number else None
        db.insert("taste_users", ((board_id, user, new_number) for user in group.members))


def dissolve(db: Database, board_id: int, group: Group) -> None:
    """Delete a group, with its items and every entry's results for it."""
    of_board = "entry_id IN (SELECT id FROM main.entries WHERE board_id = ?)"
    for user_id in group.members:
        for table in ("taste_results", "taste_due"):
            statement = f"DELETE FROM main.{table} WHERE {of_board} AND user_id = ?"
            db.execute(statement, board_id, user_id)
        for table in ("taste_items", "taste_users"):
            statement = f"DELETE FROM main.{table} WHERE board_id = ? AND user_id = ?"
            db.execute(statement, board_id, user_id)


def set_due(db: Database, board_id: int, label: str, user_ids: Iterable[str]) -> None:
    """Measure the entry on these users too; or on them alone, if it had not finished the others.

    So a smaller run gives a standing after a larger one that stopped, and users whose calls failed
    never just drop out of a mean.
    """
    if unfinished_users(db, board_id, label):
        db.execute(f"DELETE FROM taste_due WHERE entry_id = {_ENTRY}", board_id, label)
    entry_id = db.value(f"SELECT {_ENTRY}", board_id, label)
    db.insert("taste_due", ((entry_id, user) for user in user_ids), verb="INSERT OR IGNORE")


def due_users(db: Database, board_id: int, label: str) -> set[str]:
    query = f"SELECT user_id FROM taste_due WHERE entry_id = {_ENTRY}"
    return {user_id for (user_id,) in db.rows(query, board_id, label)}


def unfinished_users(db: Database, board_id: int, label: str) -> set[str]:
    """The users whom the entry is measured on, and has no current result for."""
    query = f"SELECT user_id FROM taste_results WHERE {_current(db, board_id, label)}"
    return due_users(db, board_id, label) - {user for (user,) in db.rows(query, board_id, label)}


def row_limit(db: Database, board_id: int, label: str, since: float = 0.0) -> int | None:
    """The fewest rows that the entry's context was found to hold, in runs `since` that time."""
    query = f"""
        SELECT MIN(row_limit) FROM taste_results JOIN runs ON runs.id = run_id
        WHERE entry_id = {_ENTRY} AND NOT stale AND started >= ?3
    """
    limit: int | None = db.value(query, board_id, label, stored_time(since))
    return limit


def users_shown_more_rows(db: Database, board_id: int, label: str) -> set[str]:
    """Those whose results do not count, since the entry's context held fewer rows of others."""
    query = f"""
        SELECT user_id FROM taste_results WHERE entry_id = {_ENTRY} AND NOT stale AND row_limit > ?3
    """
    return {user for (user,) in db.rows(query, board_id, label, row_limit(db, board_id, label))}


def _current(db: Database, board_id: int, label: str) -> str:
    """SQL for the entry's results that count: not stale, nor from more rows than the others."""
    limit = row_limit(db, board_id, label) or "NULL"
    return f"entry_id = {_ENTRY} AND NOT stale AND row_limit IS {limit}"


def settled_users(db: Database, board_id: int, label: str, since: float) -> dict[str, str]:
    """The users whom runs `since` that time left nothing to ask, with their fingerprints."""
    query = f"""
        SELECT user_id, fingerprint FROM taste_results JOIN runs ON runs.id = run_id
        WHERE {_current(db, board_id, label)} AND NOT unjudged AND started >= ?3
    """
    return dict(db.rows(query, board_id, label, stored_time(since)))


def unjudged_questions(db: Database, board_id: int, label: str) -> tuple[int, int]:
    """How many questions went unjudged for the entry's due users, and how many were asked."""
    query = f"""
        SELECT TOTAL(unjudged), TOTAL(questions) FROM taste_results
        JOIN taste_due USING (entry_id, user_id) WHERE {_current(db, board_id, label)}
    """
    [(unjudged, questions)] = db.rows(query, board_id, label)
    return int(unjudged), int(questions)


def save_test(db: Database, board_id: int, test: GroupTest) -> None:
    query = "SELECT 1 FROM taste_items WHERE board_id = ? AND user_id = ? LIMIT 1"
    for user_id, items in test.items():
        if not db.value(query, board_id, user_id):
            rows = (
                (board_id, user_id, position, id_, text, signal, stored_json(seen_by))
                for position, (id_, text, signal, seen_by) in enumerate(items)
            )
            db.insert("taste_items", rows)


def load_test(db: Database, board_id: int, members: Sequence[str]) -> GroupTest:
    """A group's items. Each member has none until some entry has a result for one of them."""
    query = """
        SELECT object_id, text, signal, seen_by FROM taste_items
        WHERE board_id = ? AND user_id = ? ORDER BY position
    """
    return {
        user_id: [
            HiddenItem(id_, text, signal, tuple(orjson.loads(seen_by)))
            for id_, text, signal, seen_by in db.rows(query, board_id, user_id)
        ]
        for user_id in members
    }


def save_result(
    db: Database, board_id: int, run_id: int, label: str, user_id: str, result: TasteResult
) -> None:
    profile = result.profile
    row = (
        *(db.value(f"SELECT {_ENTRY}", board_id, label), user_id, run_id, False),
        result.fingerprint,
        *map(stored_json, (profile.likes, profile.dislikes)),
        *(profile.failure, profile.reply, profile.truncated, profile.row_limit),
        *map(stored_json, (sorted(result.about_likes), sorted(result.about_dislikes))),
        *(result.questions, result.unjudged),
        stored_json([[*line, *astuple(usage)] for line, usage in sorted(result.usage.items())]),
        profile.lender,
    )
    db.insert("taste_results", [row], verb="REPLACE")


def load_results(
    db: Database, board_id: int, label: str, user_ids: Collection[str] | None = None
) -> dict[str, TasteResult]:
    """The entry's current results by user: all those that it is measured on, or some of them."""
    query = f"""
        SELECT user_id, fingerprint, likes, dislikes, failure, reply, truncated, row_limit,
            about_likes, about_dislikes, questions, unjudged, usage
        FROM taste_results JOIN taste_due USING (entry_id, user_id)
        WHERE {_current(db, board_id, label)} ORDER BY user_id
    """
    return {
        user_id: _result(*columns)
        for user_id, *columns in db.rows(query, board_id, label)
        if user_ids is None or user_id in user_ids
    }


def _result(
    fingerprint: str,
    likes: str,
    dislikes: str,
    failure: str | None,
    reply: str,
    truncated: int,
    limit: int | None,
    about_likes: str,
    about_dislikes: str,
    questions: int,
    unjudged: int,
    usage: str,
) -> TasteResult:
    names = tuple(orjson.loads(likes)), tuple(orjson.loads(dislikes))
    result = TasteResult(
        TasteProfile(*names, failure, reply, bool(truncated), limit),
        frozenset(orjson.loads(about_likes)),
        frozenset(orjson.loads(about_dislikes)),
        questions,
        unjudged,
        fingerprint=fingerprint,
    )
    for stage, model, *amounts in orjson.loads(usage):
        result.usage[stage, model] = Usage(*amounts)
    return result
