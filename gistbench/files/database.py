"""What the SQLite files have in common: waiting for each other, and failing clearly."""

import re
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gistbench.errors import GistbenchError, IncompleteError

BUSY_SECONDS = 600.0

_NETWORK_FILE_SYSTEMS = re.compile(
    "nfs|cifs|smb|lustre|gpfs|beegfs|ceph|gluster|afs|9p|panfs|weka|virtiofs|fuse"
)


class ReadOnlyError(GistbenchError):
    """A database file, or its folder, cannot be written."""


def on_local_disk(path: Path, mounts: Path = Path("/proc/mounts")) -> bool:
    """Whether `path` is known to be on this host's own disk, as SQLite's write-ahead log needs."""
    try:
        table = [line.split() for line in mounts.read_text(errors="replace").splitlines()]
    except OSError:
        return False
    kinds = {Path(point.replace("\\040", " ")): kind for _, point, kind, *_ in table}
    kind = next((kinds[folder] for folder in path.resolve().parents if folder in kinds), None)
    return kind is not None and not _NETWORK_FILE_SYSTEMS.match(kind)


@contextmanager
def connect_read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """Connect to a file, or to a recovered copy if its writer was killed in a transaction."""
    with TemporaryDirectory() as folder, closing(_connect(path, Path(folder))) as connection:
        yield connection


def _connect(path: Path, folder: Path) -> sqlite3.Connection:
    path = path.resolve()
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=BUSY_SECONDS, uri=True)
    try:
        connection.execute("PRAGMA schema_version")  # the first read meets the journal
    except sqlite3.DatabaseError:
        connection.close()
        if not Path(f"{path}-journal").exists():
            raise
        for suffix in ("", "-journal"):  # rolling the journal back is a write
            shutil.copyfile(f"{path}{suffix}", folder / f"recovered.db{suffix}")
        return sqlite3.connect(folder / "recovered.db")
    return connection


@contextmanager
def erasing(execute: Callable[[str], object]) -> Iterator[None]:
    """Leave no byte in a file of the rows that the block deletes. `execute` runs a statement on it.

    The first rebuild drops old copies of rows from free pages, and shows that there is disk space
    before anything is deleted. So a process that is killed later leaves none of those behind.
    """
    execute("PRAGMA secure_delete = ON")
    execute("VACUUM")
    yield
    execute("VACUUM")


@contextmanager
def explaining(path: Path | str) -> Iterator[None]:
    """Turn the failures of a disk or a database file into messages."""
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        if re.search("full|disk I/O|No space|quota", str(error)):
            raise IncompleteError(
                f"Cannot write {path}: {error}. What was stored is safe. Free some disk space, "
                "then run again to go on."
            ) from error
        if "locked" in str(error):
            raise IncompleteError(
                f"Another process is holding {path}. Run again when it has ended."
            ) from error
        if re.search("readonly|Read-only|unable to open|Permission", str(error)):
            raise ReadOnlyError(
                f"Cannot write {path}: {error}. Check its folder and permissions."
            ) from error
        raise
