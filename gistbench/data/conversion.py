"""Convert a publisher's files, or anyone's log, into one file that is ready to run."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from gistbench.data.dataset import Dataset, sample_ids
from gistbench.data.layout import OBJECT, USER
from gistbench.data.publishers.base import PublisherFiles
from gistbench.data.rows import (
    RowCounts,
    compacted,
    for_each_value,
    has_times,
    signal_counts,
    with_texts,
)
from gistbench.data.saving import save_rows
from gistbench.errors import InputError
from gistbench.files import StrPath, check_writable
from gistbench.records.engagement import DATASET_CONFIGS, POSITIVE, SIGNALS, DatasetConfig

Progress = Callable[[int], None]
"""A function that is told how many rows have been read so far."""


@dataclass(frozen=True)
class UserFilter:
    """Keeps users with at least `min_history` rows, and then a seeded `max_users` of them."""

    min_history: int = 0
    max_users: int = 0
    seed: int = 42


@dataclass
class Conversion:
    """What was read, and what was written. Every row read is either written or in `counts`."""

    config: DatasetConfig
    counts: RowCounts
    files: list[str]
    users: set[str] = field(default_factory=set)
    objects: set[str] = field(default_factory=set)
    signals: Counter[str] = field(default_factory=Counter)

    def to_json(self) -> dict[str, object]:
        return {
            "config": self.config.name,
            "files": self.files,
            "read": self.counts.read,
            "dropped": dict(self.counts.dropped.most_common()),
            "engagements": self.signals.total(),
            "users": len(self.users),
            "objects": len(self.objects),
            "signals": {signal: self.signals[signal] for signal in SIGNALS if self.signals[signal]},
        }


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

    conversion = Conversion(DATASET_CONFIGS[files.dataset.name], counts, files.used)
    _write(parts(), contents.timed, conversion, output, keep)
    return conversion


def convert_dataset(dataset: Dataset, output: StrPath, keep: UserFilter) -> Conversion:
    """Write a dataset in our layout, so that it runs without the options that read it."""
    conversion = Conversion(dataset.config, dataset.counts, [dataset.source])
    _write([dataset.rows], has_times(dataset.rows), conversion, output, keep)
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
