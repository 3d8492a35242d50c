"""Read dates as people and programs spell them. A date without a zone is in UTC."""

import re
from datetime import datetime, timezone

from dateutil import parser

NUMERIC_DATE = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])(.*)", re.ASCII)
"""A date that starts with the day or the month, and the time of day after it."""

_YEAR_FIRST = re.compile(r"(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)(?![\d:])日?(.*)", re.ASCII)
_CLOCK = re.compile(r"[ T,]*(?:(\d\d?):(\d\d)(?::(\d\d))? ?([AP]M)?)?", re.ASCII | re.IGNORECASE)
_GOODREADS = "%a %b %d %H:%M:%S %z %Y"
_NAMED_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_COMPACT = re.compile(r"\d{8}T\d{4}")
# The parser would reverse the sign of GMT+0200, and JavaScript adds the zone's name in brackets.
_ZONE_NOISE = re.compile(r"(?:GMT|UTC)(?=[-+]\d)| \([A-Za-z ]+\)$")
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
_CENTURY_PIVOT = 69


def parse_date(text: str, day_first: bool) -> float | None:
    """Seconds since 1970, or None if the text does not give a whole date."""
    try:
        moment = _moment(text, day_first)
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    except (ValueError, OverflowError):
        return None


def _moment(text: str, day_first: bool) -> datetime:
    if match := _YEAR_FIRST.fullmatch(text):
        return _at(datetime(int(match[1]), int(match[2]), int(match[3])), match[4])
    if match := NUMERIC_DATE.fullmatch(text):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = int(match[4])
        if len(match[4]) == 2:
            year += 1900 if year >= _CENTURY_PIVOT else 2000
        return _at(datetime(year, int(month), int(day)), match[5])
    if len(text) > 100 or not (_NAMED_MONTH.search(text) or _COMPACT.match(text)):
        raise ValueError(text)
    try:
        return datetime.strptime(text, _GOODREADS)  # by the million, so it skips the slow parser
    except ValueError:
        # The parser fills what is missing from a default, so a whole date is one that ignores it.
        one, other = (_parsed(text, datetime(*day)) for day in ((2000, 1, 1), (2004, 3, 3)))
    if one != other:
        raise ValueError(text)
    return one


def _at(day: datetime, time: str) -> datetime:
    clock = _CLOCK.fullmatch(time)
    if not clock:
        return _parsed(f"{day:%Y-%m-%d} {time.lstrip(' T,')}", day)
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    if clock[4] and hour <= 12:
        hour = hour % 12 + 12 * (clock[4].upper() == "PM")
    return day.replace(hour=hour, minute=minute, second=second)


def _parsed(text: str, default: datetime) -> datetime:
    moment: datetime = parser.parse(_ZONE_NOISE.sub("", text), default=default, tzinfos=_offset)
    return moment


def _offset(name: str | None, seconds: int | None) -> int:
    if seconds is None and name and name not in _ZONE_HOURS:
        raise ValueError(name)  # such as IST or CST, which several places use
    return _ZONE_HOURS.get(name or "UTC", 0) * 3600 if seconds is None else seconds
