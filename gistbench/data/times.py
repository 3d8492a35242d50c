"""Turn a column of times into seconds since 1970, however they were written.

dateutil reads the dates. This module refuses what it would have to guess, and finds the unit of a
column of numbers. A time without a zone is in UTC.
"""

import logging
import re
from collections.abc import Callable
from datetime import datetime, timezone
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from gistbench.data.fields import is_missing, plain_numbers, tidy_column
from gistbench.data.rows import Array, for_each_value
from gistbench.errors import InputError
from gistbench.files import parse_number, shown
from gistbench.files.batches import Batch

log = logging.getLogger(__name__)

_FIX = "Write times like 2024-01-31 14:05:00 or 2024-01-31T14:05:00+01:00, or as numbers."

_EPOCH_SECONDS = (1e8, 1e10)  # from 1973 to 2286, so each finer unit has a range of its own
_SERIAL_DAYS = (32_874, 54_789)  # from 1990 to 2050, as a spreadsheet counts
_SERIAL_1970 = 25_569
_COMPACT_DAYS = (1900_01_01, 2099_12_31)
_ROUNDED = r"^\s*\d([.,]\d{1,5})?E\+(09|1\d)\s*$"
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = re.compile(r"-?\d*[.,]\d+")

_YEAR_FIRST = re.compile(r"^(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)(?![\d:])日?[ T,]*", re.ASCII)
_YEAR_LAST = re.compile(r"^(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])[ T,]*", re.ASCII)
_YEAR_FIRST_OR_LAST = re.compile(r"\d\d-\d\d?-\d\d(\D|$)")
_NAMED_MONTH_OR_COMPACT = re.compile(
    r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|^\d{8}t\d{4}"
)
_MINUTES_AND_SECONDS = re.compile(r"(?<=\d):([0-5]\d):([0-5]\d)(?:\.(\d+))?(?![\d,])", re.ASCII)
_NEEDLESS_PM = re.compile(r"( (?:1[3-9]|2\d):[\d:]+) ?PM", re.IGNORECASE)  # as in 14:05 PM
# dateutil would reverse the sign of GMT+0200, and JavaScript adds the zone's name in brackets.
_ZONE_NOISE = re.compile(r"(?:GMT|UTC)(?=[-+]\d)| \([A-Za-z ]+\)$")
_UNKNOWN_ZONE = re.compile(r"(?<=\d) [A-Z]{3,5}$")
_ZONE_HOURS = {
    "UTC": 0,
    "GMT": 0,
    "Z": 0,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "JST": 9,
    "KST": 9,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
}


def time_column(batch: Batch, name: str, day_first: bool | None = None) -> Array:
    """Seconds since 1970 for instants, other numbers as they are, and NaN for no time."""
    if name not in batch.columns:
        return np.full(len(batch), np.nan)
    kind = batch.columns[name].type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _timestamp_seconds(batch.columns[name])
    if (numbers := plain_numbers(batch, name)) is not None:
        if not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
            _check_numbers(batch, name, numbers)
        return _in_seconds(numbers, name)
    if (times := _iso_seconds(batch.text(name))) is not None:
        return times

    column = tidy_column(batch, name)
    numbers = for_each_value(column, parse_number, float)
    _check_numbers(batch, name, numbers)
    times = _in_seconds(numbers, name)
    is_date = np.isnan(numbers) & ~for_each_value(column, is_missing)
    if not is_date.any():
        return times
    dates = _date_seconds(batch, name, column, is_date, day_first)
    if (stray := ~np.isnan(times) & (times != 0) & ~_within(times, _EPOCH_SECONDS)).any():
        row = int(stray.argmax())
        raise InputError(
            f"{batch.place(row)}: {name} is the number {column[row]}, where other rows have "
            f"dates. {_FIX}"
        )
    return np.where(is_date, dates, times)


