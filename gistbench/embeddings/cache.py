"""Embeddings kept on disk. The cache is disposable: no fault in it fails a run."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

log = logging.getLogger(__name__)

_LOCK_WAIT_SECONDS = 5


class VectorCache:
    """Vectors by the digest of their text, in an SQLite file that processes can share."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._warned = False

    def get(self, texts: Iterable[str]) -> dict[str, bytes]:
        """The vectors of those texts that have one."""
        found = {}
        with suppress(_Unusable), self._connection() as connection:
            for text in texts:
                query = "SELECT vector FROM vectors WHERE key = ?"
                row = connection.execute(query, (_key(text),)).fetchone()
                if row and isinstance(row[0], bytes):
                    found[text] = row[0]
        return found

    def put(self, vectors: Mapping[str, bytes]) -> None:
        rows = [(_key(text), vector) for text, vector in vectors.items()]
        with suppress(_Unusable), self._connection() as connection:
            connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with (
                closing(sqlite3.connect(self.path, timeout=_LOCK_WAIT_SECONDS)) as connection,
                connection,
            ):
                connection.execute("PRAGMA synchronous = OFF")
                connection.execute(
                    "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
                )
                yield connection
        except (sqlite3.Error, OSError) as error:
            if type(error) is sqlite3.DatabaseError:  # a damaged file, so the next call starts anew
                with suppress(OSError):
                    self.path.unlink()
            elif not self._warned:
                self._warned = True
                log.warning(
                    "Cannot use the embedding cache %s (%s), so later runs will be slower. "
                    "Set GISTBENCH_CACHE to a writable folder.",
                    self.path,
                    error,
                )
            raise _Unusable from error


class _Unusable(Exception):
    """The file failed this time, and the caller goes on without it."""


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
