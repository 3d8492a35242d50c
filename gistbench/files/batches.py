"""Rows of a table as they were read: Arrow columns, and the place of each row for messages."""

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gistbench.files.cells import MAX_FIELD_CHARACTERS, cell_text, too_long
from gistbench.files.columns import SAMPLE_ROWS, Record, Request
from gistbench.files.expansion import Expansion
from gistbench.files.nesting import object_records

if TYPE_CHECKING:
    import pandas as pd

_BATCH_ROWS = 1 << 15


@dataclass(frozen=True)
class Batch:
    """Some rows of a table, as Arrow columns under the names that were asked for.

    `header` has all the table's names. `place(i)` says where row `i` is, as in `log.csv, line 7`.
    `short_lines` counts the lines that were skipped under `Request.skip_short`.
    """

    columns: dict[str, Any]
    header: Sequence[str]
    length: int
    place: Callable[[int], str]
    short_lines: int = 0

    def __len__(self) -> int:
        return self.length

    def text(self, name: str) -> Any:
        """A column as strings, written as by `cell_text`. A column that is absent is empty."""
        column = _as_text(self.columns.get(name, pa.nulls(len(self)))).fill_null("")
        self._check_lengths(column)
        return column

    def encoded(self, name: str) -> Any:
        """`text` as an Arrow dictionary array, whose values are in order of first appearance."""
        column = self.text(name).dictionary_encode()
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        if name in self.columns:  # the plain strings are most of the memory that a large log takes
            self.columns[name] = column
            pa.default_memory_pool().release_unused()
        return column

    def take(self, rows: Any) -> "Batch":
        """The rows at these positions, each with the place that it had."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        place = self.place
        return Batch(columns, self.header, len(rows), lambda row: place(int(rows[row])))

    def with_constant(self, name: str, text: str) -> "Batch":
        """The batch with one more column, which has this text in every row."""
        column = pa.repeat(pa.scalar(cell_text(text), pa.large_string()), len(self))
        return replace(self, columns=self.columns | {name: column})

    def records(self) -> Iterator[Record]:
        """The rows one at a time, with Python values."""
        for column in self.columns.values():
            if pa.types.is_large_string(column.type):
                self._check_lengths(column)
        columns = {name: column.to_pylist() for name, column in self.columns.items()}
        for row in range(len(self)):
            values = {name: column[row] for name, column in columns.items()}
            yield Record(self.place(row), values, self.header)

    def _check_lengths(self, strings: Any) -> None:
        if (pc.max(pc.binary_length(strings)).as_py() or 0) > MAX_FIELD_CHARACTERS:
            long = pc.greater(pc.utf8_length(strings), MAX_FIELD_CHARACTERS)
            if (row := pc.index(long, True).as_py()) >= 0:
                raise too_long(self.place(row))

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """Several batches as one. A column whose type varies, or that some lack, becomes text."""
        columns = {}
        for name in dict.fromkeys(name for batch in batches for name in batch.columns):
            parts = [batch.columns.get(name) for batch in batches]
            if len({getattr(part, "type", None) for part in parts}) > 1:
                parts = [batch.text(name) for batch in batches]
            chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
            columns[name] = pa.chunked_array(chunks, getattr(parts[0], "type", None))
        starts = [0, *accumulate(map(len, batches))]
        places = [batch.place for batch in batches]

        def place(row: int) -> str:
            at = bisect.bisect_right(starts, row) - 1
            return places[at](row - starts[at])

        header = dict.fromkeys(name for batch in batches for name in batch.header)
        short_lines = sum(batch.short_lines for batch in batches)
        return cls(columns, list(header), starts[-1], place, short_lines)

    @classmethod
    def of_table(cls, table: Any, name: str, request: Request) -> "Batch":
        """The wanted columns of an Arrow table."""
        table = table.flatten()
        if holds_lists(table.schema, request):
            return cls._of_objects(table_objects([table], name), name, table.nbytes, request)
        header = table.column_names
        request.check(header, name)
        request.check_sample(header, table[:SAMPLE_ROWS].to_pylist(), name)
        columns = {wanted: table[at] for wanted, at in request.positions(header, name).items()}
        return cls(columns, header, len(table), lambda row: f"{name}, row {row + 1}")

    @classmethod
    def of_frame(cls, frame: "pd.DataFrame", request: Request) -> "Batch":
        """The wanted columns of a DataFrame, whose rows are counted from 0."""
        name, header = "The DataFrame", list(map(str, frame.columns))
        opened = (frame.iloc[:, at] for at, one in enumerate(header) if request.looks_inside(one))
        if any(map(_holds_containers, opened)):
            rows = ((f"{name}, row {at}", row) for at, row in enumerate(_frame_objects(frame)))
            return cls._of_objects(rows, name, frame.memory_usage(deep=True).sum(), request)
        request.check(header, name)
        request.check_sample(header, _frame_objects(frame.head(SAMPLE_ROWS)), name)
        positions = request.positions(header, name)
        columns = {wanted: _from_series(frame.iloc[:, at]) for wanted, at in positions.items()}
        return cls(columns, header, len(frame), lambda row: f"{name}, row {row}")

    @classmethod
    def _of_objects(
        cls, objects: Iterable[tuple[str, dict[str, Any]]], name: str, size: int, request: Request
    ) -> "Batch":
        records = object_records(objects, request, name, Expansion(name, size))
        return cls.joined(list(batched(records)))


def holds_lists(schema: Any, request: Request) -> bool:
    """Whether a flattened Arrow table has nested values that must be taken apart row by row."""
    return any(pa.types.is_nested(one.type) and request.looks_inside(one.name) for one in schema)


def table_objects(tables: Iterable[Any], name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rows of Arrow tables, each with its place."""
    parts = (part for table in tables for part in table.to_batches(_BATCH_ROWS))
    rows = (row for part in parts for row in part.to_pylist())
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))


