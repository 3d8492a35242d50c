"""The call cache: every paid reply, in a disposable SQLite file."""

import asyncio
import hashlib
import json
import logging
import re
import sqlite3
import sys
import threading
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gistbench.client.calls import Messages, Reply
from gistbench.client.dialect import Dialect, ServerQuirks
from gistbench.errors import IncompleteError, InputError
from gistbench.files.database import BUSY_SECONDS, erasing, explaining, on_local_disk
from gistbench.files.writing import create_private
from gistbench.records.board import Sampling
from gistbench.text import encodable

if sys.platform != "win32":
    import fcntl

log = logging.getLogger(__name__)

Stored = TypeVar("Stored", Reply, ServerQuirks)

_SCHEMA = """
CREATE TABLE IF NOT EXISTS replies (
    key BLOB PRIMARY KEY, written REAL NOT NULL, reply TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS batches (
    file_id TEXT PRIMARY KEY, id TEXT, keys TEXT NOT NULL, model TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS lessons (
    key BLOB PRIMARY KEY, written REAL NOT NULL, lessons TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS sources (
    model TEXT NOT NULL, place BLOB NOT NULL, source TEXT NOT NULL, PRIMARY KEY (model, place)
);
CREATE TABLE IF NOT EXISTS owners (
    key BLOB NOT NULL, user BLOB NOT NULL, PRIMARY KEY (key, user)
) WITHOUT ROWID;
"""

_MOST_UNWRITTEN_OWNERS = 1000
_IN_USE_OFFSET = 2**56  # in the lock file, beyond every call's byte


def call_key(model: str, messages: Messages, sampling: Sampling) -> bytes:
    """Identifies a call. The endpoint is in the sampling's `draw`: see `CallCache.source`."""
    settings = {name: value for name, value in vars(sampling).items() if value}
    shape = [(message["role"], len(message["content"])) for message in messages]
    key = hashlib.sha256(json.dumps([model, settings, shape], sort_keys=True).encode())
    for message in messages:  # hashed as they are, since JSON would take longer than the hash
        key.update(message["content"].encode(errors="surrogatepass"))
    return key.digest()


def model_key(dialect: Dialect) -> bytes:
    """Identifies a model with its sampling settings."""
    return call_key(dialect.model, [], dialect.sampling)


class OpenBatch(NamedTuple):
    """Calls sent to the Batch API and not yet collected. `id` is None until it is known."""

    file_id: str
    id: str | None
    keys: list[str]


class CallsToErase(NamedTuple):
    """The keys of the cached or batched calls that matter when a user is erased.

    Those that are `shared` with another user stay. The `quoting` ones are other users' calls.
    """

    own: set[bytes]
    shared: set[bytes]
    ownerless: set[bytes]
    quoting: set[bytes]