def spells_date(text: str) -> bool:
    """Whether a text is a whole date, with the day and the month in either order."""
    text = _UNKNOWN_ZONE.sub("", text)
    return any(_parse_date(text, day_first) is not None for day_first in (True, False))


def could_be_instant(number: float) -> bool:
    """Whether a number could be Unix time, a day like 20240131 or a spreadsheet's date and time."""
    is_serial = _SERIAL_DAYS[0] <= number <= _SERIAL_DAYS[1] and not number.is_integer()
    return (
        is_serial or number >= _EPOCH_SECONDS[0] or _COMPACT_DAYS[0] <= number <= _COMPACT_DAYS[1]
    )


def _timestamp_seconds(instants: pa.Array) -> Array:
    zone = getattr(instants.type, "tz", None)
    microseconds = instants.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    seconds: Array = microseconds.to_numpy(zero_copy_only=False) / 1e6
    return seconds


def _iso_seconds(strings: pa.Array) -> Array | None:
    """A column of ISO 8601 dates in seconds, or None if it holds anything else."""
    dates = pc.if_else(pc.equal(strings, ""), None, strings)
    for zone in (None, "UTC"):
        try:
            return _timestamp_seconds(dates.cast(pa.timestamp("ns", zone)))
        except pa.ArrowInvalid:
            continue
    return None


def _date_seconds(
    batch: Batch, name: str, column: pd.Categorical, is_date: Array, day_first: bool | None
) -> Array:
    """The dates of a column in seconds. Refuses a row that `is_date` and cannot be read."""
    order = _is_day_first(batch, name, column) if day_first is None else day_first
    seconds = for_each_value(column, lambda text: _parse_date(text, order), float)
    if (unread := is_date & np.isnan(seconds)).any():
        row = int(unread.argmax())
        fix = _FIX
        if day_first is not None and _YEAR_LAST.match(column[row]):
            fix = f"Is --{'day' if day_first else 'month'}-first right?"
        raise InputError(f"{batch.place(row)}: {name} is {shown(column[row])}, not a date. {fix}")
    return seconds


def _is_day_first(batch: Batch, name: str, column: pd.Categorical) -> bool:
    """Whether dates like 31/01/2024 start with the day. Refuses them if that is not certain."""

    def number_in(group: int) -> Callable[[str], int]:
        return lambda text: int(match[group]) if (match := _YEAR_LAST.match(text)) else 0

    def example(rows: Array) -> str:
        row = int(rows.argmax())
        return f"{batch.place(row)} has {column[row]}"

    if (short := for_each_value(column, _YEAR_FIRST_OR_LAST.match)).any():
        raise InputError(
            f"{example(short)}, where the year could be first or last. If it is last, pass "
            f"--day-first or --month-first. {_FIX}"
        )
    first, second = (for_each_value(column, number_in(group), int) for group in (1, 3))
    if (first > 12).any() and (second > 12).any():
        raise InputError(
            f"{name} mixes two orders: {example(first > 12)} (day first), and "
            f"{example(second > 12)} (month first). {_FIX}"
        )
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    dotted = for_each_value(column, lambda text: "." in text[:3])  # nobody writes 01.31.2024
    if (unsure := (first != second) & ~dotted).any():
        raise InputError(
            f"{example(unsure)}, and no {name} shows whether the day or the month comes first. "
            "Pass --day-first or --month-first."
        )
    return True


def _parse_date(text: str, day_first: bool) -> float | None:
    """Seconds since 1970, or None if the text is not a whole date."""
    # dateutil is slow, so it reads each hour once, and the minutes and seconds are put back after.
    clock = _MINUTES_AND_SECONDS.search(text)
    if clock:
        text = f"{text[: clock.start()]}:00:00{text[clock.end() :]}"
    moment = _parse_whole_date(text, day_first)
    if moment and clock:
        microsecond = int((clock[3] or "").ljust(6, "0")[:6])
        moment = moment.replace(minute=int(clock[1]), second=int(clock[2]), microsecond=microsecond)
    return moment.timestamp() if moment else None


