"""A log that is ready to run, indexed by user, and the public functions over DataFrames."""

import dataclasses
import random
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from gistbench.data.layout import OBJECT, SIGNAL, TEXT, TIME, USER, Layout
from gistbench.data.loading import Log, file_log, frame_log, frame_user_ids
from gistbench.data.order import Direction, direction_of, history_order
from gistbench.data.rows import Array, compacted, has_times, signal_counts, to_arrow
from gistbench.errors import InputError
from gistbench.files import StrPath
from gistbench.files.sources import stem
from gistbench.records.engagement import (
    DATASET_CONFIGS,
    POSITIVE,
    DatasetConfig,
    Engagement,
    History,
    Item,
)
from gistbench.sampling import Hashes, id_hashes
from gistbench.text import listing

_ATTRS_KEY = "gistbench"
_BLOCK_ROWS = 16384  # part of the digest, which users' stores hold: never change it


def sample_ids(ids: Iterable[str], n: int, seed: int) -> list[str]:
    """`n` of the ids, sorted as text. All of them if there are no more, or if `n` <= 0."""
    ordered = sorted(ids)
    return sorted(random.Random(seed).sample(ordered, n)) if 0 < n < len(ordered) else ordered


class Dataset:
    """Engagements that are ready to run. Without a `config`, the log decides it.

    `rows` is the table that `gistbench.data.rows` describes.

    `source` is an absolute path or a hub name. Only the hub's `synthetic` split is `official`.
    `direction` settles ties in time. By default it is that of the rows.
    """

    def __init__(
        self,
        log: Log,
        name: str,
        config: DatasetConfig | None = None,
        *,
        source: str = "",
        revision: str | None = None,
        official: bool = False,
        direction: Direction | None = None,
    ) -> None:
        self.rows = compacted(log.rows)
        self.counts = log.counts
        self.name = name
        self.source = source
        self.revision = revision
        self.official = official
        self.config = self._checked(config or log.config(name))

        self.user_ids: list[str] = sorted(self.rows[USER].cat.categories)
        users, times = self._users_and_times()
        self.direction: Direction = direction or direction_of(users, times)
        self._order = history_order(users, times, self.direction)
        ends = np.bincount(users).cumsum().tolist()
        self._spans = dict(zip(self.user_ids, map(slice, [0, *ends], ends), strict=True))

    @classmethod
    def from_frame(
        cls,
        df: pd.DataFrame,
        name: str,
        config: DatasetConfig | None = None,
        *,
        layout: Layout | None = None,
    ) -> "Dataset":
        """Check and normalise a DataFrame, which is left as it was.

        A frame that came from `to_frame` still knows its source and its config.
        """
        layout = layout or Layout()
        log = frame_log(df, layout)
        origin = dict(df.attrs.get(_ATTRS_KEY, {}))
        carried = origin.pop("config", None)
        if carried:
            log = log.configured_as(DatasetConfig(**carried))
        log = dataclasses.replace(log, object_name=layout.object_name or log.object_name)
        return cls(log, name, config, **origin)

    @classmethod
    def from_file(cls, path: StrPath, layout: Layout) -> "Dataset":
        """The log in a file, folder or archive, named by its stem."""
        source = str(Path(path).expanduser().resolve())
        return cls(file_log(path, layout), stem(path), source=source)

    def to_frame(self) -> pd.DataFrame:
        """The rows in file order, with ids as text and dates as seconds since 1970."""
        text = pd.Series(dtype="str").dtype
        types = None if text == "object" else lambda kind: None if kind == "double" else text
        frame = to_arrow(self.rows, has_times(self.rows)).to_pandas(types_mapper=types)
        frame.attrs[_ATTRS_KEY] = {
            "config": dataclasses.asdict(self.config),
            "source": self.source,
            "revision": self.revision,
            "official": self.official,
        }
        return frame

    @property
    def engagement_count(self) -> int:
        return len(self.rows)

    @property
    def object_count(self) -> int:
        return len(self.rows[OBJECT].cat.categories)

    @cached_property
    def has_one_signal(self) -> bool:
        """Whether all rows have the same signal, whichever ones the config allows."""
        return bool(self.rows[SIGNAL].nunique() == 1)

    @cached_property
    def digest(self) -> str:
        """A hash of the histories, whichever file held them and however users were interleaved."""
        return self._digest(self._order)

    @cached_property
    def stored_digests(self) -> set[str]:
        """The digests that a store may know these rows by: 0.1.0 kept every tie in file order."""
        if self.direction != "oldest first":
            return {self.digest}
        order = history_order(*self._users_and_times(), "neither")
        return {self.digest, self._digest(order)}

    def _users_and_times(self) -> tuple[Array, Array]:
        users = self.rows[USER].array.reorder_categories(self.user_ids).codes
        return users, self.rows[TIME].to_numpy()

    def _digest(self, order: Array) -> str:
        rows = self.rows.take(order)
        with ThreadPoolExecutor() as pool:
            strings = pool.map(_hash_strings, [rows[name].array for name in (TEXT, OBJECT, USER)])
        signals = rows[SIGNAL].array.codes.astype(np.int8)
        times = rows[TIME].fillna(-np.inf).to_numpy("<f8") + 0.0  # NaN and -0.0 have other bits
        return xxhash.xxh3_128(b"".join([*strings, signals.tobytes(), times.tobytes()])).hexdigest()

    def positions(self, user_id: str) -> Array:
        """Where in `rows` the user's engagements are, newest first."""
        try:
            return self._order[self._spans[user_id]]
        except KeyError:
            raise InputError(
                f"There is no user {user_id!r} in {self.name}. "
                f"Its users are {listing(self.user_ids, 5)}."
            ) from None

    def known(self, user_ids: Iterable[str]) -> set[str]:
        """These ids, of which any that is no user's is refused."""
        for user_id in (listed := sorted(user_ids)):
            self.positions(user_id)
        return set(listed)

    def history_length(self, user_id: str) -> int:
        return len(self.positions(user_id))

    def history(self, user_id: str) -> History:
        """The user's engagements, newest first."""
        at = self.positions(user_id)
        objects, texts, signals = (self._values(name, at) for name in (OBJECT, TEXT, SIGNAL))
        seconds = self.rows[TIME].to_numpy()[at]
        times = np.where(np.isnan(seconds), np.array(None), seconds).tolist()
        users = [user_id] * len(at)
        return History(user_id, list(map(Engagement, users, objects, texts, signals, times)))

    def shared_objects(self, user_id: str, ignoring: Collection[str] = ()) -> dict[str, str]:
        """The user's objects that others have too, each with the first of their texts for it."""
        rows, own = self.rows, self.history(user_id).objects
        is_others = ~rows[USER].isin([user_id, *ignoring])
        others = rows.loc[rows[OBJECT].isin(own) & is_others, [OBJECT, TEXT]]
        return dict(sorted(others.drop_duplicates().itertuples(index=False), reverse=True))

    def part(self, is_kept: Array) -> "Dataset":
        """Some of the rows, which keep the order that they have in the whole."""
        return Dataset(
            Log(self.rows[is_kept]),
            self.name,
            self.config,
            source=self.source,
            revision=self.revision,
            official=self.official,
            direction=self.direction,
        )

    def without(self, user_ids: Collection[str]) -> "Dataset":
        """The other users' rows. They keep this dataset's digest, and so its boards."""
        rest = self.part(~self.rows[USER].isin(user_ids).to_numpy())
        rest.digest, rest.stored_digests = self.digest, self.stored_digests
        return rest

    def sample_users(self, n: int = 1000, seed: int = 42) -> list[str]:
        """`n` user ids, sorted as text. All of them if there are no more, or if `n` <= 0."""
        return sample_ids(self.user_ids, n, seed)

    @cached_property
    def object_hashes(self) -> Hashes:
        """A hash of each object's id, for `gistbench.sampling`. Positions are `objects_at`'s."""
        return id_hashes(self.rows[OBJECT].cat.categories.tolist())

    def objects_at(self, codes: Array) -> list[Item]:
        """The objects with these codes. One with several texts gets the one that sorts first."""
        objects, texts = self.rows[OBJECT].array, self.rows[TEXT].array
        wanted = np.zeros(self.object_count, bool)
        wanted[codes] = True
        at = np.flatnonzero(wanted[objects.codes])
        pairs = objects.codes[at].astype(np.int64) * len(texts.categories) + texts.codes[at]
        at = at[np.unique(pairs, return_index=True)[1]]
        found = zip(self._values(OBJECT, at), self._values(TEXT, at), strict=True)
        first_texts = dict(sorted(found, reverse=True))
        return [Item(id_, first_texts[id_]) for id_ in objects.categories[codes].tolist()]

    def _values(self, column: str, positions: Array) -> list[str]:
        values: list[str] = self.rows[column].array[positions].to_numpy().tolist()
        return values

    def _checked(self, config: DatasetConfig) -> DatasetConfig:
        present = list(signal_counts(self.rows))
        if not POSITIVE.intersection(present):
            raise InputError(
                f"{self.name} has no positive signal, so no interest could be verified. Some rows "
                "must be explicit_positive or implicit_positive: see --signal and --liked-from."
            )
        if foreign := [signal for signal in present if signal not in config.signals]:
            raise InputError(
                f"{self.name} has {listing(foreign)} rows, which the config {config.name!r} lacks. "
                "Leave the config out to have it detected, or remove those rows."
            )
        return config


