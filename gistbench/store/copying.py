"""Copy one store's rows into another, in SQL, giving them the other's ids."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gistbench.records.board import Entry
from gistbench.records.oracle import GivenOracle
from gistbench.store.database import Database
from gistbench.store.origins import entry_origins, judge_difference, origin_difference
from gistbench.store.runs import RUNNING
from gistbench.store.taste import add_groups, board_groups
from gistbench.text import name_key

RESULT, CATEGORY, ORACLE, ORIGIN = "result", "category", "oracle", "origin"
TASTE_RESULT, GROUP = "taste_result", "group"

# The columns that identify a row in any store, for each table whose ids are its own.
_IDENTITIES = {
    "datasets": ["digest"],
    "boards": ["signature"],
    "entries": ["board_id", "label"],
    "runs": ["uid"],
}
_PARENTS = {"dataset_id": "datasets", "board_id": "boards", "entry_id": "entries", "run_id": "runs"}
# Two results are the same if these agree. What they cost may differ.
_VERDICT_TABLES = ("interests", "citations", "holdout_results")
_REFILED_CATEGORY = """COALESCE(
    (SELECT category FROM refiled WHERE result_id = s.result_id AND position = s.position),
    s.category
)"""
_TASTES = """
    JOIN source.taste_results s
    ON s.entry_id = i.old_entry_id AND s.user_id = i.user_id AND NOT s.stale
