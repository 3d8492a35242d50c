"""Normalised engagements, held by column with each distinct string stored once."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gistbench.data.layout import OBJECT, SIGNAL, TEXT, TIME, USER
from gistbench.files.parallel import in_parallel
from gistbench.records.engagement import POSITIVE, SIGNALS

Array = NDArray[Any]

IS_POSITIVE = np.array([signal in POSITIVE for signal in SIGNALS])
"""By the codes in `Rows.signals`."""

_BLOCK_ROWS = 1 << 14  # so that a copy of their strings stays in the processor's cache


def first_appearances(codes: Array, count: int) -> Array:
    """The rows in which a code is seen for the first time, in order. Codes are below `count`."""
    first_rows = np.full(count, len(codes), np.int32)
    np.minimum.at(first_rows, codes, np.arange(len(codes), dtype=np.int32))
    is_first = np.zeros(len(codes) + 1, bool)
    is_first[first_rows] = True
    return np.flatnonzero(is_first[:-1])


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, count, _BLOCK_ROWS))


def _renumbered(codes: Array, count: int, kept: Array) -> Array:
    """Each code's position in `kept`. Codes are below `count`."""
    positions = np.zeros(count, np.int32)
    positions[kept] = np.arange(len(kept))
    renumbered: Array = positions[codes]
    return renumbered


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

    @classmethod
    def of_numbers(cls, numbers: Array) -> "Coded":
        """Encode whole numbers from 0 up as `of` would their digits. The largest sets the cost."""
        count = int(numbers.max()) + 1
        distinct = numbers[first_appearances(numbers, count)]
        return cls(
            _renumbered(numbers, count, distinct), pa.array(distinct).cast(pa.large_string())
        )

    @classmethod
    def of_repeats(cls, strings: Any, keys: "Coded") -> "Coded":
        """Encode as `of` does, but sooner if rows with the same key have the same string.

        Then one string for each key is hashed, and the others are only compared with it.
        """
        rows = first_appearances(keys.codes, len(keys.values))
        if 2 * len(rows) > len(strings):
            return cls.of(strings)
        strings = strings if isinstance(strings, pa.ChunkedArray) else pa.chunked_array([strings])
        is_first = np.zeros(len(strings), bool)
        is_first[rows] = True
        firsts = strings.filter(is_first).combine_chunks()
        guess = cls(_renumbered(keys.codes, len(keys.values), keys.codes[rows]), firsts)
        with ThreadPoolExecutor(1) as beside:
            distinct = beside.submit(cls.of, firsts)
            if guess._spells(strings):
                return distinct.result().take(guess.codes)
        return cls.of(strings)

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
        count = len(self.values)
        by_appearance = self.codes[first_appearances(self.codes, count)]
        yield np.array([len(self.codes), len(by_appearance)], "<i8").tobytes()
        yield _renumbered(self.codes, count, by_appearance).astype("<i4", copy=False).data
        for rows in _blocks(len(by_appearance)):
            block = self.values.take(by_appearance[rows])
            lengths = pc.binary_length(block).to_numpy().astype("<i8")
            yield lengths.tobytes()
            yield memoryview(block.buffers()[2] or b"")[: lengths.sum()]

    def _keeping(self, kept: Array) -> "Coded":
        return Coded(_renumbered(self.codes, len(self.values), kept), self.values.take(kept))

    def _spells(self, strings: Any) -> bool:
        def agrees(rows: slice) -> bool:
            return bool(strings[rows].equals(pa.chunked_array([self.decoded(rows)])))

        return all(in_parallel(agrees, _blocks(len(strings))))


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