def _hash_strings(column: pd.Categorical) -> bytes:
    """A hash of a column's strings, which does not depend on the order of its categories."""
    codes, by_appearance = pd.factorize(column.codes)
    values = pa.array(column.categories.to_numpy(), pa.large_string())
    digest = xxhash.xxh3_128(np.array([len(codes), len(by_appearance)], "<i8").tobytes())
    digest.update(codes.astype("<i4").tobytes())
    for start in range(0, len(by_appearance), _BLOCK_ROWS):
        block = values.take(by_appearance[start : start + _BLOCK_ROWS])
        lengths = pc.binary_length(block).to_numpy().astype("<i8")
        digest.update(lengths.tobytes())
        digest.update(memoryview(block.buffers()[2] or b"")[: lengths.sum()])  # as UTF-8
    return digest.digest()


def load_dataset(path: StrPath, layout: Layout | None = None) -> pd.DataFrame:
    """The checked rows of a log, in file order, with ids as text and dates as epoch seconds."""
    return Dataset.from_file(path, layout or Layout()).to_frame()


def validate_dataset(df: pd.DataFrame) -> None:
    """Raise `InputError`, a `ValueError`, if the frame cannot be run."""
    Dataset.from_frame(df, "The DataFrame")


def sample_users(df: pd.DataFrame, n: int = 1000, seed: int = 42) -> list[str]:
    """`n` user ids, sorted as text. All of them if there are no more, or if `n` <= 0."""
    return sample_ids(frame_user_ids(df), n, seed)


def detect_dataset_config(df: pd.DataFrame, dataset_name: str = "") -> DatasetConfig:
    """The config that a run gives this frame."""
    return named_frame(df, dataset_name).config


def named_frame(df: pd.DataFrame, name: str) -> Dataset:
    """A frame as a dataset. Under a known dataset's name it gets that config, if that fits."""
    dataset = Dataset.from_frame(df, name)
    config = DATASET_CONFIGS.get(name)
    if config and set(dataset.config.signals) <= set(config.signals):
        dataset.config = config
    return dataset
