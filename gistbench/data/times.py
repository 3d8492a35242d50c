"""Turn a column of times into numbers that are equal however the instants were spelled."""

import logging
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gistbench.data.dates import NUMERIC_DATE, parse_date
from gistbench.data.fields import missing, plain_numbers, tidy_column
from gistbench.data.rows import Array, Coded
from gistbench.errors import InputError
from gistbench.files import parse_number, shown
from gistbench.files.batches import Batch

log = logging.getLogger(__name__)

_EPOCH_SECONDS = (1e8, 1e10)  # from 1973 to 2286, so each finer unit has a range of its own
_SERIAL_DAYS = (32_874, 54_789)  # from 1990 to 2050, as a spreadsheet counts
_SERIAL_1970 = 25_569
_COMPACT_DAYS = (1900_01_01, 2099_12_31)
_ROUNDED = r"^\d([.,]\d{1,5})?E\+(09|1\d)$"
_FIX = "Write times like 2024-01-31 14:05:00 or 2024-01-31T14:05:00+01:00, or as numbers."


def time_column(batch: Batch, name: str, day_first: bool | None = None) -> Array:
    """Seconds since 1970 for instants, other numbers as they are, and NaN for no time."""
    if name not in batch.columns:
        return np.full(len(batch), np.nan)
    kind = batch.columns[name].type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _seconds(batch.columns[name])
    if (numbers := plain_numbers(batch, name)) is not None:
        if _may_be_rounded(numbers):
            _refuse_rounded(batch, name, tidy_column(batch, name))
        return _in_seconds(numbers, name)

    column = tidy_column(batch, name)
    _refuse_rounded(batch, name, column)
    times = _iso_times(column)
    if times is None:
        times = _spelled_times(batch, name, column, day_first)
    spread: Array = times[column.codes]
    return spread


def _seconds(instants: pa.Array) -> Array:
    zone = getattr(instants.type, "tz", None)
    microseconds = instants.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    seconds: Array = microseconds.to_numpy(zero_copy_only=False) / 1e6
    return seconds


def _iso_times(column: Coded) -> Array | None:
    dates = pc.if_else(pc.equal(column.values, ""), None, column.values)
    for zone in (None, "UTC"):
        try:
            return _seconds(dates.cast(pa.timestamp("ns", zone)))
        except pa.ArrowInvalid:
            continue
    return None


def _spelled_times(batch: Batch, name: str, column: Coded, day_first: bool | None) -> Array:
    values = column.values.to_pylist()
    known = ~missing(values)
    times = _in_seconds(np.array([parse_number(value) for value in values], float), name)
    dated = known & np.isnan(times)
    if not dated.any():
        return times

    order = _is_day_first(batch, name, column, values) if day_first is None else day_first
    for at in np.flatnonzero(dated).tolist():
        if (seconds := parse_date(values[at], order)) is None:
            row, value = column.first_row(np.arange(len(values)) == at)
            told = day_first is not None and NUMERIC_DATE.fullmatch(value)
            fix = f"Is --{'day' if order else 'month'}-first right?" if told else _FIX
            raise InputError(f"{batch.place(row)}: {name} is {shown(value)}, not a date. {fix}")
        times[at] = seconds
    if (stray := known & ~dated & (times != 0) & ~_within(times, _EPOCH_SECONDS)).any():
        row, value = column.first_row(stray)
        raise InputError(
            f"{batch.place(row)}: {name} is the number {value}, where other rows have dates. {_FIX}"
        )
    return times


def _is_day_first(batch: Batch, name: str, column: Coded, values: list[str]) -> bool:
    """What the dates themselves show. Refuses dates that can be read both ways, or neither."""
    matches = [NUMERIC_DATE.fullmatch(value) for value in values]
    first, second = (np.array([int(m[part]) if m else 0 for m in matches]) for part in (1, 3))

    def example(flagged: Array) -> str:
        row, value = column.first_row(flagged)
        return f"{batch.place(row)} has {value}"

    if (short := column.matching(r"^\d\d-\d\d?-\d\d(\D|$)")).any():
        raise InputError(
            f"{example(short)}, where the year could be first or last. If it is last, pass "
            f"--day-first or --month-first. {_FIX}"
        )
    if (first > 12).any() and (second > 12).any():
        raise InputError(
            f"{name} mixes two orders: {example(first > 12)} (day first), and "
            f"{example(second > 12)} (month first). {_FIX}"
        )
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    # Nobody writes the month first with dots.
    if (unsure := (first != second) & ~column.matching(r"^\d\d?\.")).any():
        raise InputError(
            f"{example(unsure)}, and no {name} shows whether the day or the month comes first. "
            "Pass --day-first or --month-first."
        )
    return True


def _in_seconds(numbers: Array, name: str) -> Array:
    """The numbers in seconds if all look like instants, else as they are. Order is kept."""
    given = ~np.isnan(numbers) & (numbers != 0)
    if _within(numbers, _EPOCH_SECONDS).all(where=given):
        return numbers
    values = numbers[given]
    if _within(values, _SERIAL_DAYS).all():
        log.info("%s holds numbers like %s, read as a spreadsheet's dates.", name, values[0])
        exact = (values - _SERIAL_1970) * 86_400
        whole = np.abs(exact - exact.round()).max() < 0.005
        seconds = exact.round() if whole else (exact * 1e3).round() / 1e3
    elif _within(values, _COMPACT_DAYS).all():
        days, codes = np.unique(values, return_inverse=True)
        spelled = (re.sub(r"^(\d{4})(\d\d)(\d\d)\.0$", r"\1-\2-\3", str(day)) for day in days)
        seconds = np.array([parse_date(day, False) for day in spelled], float)[codes]
    else:
        seconds = np.full(len(values), np.nan)
        for per_second in (1, 1e3, 1e6, 1e9):
            fits = _within(values / per_second, _EPOCH_SECONDS)
            seconds[fits] = (values[fits] * (1e6 / per_second)).round() / 1e6
    if np.isnan(seconds).any():
        return numbers
    converted = numbers.copy()
    converted[given] = seconds
    return converted


def _within(numbers: Array, bounds: tuple[float, float]) -> Array:
    return (bounds[0] <= numbers) & (numbers <= bounds[1])


def _may_be_rounded(numbers: Array) -> bool:
    sample = numbers[:1000]
    return bool((sample >= 1e9).any() and not (sample % 10_000 > 0).any())


def _refuse_rounded(batch: Batch, name: str, column: Coded) -> None:
    if (rounded := column.matching(_ROUNDED)).any():
        row, value = column.first_row(rounded)
        raise InputError(
            f"{batch.place(row)}: {name} is {value}, which a spreadsheet has rounded, so the order "
            "of events is lost. Export the data again with that column as text."
        )
