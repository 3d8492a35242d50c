"""Merge stores into one, all or nothing, and find the shards that a board still lacks."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

from gistbench.errors import IncompleteError, InputError
from gistbench.files import shown
from gistbench.files.database import explaining
from gistbench.files.writing import is_same_file
from gistbench.serialising import json_shape
from gistbench.store import taste
from gistbench.store.boards import StoredBoard, list_boards
from gistbench.store.copying import (
    CATEGORY,
    GROUP,
    ORACLE,
    ORIGIN,
    RESULT,
    TASTE_RESULT,
    Copied,
    copy_store,
)
from gistbench.store.database import Database, existing_store, table_names
from gistbench.store.forgetting import forget_again, stored_users
from gistbench.store.forgotten import Forgotten
from gistbench.store.read_only import is_database, read_only, unreadable, up_to_date
from gistbench.store.runs import DONE
from gistbench.text import listing, plural

log = logging.getLogger(__name__)


_CONFLICTS_SHOWN = 4
_CONFLICTS = {
    RESULT: "{source} has another result of {subject} for user {user}",
    TASTE_RESULT: "{source} has another taste result of {subject} for user {user}",
    CATEGORY: "{source} puts {subject} in another category for user {user}",
    GROUP: "{source} has user {user} in another group of the taste test",
    ORIGIN: "{source} has results of another origin for {subject}",
    ORACLE: "{source} was run with another oracle file, or used it otherwise: {subject}",
}


@dataclass(frozen=True)
class ShardGap:
    """The shards that an entry lacks: those never seen, and those whose last run did not finish."""

    board: int
    model: str
    shards: int
    missing: list[int]
    unfinished: list[int]


def shard_gaps(stored: StoredBoard) -> list[ShardGap]:
    """The gaps of each entry that was run in shards, unless some split of it is whole."""
    splits: defaultdict[str, defaultdict[int, dict[int, bool]]]
    splits = defaultdict(lambda: defaultdict(dict))
    for run in stored.runs:
        if run.details.shard:
            shard, shards = run.details.shard
            for label in filter(stored.entries.__contains__, run.details.entries):
                splits[label][shards][shard] = run.status == DONE
    gaps = []
    for label, by_count in splits.items():
        own = [
            ShardGap(
                stored.id,
                label,
                shards,
                missing=[shard for shard in range(1, shards + 1) if shard not in done],
                unfinished=sorted(shard for shard in done if not done[shard]),
            )
            for shards, done in sorted(by_count.items())
        ]
        if all(gap.missing or gap.unfinished for gap in own):
            gaps += own
    return gaps


@dataclass(frozen=True)
class TasteGap:
    """An entry that has no lift until so many `users` are finished.

    Of those, some may have been `shown_more_rows` than the `row_limit` of another of its results.
    """

    board: int
    model: str
    users: int
    shown_more_rows: int
    row_limit: int | None


def _taste_gaps(db: Database, stored: StoredBoard) -> Iterator[TasteGap]:
    for label in stored.entries:
        place = (db, stored.id, label)
        if users := taste.unfinished_users(*place):
            shown_more = users & taste.users_shown_more_rows(*place)
            yield TasteGap(stored.id, label, len(users), len(shown_more), taste.row_limit(*place))


@json_shape(rename={"gaps": "missing_shards", "taste_gaps": "unfinished_taste"})
@dataclass(frozen=True)
class Merged:
    """The outcome of a merge: each input's counts, and the store's boards and what they lack."""

    inputs: list[Copied]
    boards: list[StoredBoard]
    gaps: list[ShardGap]
    taste_gaps: list[TasteGap]


def other_stores(names: Iterable[str], target: str) -> dict[str, Path]:
    """The stores by name, without the target, which a pattern such as `*.db` also matches."""
    sources = {name: Path(name).expanduser() for name in names}
    for name in [name for name, path in sources.items() if is_same_file(path, target)]:
        if len(sources) == 1 or not Path(target).exists():
            raise InputError(f"{name} cannot be merged into itself. Give another --results-db.")
        log.info("Skipping %s, which is the store to merge into.", name)
        del sources[name]
    return sources


def merge_stores(sources: Mapping[str, Path], target: str, *, keep_first: bool = False) -> Merged:
    """Add the results of `sources` (by the name to report) to `target`, which may be new.

    A conflict is an error that changes nothing, unless `keep_first` lets the earlier store win.
    """
    with _draft_of(target) as (draft, scratch):
        _gather_forgotten(draft, sources.values(), target)
        inputs = [_copy(draft, path, name, scratch) for name, path in sources.items()]
        if conflicts := _describe_conflicts(inputs):
            if not keep_first:
                raise InputError(
                    f"{conflicts}\nNothing was written. With --keep-first, {target} and then the "
                    "earlier input wins each conflict, and the rest is added."
                )
            log.warning("%s\nIn each, the earlier store was kept.", conflicts)
        boards = sorted(list_boards(draft), key=lambda stored: stored.id)
        taste_gaps = [gap for stored in boards for gap in _taste_gaps(draft, stored)]
    _warn_of_mixed_protocols(boards)
    gaps = [gap for stored in boards for gap in shard_gaps(stored)]
    return Merged(inputs, boards, gaps, taste_gaps)


def _warn_of_mixed_protocols(boards: list[StoredBoard]) -> None:
    """Shards that ran before and after an upgrade land on two boards, which is easy to miss."""
    for first, second in combinations(boards, 2):
        ours, theirs = first.board.settings, second.board.settings
        # An older run without --holdout has the default one when it is made again.
        aside = dict.fromkeys(("protocol", "holdout"))
        if ours["protocol"] != theirs["protocol"] and {**ours, **aside} == {**theirs, **aside}:
            log.warning(
                "Boards %d and %d differ only in their protocol, so they stay apart. If they are "
                "shards of one run, run the older shards again with this gistbench.",
                first.id,
                second.id,
            )


def _gather_forgotten(draft: Database, sources: Iterable[Path], target: str) -> None:
    """Whom any of the stores has forgotten comes in from none, whatever their order."""
    for path in filter(is_database, sources):
        if path.suffix != ".cache":  # which `up_to_date` refuses unopened
            with read_only(path) as connection:
                if "forgotten" in table_names(connection):
                    rows = connection.execute("SELECT hash, salt FROM forgotten ORDER BY rowid")
                    draft.insert("forgotten", rows, verb="INSERT OR IGNORE")
    if (after := Forgotten(draft)) and (held := after.among(stored_users(draft))):
        raise InputError(
            f"An input has forgotten {listing(sorted(held), 5)}, whom {target} still holds. Erase "
            f"them with `gistbench store forget --results-db {target} --user ID`, and merge again."
        )


@contextmanager
def _without_forgotten(path: Path, draft: Database, scratch: Path) -> Iterator[Path]:
    """The store, or a copy from which those whom the draft has forgotten are erased."""
    if not (hashes := draft.rows("SELECT hash, salt FROM forgotten ORDER BY rowid")):
        yield path
        return
    with TemporaryDirectory(dir=scratch) as folder:
        with Database(Path(folder, "erased.db"), create=True) as copy:
            with read_only(path) as original:
                original.backup(copy.connection)
            copy.execute("DELETE FROM forgotten")
            copy.insert("forgotten", hashes)
            forget_again(copy)
        yield copy.path


def _copy(draft: Database, path: Path, name: str, scratch: Path) -> Copied:
    with up_to_date(path, scratch) as whole, _without_forgotten(whole, draft, scratch) as readable:
        try:
            return copy_store(draft, readable, name)
        except InputError as error:  # the draft is sound, so the damage is the input's
            raise unreadable(path, error.__cause__) from error


@contextmanager
def _draft_of(target: str) -> Iterator[tuple[Database, Path]]:
    """Yield a copy of the target, and a scratch folder. On success it replaces the target.

    SQLite attaches at most ten files in one transaction, so the inputs cannot share one.
    """
    path = Path(target).resolve()
    with existing_store(target) as held, explaining(target):
        nearest = next(folder for folder in path.parents if folder.exists())
        with TemporaryDirectory(prefix=".merging-", dir=nearest) as folder:
            with Database(Path(folder, path.name), create=True) as draft:
                draft.execute("PRAGMA foreign_keys = OFF")  # every id comes from a join
                draft.execute("PRAGMA journal_mode = MEMORY")
                if held:
                    _lock(held)
                    held.connection.backup(draft.connection)
                unchanged = _change_count(draft)
                yield draft, Path(folder)
                if held and _change_count(draft) != unchanged:
                    # Written through SQLite, so that a process with the store open sees it.
                    draft.connection.backup(held.connection)
            if not held:
                _publish(draft.path, path)


def _lock(db: Database) -> None:
    """Keep other writers out until the store is closed: their work would not be in the draft."""
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    db.execute("BEGIN EXCLUSIVE")
    db.execute("COMMIT")


def _change_count(db: Database) -> int:
    """A number that moves whenever a transaction changes the file."""
    with db.path.open("rb") as file:
        return int.from_bytes(file.read(28)[24:], "big")  # the header's "file change counter"


def _publish(draft: Path, path: Path) -> None:
    if path.exists():
        raise IncompleteError(f"Another process has just made {path}. Run again to add to it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)


def _describe_conflicts(inputs: list[Copied]) -> str:
    """The first few conflicts of each kind, or nothing if there are none."""
    lines = []
    seen: Counter[str] = Counter()
    for copied in inputs:
        for kind, _, user_id, subject in copied.conflicts:
            seen[kind] += 1
            if seen[kind] <= _CONFLICTS_SHOWN:
                words = {
                    "source": copied.source,
                    "user": shown(user_id),
                    "subject": subject if kind == ORIGIN else shown(subject),
                }
                lines.append(f"  {_CONFLICTS[kind].format(**words)}")
    if rest := seen.total() - len(lines):
        lines.append(f"  and {rest:,} more")
    return "\n".join([f"{plural(seen.total(), 'conflict')}:", *lines]) if lines else ""
