"""Read an outside measure, such as arena ratings or a survey's results, by model or by user."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gistbench.errors import InputError
from gistbench.files import Record, StrPath, column_key, id_text, parse_number, read_table, shown
from gistbench.files.cells import MISSING
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

_MODEL_COLUMNS = ("model", "model_name")
_USER_COLUMNS = ("user_id", "user")
_KEY_COLUMNS = (*_MODEL_COLUMNS, *_USER_COLUMNS)
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


class Subject(NamedTuple):
    """What a value is about: a model, a user, or a model's profile of a user."""

    model: str | None
    user_id: str | None


@dataclass(frozen=True)
class Measure:
    """One numeric column of a file. All its subjects are of one kind."""

    path: str
    column: str
    values: dict[Subject, float]


def read_measure(path: StrPath, column: str | None = None) -> Measure:
    """Read `column`, or else the only column of numbers beside `model` and `user_id`."""
    header = read_table(path, [column] if column else [], _KEY_COLUMNS)[0].header
    model, user = _find(header, _MODEL_COLUMNS), _find(header, _USER_COLUMNS)
    if not model and not user:
        raise InputError(
            f"{path} needs a column named model or user_id, or both, and a column of numbers. "
            f"It has: {listing(header, 20)}."
        )
    keys = [name for name in (model, user) if name]
    if column and column_key(column) in map(column_key, keys):
        raise InputError(f"--measure {column} names the subjects. Give the column of numbers.")
    others = [name for name in header if name.strip() and name not in keys]
    rows = read_table(path, [], [*keys, *([column] if column else others)])
    column = column or _numeric_column(path, rows, others)
    known = [row for row in rows if row.values[column].lower() not in MISSING]
    if not known:
        raise InputError(f"{path} has no value under {column}. Fill it in, or give --measure.")
    if skipped := len(rows) - len(known):
        log.info("%s: skipped %s with no %s.", path, plural(skipped, "row"), column.strip())
    found: dict[Subject, tuple[float, str]] = {}
    for row, value in zip(known, _numbers(known, column), strict=True):
        subject = Subject(
            *(key and id_text(row.values[key], key, row.place) for key in (model, user))
        )
        earlier, place = found.setdefault(subject, (value, row.place))
        if earlier != value:
            raise InputError(
                f"{row.place}: {', '.join(map(shown, filter(None, subject)))} has another "
                f"{column} at {place}. Keep one row for each, with their mean if need be."
            )
    return Measure(str(path), column.strip(), {key: value for key, (value, _) in found.items()})


def _find(header: Sequence[str], names: Sequence[str]) -> str | None:
    spelled = {column_key(name): name for name in header}
    return next((spelled[key] for key in map(column_key, names) if key in spelled), None)


def _numeric_column(path: StrPath, rows: Sequence[Record], names: Sequence[str]) -> str:
    numeric = [name for name in names if any(_number(r.values[name]) is not None for r in rows)]
    if len(numeric or names) == 1:
        return (numeric or names)[0]
    if numeric:
        raise InputError(
            f"{path} has several columns of numbers: {listing(numeric, 20)}. "
            "Choose one with --measure."
        )
    raise InputError(f"{path} has no column of numbers. It has: {listing(rows[0].header, 20)}.")


def _number(text: str) -> float | None:
    """The number that a cell spells when taken alone, where a lone mark is a decimal one."""
    text = unicodedata.normalize("NFKC", text)
    number = parse_number(text.removesuffix("%"))
    return number / 100 if number and text.endswith("%") else number


def _numbers(rows: Sequence[Record], column: str) -> list[float]:
    """`1,287` is read as the column's other cells show, and refused where its rank is in doubt."""
    numbers = []
    for row in rows:
        if (number := _number(row.values[column])) is None:
            raise InputError(
                f"{row.place}: {column} is {shown(row.values[column])}. "
                "Write a plain number, such as 1287.5, or leave it empty."
            )
        numbers.append(number)
    texts = [row.values[column] for row in rows]
    doubtful = {at: found[1] for at, t in enumerate(texts) if (found := _EITHER_MARK.fullmatch(t))}
    clear = [at for at in range(len(texts)) if at not in doubtful]
    decimal_marks = {_decimal_mark(texts[at]) for at in clear} - {None}
    hundreds = any(abs(numbers[at]) >= 100 for at in clear)
    mixed = len(decimal_marks) > 1 or len(set(doubtful.values())) > 1
    for at, mark in doubtful.items():
        if len(decimal_marks) == 1:
            if mark not in decimal_marks:
                numbers[at] = round(numbers[at] * 1000)
        elif mixed or hundreds or (clear and mark == ","):
            raise InputError(
                f"{rows[at].place}: {column} is {texts[at]}, where the mark could be for thousands "
                "or for decimals. Write the column without thousands marks, or with four decimals."
            )
    return numbers


def _decimal_mark(text: str) -> str | None:
    """The last mark of a number, unless it is repeated, as only a thousands mark is."""
    if not (marks := re.findall("[.,]", text)):
        return None
    last: str = marks[-1]
    return last if marks.count(last) == 1 else ".,".replace(last, "")
