"""Read SQLite files that must not change by a byte."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gistbench.errors import InputError
from gistbench.files.database import connect_read_only
from gistbench.files.sources import SQLITE_HEADER, Source
from gistbench.store.database import MIGRATIONS, Database, not_a_store, store_version


def is_database(path: Path) -> bool:
    return Source.of(path).head(len(SQLITE_HEADER)).startswith(SQLITE_HEADER)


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
        raise not_a_store(path)
    if path.suffix == ".cache":  # merely opening one would leave its write-ahead log behind
        raise InputError(f"{path} is a call cache, not a store. Leave it out.")
    with read_only(path) as connection, TemporaryDirectory(dir=scratch) as folder:
        if store_version(connection, path) == len(MIGRATIONS):
            yield Path(connection.execute("PRAGMA database_list").fetchone()[2])
            return
        with closing(sqlite3.connect(copy := Path(folder, "upgraded.db"))) as other:
            connection.backup(other)
        Database(copy).close()
        yield copy
