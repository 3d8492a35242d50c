"""Refuse a log whose times are under another name. Read as untimed, it would show the future."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from gistbench.data.fields import is_missing
from gistbench.data.layout import TIME
from gistbench.data.times import could_be_instant, spells_date
from gistbench.errors import InputError
from gistbench.files import cell_text, column_key, parse_number, shown, tidy

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TIME_WORDS = {"time", "day", "on", "when", "created", "dt", "unix"}
# Under these, any numbers are times. Under `watch_time`, small ones are not.
_SURE_NAME = re.compile(
    r"^(event ?)?(time|day)( float)?$|time ?stamp|datetime|\b(date|ts|epoch)\b| at$"
)
_NOT_THE_EVENT = re.compile(
    r"releas|premiere|publish|publication|upload|expir|birth|\bdob\b|sign ?up|regist|joined"
)
_CODE = re.compile(r"(id|isbn|ean|phone|count|views)s?\b")
_RECENT_UNIX_TIME = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d+)?")  # from 2001 to 2033


def refuse_other_times(
    used: Sequence[str], rows: Iterable[Mapping[str, object]], table: str
) -> None:
    """Refuse a table if, in its first rows, a column other than those `used` holds times."""
    columns: dict[str, list[str]] = defaultdict(list)
    taken = set(map(column_key, used))
    for row in rows:
        for name, value in row.items():
            if column_key(name) not in taken:
                members = value if isinstance(value, list) else [value]
                columns[name.strip()] += [tidy(cell_text(member)[:200]) for member in members]
    likely = [name for name, values in columns.items() if _holds_times(_words(name), values)]
    if likely:
        name = max(likely, key=lambda name: bool(_SURE_NAME.search(_words(name))))
        raise InputError(
            f"{table} has no {TIME}, but {shown(name)} seems to hold times. If it says when each "
            f"row happened, pass --column {shlex.quote(f'{TIME}={name}')}, or rename it. If the "
            f"log has no times, pass --set {TIME}=none, or remove that column."
        )


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def _holds_times(name: str, cells: list[str]) -> bool:
    if _NOT_THE_EVENT.search(name):
        return False
    values = [cell for cell in cells if not is_missing(cell)]
    if not values:  # the first rows may be the ones without a time
        return bool(_SURE_NAME.search(name))
    return sum(_is_time(name, value) for value in values) > len(values) / 2


def _is_time(name: str, value: str) -> bool:
    if _SURE_NAME.search(name):
        return any(map(str.isdigit, value))
    if (number := parse_number(value)) is None:
        return spells_date(value)
    if _TIME_WORDS.intersection(name.split()):
        return could_be_instant(number)
    return bool(_RECENT_UNIX_TIME.fullmatch(value)) and not _CODE.search(name)
