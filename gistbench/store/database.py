"""Open a store, and bring it up to date."""

import json
import sqlite3
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from gistbench.errors import IncompleteError, InputError, MissingFileError
from gistbench.files import StrPath, check_writable
from gistbench.files.database import BUSY_SECONDS, ReadOnlyError, connect_read_only, explaining
from gistbench.files.writing import create_private
from gistbench.store.old_warnings import move_warnings

if sys.platform != "win32":
    import fcntl

APPLICATION_ID = 0x47495354  # "GIST"
MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
IN_MEMORY = ":memory:"
_MOST_VALUES = 999  # in one statement, before SQLite 3.32
_AFTER_MIGRATION = {"005_events": move_warnings}  # what SQL cannot do


def cache_path_of(store: StrPath) -> Path | None:
    """The call cache that goes with a store. A link to the store shares it, unless it has one."""
    if str(store) == IN_MEMORY:
        return None
    beside = Path(f"{store}.cache").absolute()
    return beside if beside.exists() else Path(f"{Path(store).resolve()}.cache")


class Database:
    """A connection to a store. Without `create`, a missing file is an error and none is made.

    The store keeps SQLite's rollback journal. That is slower than a write-ahead log, but it is safe
    on a network file system, and the one file is always the whole store.

    A store that cannot be written can still be read. If it needs migrating, a temporary copy is
    read in its place, and every write is refused.
    """

    def __init__(self, path: StrPath, *, create: bool = False) -> None:
        self.path = Path(path)
        self.in_memory = str(path) == IN_MEMORY
        if self.path.is_dir():
            raise InputError(f"{path} is a folder. Give a store's file name, such as results.db.")
        if not create and not self.path.exists():
            raise MissingFileError(
                f"There is no store {path}. Check the path, or make one with `gistbench run`."
            )
        try:
            if not self.in_memory:
                create_private(self.path)
            # SQLite would take a relative name that starts with `file:` for a URI.
            self.connection = _connect(path if self.in_memory else self.path.absolute())
        except (OSError, sqlite3.OperationalError) as error:
            raise InputError(f"Cannot open {path}: {error}. Check the path.") from error
        try:
            try:
                self._prepare(create)
            except ReadOnlyError:
                self._prepare_copy()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.close()
        if isinstance(error, json.JSONDecodeError):  # SQLite does not check the JSON that it holds
            raise self._damaged(error) from error

    def close(self) -> None:
        self.connection.close()

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._explaining():
            return self.connection.execute(query, values).fetchall()

    def each_row(self, query: str, *values: object) -> Iterator[Any]:
        """Like `rows`, for more of them than memory should hold."""
        with self._explaining():
            yield from self.connection.execute(query, values)

    def value(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(query, *values)
        return rows[0][0] if rows else None

    def execute(self, statement: str, *values: object) -> int:
        """Run a statement, and return the id of the row that it inserted, if any."""
        with self._explaining():
            return self.connection.execute(statement, values).lastrowid or 0

    def insert(self, table: str, rows: Iterable[Sequence[object]], *, verb: str = "INSERT") -> None:
        """Add rows that give every column, in the table's order."""
        listed = list(rows)
        width = len(listed[0]) if listed else 1
        marks, step = f"({', '.join('?' * width)})", _MOST_VALUES // width
        # Many rows a statement: `executemany` would hand over the interpreter's lock at each row.
        for start in range(0, len(listed), step):
            some = listed[start : start + step]
            statement = f"{verb} INTO {table} VALUES {', '.join([marks] * len(some))}"
            self.execute(statement, *chain.from_iterable(some))

    @contextmanager
    def transaction(self, *, writing: bool = True) -> Iterator[None]:
        """All or nothing; for a reader, one consistent view. An inner one joins the outer."""
        if self.connection.in_transaction:
            yield
            return
        try:
            self.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield
            self.execute("COMMIT")
        finally:
            self.connection.rollback()

    @contextmanager
    def in_use(self, *, alone: bool = False) -> Iterator[None]:
        """Runs share a store. Whatever erases from it must be `alone`, and a run waits for that."""
        if self.in_memory or sys.platform == "win32":
            yield
            return
        path = Path(f"{self.path.resolve()}.lock")
        with explaining(path):
            create_private(path)
            lock = path.open("a+b")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
            except BlockingIOError:
                raise IncompleteError(
                    f"Another process is using {self.path}. Run again when it has ended."
                ) from None
            yield

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            with explaining(self.path):
                yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # a fault of this program, and not of the file
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise self._damaged(error) from error

    def _damaged(self, cause: Exception) -> InputError:
        return InputError(
            f"{self.path} is not a gistbench store, or is damaged ({str(cause)[:100]}). Restore it "
            "from a copy, or give another --results-db."
        )

    def _prepare_copy(self) -> None:
        self.close()
        self.connection = _connect("")  # a temporary file, which SQLite deletes
        with self._explaining(), connect_read_only(self.path) as original:
            original.backup(self.connection)
        self._prepare(create=False)
        self.execute("PRAGMA query_only = ON")

    def _prepare(self, create: bool) -> None:
        self.execute("PRAGMA foreign_keys = ON")
        with self.transaction(writing=False):
            version = self._version(create)
        if version < len(MIGRATIONS):
            with self.transaction():
                # Read again under the lock: another process may have migrated meanwhile.
                for migration in MIGRATIONS[self._version(create) :]:
                    self._migrate(migration)
                self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _migrate(self, migration: Path) -> None:
        for statement in _statements(migration.read_text(encoding="utf-8")):
            self.execute(statement)
        if finish := _AFTER_MIGRATION.get(migration.stem):
            with self._explaining():
                finish(self.connection)

    def _version(self, create: bool) -> int:
        with self._explaining():
            is_new = create and not table_names(self.connection)
            if is_new and (self.in_memory or self.path.stat().st_size != 1):
                return 0  # SQLite takes a file of one byte for an empty one
            return store_version(self.connection, self.path)


def table_names(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}


def is_store(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID)


def store_version(connection: sqlite3.Connection, path: Path) -> int:
    """How many migrations the store has had. Refuses any other file, and a newer store."""
    if not is_store(connection):
        if "ig_results" in table_names(connection):
            raise InputError(
                f"{path} is a store of the reference implementation. Copy its results into a new "
                f"store with `gistbench import {path} --results-db NEW.db`."
            )
        raise not_a_store(path)
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise InputError(
            f"{path} was written by a newer gistbench (store version {version}; this one reads up "
            f"to {len(MIGRATIONS)}). It was left as it is. Upgrade gistbench."
        )
    return version


def not_a_store(path: Path) -> InputError:
    return InputError(f"{path} is not a gistbench store. Check the path.")


def existing_store(path: StrPath) -> AbstractContextManager[Database | None]:
    """The store that a command will write to, if it is there yet. No file is made."""
    if str(path) in ("", IN_MEMORY):
        raise InputError("A run needs a file to keep its results in, such as results.db.")
    if Path(path).exists():
        return Database(path, create=True)
    check_writable(path)
    return nullcontext()


def _connect(path: StrPath) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


def _statements(script: str) -> Iterator[str]:
    """Split a script, since `executescript` would commit the migration's transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def stored_json(values: Sequence[object] | None) -> str | None:
    return None if values is None else orjson.dumps(values).decode()


def stored_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="microseconds")


def stored_now() -> str:
    return stored_time(time.time())
