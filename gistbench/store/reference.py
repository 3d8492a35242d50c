"""Read the reference implementation's results: its store, or its two CSV files."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gistbench.errors import InputError
from gistbench.files import cell_text, id_text, shown, tidy, whole_number
from gistbench.files.cells import MISSING, unescape_cell
from gistbench.files.columns import Request, empty_file
from gistbench.files.tables import stream_tables
from gistbench.records.evidence import Specificity
from gistbench.store.database import is_store, table_names
from gistbench.store.read_only import is_database, read_only
from gistbench.text import listing

METRICS_FILE, MAP_FILE = "metrics.csv", "taxonomy.csv"
TEST_COLUMNS = ("is_correct", "is_selected", "is_backing")
METRICS_COLUMNS = ("model", "dataset", "user_id", "interest", "ig_verified", *TEST_COLUMNS)
MAP_COLUMNS = ("interest_text", "category_id")
OWN_CATEGORY_COLUMN = "category_id"
"""Ours, in the metrics file: the category of this row alone, which the map cannot say."""

_VERDICTS = {"true": 1, "false": 0}
_ORDER = f"Give the reference's {METRICS_FILE} first, and then its {MAP_FILE}."


class ImportedInterest(NamedTuple):
    """One interest's results. The test and the category are None where there are none."""

    verified: bool
    specificity: Specificity | None
    category: int | None = None


ImportedProfiles = dict[tuple[str, str], dict[str, ImportedInterest]]
"""Verdicts by (user, model), and then by the interest's name."""


@dataclass
class ReferenceResults:
    """Profiles by dataset, and the one map from names to categories that they all share."""

    source: str
    files: list[str] = field(default_factory=list)
    datasets: dict[str, ImportedProfiles] = field(default_factory=dict)
    categories: dict[str, int] = field(default_factory=dict)

    def add_verdict(self, place: str, key: Sequence[str], verdict: ImportedInterest) -> None:
        """Add one interest's row.

        `key` is a model, a dataset, a user and an interest's name. A row without a name or results
        stands for an empty profile.
        """
        model, dataset, user_id, name = key
        profile = self.datasets.setdefault(dataset, {}).setdefault((user_id, model), {})
        bare = not name and verdict == ImportedInterest(False, None)
        if not bare and profile.setdefault(name, verdict) != verdict:
            raise InputError(
                f"{place}: {shown(model)} has the interest {shown(name)} twice for the user "
                f"{shown(user_id)}, with different results. Keep one row."
            )

    def add_category(self, place: str, name: str, value: object) -> None:
        category = _count(value, "category_id", place)
        if self.categories.setdefault(name, category) != category:
            raise InputError(
                f"{place}: {shown(name)} is in the categories {self.categories[name]} and "
                f"{category}. Keep one row."
            )


def read_reference(paths: Sequence[Path], *, with_map: bool = True) -> ReferenceResults:
    """Read a store; a metrics file and then a map; or a folder that holds those two."""
    first = paths[0]
    results = ReferenceResults(", ".join(map(str, paths)))
    if first.is_dir() and len(paths) == 1:
        paths = [first / METRICS_FILE]
        if with_map:
            paths.append(first / MAP_FILE)
    results.files = [str(path.absolute()) for path in paths]
    if first.is_file() and is_database(first):
        if len(paths) > 1:
            raise InputError(f"{first} is a whole store. Import it by itself.")
        with read_only(first) as connection:
            _read_store(connection, first, results)
        return results
    if len(paths) > 2:
        raise InputError(f"Give one store, or two files: {METRICS_FILE} and then {MAP_FILE}.")
    _read_metrics(paths[0], results)
    if with_map and len(paths) == 1:
        raise InputError(
            f"The scores need the interests' categories too. Give the reference's {MAP_FILE} after "
            f"{first}, or --no-taxonomy to use the names as categories."
        )
    if with_map:
        for place, values, _ in stream_tables(paths[1], Request(MAP_COLUMNS, advice=_ORDER)):
            results.add_category(place, _text(values["interest_text"]), values["category_id"])
    return results


