"""Normalised engagements, held by column with each distinct string stored once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gistbench.data.layout import OBJECT, SIGNAL, TEXT, TIME, USER
from gistbench.records.engagement import POSITIVE, SIGNALS

Array = NDArray[Any]

IS_POSITIVE = np.array([signal in POSITIVE for signal in SIGNALS])
"""By the codes in `Rows.signals`."""

_DIGEST_BLOCK = 1 << 16


@dataclass(frozen=True)
class Coded:
    """A column of strings: row `i` holds `values[codes[i]]`."""

    codes: Array
    values: Any

    @classmethod
    def of(cls, strings: Any) -> "Coded":
        """Encode an Arrow column of strings. A null becomes the empty string."""
        if strings.null_count:
            strings = pc.fill_null(strings, "")
        encoded = pc.dictionary_encode(strings.cast(pa.large_string()))
        chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
        if not chunks:
            return cls(np.zeros(0, np.int32), pa.array([], pa.large_string()))
        # Every chunk shares the one dictionary.
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
        return cls(codes, chunks[-1].dictionary)

    @classmethod
    def of_strings(cls, strings: Iterable[str | None]) -> "Coded":
        return cls.of(pa.array(strings, pa.large_string()))

    def respelled(self, values: Any) -> "Coded":
        """The column with each value replaced by its counterpart. Equal ones become one."""
        if values.equals(self.values):
            return self
        merged = Coded.of(values)
        return Coded(merged.codes[self.codes], merged.values)

    def mapped(self, change: Callable[[str], str]) -> "Coded":
        """The column with `change` applied, once for each distinct value."""
        return self.respelled(pa.array(map(change, self.values.to_pylist()), pa.large_string()))

    def first_row(self, flagged: Array) -> tuple[int, str]:
        """The first row whose value is flagged, and that value. `flagged` is a mask of `values`."""
        row = int(np.argmax(flagged[self.codes]))
        return row, self.at(row)

    def at(self, row: int) -> str:
        return str(self.values[self.codes[row]].as_py())

    def matching(self, pattern: str) -> Array:
        """A mask of the `values` in which a regular expression is found."""
        mask: Array = pc.match_substring_regex(self.values, pattern).to_numpy(False)
        return mask

    def take(self, rows: Array) -> "Coded":
        """The given rows, by position or by mask. Values that they do not use remain."""
        return Coded(self.codes[rows], self.values)

    def compacted(self) -> "Coded":
        """The column without the values that no row uses."""
        used = np.bincount(self.codes, minlength=len(self.values)) > 0
        return self if used.all() else self._keeping(np.flatnonzero(used))

    def in_text_order(self) -> "Coded":
        """The same column, coded so that codes compare as their values do."""
        return self._keeping(pc.sort_indices(self.values).to_numpy())

    def paired_with(self, other: "Coded") -> Array:
        """For each row, a number that stands for its values in both columns."""
        return self.codes.astype(np.int64) * len(other.values) + other.codes

    def decoded(self, rows: Array | slice = slice(None)) -> Any:
        return self.values.take(self.codes[rows])

    def strings(self, rows: Array | slice = slice(None)) -> list[str]:
        strings: list[str] = self.decoded(rows).to_numpy(False).tolist()
        return strings

    def canonical_bytes(self) -> Iterator[Any]:
        """Buffers that depend on the rows' strings alone, and not on how they were coded."""
        rows = np.arange(len(self.codes), dtype=np.int32)
        first_rows = np.full(len(self.values), len(rows), np.int32)
        np.minimum.at(first_rows, self.codes, rows)
        by_appearance = self.codes[np.sort(first_rows[first_rows < len(rows)])]
        yield np.array([len(rows), len(by_appearance)], "<i8").tobytes()
        yield self._renumbered(by_appearance).astype("<i4", copy=False).data
        for start in range(0, len(by_appearance), _DIGEST_BLOCK):
            block = self.values.take(by_appearance[start : start + _DIGEST_BLOCK])
            lengths = pc.binary_length(block).to_numpy().astype("<i8")
            yield lengths.tobytes()
            yield memoryview(block.buffers()[2] or b"")[: lengths.sum()]

    def _keeping(self, kept: Array) -> "Coded":
        return Coded(self._renumbered(kept), self.values.take(kept))

    def _renumbered(self, kept: Array) -> Array:
        """Each row's position in `kept`, which lists codes."""
        positions = np.zeros(len(self.values), np.int32)
        positions[kept] = np.arange(len(kept))
        codes: Array = positions[self.codes]
        return codes


@dataclass(frozen=True)
class Rows:
    """Engagements in file order. `signals` index `SIGNALS`. A time that is not known is NaN."""

    users: Coded
    objects: Coded
    texts: Coded
    signals: Array
    times: Array

    def __len__(self) -> int:
        return len(self.signals)

    @cached_property
    def signal_counts(self) -> dict[str, int]:
        """Rows by signal, for the signals that occur."""
        counts = np.bincount(self.signals, minlength=len(SIGNALS)).tolist()
        return {signal: count for signal, count in zip(SIGNALS, counts, strict=True) if count}

    def take(self, rows: Array) -> "Rows":
        """The given rows, by position or by mask."""
        users, objects, texts = (
            column.take(rows).compacted() for column in (self.users, self.objects, self.texts)
        )
        return Rows(users, objects, texts, self.signals[rows], self.times[rows])

    @property
    def timed(self) -> bool:
        """Whether any row has a time."""
        return not np.isnan(self.times).all()

    def to_table(self, rows: slice, timed: bool) -> Any:
        """Some rows as an Arrow table of our columns, with the time if `timed`."""
        columns = {
            USER: self.users.decoded(rows),
            OBJECT: self.objects.decoded(rows),
            TEXT: self.texts.decoded(rows),
            SIGNAL: pa.array(SIGNALS, pa.large_string()).take(self.signals[rows]),
        }
        if timed:
            columns[TIME] = pa.array(self.times[rows], from_pandas=True)
        return pa.table(columns)
