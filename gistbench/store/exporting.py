"""Write a board as the reference implementation's two CSV files, or a model's profiles."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gistbench.errors import InputError
from gistbench.files import StrPath, id_text, replacing, writing_text
from gistbench.files.cells import escape_cell
from gistbench.records.evidence import Finding
from gistbench.records.oracle import MIN_ORACLE_MODELS
from gistbench.records.taxonomy import NO_TAXONOMY, Taxonomy, category_name
from gistbench.store import taste
from gistbench.store.boards import StoredBoard, board_oracle, board_taxonomy
from gistbench.store.database import Database
from gistbench.store.reference import (
    MAP_COLUMNS,
    MAP_FILE,
    METRICS_COLUMNS,
    METRICS_FILE,
    OWN_CATEGORY_COLUMN,
)
from gistbench.store.results import load_history, load_result
from gistbench.text import plural

log = logging.getLogger(__name__)

_RESULTS = "FROM results JOIN entries ON entries.id = entry_id"
_SCORED_INTERESTS = f"""
    {_RESULTS} LEFT JOIN interests
        ON result_id = results.id AND category IS NOT NULL AND verified IS NOT NULL
    WHERE board_id = ? AND finished
"""


def held_out_note(stored: StoredBoard) -> str | None:
    """What an export does not record of a protocol 2 board with `--holdout`."""
    if not stored.board.has_held_out_stage:
        return None
    return (
        f"Board {stored.id} was run with --holdout {stored.board.holdout}, so all this rests on "
        "the visible part of each history alone."
    )


def export_tables(db: Database, stored: StoredBoard, folder: Path) -> int:
    """Write all that the board's scores rest on, and return how many profiles that is.

    Whatever keeps the files from giving the same scores elsewhere is warned of.
    """
    with (
        db.transaction(writing=False),
        replacing(folder / METRICS_FILE) as metrics_file,
        replacing(folder / MAP_FILE) as map_file,
    ):
        query = f"SELECT finished, COUNT(*) {_RESULTS} WHERE board_id = ? GROUP BY finished"
        results = Counter(dict(db.rows(query, stored.id)))
        if not results[True]:
            raise InputError(f"Board {stored.id} has no finished result yet. Finish its run first.")
        if results[False]:
            log.warning("Left out: %s.", plural(results[False], "unfinished result"))
        uses = _category_uses(db, stored)
        if split := sum(len(counts) > 1 for counts in uses.values()):
            log.warning(
                "The category of %s differs between users. %s gives the commonest, and %s has "
                "each row's own in one more column, which `gistbench import` reads. A program "
                "that reads %s alone will get other scores.",
                plural(split, "name"),
                MAP_FILE,
                METRICS_FILE,
                MAP_FILE,
            )
        header = (*METRICS_COLUMNS, OWN_CATEGORY_COLUMN) if split else METRICS_COLUMNS
        _write_csv(metrics_file, header, (row[: len(header)] for row in _metrics(db, stored)))
        commonest = ((name, counts.most_common(1)[0][0]) for name, counts in uses.items())
        _write_csv(map_file, MAP_COLUMNS, commonest)
        _warn_of_oracle(db, stored)
    return int(results[True])


def _category_uses(db: Database, stored: StoredBoard) -> dict[str, Counter[int]]:
    uses: dict[str, Counter[int]] = defaultdict(Counter)
    if stored.board.taxonomy != NO_TAXONOMY:
        query = f"""
            SELECT name, category, COUNT(*) {_SCORED_INTERESTS} AND name IS NOT NULL
            GROUP BY name, category ORDER BY name, category
        """
        for name, category, count in db.rows(query, stored.id):
            uses[name][category] = count
    return uses


def _metrics(db: Database, stored: StoredBoard) -> Iterator[tuple[Any, ...]]:
    """The metrics rows. An empty profile gets one with no name, so that its zero counts."""
    query = f"""
        SELECT label, ?, user_id, COALESCE(name, ''), COALESCE(verified, 0),
            correct, selected, backing, category
        {_SCORED_INTERESTS} ORDER BY label, user_id, name
    """
    yield from db.each_row(query, stored.dataset, stored.id)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write rows with all text quoted, so that a separator in it cannot start a formula cell."""

    def cell(value: object) -> str:
        if isinstance(value, str):
            return '"' + escape_cell(value).replace('"', '""') + '"'
        return "" if value is None else str(value)

    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(header) + "\n")
        file.writelines(",".join(map(cell, row)) + "\n" for row in rows)


