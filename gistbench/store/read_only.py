"""Read SQLite files that must not change by a byte."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gistbench.errors import InputError
from gistbench.files.database import connect_read_only
from gistbench.files.sources import SQLITE_HEADER, Source
from gistbench.store.database import APPLICATION_ID, MIGRATIONS, Database


def is_database(path: Path) -> bool:
    return Source.of(path).head(len(SQLITE_HEADER)).startswith(SQLITE_HEADER)


def table_names(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}


def is_store(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID)


@contextmanager
def read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """Connect to an input, whose damage is reported as that input's."""
    try:
        with connect_read_only(path) as connection:
            yield connection
    except sqlite3.DatabaseError as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, cause: object) -> InputError:
    return InputError(f"Cannot read {path} ({cause}). Copy it again, or leave it out.")


@contextmanager
def up_to_date(path: Path, scratch: Path) -> Iterator[Path]:
    """A store at today's version: the file itself, or a copy of it upgraded in `scratch`."""
    if not is_database(path):
        raise _not_a_store(path)
    if path.suffix == ".cache":  # merely opening one would leave its write-ahead log behind
        raise InputError(f"{path} is a call cache, not a store. Leave it out.")
    with read_only(path) as connection, TemporaryDirectory(dir=scratch) as folder:
        if not is_store(connection):
            if "ig_results" in table_names(connection):
                raise InputError(
                    f"{path} is a store of the reference implementation. Copy its results with "
                    f"`gistbench import {path}` instead."
                )
            raise _not_a_store(path)
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise InputError(f"{path} was written by a newer gistbench. Upgrade gistbench.")
        if version == len(MIGRATIONS):
            yield Path(connection.execute("PRAGMA database_list").fetchone()[2])
            return
        with closing(sqlite3.connect(copy := Path(folder, "upgraded.db"))) as other:
            connection.backup(other)
        Database(copy).close()
        yield copy


def _not_a_store(path: Path) -> InputError:
    return InputError(f"{path} is not a gistbench store. Leave it out.")