def _holds_containers(series: "pd.Series") -> bool:
    if series.dtype.kind != "O" or series.dtype.name in ("category", "str", "string"):
        return False
    return bool(set(map(type, series.to_numpy())) & {list, tuple, dict, np.ndarray})


def _frame_objects(frame: "pd.DataFrame") -> Iterator[dict[str, Any]]:
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None):
        values = (list(one) if isinstance(one, tuple | np.ndarray) else one for one in row)
        yield dict(zip(map(str, frame.columns), values, strict=True))


def numbered(prefix: str, numbers: Sequence[int] | Any) -> Callable[[int], str]:
    """A `Batch.place` for rows that have these numbers, after a prefix such as `log.csv, line`."""
    return lambda row: f"{prefix} {numbers[row]}"


def batched(records: Iterable[Record]) -> Iterator[Batch]:
    """Records as batches of strings."""
    remaining = iter(records)
    while rows := list(islice(remaining, _BATCH_ROWS)):
        names = dict.fromkeys(name for row in rows for name in row.values)
        columns = {name: _strings(row.values.get(name) for row in rows) for name in names}
        # Kept as strings, the places would take more memory than the data.
        prefix = rows[0].place.rpartition(" ")[0]
        numbers = np.array([int(row.place.rpartition(" ")[2]) for row in rows])
        yield Batch(columns, rows[0].header, len(rows), numbered(prefix, numbers))


def _as_text(column: Any) -> Any:
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return _as_text(column.cast(kind.value_type))
    if types.is_float32(kind) and (pc.max(pc.abs(column)).as_py() or 0) > 1 << 24:
        # Such a float no longer holds a whole number exactly, and must not pass for one.
        return _strings(None if value is None else f"{value:e}" for value in column.to_pylist())
    direct = (types.is_string, types.is_large_string, types.is_integer, types.is_null)
    if any(is_kind(kind) for is_kind in direct):
        return column.cast(pa.large_string())
    return _strings(column.to_pylist())


def _strings(values: Iterable[object]) -> Any:
    return pa.array(list(map(cell_text, values)), pa.large_string())


def _from_series(series: "pd.Series") -> Any:
    import pandas as pd

    # Arrow would give a column of mixed Python values one type, and round or shift some of them.
    if series.dtype != object or pd.api.types.infer_dtype(series) == "string":
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, UnicodeError):
            pass
    values = series.astype(object).where(series.notna(), None)
    return _strings(value.tolist() if hasattr(value, "tolist") else value for value in values)