class CallCache:
    """Replies by call. Without a path, they last as long as this object.

    Only what was written `since` that time is found. On a disk that is known to be local, a commit
    to the write-ahead log takes microseconds. Elsewhere each waits for the disk, so a thread
    commits all the replies that have gathered meanwhile.

    `owners` has a hash of the id of each user for whom a call was asked, so that `erase` can find
    their calls. It is written with the next commit: never later than the reply or the batch.
    """

    def __init__(self, path: Path | None = None, *, since: float = 0.0) -> None:
        self._name = str(path or "the temporary call cache")
        self._since = since
        self._has_log = path is not None and on_local_disk(path)
        self._thread = ThreadPoolExecutor(1) if path and not self._has_log else None
        self._in_use = threading.Lock()
        self._unwritten: dict[bytes, Reply] = {}
        self._unwritten_owners: deque[tuple[bytes, bytes]] = deque()
        self._claimed: set[bytes] = set()
        self._has_warned = False
        with explaining(self._name):
            if path:
                create_private(path)
                create_private(Path(f"{path}.lock"))
            self._lock_file = Path(f"{path}.lock").open("a+b") if path else None  # noqa: SIM115
            if self._lock_file and sys.platform != "win32":
                fcntl.lockf(self._lock_file, fcntl.LOCK_SH, 1, _IN_USE_OFFSET)
        with self._writing():
            self._db = sqlite3.connect(path or "", timeout=BUSY_SECONDS, check_same_thread=False)
            self._db.text_factory = lambda data: data.decode(errors="surrogateescape")
            self._db.executescript(
                f"""
                PRAGMA journal_mode = {"WAL" if self._has_log else "DELETE"};
                PRAGMA synchronous = NORMAL;
                PRAGMA wal_autocheckpoint = 4000;
                {_SCHEMA}
                """
            )

    def get(self, key: bytes, since: float = 0.0) -> Reply | None:
        if len(self._unwritten_owners) > _MOST_UNWRITTEN_OWNERS:  # as when every call is cached
            self.put({})
        query = "SELECT reply FROM replies WHERE key = ? AND written >= ?"
        rows = self._read(query, key, max(since, self._since))
        return self._parse(Reply, rows[0][0]) if rows else None

    def put(self, replies: Mapping[bytes, Reply]) -> None:
        """Once this returns, the replies survive the death of the process."""
        rows = [(key, time.time(), json.dumps(vars(reply))) for key, reply in replies.items()]
        self._write("REPLACE INTO replies VALUES (?, ?, ?)", *rows)

    async def find(self, key: bytes, since: float = 0.0) -> Reply | None:
        """`get`, without holding up the event loop."""
        if not self._thread:
            return self.get(key, since)
        return await asyncio.wrap_future(self._thread.submit(self.get, key, since))

    async def keep(self, key: bytes, reply: Reply) -> None:
        """`put`, without holding up the event loop."""
        if not self._thread:
            self.put({key: reply})
            return
        self._unwritten[key] = reply
        await asyncio.wrap_future(self._thread.submit(self._flush))

    def drop(self, keys: Iterable[bytes]) -> None:
        self._write("DELETE FROM replies WHERE key = ?", *((key,) for key in keys))

    def source(
        self,
        model: str,
        places: Collection[str],
        moved_from: Collection[str] | None = (),
        *,
        remember: bool = True,
    ) -> str:
        """What keeps the replies of this model, at these places, apart from its namesakes'.

        Places are the URLs of replicas, and any one that is known settles it. Else the model keeps
        the source of the places that it `moved_from`, where None means the only source that it has.
        The first source is empty, as for the replies that were cached with no endpoint.
        """
        here = [_short_hash(place) for place in sorted(places)]
        with self._writing(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            query = "SELECT place, source FROM sources WHERE model = ?"
            known: dict[bytes, str] = dict(self._db.execute(query, (encodable(model),)))
            before = [_short_hash(place) for place in sorted(moved_from or ())]
            if moved_from is None and len(set(known.values())) == 1:
                before = list(known)
            new = here[0].hex() if known else ""
            source = next((known[place] for place in (*here, *before) if place in known), new)
            rows = [(encodable(model), place, source) for place in here if remember]
            self._db.executemany("INSERT OR IGNORE INTO sources VALUES (?, ?, ?)", rows)
        return source

    def note_owner(self, key: bytes, user_id: str) -> None:
        self._unwritten_owners.append((key, _short_hash(user_id)))

    def shut_others_out(self) -> None:
        """Refuse if another process has this cache open. One that comes later waits for `close`."""
        if self._lock_file and sys.platform != "win32":
            try:
                fcntl.lockf(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _IN_USE_OFFSET)
            except (BlockingIOError, PermissionError):
                raise IncompleteError(
                    f"Another process is using {self._name}. Run again when it has ended."
                ) from None

    def calls_to_erase(
        self, user_id: str, quotable: Collection[str] = (), *, keep_ownerless: bool = False
    ) -> CallsToErase:
        """Sort the calls by whose they are. No reply that stays may hold a `quotable` text."""
        held = {key for (key,) in self._read("SELECT key FROM replies")}
        for (keys,) in self._read("SELECT keys FROM batches"):
            held.update(map(bytes.fromhex, keys.split()))
        user = _short_hash(user_id)
        theirs = {key for (key,) in self._read("SELECT key FROM owners WHERE user = ?", user)}
        others = {key for (key,) in self._read("SELECT key FROM owners WHERE user != ?", user)}
        ownerless = set() if keep_ownerless else held - theirs - others
        quoting = self._quoting(quotable) - ownerless - (theirs - others)
        return CallsToErase(
            own=(held & theirs) - others,
            shared=(held & theirs & others) - quoting,
            ownerless=ownerless,
            quoting=quoting,
        )

    def erase(self, user_id: str, calls: CallsToErase) -> None:
        """Leave no byte of these calls but the shared ones, nor of which were the user's."""
        erased = calls.own | calls.ownerless | calls.quoting
        with erasing(self._execute):
            for file_id, keys in self._read("SELECT file_id, keys FROM batches"):
                kept = " ".join(key for key in keys.split() if bytes.fromhex(key) not in erased)
                self._write("UPDATE batches SET keys = ? WHERE file_id = ?", (kept, file_id))
            self._write("DELETE FROM batches WHERE keys = ''", ())
            self.drop(erased)
            self._write("DELETE FROM owners WHERE user = ?", (_short_hash(user_id),))
        self._execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def claim(self, key: bytes) -> bool:
        """Take a call for this process, or return False if another has it.

        A claim is a lock on one byte of a file, so it ends when its process does, however it does.
        """
        if self._lock_file and sys.platform != "win32":
            try:
                fcntl.lockf(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _offset(key))
            except (BlockingIOError, PermissionError):
                return False
            self._claimed.add(key)
        return True

    def release(self, key: bytes) -> None:
        if self._lock_file and key in self._claimed:
            self._claimed.remove(key)
            fcntl.lockf(self._lock_file, fcntl.LOCK_UN, 1, _offset(key))

    def open_batches(self, model: str) -> list[OpenBatch]:
        rows = self._read("SELECT file_id, id, keys FROM batches WHERE model = ?", model)
        return [OpenBatch(file_id, id_, keys.split()) for file_id, id_, keys in rows]

    def save_batch(self, model: str, batch: OpenBatch) -> None:
        row = (batch.file_id, batch.id, " ".join(batch.keys), model)
        self._write("REPLACE INTO batches VALUES (?, ?, ?, ?)", row)

    def close_batch(self, batch: OpenBatch) -> None:
        self._write("DELETE FROM batches WHERE file_id = ?", (batch.file_id,))

    def load_quirks(self, dialect: Dialect) -> None:
        query = "SELECT lessons FROM lessons WHERE key = ? AND written >= ?"
        if rows := self._read(query, model_key(dialect), self._since):
            dialect.quirks = self._parse(ServerQuirks, rows[0][0]) or dialect.quirks

    def save_quirks(self, dialect: Dialect) -> None:
        row = (model_key(dialect), time.time(), json.dumps(vars(dialect.quirks)))
        self._write("REPLACE INTO lessons VALUES (?, ?, ?)", row)

    def close(self) -> None:
        try:
            if self._thread:
                self._thread.shutdown()
                self._flush()  # the replies of calls that were cancelled while they waited
            if self._unwritten_owners:
                self.put({})
        finally:
            with self._writing():
                self._db.close()
            if self._lock_file:
                self._lock_file.close()

    def _quoting(self, texts: Collection[str]) -> set[bytes]:
        """The calls whose replies hold any of these texts, as it is or inside JSON."""
        if not texts:
            return set()
        in_reply = {*texts, *(json.dumps(text)[1:-1] for text in texts)}
        stored = (re.escape(json.dumps(text)[1:-1]) for text in in_reply)
        pattern = re.compile(rf"(?:{'|'.join(stored)})(?!\w)")
        with self._using():
            replies = self._db.execute("SELECT key, reply FROM replies")
            return {key for key, reply in replies if pattern.search(str(reply))}

    def _flush(self) -> None:
        if replies := self._unwritten.copy():
            self.put(replies)
            for key in replies:
                del self._unwritten[key]

    def _parse(self, record: type[Stored], text: str) -> Stored | None:
        """A stored record, or None if it is damaged."""
        unknown: set[str] = set()
        with suppress(ValueError, TypeError, AttributeError, RecursionError):
            stored = json.loads(text)
            stored.pop("least_cap", None)  # which released caches have, and nothing needs
            unknown = stored.keys() - record.__dataclass_fields__.keys()
            if not unknown and all(_is_sound(name, value) for name, value in stored.items()):
                return record(**stored)
        if unknown:
            raise InputError(f"{self._name} was written by a newer gistbench. Upgrade gistbench.")
        if not self._has_warned:
            self._has_warned = True
            log.warning("%s has damaged entries. Their calls are made again.", self._name)
        return None

    def _read(self, query: str, *values: object) -> list[Any]:
        with self._using():
            return self._db.execute(query, values).fetchall()

    def _write(self, statement: str, *rows: tuple[object, ...]) -> None:
        with self._writing(), self._db:
            waiting = self._unwritten_owners
            owners = [waiting.popleft() for _ in range(len(waiting))]
            self._db.executemany("INSERT OR IGNORE INTO owners VALUES (?, ?)", owners)
            self._db.executemany(statement, rows)

    def _execute(self, statement: str) -> None:
        """Run a statement that cannot be part of a transaction."""
        with self._writing():
            self._db.execute(statement).fetchall()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._in_use, explaining(self._name):
                yield
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"The call cache {self._name} cannot be read: {error}. Delete it. Stored results "
                "are not affected, but calls for unfinished users will be made again."
            ) from error

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """SQLite before 3.51.3 can corrupt a write-ahead log that two processes write at once."""
        with self._using():
            if not (self._has_log and self._lock_file):
                yield
                return
            fcntl.flock(self._lock_file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._lock_file, fcntl.LOCK_UN)


def _short_hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()


def _offset(key: bytes) -> int:
    return int.from_bytes(key[:7], "big")


def _is_sound(name: str, value: Any) -> bool:
    """Whether a stored field can be used. A comparison raises TypeError for the wrong type."""
    if name == "text":
        return isinstance(value, str) and encodable(value) == value
    return value is None or not name.endswith(("_tokens", "dollars")) or 0 <= value < 2**32