"""


class Conflict(NamedTuple):
    """A disagreement between an input store and the results merged before it.

    `subject` is an entry's label, an interest's name or an oracle file's name, by `kind`.
    """

    kind: str
    board: str
    user_id: str | None
    subject: str


@dataclass
class Copied:
    """The counts of one input's results, by outcome. The `left_out` ones were in conflict.

    `findings` counts those of the contamination audit that were added.
    """

    source: str
    added: int = 0
    already_there: int = 0
    left_out: int = 0
    unfinished: int = 0
    findings: int = 0
    conflicts: list[Conflict] = field(default_factory=list)


def copy_store(db: Database, path: Path, name: str) -> Copied:
    """Add what `db` lacks of the store at `path`, which must be at the same version.

    In a conflict, what `db` holds stays. Unfinished results are not copied, so that they never
    stand in the way of the finished ones that a later merge brings.
    """
    db.connection.create_function("name_key", 1, name_key, deterministic=True)
    db.execute("ATTACH ? AS source", str(path))
    try:
        with db.transaction(writing=False):  # a writer's lock would be taken on the source too
            copied = _Copier(db, name).copy()
            for (table,) in db.rows("SELECT name FROM temp.sqlite_master WHERE type = 'table'"):
                db.execute(f"DROP TABLE temp.{table}")
            return copied
    finally:
        db.execute("DETACH source")


class _Copier:
    """Copies one store's rows into another.

    In every statement, `s` is a row of the source and `t` one of the target.
    """

    def __init__(self, db: Database, name: str) -> None:
        self._db = db
        self._copied = Copied(name)

    def copy(self) -> Copied:
        for table, identity in _IDENTITIES.items():
            self._identify(table, identity)
        self._catch_up_runs()
        self._histories()
        self._oracles()
        self._list_results()
        self._list_tastes()
        self._check_origins()
        self._drop_superseded()
        self._recategorize()
        for table in ("categories", "pool", "mappings", "holdout_items", "spending", "events"):
            self._insert(table, f"source.{table} s", verb="INSERT OR IGNORE")
        self._insert("forgotten", "source.forgotten s", verb="INSERT OR IGNORE")
        self._compare_results()
        self._add_results()
        self._add_tastes()
        self._add_ratings()
        self._add_exposures()
        return self._copied

    def _values(self, table: str) -> dict[str, str]:
        """For each column, the SQL that gives a source row's value as the target would hold it."""
        special = {column: _new_id(parent, f"s.{column}") for column, parent in _PARENTS.items()}
        special |= {"id": "NULL", "result_id": "incoming.new"}
        if table == "interests":
            special["category"] = _REFILED_CATEGORY
        columns = self._db.rows("SELECT name FROM pragma_table_info(?, 'main')", table)
        return {column: special.get(column, f's."{column}"') for (column,) in columns}

    def _insert(self, table: str, rows: str, verb: str = "INSERT") -> None:
        values = ", ".join(self._values(table).values())
        self._db.execute(f"{verb} INTO main.{table} SELECT {values} FROM {rows}")

    def _identify(self, table: str, identity: list[str]) -> None:
        """Add the table's new rows, and note each source row's id in the target."""
        self._insert(table, f"source.{table} s ORDER BY s.id", verb="INSERT OR IGNORE")
        values = self._values(table)
        same = " AND ".join(f"t.{column} = {values[column]}" for column in identity)
        self._db.execute(f"CREATE TEMP TABLE {table}_ids (old INTEGER PRIMARY KEY, new INTEGER)")
        self._db.execute(f"""
            INSERT INTO {table}_ids
            SELECT s.id, t.id FROM source.{table} s CROSS JOIN main.{table} t ON {same}
        """)

    def _catch_up_runs(self) -> None:
        """Update the cost and status of runs that were still going when they were last merged."""
        query = """
            SELECT s.id, t.id, s.status, s.details, s.status != t.status, (
                (SELECT TOTAL(calls) FROM source.spending WHERE run_id = s.id)
                - (SELECT TOTAL(calls) FROM main.spending WHERE run_id = t.id)
            ) FROM source.runs s JOIN main.runs t USING (uid) WHERE t.status = ?
        """
        for old, new, status, details, ended, further_calls in self._db.rows(query, RUNNING):
            if ended or further_calls > 0:
                update = "UPDATE main.runs SET status = ?, details = ? WHERE id = ?"
                self._db.execute(update, status, details, new)
                self._insert("spending", f"source.spending s WHERE run_id = {old}", verb="REPLACE")

    def _histories(self) -> None:
        self._db.execute(f"""
            CREATE TEMP TABLE new_users AS
            SELECT DISTINCT b.dataset_id, s.user_id FROM source.all_results s
            JOIN source.entries e ON e.id = s.entry_id JOIN source.boards b ON b.id = e.board_id
            WHERE NOT EXISTS (
                SELECT 1 FROM main.histories t
                WHERE t.dataset_id = {_new_id("datasets", "b.dataset_id")} AND t.user_id = s.user_id
            ) ORDER BY 1, 2
        """)
        rows = "new_users CROSS JOIN source.histories s USING (dataset_id, user_id)"
        self._insert("histories", rows)

    def _oracles(self) -> None:
        query = """
            SELECT t.id, signature, s.oracle, t.oracle
            FROM source.boards s JOIN main.boards t USING (signature) WHERE s.oracle IS NOT NULL
        """
        for board_id, signature, theirs, ours in self._db.rows(query):
            if ours is None:
                self._db.execute("UPDATE main.boards SET oracle = ? WHERE id = ?", theirs, board_id)
                continue
            given, held = GivenOracle.from_json(theirs), GivenOracle.from_json(ours)
            if {**vars(given), "name": held.name} != vars(held):
                self._copied.conflicts.append(Conflict(ORACLE, signature, None, given.name))

    def _list_results(self) -> None:
        """List the source's finished results in `incoming`, with `held` if the target has one."""
        self._db.execute("""
            CREATE TEMP TABLE incoming (old INTEGER PRIMARY KEY, new INTEGER, held INTEGER,
                board_id INTEGER, entry_id INTEGER, user_id TEXT)
        """)
        self._db.execute("""
            INSERT INTO incoming SELECT s.id, t.id, t.id IS NOT NULL, e.board_id, e.id, s.user_id
            FROM source.results s
            JOIN entries_ids ON old = s.entry_id JOIN main.entries e ON e.id = new
            LEFT JOIN main.results t ON t.entry_id = e.id AND t.user_id = s.user_id
            WHERE s.finished
        """)
        query = "SELECT COUNT(*) FROM source.all_results WHERE NOT finished"
        self._copied.unfinished = self._db.value(query)

    def _check_origins(self) -> None:
        """Leave out an entry whose results here were made, or judged, by something else."""

        @cache
        def between_judges(our_board: int, their_board: int) -> str | None:
            return judge_difference(self._db, our_board, their_board)

        query = """
            SELECT s.board_id, s.settings, t.id, t.board_id, t.settings, signature
            FROM source.entries s JOIN entries_ids ON old = s.id JOIN main.entries t ON t.id = new
            JOIN main.boards b ON b.id = t.board_id
            WHERE t.id IN (SELECT entry_id FROM incoming UNION SELECT entry_id FROM incoming_tastes)
        """
        for their_board, theirs, entry_id, our_board, ours, signature in self._db.rows(query):
            entry, other = Entry.from_json(ours), Entry.from_json(theirs)
            held = entry_origins(self._db, our_board, entry)
            arriving = entry_origins(self._db, their_board, other, schema="source")
            difference = origin_difference(entry, held, arriving)
            difference = difference or between_judges(our_board, their_board)
            if not entry.is_like(other):
                difference = f"one is {entry.default_label} and the other {other.default_label}"
            if difference:
                subject = f"{entry.label}: {difference}"
                self._copied.conflicts.append(Conflict(ORIGIN, signature, None, subject))
                query = "SELECT old FROM incoming WHERE entry_id = ?"
                self._leave_out([old for (old,) in self._db.rows(query, entry_id)])
                self._copied.left_out += self._drop_tastes("entry_id = ?", entry_id)

    def _drop_superseded(self) -> None:
        """Of two stages of one result, keep the one that the judge has got further with.

        A stale result is replaced only by a later run's.
        """
        names = "SELECT position, name FROM {}.interests WHERE result_id = {}.id"
        theirs, ours = names.format("source", "s"), names.format("main", "t")
        query = f"""
            SELECT old, new, t.stale, t.finished AND t.unjudged < s.unjudged,
                (SELECT started FROM source.runs WHERE id = s.run_id)
                > (SELECT started FROM main.runs WHERE id = t.run_id)
            FROM incoming JOIN source.results s ON s.id = old JOIN main.results t ON t.id = new
            WHERE t.stale OR (
                (NOT t.finished OR t.unjudged != s.unjudged) AND t.fingerprint = s.fingerprint
                AND NOT EXISTS ({theirs} EXCEPT {ours}) AND NOT EXISTS ({ours} EXCEPT {theirs})
            )
        """
        for old, new, is_stale, is_further, theirs_is_later in self._db.rows(query):
            if is_further or (is_stale and not theirs_is_later):
                self._db.execute("DELETE FROM incoming WHERE old = ?", old)
                self._copied.already_there += 1
                continue
            for table in self._evidence_tables():  # foreign keys are off during a merge
                self._db.execute(f"DELETE FROM main.{table} WHERE result_id = ?", new)
            self._db.execute("DELETE FROM main.results WHERE id = ?", new)
            self._db.execute("UPDATE incoming SET new = NULL, held = 0 WHERE old = ?", old)

    def _recategorize(self) -> None:
        """Give each name the category that it already has for the user, as a run would."""
        db = self._db
        db.execute("""
            CREATE TEMP TABLE clashes (board_id INTEGER, user_id TEXT, name_key TEXT,
                theirs INTEGER, ours INTEGER, PRIMARY KEY (board_id, user_id, name_key))
        """)
        db.execute(f"""
            INSERT INTO clashes
            SELECT t.board_id, t.user_id, t.name_key, s.category_id, t.category_id
            FROM source.mappings s CROSS JOIN main.mappings t USING (user_id, name_key)
            WHERE t.board_id = {_new_id("boards", "s.board_id")} AND t.category_id != s.category_id
        """)
        db.execute("""
            CREATE TEMP TABLE refiled (result_id INTEGER, position INTEGER, category,
                PRIMARY KEY (result_id, position)) WITHOUT ROWID
        """)
        db.execute("""
            INSERT INTO refiled SELECT old, position, ours
            FROM incoming CROSS JOIN source.interests s ON s.result_id = old
            CROSS JOIN clashes USING (board_id, user_id)
            WHERE (incoming.board_id, incoming.user_id) IN (SELECT board_id, user_id FROM clashes)
                AND clashes.name_key = name_key(s.name) AND theirs = s.category
        """)
        query = """
            SELECT signature, user_id, name_key FROM clashes JOIN main.boards ON id = board_id
            ORDER BY 1, 2, 3
        """
        self._copied.conflicts += [Conflict(CATEGORY, *row) for row in db.rows(query)]
        query = """
            SELECT old FROM incoming WHERE NOT held AND old IN (SELECT result_id FROM refiled)
        """
        self._leave_out([old for (old,) in db.rows(query) if self._lacks_tests(old)])

    def _lacks_tests(self, old: int) -> bool:
        """Whether recategorizing has put an untested interest beside a verified, tested one."""
        query = f"""
            SELECT {_REFILED_CATEGORY}, verified, backing IS NOT NULL FROM source.interests s
            WHERE result_id = ? AND s.category IS NOT NULL AND verified IS NOT NULL
        """
        kinds = defaultdict(set)
        for category, verified, tested in self._db.rows(query, old):
            kinds[category].add((verified, tested))
        return any({(True, True), (False, False)} <= found for found in kinds.values())

    def _compare_results(self) -> None:
        differences = ["NOT (SELECT finished FROM main.results WHERE id = incoming.new)"]
        for table in _VERDICT_TABLES:
            values = self._values(table)
            same = " AND ".join(f't."{column}" IS {value}' for column, value in values.items())
            theirs = f"source.{table} s WHERE s.result_id = incoming.old"
            ours = f"main.{table} t WHERE t.result_id = incoming.new"
            differences += [
                f"(SELECT COUNT(*) FROM {theirs}) != (SELECT COUNT(*) FROM {ours})",
                f"EXISTS (SELECT 1 FROM {theirs} AND NOT EXISTS (SELECT 1 FROM {ours} AND {same}))",
            ]
        differing = self._db.rows(f"""
            SELECT old, signature, user_id, label FROM incoming
            JOIN main.entries e ON e.id = entry_id JOIN main.boards b ON b.id = e.board_id
            WHERE held AND ({" OR ".join(differences)}) ORDER BY 2, 4, 3
        """)
        self._copied.conflicts += [Conflict(RESULT, *row[1:]) for row in differing]
        self._leave_out([row[0] for row in differing])
        self._copied.already_there += self._db.value("SELECT COUNT(*) FROM incoming WHERE held")

    def _leave_out(self, results: list[int]) -> None:
        self._copied.left_out += len(results)
        for old in results:
            self._db.execute("DELETE FROM incoming WHERE old = ?", old)

    def _add_results(self) -> None:
        self._insert("results", "incoming CROSS JOIN source.results s ON s.id = old WHERE NOT held")
        self._db.execute("""
            UPDATE incoming SET new = (
                SELECT id FROM main.results t
                WHERE t.entry_id = incoming.entry_id AND t.user_id = incoming.user_id
            ) WHERE NOT held
        """)
        for table in self._evidence_tables():
            self._insert(table, f"{_evidence(table)} WHERE NOT held")
        self._copied.added = self._db.value("SELECT COUNT(*) FROM incoming WHERE NOT held")

    def _list_tastes(self) -> None:
        """List in `incoming_tastes` each entry's users, in the groups that fit both stores.

        They have a result, or are `due` one, or both.
        """
        db = self._db
        db.execute("""
            CREATE TEMP TABLE incoming_tastes AS
            SELECT s.entry_id AS old_entry_id, e.id AS entry_id, e.board_id, s.user_id,
                MAX(s.due) AS due
            FROM (
                SELECT entry_id, user_id, 1 AS due FROM source.taste_due
                UNION ALL SELECT entry_id, user_id, 0 FROM source.taste_results
            ) s JOIN entries_ids ON old = s.entry_id JOIN main.entries e ON e.id = new
            GROUP BY s.entry_id, s.user_id
        """)
        query = "SELECT old, new, signature FROM boards_ids JOIN main.boards ON id = new"
        for old, new, signature in db.rows(query):
            ours = {
                user: one for one in board_groups(db, new) if one.number for user in one.members
            }
            fitting = []
            for group in board_groups(db, old, schema="source"):
                differing = [
                    u for u in group.members if u in ours and ours[u].members != group.members
                ]
                if not differing:
                    fitting.append(group)
                    continue
                dropped = sum(
                    self._drop_tastes("board_id = ? AND user_id = ?", new, user_id)
                    for user_id in group.members
                )
                if group.number:
                    self._copied.conflicts.append(Conflict(GROUP, signature, differing[0], ""))
                    self._copied.left_out += dropped
                else:  # a lone user's test just gives way to their group's
                    self._copied.already_there += dropped
            add_groups(db, new, fitting)

    def _drop_tastes(self, condition: str, *values: object) -> int:
        """Take these users off `incoming_tastes`. Returns how many results they had."""
        query = (
            f"SELECT COUNT(*) FROM (SELECT * FROM incoming_tastes WHERE {condition}) i {_TASTES}"
        )
        results: int = self._db.value(query, *values)
        self._db.execute(f"DELETE FROM incoming_tastes WHERE {condition}", *values)
        return results

    def _add_tastes(self) -> None:
        """Of two results for one user, take the later stage. Any other difference is a conflict."""
        db = self._db
        db.execute("""
            INSERT OR IGNORE INTO main.taste_due
            SELECT entry_id, user_id FROM incoming_tastes WHERE due
        """)
        rows = f"""
            source.taste_items s WHERE ({_new_id("boards", "s.board_id")}, s.user_id)
            IN (SELECT board_id, user_id FROM incoming_tastes)
        """
        self._insert("taste_items", rows, verb="INSERT OR IGNORE")
        query = f"""
            SELECT s.rowid, signature, i.user_id, label, CASE
                WHEN t.user_id IS NULL THEN 'added'
                WHEN t.stale THEN IIF(
                    (SELECT started FROM source.runs WHERE id = s.run_id)
                    > (SELECT started FROM main.runs WHERE id = t.run_id), 'added', 'held')
                WHEN s.row_limit != t.row_limit THEN IIF(s.row_limit < t.row_limit, 'added', 'held')
                WHEN (s.likes, s.dislikes) != (t.likes, t.dislikes) THEN 'conflict'
                WHEN s.unjudged != t.unjudged THEN IIF(s.unjudged < t.unjudged, 'added', 'held')
                WHEN (s.about_likes, s.about_dislikes) != (t.about_likes, t.about_dislikes)
                    THEN 'conflict'
                ELSE 'held' END
            FROM incoming_tastes i {_TASTES}
            JOIN main.entries e ON e.id = i.entry_id JOIN main.boards b ON b.id = i.board_id
            LEFT JOIN main.taste_results t ON t.entry_id = i.entry_id AND t.user_id = i.user_id
            ORDER BY 2, 4, 3
        """
        for row, signature, user_id, label, outcome in db.rows(query):
            if outcome == "added":
                rows = f"source.taste_results s WHERE s.rowid = {row}"
                self._insert("taste_results", rows, verb="REPLACE")
                self._copied.added += 1
            elif outcome == "held":
                self._copied.already_there += 1
            else:
                self._copied.left_out += 1
                self._copied.conflicts.append(Conflict(TASTE_RESULT, signature, user_id, label))

    def _add_ratings(self) -> None:
        """Copy new citation ratings, each whole, including those of results already held."""
        self._db.execute(f"""
            CREATE TEMP TABLE new_ratings AS SELECT old, rater FROM {_evidence("rated_profiles")}
            WHERE held AND (new, rater) NOT IN (SELECT result_id, rater FROM main.rated_profiles)
        """)
        for table in self._evidence_tables():
            if "rater" in self._values(table):
                rows = f"{_evidence(table)} WHERE held AND (old, rater) IN new_ratings"
                self._insert(table, rows)

    def _add_exposures(self) -> None:
        """Copy the contamination findings. Of two with the same settings, the later stays."""
        rows = """
            source.contamination s LEFT JOIN main.contamination t USING (digest, model, settings)
            WHERE t.audited IS NULL OR t.audited < s.audited
        """
        self._copied.findings = self._db.value(f"SELECT COUNT(*) FROM {rows}")
        self._insert("contamination", rows, verb="REPLACE")

    def _evidence_tables(self) -> list[str]:
        """Every table that references `results`, whichever migration added it."""
        query = """
            SELECT DISTINCT name FROM main.sqlite_master, pragma_foreign_key_list(name, 'main')
            WHERE type = 'table' AND "from" = 'result_id'
        """
        return [table for (table,) in self._db.rows(query)]


def _new_id(table: str, old: str) -> str:
    return f"(SELECT ids.new FROM {table}_ids ids WHERE ids.old = {old})"


def _evidence(table: str) -> str:
    return f"incoming CROSS JOIN source.{table} s ON s.result_id = incoming.old"
