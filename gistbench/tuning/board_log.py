"""The log that a board was run on. A store keeps distinct objects, but a prompt needs each row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gistbench.data import Dataset, Layout
from gistbench.data.catalogue import CATALOGUE, OFFICIAL, OFFICIAL_REPOSITORY
from gistbench.download import is_bundled, is_dataset_name, open_dataset
from gistbench.errors import GistbenchError, InputError
from gistbench.files.sources import matching_paths
from gistbench.official import TRAINING_TERMS
from gistbench.records.engagement import DATASET_CONFIGS
from gistbench.run.reproduction import Table, data_options, dataset_table
from gistbench.store.boards import StoredBoard, list_boards
from gistbench.store.database import Database


class BoardLog(NamedTuple):
    """A board's dataset, and the options with which `run` continues the board on it."""

    dataset: Dataset
    options: Table


def find_log(db: Database, stored: StoredBoard, named: str | None, layout: Layout) -> BoardLog:
    """The log that has the board's digest: the one `named`, else that of one of its runs."""
    problems: dict[tuple[str, str], str] = {}
    for path, one_layout, options in _candidate_logs(db, stored, named, layout):
        if (attempt := (path, repr(one_layout))) in problems:
            continue
        try:
            dataset = open_dataset(path, one_layout)
        except GistbenchError as error:
            problems[attempt] = str(error)
            continue
        if dataset.digest == stored.board.data:
            return BoardLog(dataset, {**data_options(path, one_layout), **options})
        problems[attempt] = (
            f"{path} has other rows: its digest is {dataset.digest[:12]}, and the board's "
            f"{stored.board.data[:12]}."
        )
    problem = next(iter(problems.values()), "It was a DataFrame, so save it as a file.")
    raise InputError(
        f"The prompts are made from the log that board {stored.id} was run on. {problem}\n"
        "Give that log, unchanged, with -d and any options that it is read with."
    )


def is_moved_log(db: Database, named: str | None) -> bool:
    """Whether `-d` is a log that no run knew by that name, and so cannot choose the board."""
    return named is not None and _is_log(named) and not list_boards(db, named)


def _is_log(name: str) -> bool:
    """Whether a `-d` can be opened, and is more than the name of a stored dataset."""
    return is_dataset_name(name) or bool(matching_paths(name))


def _candidate_logs(
    db: Database, stored: StoredBoard, named: str | None, layout: Layout
) -> Iterator[tuple[str, Layout, Table]]:
    """A path, a layout and the board's other options, as each run had them, the latest first."""
    for run in reversed(stored.runs):
        options = dataset_table(db, replace(stored, runs=[run]))
        recorded_path = options.pop("path")
        recorded = Layout(**{name: options.pop(name) for name in Layout.names() if name in options})
        path = named if named and _is_log(named) else recorded_path
        if path:
            if layout == Layout():  # no option was given, so the run's own are tried first
                yield path, recorded, options
            yield path, layout, options


def licence_notice(dataset: Dataset) -> str:
    """The data's terms, where its source or its `dataset_config` column says whose it is."""
    config = dataset.config
    # A detected config is named after its file, which proves nothing, and calls objects items.
    is_marked = config.name in DATASET_CONFIGS and config.object_name != "item"
    if dataset.source == OFFICIAL_REPOSITORY or (is_marked and config.name == OFFICIAL):
        return f"Licence: {TRAINING_TERMS}"
    if is_marked:
        known = CATALOGUE[config.name]
        return (
            f"Licence: the examples hold text from {known.name} ({known.terms}). Read the terms at "
            f"{known.url} before you train on them, or send them to a service."
        )
    if is_bundled(dataset.name, dataset.source):
        return f"Licence: {CATALOGUE[dataset.name].terms}. The {dataset.name} data is invented."
    return (
        f"Licence: not known for {dataset.name}. The examples hold its users' histories, so check "
        f"its terms before you train on them. If it came from the official split: {TRAINING_TERMS}"
    )
