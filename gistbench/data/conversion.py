"""Write a dataset as one file that is ready to run, from a publisher's files or from any log."""

import gzip
import json
import logging
import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from gistbench.data.dataset import Dataset, sample_ids
from gistbench.data.holdout import Holdout
from gistbench.data.layout import CONFIG, OBJECT, TEXT, TIME, USER
from gistbench.data.loading import config_mark
from gistbench.data.publishers.base import PublisherFiles
from gistbench.data.rows import (
    RowCounts,
    compacted,
    for_each_value,
    has_times,
    signal_counts,
    to_arrow,
    with_texts,
)
from gistbench.errors import InputError
from gistbench.files import StrPath, check_writable, replacing
from gistbench.records.engagement import DATASET_CONFIGS, POSITIVE, DatasetConfig
from gistbench.serialising import json_shape
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

Progress = Callable[[int], None]
"""A function that is told how many rows have been read so far."""

SUFFIXES = (".parquet", ".csv", ".jsonl", ".csv.gz", ".jsonl.gz")
_ROWS_AT_A_TIME = 1 << 16
# What a spreadsheet would run. An id such as -Xq3_a is no formula, and is left as it is.
_FORMULA = r"^([=+@]|-[\w-]*[^\w-])"


@dataclass(frozen=True)
class UserFilter:
    """Keeps users with at least `min_history` rows, and then a seeded `max_users` of them."""

    min_history: int = 0
    max_users: int = 0
    seed: int = 42


@json_shape(
    only=["config.name", "files", "counts.read", "counts.dropped"],
    add=["engagements", "user_count", "object_count", "signals"],
    rename={"config.name": "config", "user_count": "users", "object_count": "objects"},
)
@dataclass
class Conversion:
    """What was read, and what was written. Every row read is either written or in `counts`."""

    config: DatasetConfig
    counts: RowCounts
    files: list[str]
    users: set[str] = field(default_factory=set)
    objects: set[str] = field(default_factory=set)
    signals: Counter[str] = field(default_factory=Counter)

    @property
    def engagements(self) -> int:
        return self.signals.total()

    @property
    def user_count(self) -> int:
        return len(self.users)

    @property
    def object_count(self) -> int:
        return len(self.objects)


def convert_public_set(
    files: PublisherFiles, output: StrPath, keep: UserFilter, progress: Progress = lambda rows: None
) -> Conversion:
    """Stream a public set into `output`. Memory holds its item texts and ids, never its events."""
    contents, counts = files.read(), files.counts

    def parts() -> Iterator[pd.DataFrame]:
        for events in contents.events:
            yield with_texts(events, contents.items, counts)
            progress(counts.read)
        check_writable(output, files.used)
        counts.warn_if_few_found()
        if counts.unrated:
            log.info(
                "The rating is 0 or empty in %s. That is unrated, which is an implicit positive.",
                plural(counts.unrated, "row"),
            )

    config = DATASET_CONFIGS[files.dataset.name]
    object_name = files.layout.object_name or contents.object_name or config.object_name
    config = replace(config, object_name=object_name)
    conversion = Conversion(config, counts, files.used)
    _write(parts(), contents.timed, conversion, output, keep)
    return conversion


def convert_dataset(
    dataset: Dataset, output: StrPath, keep: UserFilter, holdout: float | None = None
) -> Conversion:
    """Write a dataset in our layout, so that it runs without the options that read it.

    With `holdout`, only the visible part is written.
    """
    conversion = Conversion(dataset.config, dataset.counts, [dataset.source])
    rows = Holdout(dataset, holdout).visible.rows if holdout else dataset.rows
    conversion.counts.drop("held out", len(dataset.rows) - len(rows))
    _write([rows], has_times(dataset.rows), conversion, output, keep)
    return conversion


def _write(
    parts: Iterable[pd.DataFrame],
    timed: bool,
    conversion: Conversion,
    output: StrPath,
    keep: UserFilter,
) -> None:
    if keep.min_history or keep.max_users:
        parts = _of_kept_users(parts, keep, conversion.counts, Path(output))
    save_rows(_counted(parts, conversion), output, conversion.config, timed)


def _counted(parts: Iterable[pd.DataFrame], conversion: Conversion) -> Iterator[pd.DataFrame]:
    for rows in parts:
        conversion.users.update(rows[USER].cat.categories.tolist())
        conversion.objects.update(rows[OBJECT].cat.categories.tolist())
        conversion.signals.update(signal_counts(rows))
        yield rows
    if not POSITIVE.intersection(conversion.signals):
        counts = conversion.counts
        dropped = f" Dropped: {counts.describe()}." if counts.dropped else ""
        raise InputError(
            f"Of {counts.read:,} rows, none is left with a positive signal, so nothing was written."
            f"{dropped} Check the files and the cut-offs."
        )


def _of_kept_users(
    parts: Iterable[pd.DataFrame], keep: UserFilter, counts: RowCounts, output: Path
) -> Iterator[pd.DataFrame]:
    """The rows of the users that `keep` keeps.

    Their histories' lengths are known only at the end, so until then the rows wait in a file.
    """
    lengths: Counter[str] = Counter()
    folder = output.parent if output.parent.is_dir() else None
    with tempfile.TemporaryFile(dir=folder) as waiting:
        count = 0
        for rows in parts:
            lengths.update(rows[USER].value_counts().to_dict())
            pickle.dump(rows, waiting)
            count += 1

        long_enough = [user for user, length in lengths.items() if length >= keep.min_history]
        chosen = set(sample_ids(long_enough, keep.max_users, keep.seed))
        eligible, kept = (sum(map(lengths.__getitem__, ids)) for ids in (long_enough, chosen))
        counts.drop(f"the user has under {keep.min_history:,} rows", lengths.total() - eligible)
        counts.drop(f"the user is not among the {keep.max_users:,} sampled", eligible - kept)

        waiting.seek(0)
        for _ in range(count):
            rows = pickle.load(waiting)
            yield compacted(rows[for_each_value(rows[USER].array, chosen.__contains__)])


def check_output(path: StrPath, logs: Sequence[StrPath | None]) -> None:
    """Refuse an output of no known format, or one that is, or would become part of, an input."""
    _suffix(path)
    check_writable(path, logs)
    for source in filter(None, logs):
        target, read = Path(path).resolve(), Path(source).resolve()
        if target.is_relative_to(read) or target.match(str(read)):
            raise InputError(f"{path} would be read as part of {source}. Write it somewhere else.")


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
