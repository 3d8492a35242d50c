"""Read a large table as Arrow columns, some rows at a time."""

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any

from gistbench.files.cells import MAX_FIELD_CHARACTERS, cell_text, too_long
from gistbench.files.columns import Record, Request
from gistbench.files.delimited import Delimited
from gistbench.files.regular_csv import regular_blocks
from gistbench.files.sources import Source
from gistbench.files.tables import format_of, parquet_batches, stream_records

if TYPE_CHECKING:
    import pandas as pd

_BATCH_ROWS = 1 << 15


@dataclass(frozen=True)
class Batch:
    """Arrow columns under the names asked for. `place(i)` says where row `i` is, for a message."""

    columns: dict[str, Any]
    header: Sequence[str]
    place: Callable[[int], str]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def text(self, name: str) -> Any:
        """A column as strings, spelled as by `cell_text`. A column that is not there is empty."""
        import pyarrow as pa
        import pyarrow.compute as pc

        column = as_text(self.columns.get(name, pa.nulls(len(self))))
        if (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_FIELD_CHARACTERS:
            long = pc.greater(pc.utf8_length(column), MAX_FIELD_CHARACTERS)
            if pc.any(long).as_py():
                raise too_long(self.place(pc.index(long, True).as_py()))
        return column

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """Several batches as one. A column whose type varies, or that some lack, becomes text."""
        import pyarrow as pa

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
        return cls(columns, list(header), place)

    @classmethod
    def of_table(cls, table: Any, name: str, request: Request) -> "Batch":
        """The wanted columns of an Arrow table."""
        table = table.flatten()
        header = table.column_names
        request.check(header, name)
        columns = {wanted: table[at] for wanted, at in request.positions(header, name).items()}
        return cls(columns, header, partial(_numbered_place, name, 1))

    @classmethod
    def of_frame(cls, frame: "pd.DataFrame", request: Request) -> "Batch":
        """The wanted columns of a DataFrame, whose rows are counted from 0."""
        name, header = "The DataFrame", list(map(str, frame.columns))
        request.check(header, name)
        positions = request.positions(header, name)
        columns = {wanted: _from_series(frame.iloc[:, at]) for wanted, at in positions.items()}
        return cls(columns, header, partial(_numbered_place, name, 0))


def read_batches(source: Source, request: Request) -> Iterator[Batch]:
    """The rows of a table in any format. Columns are strings, but Parquet's keep their types."""
    done = 0
    match format_of(source):
        case "parquet":
            for columns, header in parquet_batches(source, request):
                batch = Batch(columns, header, partial(_numbered_place, source.name, done + 1))
                done += len(batch)
                yield batch
        case "delimited":
            file = Delimited(source, request)
            for block in regular_blocks(file):
                if block is None:
                    yield from batched(file.records(skip=done))
                else:
                    batch = Batch(block, file.header, partial(_line_place, file, done))
                    done += len(batch)
                    yield batch
        case _:
            yield from batched(stream_records(source, request))


def batched(records: Iterable[Record]) -> Iterator[Batch]:
    """Records as batches of strings."""
    import pyarrow as pa

    remaining = iter(records)
    while rows := list(islice(remaining, _BATCH_ROWS)):
        names = dict.fromkeys(name for row in rows for name in row.values)
        columns = {name: _strings(row.values.get(name) for row in rows) for name in names}
        # Each place is a shared prefix and a number. Kept whole, places would outweigh the data.
        prefix = rows[0].place.rpartition(" ")[0]
        numbers = pa.array([int(row.place.rpartition(" ")[2]) for row in rows])
        yield Batch(columns, rows[0].header, partial(_listed_place, prefix, numbers))


def as_text(column: Any) -> Any:
    """An Arrow column of any type as strings, spelled as by `cell_text`. Nulls may remain."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return as_text(column.cast(kind.value_type))
    if types.is_float32(kind) and (pc.max(pc.abs(column)).as_py() or 0) > 1 << 24:
        # Such a float no longer holds a whole number exactly, and must not pass for one.
        return _strings(None if value is None else f"{value:e}" for value in column.to_pylist())
    direct = (types.is_string, types.is_large_string, types.is_integer, types.is_null)
    if any(is_kind(kind) for is_kind in direct):
        return column.cast(pa.large_string())
    return _strings(column.to_pylist())


def _strings(values: Iterable[object]) -> Any:
    import pyarrow as pa

    return pa.array(list(map(cell_text, values)), pa.large_string())


def _from_series(series: "pd.Series") -> Any:
    import pandas as pd
    import pyarrow as pa

    # Arrow would give a column of mixed Python values one type, and round or shift some of them.
    if series.dtype != object or pd.api.types.infer_dtype(series) == "string":
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, UnicodeError):
            pass
    values = series.astype(object).where(series.notna(), None)
    return _strings(value.tolist() if hasattr(value, "tolist") else value for value in values)


def _numbered_place(name: str, first: int, row: int) -> str:
    return f"{name}, row {first + row}"


def _listed_place(prefix: str, numbers: Any, row: int) -> str:
    return f"{prefix} {numbers[row]}"


def _line_place(file: Delimited, first: int, row: int) -> str:
    return next(file.records(skip=first + row)).place
