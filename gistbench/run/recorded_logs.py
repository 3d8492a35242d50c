"""What the logs that a store's runs were made on say of one user."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gistbench.data import Dataset, Layout
from gistbench.download import open_dataset
from gistbench.errors import GistbenchError
from gistbench.records.engagement import Item
from gistbench.run.reproduction import source_of
from gistbench.store.boards import boards_by_id
from gistbench.store.database import Database
from gistbench.store.forgetting import LoggedItems, datasets_in_doubt
from gistbench.store.forgotten import Forgotten
from gistbench.store.runs import RunDetails, list_runs


class UserInLogs(NamedTuple):
    """The user's items in each log that has them.

    `unread` names the logs that are gone or have changed, where the store may hold items of theirs.
    """

    logs: list[LoggedItems]
    unread: list[str]


def find_in_logs(db: Database, user_id: str, given: Dataset | None) -> UserInLogs:
    """Read each log where a run found it, unless it is the `given` one."""
    boards = boards_by_id(db)
    runs_on = defaultdict(list)
    for run in reversed(list_runs(db, even_failed=True)):
        if run.details.dataset and not boards[run.board_id].imported:
            runs_on[boards[run.board_id].data].append(run.details)

    given_has_them = given is not None and user_id in given.user_ids
    logs = [_items_in(given, user_id, db)] if given and given_has_them else []
    unread, in_doubt = [], datasets_in_doubt(db, user_id)
    for digest, runs in runs_on.items():
        is_known = bool(given and given_has_them and given.name in {run.dataset for run in runs})
        for dataset in _readings(runs, given if given and digest in given.stored_digests else None):
            if user_id in dataset.user_ids:
                logs.append(_items_in(dataset, user_id, db))
            if digest in dataset.stored_digests or user_id in dataset.user_ids:  # same, or grown
                is_known = True
                break
        if not is_known and digest in in_doubt:
            unread.append(source_of(runs[0]) or runs[0].dataset)
    return UserInLogs(logs, unread)


def _readings(runs: list[RunDetails], given: Dataset | None) -> Iterator[Dataset]:
    """The log as each of these runs read it, where that can still be done."""
    if given:
        yield given
    ways: list[object] = []
    for run in runs:
        options = run.options.get("dataset", {})
        for path in filter(None, (source_of(run), options.get("path"))):
            with suppress(GistbenchError, OSError):
                way = (path, Layout.among(options))
                if way not in ways and not _is_stream(Path(path)):
                    ways.append(way)
                    yield open_dataset(*way)


def _is_stream(path: Path) -> bool:
    """A pipe or a terminal, such as /dev/stdin, would keep us waiting."""
    return path.is_fifo() or path.is_char_device()


def _items_in(dataset: Dataset, user_id: str, db: Database) -> LoggedItems:
    rows = dataset.history(user_id).engagements
    items = {Item(row.object_id, row.object_text) for row in rows}
    shared = dataset.shared_objects(user_id, ignoring=Forgotten(db).among(dataset.user_ids))
    return LoggedItems(dataset.digest, items, shared)
