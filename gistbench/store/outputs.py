"""Keep a command's output off a store, and off every file that the store's results came from."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from gistbench.errors import InputError
from gistbench.files import StrPath, check_writable
from gistbench.files.sources import matching_paths
from gistbench.files.writing import is_same_file
from gistbench.store.database import Database
from gistbench.store.runs import RunDetails, list_runs

_OF_A_STORE = ("", "-journal", ".lock", ".cache", ".cache-wal", ".cache-shm", ".cache.lock")
_PATH_OPTIONS = ("path", "items", "oracle", "taxonomy", "users")
_NO_PART_OF_A_LOG = (".html", ".htm", ".md", ".svg")


def check_output_of(store: StrPath, path: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
    """`check_writable`, for a command that has a store and reads these other `inputs`."""
    own = [f"{store}{ending}" for ending in _OF_A_STORE]
    check_writable(path, [*own, *_files_at(filter(None, inputs))])
    if not (Path(path).is_file() and Path(store).is_file() and Path(store).stat().st_size):
        return
    with Database(store) as db:
        recorded = {one for run in list_runs(db, even_failed=True) for one in _inputs(run.details)}
    if any(is_same_file(path, one) for one in _files_at(recorded)):
        raise InputError(
            f"{path} is an input of the results in {store}, and would be lost. Write to another "
            "file."
        )


def _inputs(run: RunDetails) -> Iterator[str]:
    dataset, models = run.options.get("dataset", {}), run.options.get("models", {})
    named = [
        run.source,
        *run.options.get("inputs", ()),
        *map(dataset.get, _PATH_OPTIONS),
        *(model.get("predictions") for model in models.values()),
    ]
    return (one for one in named if one and Path(one).is_absolute())  # others are names


def _files_at(paths: Iterable[StrPath]) -> Iterator[StrPath]:
    """Each path, and the parts of a log that is a folder or a pattern."""
    for path in paths:
        yield path
        for match in matching_paths(path):
            yield match
            yield from (one for one in match.rglob("*") if one.suffix not in _NO_PART_OF_A_LOG)
