"""The table that holds a log, and the count of the rows that were left out of it.

A log is a pandas DataFrame with a row for each engagement, in file order, and the five `COLUMNS`.
The time is a float, and NaN if it is not known. The other four are categorical, so that each
distinct string is stored, and cleaned, once.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gistbench.data.layout import COLUMNS, OBJECT, SIGNAL, TEXT, TIME, USER
from gistbench.records.engagement import SIGNALS

log = logging.getLogger(__name__)

Array = NDArray[Any]

NO_ITEM = "its object is not in the item table"
NO_TEXT = "its object has no text"
_FEW_FOUND = 0.9


@dataclass
class RowCounts:
    """How many rows were read, looked up in an item table, and dropped for each reason.

    `unrated` counts a public set's rows that are implicit positives for want of a rating.
    """

    read: int = 0
    looked_up: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    unrated: int = 0

    def drop(self, reason: str, rows: int) -> None:
        if rows:
            self.dropped[reason] += int(rows)

    def describe(self) -> str:
        return "; ".join(f"{rows:,} where {reason}" for reason, rows in self.dropped.most_common())

    @property
    def found(self) -> int:
        return self.looked_up - self.dropped[NO_ITEM] - self.dropped[NO_TEXT]

    def warn_if_few_found(self) -> None:
        if (found := self.found) < _FEW_FOUND * self.looked_up:
            log.warning(
                f"ONLY {found / self.looked_up:.1%} OF ROWS FOUND THEIR ITEM ({found:,} of "
                f"{self.looked_up:,}). The histories are fragments, so scores will not stand for "
                "this dataset. Check that the item file is whole, and from the same release as "
                "the log."
            )


def events(
    users: pd.Categorical, objects: pd.Categorical, labels: pd.Categorical, times: Array
) -> pd.DataFrame:
    """A log that has no texts yet. A label is a signal, or the reason to drop the row."""
    return pd.DataFrame({USER: users, OBJECT: objects, SIGNAL: labels, TIME: times})


def with_texts(
    rows: pd.DataFrame, texts: pd.Categorical | Mapping[str, str], counts: RowCounts
) -> pd.DataFrame:
    """The log of the `events` that have a signal and an item. The others are added to `counts`.

    `texts` is a column, or the item table's texts by object id.
    """
    counts.read += len(rows)
    for label, count in rows[SIGNAL].value_counts(sort=False).items():
        if label not in SIGNALS:
            counts.drop(label, count)
    kept = rows[SIGNAL].isin(SIGNALS).to_numpy()

    if isinstance(texts, Mapping):
        items, objects = texts, rows[OBJECT].array
        texts = map_values(objects, lambda id_: items.get(id_, ""))
        listed, has_text = for_each_value(objects, items.__contains__), texts != ""
        counts.looked_up += int(kept.sum())
        counts.drop(NO_ITEM, (kept & ~listed).sum())
        counts.drop(NO_TEXT, (kept & listed & ~has_text).sum())
        kept = kept & has_text
    rows = rows.assign(**{TEXT: texts})[list(COLUMNS)]
    return compacted(rows if kept.all() else rows[kept])


def compacted(rows: pd.DataFrame) -> pd.DataFrame:
    """A log numbered from 0, with no unused id or text, and `SIGNALS` as its signal categories."""
    columns = {name: without_unused(rows[name].array) for name in (USER, OBJECT, TEXT)}
    columns[SIGNAL] = rows[SIGNAL].array.set_categories(pd.Index(SIGNALS, dtype=object))
    return pd.DataFrame(columns | {TIME: rows[TIME].to_numpy()})


def signal_counts(rows: pd.DataFrame) -> dict[str, int]:
    """The number of rows of each signal that occurs."""
    counts = rows[SIGNAL].value_counts()
    return {signal: int(counts[signal]) for signal in SIGNALS if counts.get(signal)}


def has_times(rows: pd.DataFrame) -> bool:
    return bool(rows[TIME].notna().any())


def to_arrow(rows: pd.DataFrame, timed: bool) -> Any:
    """A log as an Arrow table of plain strings, with the time column if `timed`."""
    names = (USER, OBJECT, TEXT, SIGNAL)
    columns = {name: pa.array(rows[name].to_numpy(), pa.large_string()) for name in names}
    if timed:
        columns[TIME] = pa.array(rows[TIME].to_numpy(), from_pandas=True)
    return pa.table(columns)


def categorical(strings: Iterable[str]) -> pd.Categorical:
    """Strings as a column, whose categories are in order of first appearance."""
    return from_dictionary(pa.array(strings, pa.large_string()).dictionary_encode())


def from_dictionary(column: Any) -> pd.Categorical:
    """An Arrow dictionary array of strings, without nulls, as a column."""
    values = pd.Index(column.dictionary.to_numpy(zero_copy_only=False), dtype=object)
    return pd.Categorical.from_codes(column.indices.to_numpy(), values)


def map_values(column: pd.Categorical, change: Callable[[str], str]) -> pd.Categorical:
    """A column with `change` applied once to each distinct value. Equal results are merged."""
    values = column.categories.tolist()
    changed = list(map(change, values))
    return column if changed == values else categorical(changed).take(column.codes)


def for_each_value(
    column: pd.Categorical, compute: Callable[[str], object], dtype: type = bool
) -> Array:
    """For each row, the result of `compute`, which is called once for each distinct value."""
    results: Array = np.array(list(map(compute, column.categories.tolist())), dtype)[column.codes]
    return results


def without_unused(column: pd.Categorical) -> pd.Categorical:
    # pandas sorts the column to find its unused categories, so first see whether there are any.
    all_used = np.bincount(column.codes, minlength=len(column.categories)).all()
    return column if all_used else column.remove_unused_categories()
