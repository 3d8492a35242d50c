"""The call cache: every paid reply, in a disposable SQLite file."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gistbench.client.calls import Messages, Reply
from gistbench.client.dialect import Dialect, ServerQuirks
from gistbench.errors import InputError
from gistbench.files.database import BUSY_SECONDS, explaining, on_local_disk
from gistbench.records.board import Sampling


def call_key(model: str, messages: Messages, sampling: Sampling) -> bytes:
    """Identifies a call. The URL and the API key play no part, so a server may move."""
    settings = {name: value for name, value in vars(sampling).items() if value}
    shape = [(message["role"], len(message["content"])) for message in messages]
    key = hashlib.sha256(json.dumps([model, settings, shape], sort_keys=True).encode())
    for message in messages:  # hashed as they are, since JSON would take longer than the hash
        key.update(message["content"].encode(errors="surrogatepass"))
    return key.digest()


def _key_of(dialect: Dialect) -> bytes:
    return call_key(dialect.model, [], dialect.sampling)


class OpenBatch(NamedTuple):
    """Calls sent to the Batch API and not yet collected. `id` is None until it is known."""

    file_id: str
    id: str | None
    keys: list[str]


class CallCache:
    """Replies by call. Without a path, they last as long as this object.

    Only what was written `since` that time is found.
    """

    def __init__(self, path: Path | None = None, *, since: float = 0.0) -> None:
        self._name = str(path or "the temporary call cache")
        self._since = since
        logged = path is not None and on_local_disk(path)
        try:
            with explaining(self._name):
                if path:
                    path.parent.mkdir(parents=True, exist_ok=True)
                self._lock = Path(f"{path}.lock").open("ab") if logged else None  # noqa: SIM115
            with self._writing():
                self._db = sqlite3.connect(
                    path or "", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
                )
                self._db.executescript(
                    f"""
                    PRAGMA journal_mode = {"WAL" if logged else "DELETE"};
                    PRAGMA synchronous = NORMAL;
                    PRAGMA wal_autocheckpoint = 4000;
                    CREATE TABLE IF NOT EXISTS replies (
                        key BLOB PRIMARY KEY, written REAL NOT NULL, reply TEXT NOT NULL
                    ) WITHOUT ROWID;
                    CREATE TABLE IF NOT EXISTS batches (
                        file_id TEXT PRIMARY KEY, id TEXT, keys TEXT NOT NULL, model TEXT NOT NULL
                    );
                    CREATE TABLE IF NOT EXISTS lessons (
                        key BLOB PRIMARY KEY, written REAL NOT NULL, lessons TEXT NOT NULL
                    );
                    """
                )
        except sqlite3.DatabaseError as error:
            raise self._damaged(error) from error

    def get(self, key: bytes) -> Reply | None:
        query = "SELECT reply FROM replies WHERE key = ? AND written >= ?"
        try:
            with explaining(self._name):
                row = self._db.execute(query, (key, self._since)).fetchone()
        except sqlite3.DatabaseError as error:
            raise self._damaged(error) from error
        return Reply(**json.loads(row[0])) if row else None

    def put(self, key: bytes, reply: Reply) -> None:
        """Once this returns, the reply survives the death of the process."""
        self._write(
            "REPLACE INTO replies VALUES (?, ?, ?)", key, time.time(), json.dumps(vars(reply))
        )

    def drop(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            self._write("DELETE FROM replies WHERE key = ?", key)

    def open_batches(self, model: str) -> list[OpenBatch]:
        rows = self._db.execute("SELECT file_id, id, keys FROM batches WHERE model = ?", (model,))
        return [OpenBatch(file_id, id_, keys.split()) for file_id, id_, keys in rows]

    def save_batch(self, model: str, batch: OpenBatch) -> None:
        row = (batch.file_id, batch.id, " ".join(batch.keys), model)
        self._write("REPLACE INTO batches VALUES (?, ?, ?, ?)", *row)

    def close_batch(self, batch: OpenBatch) -> None:
        self._write("DELETE FROM batches WHERE file_id = ?", batch.file_id)

    def load_quirks(self, dialect: Dialect) -> None:
        query = "SELECT lessons FROM lessons WHERE key = ? AND written >= ?"
        if row := self._db.execute(query, (_key_of(dialect), self._since)).fetchone():
            dialect.quirks = ServerQuirks(**json.loads(row[0]))

    def save_quirks(self, dialect: Dialect) -> None:
        row = (_key_of(dialect), time.time(), json.dumps(vars(dialect.quirks)))
        self._write("REPLACE INTO lessons VALUES (?, ?, ?)", *row)

    def close(self) -> None:
        with self._writing():
            self._db.close()
        if self._lock:
            self._lock.close()

    def _write(self, statement: str, *values: object) -> None:
        with self._writing():
            self._db.execute(statement, values)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """SQLite before 3.51.3 can corrupt a write-ahead log that two processes write at once."""
        with explaining(self._name):
            if not self._lock:
                yield
                return
            import fcntl  # the log is used on Linux alone, where a local disk can be recognised

            fcntl.flock(self._lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._lock, fcntl.LOCK_UN)

    def _damaged(self, error: Exception) -> InputError:
        return InputError(
            f"The call cache {self._name} cannot be read: {error}. Delete it. Stored results are "
            "not affected, but calls for unfinished users will be made again."
        )
