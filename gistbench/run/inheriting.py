"""What a command takes from the store in place of a forgotten flag."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gistbench.data import Dataset, Layout
from gistbench.download import open_dataset
from gistbench.errors import InputError
from gistbench.options.runs import BoardOptions
from gistbench.records.board import Board
from gistbench.records.engagement import SIGNALS
from gistbench.records.oracle import NO_ORACLE
from gistbench.records.outcome import TASTE
from gistbench.records.rule import EvidenceRule
from gistbench.records.taxonomy import NO_TAXONOMY
from gistbench.run.oracles import taxonomy_of
from gistbench.run.reproduction import data_options, departures
from gistbench.run.settings import JudgeSettings, RunSettings
from gistbench.store.boards import StoredBoard, board_taxonomy, list_boards
from gistbench.store.database import Database
from gistbench.store.runs import list_runs
from gistbench.text import as_flag, listing

log = logging.getLogger(__name__)

Flags = dict[str, Any]
"""A board's settings, by the names of the options that set them."""

_OF_THE_JUDGE = ("judge", "judge_settings", "mapper")


def open_as_before(name: str, given: Layout, db: Database | None) -> tuple[Dataset, Layout]:
    """The log, with the reading options of its last run, unless it has a board without them."""
    forgotten = _forgotten_log_options(name, given, db) if db else {}
    if not db or not forgotten:
        return open_dataset(name, given), given
    known = {stored.board.data for stored in list_boards(db)}
    with suppress(InputError):
        if (dataset := open_dataset(name, given)).stored_digests & known:
            return dataset, given
    try:
        dataset = open_dataset(name, layout := Layout.of(given, **forgotten))
    except InputError:  # the file has another form now
        return open_dataset(name, given), given
    spelled = (Layout.flags()[field].name or field for field in forgotten)
    log.info("Reading %s as its last run did, with %s.", name, listing(map(as_flag, spelled)))
    return dataset, layout


def _forgotten_log_options(name: str, given: Layout, db: Database) -> Flags:
    asked = data_options(name, given)
    for run in reversed(list_runs(db)):
        last = run.details.options.get("dataset", {})
        if last.get("path") == asked["path"]:
            last = data_options(name, Layout.among(last))
            agrees = all(last.get(field) == value for field, value in asked.items())
            return {field: last[field] for field in last if agrees and field not in asked}
    return {}


def boards_of(dataset: Dataset, db: Database | None) -> list[StoredBoard]:
    """The dataset's current boards, the latest first; or else those of its name, before it grew."""
    current = [stored for stored in (list_boards(db) if db else ()) if not stored.board.is_older]
    own = [stored for stored in current if stored.board.data in dataset.stored_digests]
    return own or [stored for stored in current if stored.dataset == dataset.name]


def with_forgotten_flags(
    settings: RunSettings, dataset: Dataset, db: Database | None
) -> RunSettings:
    """The latest board's settings, if these fit no board and differ only in what they leave out."""
    if not db or not (boards := boards_of(dataset, db)):
        return settings
    latest, held = boards[0], _flags_of(boards[0].board)
    if latest.board.data not in dataset.stored_digests:
        settings = RunSettings.of(settings, judge_from={latest.board.data})
    wanted, left_out = _flags_wanted(settings, dataset), _left_out(settings)
    if settings.judge.name is None:  # which `judge_and_mapper` takes from the latest run
        wanted |= {name: held[name] for name in left_out.intersection(_OF_THE_JUDGE)}
    if any(wanted == _flags_of(stored.board) for stored in boards):
        return settings
    taken = {name: value for name, value in held.items() if value != wanted[name]}
    has_no_test = settings.only == TASTE and not held["holdout"]
    if has_no_test or not left_out.issuperset(taken):
        return settings
    log.info(
        "As on board %d: %s. --new-board takes the defaults instead.",
        latest.id,
        listing(filter(None, (_spelled(name, value) for name, value in taken.items())), 20),
    )
    if taken.pop("judge_settings", None):
        taken["judge"] = replace(settings.judge, sampling=latest.board.judge_sampling)
    if "mapper" in taken:
        taken["mapper"] = JudgeSettings(taken["mapper"], connection=settings.judge.connection)
    if "taxonomy" in taken:
        taken["taxonomy"] = board_taxonomy(db, latest.id)
    return RunSettings.of(settings, **taken, inherited=list(taken))


def announce_if_new(board: Board, dataset: Dataset, db: Database | None) -> None:
    """Say why a run does not add to the results that the store has for its dataset."""
    boards = boards_of(dataset, db)
    if any(stored.board.signature == board.signature for stored in boards):
        return
    if not boards:
        log.info("This starts a new board: there is none for %s yet.", dataset.name)
        return
    reasons = [
        "its rows have changed" if name == "data" else f"{name} is {ours}, not {theirs}"
        for name, (ours, theirs) in board.differences(boards[0].board).items()
    ]
    log.info(
        "This starts a new board, whose figures do not compare with those of board %d: %s.",
        boards[0].id,
        "; ".join(reasons),
    )


def _flags_of(board: Board) -> Flags:
    own = {name: value for name, value in vars(board).items() if name in BoardOptions.model_fields}
    return own | {
        "holdout": board.holdout or 0,
        "no_judge": not board.use_judge,
        "no_taxonomy": board.taxonomy == NO_TAXONOMY,
        "taxonomy": board.taxonomy,
        "threshold": departures(board.rule, EvidenceRule(board.rule.signals)),
        "judge": board.judge,
        "judge_settings": board.judge_sampling.departures,
        "mapper": board.mapper,
    }


def _flags_wanted(settings: RunSettings, dataset: Dataset) -> Flags:
    taxonomy, judge, mapper = taxonomy_of(settings, dataset), settings.judge, settings.mapper
    return dict(BoardOptions.of(settings)) | {
        "holdout": settings.hidden_share or 0,
        "taxonomy": taxonomy.signature if taxonomy else NO_TAXONOMY,
        "threshold": departures(EvidenceRule(SIGNALS, **settings.threshold), EvidenceRule()),
        "judge": judge.name,
        "judge_settings": judge.sampling.departures,
        "mapper": mapper.name if mapper and mapper.label != judge.label else None,
    }


def _left_out(settings: RunSettings) -> set[str]:
    """The options that were neither given, nor implied by one that was."""
    names = {*BoardOptions.model_fields, "taxonomy"} - settings.given.keys()
    if settings.oracle not in (None, NO_ORACLE):
        names -= {"taxonomy", "no_taxonomy"}
    judge = settings.judge
    given = {"judge": judge.name, "judge_settings": judge.sampling.departures}
    return names | {
        name for name, value in {**given, "mapper": settings.mapper}.items() if not value
    }


def _spelled(name: str, value: object) -> str:
    if name == "judge_settings":
        return "the judge's settings"
    if isinstance(value, dict):
        value = " ".join(f"{key.replace('_', '-')}={count}" for key, count in value.items())
    if name == "taxonomy" and value == NO_TAXONOMY:
        return ""  # --no-taxonomy says it
    return as_flag(name) if value is True else f"{as_flag(name)} {value}"
