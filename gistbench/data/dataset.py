"""A normalised log, indexed by user."""

import dataclasses
import random
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from gistbench.data.layout import Layout
from gistbench.data.loading import Log, file_log, frame_log
from gistbench.data.rows import Array, Coded
from gistbench.errors import InputError
from gistbench.files import StrPath
from gistbench.files.parallel import in_parallel
from gistbench.files.sources import stem
from gistbench.records.engagement import (
    POSITIVE,
    SIGNALS,
    DatasetConfig,
    Engagement,
    History,
    Item,
)
from gistbench.seeds import seeded
from gistbench.text import listing

if TYPE_CHECKING:
    import pandas as pd

_ATTRS_KEY = "gistbench"
_SORTED_AT_ONCE = 1 << 14


def sample_ids(ids: Iterable[str], n: int, seed: int) -> list[str]:
    """`n` of the ids, sorted as text. All of them if there are no more, or if `n` <= 0."""
    ordered = sorted(ids)
    return sorted(random.Random(seed).sample(ordered, n)) if 0 < n < len(ordered) else ordered


class Dataset:
    """Engagements that are ready to run. Without a `config`, the log decides it.

    `source` is an absolute path or a hub name. Only the hub's `synthetic` split is `official`.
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
    ) -> None:
        self.rows = rows = log.rows
        self.tally = log.tally
        self.name = name
        self.source = source
        self.revision = revision
        self.official = official
        self.config = self._checked(config or log.config(name))

        users = rows.users.in_text_order()
        self.user_ids = users.values.to_pylist()
        ends = np.cumsum(np.bincount(users.codes)).tolist()
        self._order = _history_order(users.codes, rows.times, ends)
        self._spans: dict[str, slice] = dict(
            zip(self.user_ids, map(slice, [0, *ends], ends), strict=True)
        )

    @classmethod
    def from_frame(
        cls, df: "pd.DataFrame", name: str, config: DatasetConfig | None = None
    ) -> "Dataset":
        """Check and normalise a DataFrame, which is left as it was.

        A frame that came from `to_frame` still knows its source and its config.
        """
        log = frame_log(df)
        origin = dict(df.attrs.get(_ATTRS_KEY, {}))
        carried = origin.pop("config", None)
        if carried:
            log = log.configured_as(DatasetConfig(**carried))
        return cls(log, name, config, **origin)

    @classmethod
    def from_file(cls, path: StrPath, layout: Layout) -> "Dataset":
        """The log in a file, folder or archive, named by its stem."""
        source = str(Path(path).expanduser().resolve())
        return cls(file_log(path, layout), stem(path), source=source)

    def to_frame(self) -> "pd.DataFrame":
        """The rows in file order, with ids as text and dates as seconds since 1970."""
        import pandas as pd

        text = pd.Series(dtype="str").dtype
        types = None if text == "object" else lambda kind: None if kind == "double" else text
        frame = self.rows.to_table(slice(None), self.rows.timed).to_pandas(types_mapper=types)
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
        return len(self.rows.objects.values)

    @cached_property
    def digest(self) -> str:
        """Identifies the histories, whichever file held them and however users were interleaved."""
        rows, order = self.rows, self._order

        def of_strings(column: Coded) -> bytes:
            return _hashed(column.take(order).canonical_bytes())

        strings = in_parallel(of_strings, (rows.texts, rows.objects, rows.users))
        # NaN has many bit patterns, and zero has two.
        times = rows.times[order]
        times[np.isnan(times)] = -np.inf
        times += 0.0
        numbers = rows.signals[order].data, times.astype("<f8", copy=False).data
        return _hashed([*strings, *numbers]).hex()

    def positions(self, user_id: str) -> NDArray[Any]:
        """Where in `rows` the user's engagements are, newest first."""
        try:
            return self._order[self._spans[user_id]]
        except KeyError:
            raise InputError(
                f"There is no user {user_id!r} in {self.name}. "
                f"Its users are {listing(self.user_ids, 5)}."
            ) from None

    def history_length(self, user_id: str) -> int:
        return len(self.positions(user_id))

    def history(self, user_id: str) -> History:
        """The user's engagements, newest first, with ties in file order."""
        rows, at = self.rows, self.positions(user_id)
        times = rows.times[at]
        engagements = map(
            Engagement,
            [user_id] * len(at),
            rows.objects.strings(at),
            rows.texts.strings(at),
            map(SIGNALS.__getitem__, rows.signals[at].tolist()),
            np.where(np.isnan(times), np.array(None), times).tolist(),
        )
        return History(user_id, list(engagements))

    def sample_users(self, n: int = 1000, seed: int = 42) -> list[str]:
        """`n` user ids, sorted as text. All of them if there are no more, or if `n` <= 0."""
        return sample_ids(self.user_ids, n, seed)

    def sample_objects(self, n: int, seed: int) -> list[Item]:
        """Up to `n` distinct objects in random order, whatever the order of the rows.

        An object that has several texts gets the one that sorts first.
        """
        objects, count = self.rows.objects, self.object_count
        ranks = seeded("objects", seed).sample(range(count), max(0, min(n, count)))
        chosen = pc.sort_indices(objects.values).to_numpy()[ranks].astype(np.int64)
        wanted = np.zeros(count, bool)
        wanted[chosen] = True
        at = np.flatnonzero(wanted[objects.codes])
        at = at[np.unique(objects.paired_with(self.rows.texts)[at], return_index=True)[1]]
        pairs = zip(objects.strings(at), self.rows.texts.strings(at), strict=True)
        texts = dict(sorted(pairs, reverse=True))
        return [Item(id_, texts[id_]) for id_ in Coded(chosen, objects.values).strings()]

    def _checked(self, config: DatasetConfig) -> DatasetConfig:
        present = list(self.rows.signal_counts)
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


def _history_order(users: Array, times: Array, ends: list[int]) -> Array:
    """The rows by user, newest first. `ends` is where each user's rows end in that order."""
    # numpy sorts 16-bit numbers by counting, in one pass for each byte.
    order = users.astype(np.min_scalar_type(len(ends))).argsort(kind="stable").astype(np.int32)

    def by_time(rows: Array) -> Array:
        # Sorting is stable and puts NaN last: ties keep file order, and untimed rows are oldest.
        ordered: Array = rows[np.lexsort((-times[rows], users[rows]))]
        return ordered

    # A few whole users at a time, which fit the processor's cache.
    cuts = {end // _SORTED_AT_ONCE: end for end in ends}
    return np.concatenate(list(in_parallel(by_time, np.split(order, list(cuts.values())))))


def _hashed(buffers: Iterable[Any]) -> bytes:
    digest = xxhash.xxh3_128()
    for buffer in buffers:
        digest.update(buffer)
    return digest.digest()
