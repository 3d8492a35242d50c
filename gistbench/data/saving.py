"""Write a dataset in the format that its file name asks for."""

import gzip
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from gistbench.data.layout import CONFIG, OBJECT, TEXT, TIME, USER
from gistbench.data.loading import config_mark
from gistbench.data.rows import to_arrow
from gistbench.errors import InputError
from gistbench.files import StrPath, check_writable, replacing
from gistbench.records.engagement import DatasetConfig
from gistbench.text import listing

SUFFIXES = (".parquet", ".csv", ".jsonl", ".csv.gz", ".jsonl.gz")
_ROWS_AT_A_TIME = 1 << 16
# What a spreadsheet would run. An id such as -Xq3_a is no formula, and is left as it is.
_FORMULA = r"^([=+@]|-[\w-]*[^\w-])"


def check_output(path: StrPath, logs: Sequence[StrPath | None]) -> None:
    """Refuse an output of no known format, or one that is, or would become part of, an input."""
    _suffix(path)
    check_writable(path, logs)
    for log in logs:
        if log and Path(path).resolve().is_relative_to(Path(log).resolve()):
            raise InputError(f"{path} would be read as part of {log}. Write it somewhere else.")


def _suffix(path: StrPath) -> str:
    for suffix in SUFFIXES:
        if str(path).lower().endswith(suffix):
            return suffix
    raise InputError(f"Cannot tell what format {path} should be. End it in {listing(SUFFIXES)}.")


def save_rows(
    parts: Iterable[pd.DataFrame], path: StrPath, config: DatasetConfig, timed: bool
) -> None:
    """Write the parts as one file, which is read back with `config` wherever it is moved."""
    suffix, tables = _suffix(path), _tables(parts, config_mark(config), timed)
    with replacing(path) as scratch:
        if suffix == ".parquet":
            _write_parquet(tables, scratch)
            return
        write = _write_csv if suffix.startswith(".csv") else _write_json_lines
        with scratch.open("wb") as file:
            if suffix.endswith(".gz"):  # with no name or time inside, so that bytes repeat
                with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                    write(tables, packed)
            else:
                write(tables, file)


def _tables(parts: Iterable[pd.DataFrame], mark: str, timed: bool) -> Iterator[Any]:
    for rows in parts:
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            table = to_arrow(rows.iloc[start : start + _ROWS_AT_A_TIME], timed)
            yield table.append_column(CONFIG, pa.repeat(mark, len(table)))


def _write_parquet(tables: Iterator[Any], path: Path) -> None:
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_csv(tables: Iterator[Any], file: IO[bytes] | gzip.GzipFile) -> None:
    for number, table in enumerate(tables):
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for name in (USER, OBJECT, TEXT):  # the tab disarms a formula, and reading trims it
            columns[name] = pc.replace_substring_regex(columns[name], _FORMULA, "\t\\1")
        if TIME in columns:
            columns[TIME] = pa.array(map(_plain, columns[TIME].to_pylist()), pa.string())
        block = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=number == 0)
        pyarrow.csv.write_csv(pa.table(columns), block, options)
        file.write(block.getvalue())


def _plain(time: float | None) -> str | None:
    return None if time is None else np.format_float_positional(time, trim="-")


def _write_json_lines(tables: Iterator[Any], file: IO[bytes] | gzip.GzipFile) -> None:
    for table in tables:
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist())
        file.write("".join(lines).encode())