@lru_cache(maxsize=1 << 17)
def _parse_whole_date(text: str, day_first: bool) -> datetime | None:
    # dateutil would swap a day and a month that do not fit, and picks a century by today's date.
    # So a date of numbers is given to it with the whole year first.
    if match := _YEAR_LAST.match(text):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = match[4] if len(match[4]) == 4 else datetime.strptime(match[4], "%y").year
        text = f"{year}-{month}-{day} {text[match.end() :]}"
    if match := _YEAR_FIRST.match(text):
        if int(match[2]) > 12:
            return None
        text = f"{match[1]}-{match[2]}-{match[3]} {text[match.end() :]}"
    elif len(text) > 100 or not _NAMED_MONTH_OR_COMPACT.search(text.lower()):
        return None
    text = _NEEDLESS_PM.sub(r"\1", _ZONE_NOISE.sub("", text))
    try:
        # What a text lacks is taken from the default, so only a whole date is the same with both.
        one, other = (
            parser.parse(text, default=default, tzinfos=_zone_offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        return one.replace(tzinfo=one.tzinfo or timezone.utc) if one == other else None
    except (ValueError, OverflowError):
        return None


def _zone_offset(name: str | None, seconds: int | None) -> int:
    if seconds is None and name and name not in _ZONE_HOURS:
        raise ValueError(name)  # such as IST or CST, which several places use
    return _ZONE_HOURS.get(name or "UTC", 0) * 3600 if seconds is None else seconds


def _in_seconds(numbers: Array, name: str) -> Array:
    """The numbers in seconds if all look like instants, else as they are. Their order is kept."""
    given = ~np.isnan(numbers) & (numbers != 0)
    if _within(numbers, _EPOCH_SECONDS).all(where=given):
        return numbers
    values = numbers[given]
    if _within(values, _SERIAL_DAYS).all():
        log.info("%s holds numbers like %s, read as a spreadsheet's dates.", name, values[0])
        exact = (values - _SERIAL_1970) * 86_400
        whole = np.abs(exact - exact.round()).max() < 0.005
        seconds = exact.round() if whole else (exact * 1e3).round() / 1e3
    elif _within(values, _COMPACT_DAYS).all() and not (values % 1).any():
        days = pd.to_datetime(values.astype(int).astype(str), format="%Y%m%d", errors="coerce")
        seconds = (days - pd.Timestamp(0)).total_seconds().to_numpy()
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


def _check_numbers(batch: Batch, name: str, numbers: Array) -> None:
    """Refuse times, written as numbers, whose order is lost or in doubt."""
    texts = batch.text(name)
    if (row := pc.index(pc.match_substring_regex(texts, _ROUNDED), True).as_py()) >= 0:
        raise InputError(
            f"{batch.place(row)}: {name} is {texts[row]}, which a spreadsheet has rounded, so the "
            "order of events is lost. Export the data again with that column as text."
        )
    if ((numbers >= 1) & (numbers < 1000)).any():
        _check_thousands(batch, name, numbers)


def _check_thousands(batch: Batch, name: str, numbers: Array) -> None:
    """Refuse a time like `1,000` or `1.000` if reading it as 1 or as 1000 changes the order."""
    column = tidy_column(batch, name)
    doubtful = for_each_value(column, _THOUSANDS_OR_DECIMAL.fullmatch)
    if not doubtful.any() or for_each_value(column, _DECIMAL.fullmatch)[~doubtful].any():
        return
    as_thousands = np.where(doubtful, numbers * 1000, numbers)
    if np.array_equal(numbers.argsort(kind="stable"), as_thousands.argsort(kind="stable")):
        return
    row = int(doubtful.argmax())
    raise InputError(
        f"{batch.place(row)}: {name} is {column[row]}, which could be {numbers[row]:g} or "
        f"{as_thousands[row]:.0f}, and the order of events depends on it. Remove every thousands "
        f"mark. If the mark is a decimal one, write this time as {column[row]}0."
    )
