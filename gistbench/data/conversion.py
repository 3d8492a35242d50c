"""Convert a publisher's files, or anyone's log, into one file that is ready to run."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gistbench.data.dataset import Dataset, sample_ids
from gistbench.data.events import Tally
from gistbench.data.publishers import READERS
from gistbench.data.publishers.base import Release
from gistbench.data.rows import Rows
from gistbench.data.saving import save_rows
from gistbench.errors import InputError
from gistbench.files import StrPath, check_writable
from gistbench.records.engagement import DATASET_CONFIGS, POSITIVE, SIGNALS, DatasetConfig

Progress = Callable[[int], None]
"""Is told how many rows have been read so far."""


@dataclass(frozen=True)
class UserFilter:
    """Keeps users with at least `min_history` rows, and then a seeded `max_users` of them."""

    min_history: int = 0
    max_users: int = 0
    seed: int = 42


@dataclass
class Conversion:
    """What was read, and what was written. Every row read is either written or in `tally`."""

    config: DatasetConfig
    tally: Tally
    files: list[str]
    users: set[str] = field(default_factory=set)
    objects: set[str] = field(default_factory=set)
    signals: Counter[str] = field(default_factory=Counter)

    def to_json(self) -> dict[str, object]:
        return {
            "config": self.config.name,
            "files": self.files,
            "read": self.tally.read,
            "dropped": dict(self.tally.dropped.most_common()),
            "engagements": self.signals.total(),
            "users": len(self.users),
            "objects": len(self.objects),
            "signals": {signal: self.signals[signal] for signal in SIGNALS if self.signals[signal]},
        }


def convert_release(
    release: Release, output: StrPath, keep: UserFilter, progress: Progress = lambda rows: None
) -> Conversion:
    """Stream a public set into `output`. Memory holds its item texts and ids, never its events."""
    publication = READERS[release.kind](release)

    def parts() -> Iterator[Rows]:
        for events in publication.events:
            yield events.rows(publication.items, release.tally)
            progress(release.tally.read)
        check_writable(output, release.used)
        release.tally.warn_if_few_found()

    conversion = Conversion(DATASET_CONFIGS[release.kind], release.tally, release.used)
    _write(parts(), publication.timed, conversion, output, keep)
    return conversion


def convert_dataset(dataset: Dataset, output: StrPath, keep: UserFilter) -> Conversion:
    """Write a dataset in our layout, so that it runs without the options that read it."""
    conversion = Conversion(dataset.config, dataset.tally, [dataset.source])
    _write([dataset.rows], dataset.rows.timed, conversion, output, keep)
    return conversion


def _write(
    parts: Iterable[Rows], timed: bool, conversion: Conversion, output: StrPath, keep: UserFilter
) -> None:
    if keep.min_history or keep.max_users:
        parts = _of_kept_users(parts, keep, conversion.tally, Path(output))
    save_rows(_counted(parts, conversion), output, conversion.config, timed)


def _counted(parts: Iterable[Rows], conversion: Conversion) -> Iterator[Rows]:
    for rows in parts:
        conversion.users.update(rows.users.values.to_pylist())
        conversion.objects.update(rows.objects.values.to_pylist())
        conversion.signals.update(rows.signal_counts)
        yield rows
    if not POSITIVE.intersection(conversion.signals):
        tally = conversion.tally
        dropped = f" Dropped: {tally.describe()}." if tally.dropped else ""
        raise InputError(
            f"Of {tally.read:,} rows, none is left with a positive signal, so nothing was written."
            f"{dropped} Check the files and the cut-offs."
        )


def _of_kept_users(
    parts: Iterable[Rows], keep: UserFilter, tally: Tally, output: Path
) -> Iterator[Rows]:
    """Lengths are known only at the end, so rows wait on disk, beside the output if they can."""
    lengths: Counter[str] = Counter()
    folder = output.parent if output.parent.is_dir() else None
    with tempfile.TemporaryFile(dir=folder) as waiting:
        count = 0
        for rows in parts:
            users = rows.users.values.to_pylist()
            lengths.update(dict(zip(users, np.bincount(rows.users.codes).tolist(), strict=True)))
            pickle.dump(rows, waiting)
            count += 1

        long_enough = [user for user, length in lengths.items() if length >= keep.min_history]
        chosen = set(sample_ids(long_enough, keep.max_users, keep.seed))
        eligible, kept = (sum(map(lengths.__getitem__, ids)) for ids in (long_enough, chosen))
        tally.drop(f"the user has under {keep.min_history:,} rows", lengths.total() - eligible)
        tally.drop(f"the user is not among the {keep.max_users:,} sampled", eligible - kept)

        waiting.seek(0)
        for _ in range(count):
            rows = pickle.load(waiting)
            wanted = np.array([user in chosen for user in rows.users.values.to_pylist()], bool)
            yield rows.take(wanted[rows.users.codes])