def _warn_of_oracle(db: Database, stored: StoredBoard) -> None:
    if given := board_oracle(db, stored.id):
        log.warning(
            "These files cannot hold the board's oracle file. For the same scores after an "
            "import, give `gistbench score` the --oracle %s%s.",
            given.name,
            " and --freeze-oracle" if given.frozen else "",
        )
    models = defaultdict(list)
    query = f"SELECT user_id, label {_RESULTS} WHERE board_id = ? AND finished"
    for user_id, label in db.rows(query, stored.id):
        if (entry := stored.entries.get(label)) and not entry.is_control:
            models[user_id].append(stored.models[label])
    if early := sum(len(set(own)) < MIN_ORACLE_MODELS <= len(own) for own in models.values()):
        log.warning(
            "In these files each entry of a model is a model of its own, so an import will score "
            "%s whom fewer than %d distinct models have finished.",
            plural(early, "user"),
            MIN_ORACLE_MODELS,
        )


def export_predictions(
    db: Database, stored: StoredBoard, label: str, path: StrPath, *, verified_only: bool = False
) -> int:
    """Write an entry's profiles as `run --predictions` reads them, and return how many.

    A user's line has what each test holds of them. `verified_only` keeps just the verified
    interests of finished results, and adds their categories.
    """
    if stored.board.imported:
        raise InputError(
            f"Board {stored.id} was imported, so it has no citations to judge again. "
            "Export its CSV files with -o instead."
        )
    query = f"""
        SELECT user_id, finished, stale {_RESULTS} WHERE board_id = ? AND label = ? ORDER BY user_id
    """
    taxonomy = board_taxonomy(db, stored.id)
    with db.transaction(writing=False), writing_text(path) as file:
        results = db.rows(query, stored.id, label)
        users = {
            user for user, finished, stale in results if finished or not (verified_only or stale)
        }
        if left_out := len(results) - len(users):
            log.warning("Left out: %s, unfinished or out of date.", plural(left_out, "result"))
        tastes = {} if verified_only else taste.load_results(db, stored.id, label)
        for user_id in (everyone := sorted(users | tastes.keys())):
            line: dict[str, object] = {"user_id": user_id}
            if user_id in users:
                history = load_history(db, stored.dataset_id, user_id)
                result = load_result(db, stored.id, label, history)
                findings = result.findings if result else []
                line["interests"] = (
                    [_verified_interest(one, taxonomy) for one in findings if one.verified]
                    if verified_only
                    else [_interest(one) for one in findings]
                )
            if tested := tastes.get(user_id):
                line |= {"likes": tested.profile.likes, "dislikes": tested.profile.dislikes}
            file.write(json.dumps(line, ensure_ascii=False) + "\n")
    return len(everyone)


def _interest(finding: Finding) -> dict[str, object]:
    cited = [citation.object_id for citation in finding.citations]
    return finding.as_prediction([*cited, *map(_still_invented, finding.invented_ids)])


def _verified_interest(finding: Finding, taxonomy: Taxonomy | None) -> dict[str, object]:
    """The interest with its category, and without invented or irrelevant citations."""
    relevant = [one.object_id for one in finding.citations if one.relevant is not False]
    category = finding.category
    return finding.as_prediction(relevant) | {
        "category": None if category is None else category_name(category, taxonomy),
        "category_id": category if taxonomy else None,
    }


def _still_invented(id_: str) -> str:
    """An invented id, spelled out where a predictions file would refuse it or tidy it."""
    try:
        readable = id_text(id_, "", "") == id_
    except InputError:
        readable = False
    return id_ if readable else f"invented:{id_!a}"