def _read_store(connection: sqlite3.Connection, path: Path, results: ReferenceResults) -> None:
    if is_store(connection):
        raise InputError(f"{path} is a gistbench store. Copy its results with `gistbench merge`.")
    if missing := sorted({"ig_results", "is_results", "taxonomy_map"} - table_names(connection)):
        raise InputError(
            f"{path} is not a store of the reference implementation: it has no table "
            f"{listing(missing)}. Check the path."
        )
    connection.execute("BEGIN")
    query = """
        SELECT model, dataset, user_id, interest, verified, correct, selected, backing
        FROM ig_results LEFT JOIN is_results USING (model, dataset, user_id, interest)
    """
    verdicts: dict[tuple[object, ...], ImportedInterest] = {}
    for row in connection.execute(query):
        key = [cell_text(value) for value in row[:4]]
        place = f"{path}, {listing(map(shown, key))}"
        if row[4:] not in verdicts:
            verdicts[row[4:]] = _verdict(row[4], row[5:], place)
        results.add_verdict(place, key, verdicts[row[4:]])
    if not results.datasets:
        raise InputError(f"{path} holds no results. Check the path.")
    for name, category in connection.execute("SELECT interest, category_id FROM taxonomy_map"):
        results.add_category(f"{path}, {shown(name)}", cell_text(name), category)


def _read_metrics(path: Path, results: ReferenceResults) -> None:
    request = Request(METRICS_COLUMNS, [OWN_CATEGORY_COLUMN], advice=_ORDER)
    # A million rows repeat a few ids and verdicts, so each is read once.
    owners: dict[tuple[str, ...], tuple[str, ...]] = {}
    verdicts: dict[tuple[str, ...], ImportedInterest] = {}
    for place, values, _ in stream_tables(path, request):
        cells = tuple(cell_text(values[name]) for name in METRICS_COLUMNS)
        owner, name, outcome = cells[:3], cells[3], cells[4:]
        if owner not in owners:
            model, user_id = (id_text(values[n], n, place) for n in ("model", "user_id"))
            owners[owner] = tuple(map(unescape_cell, (model, tidy(owner[1]), user_id)))
        if outcome not in verdicts:
            verdicts[outcome] = _verdict(outcome[0], outcome[1:], place)
        key, verdict = (*owners[owner], _text(name)), verdicts[outcome]
        if _is_given(own := values.get(OWN_CATEGORY_COLUMN)):
            verdict = verdict._replace(category=_count(own, OWN_CATEGORY_COLUMN, place))
        results.add_verdict(place, key, verdict)
    if not results.datasets:
        raise empty_file(str(path))


def _text(value: object) -> str:
    """A name as it was exported. It is not tidied, since the reference tells near-twins apart."""
    return unescape_cell(cell_text(value))


def _verdict(verified: object, test: Sequence[object], place: str) -> ImportedInterest:
    flag = _VERDICTS.get(tidy(cell_text(verified)).lower(), whole_number(verified))
    if flag not in (0, 1):
        raise InputError(f"{place}: ig_verified is {shown(verified)}. It must be 0 or 1.")
    if not any(map(_is_given, test)):
        return ImportedInterest(bool(flag), None)
    counts = (_count(value, name, place) for name, value in zip(TEST_COLUMNS, test, strict=True))
    return ImportedInterest(bool(flag), Specificity(*counts))


def _is_given(value: object) -> bool:
    return tidy(cell_text(value)).lower() not in MISSING


def _count(value: object, column: str, place: str) -> int:
    number = whole_number(value)
    if number is None or number < 0:
        raise InputError(
            f"{place}: {column} is {shown(value)}. It must be a whole number, 0 or more."
        )
    return number
