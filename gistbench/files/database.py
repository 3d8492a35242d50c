"""What the SQLite files have in common: waiting for each other, and failing clearly."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gistbench.errors import GistbenchError, IncompleteError

BUSY_SECONDS = 600.0

_NETWORK_FILE_SYSTEMS = re.compile(
    "nfs|cifs|smb|lustre|gpfs|beegfs|ceph|gluster|afs|9p|panfs|weka|virtiofs|fuse"
)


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
        if re.search("readonly|unable to open|Permission", str(error)):
            raise GistbenchError(
                f"Cannot write {path}: {error}. Check its folder and permissions."
            ) from error
        raise
