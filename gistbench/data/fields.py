"""Normalise columns of ids, texts and numbers. The work is done once for each distinct value."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gistbench.data.rows import Array, Coded
from gistbench.errors import InputError
from gistbench.files import id_text, parse_number, shown, tidy
from gistbench.files.batches import Batch
from gistbench.files.cells import MISSING, ROUNDED_ID, SPREADSHEET_ERROR

log = logging.getLogger(__name__)

PART_SEPARATOR = " | "
_KEPT_AS_TEXT = r'^="(.*)"$'  # how exports stop a spreadsheet from reading an id as a number
_SERIAL_DIGITS = range(5, 10)  # shorter ids are few, so quick to hash; longer ones outgrow 32 bits
_SERIALS_TO_A_ROW = 4


def tidy_column(batch: Batch, name: str, keys: Coded | None = None) -> Coded:
    """A column as `tidy` text. It saves time to give `keys` that the text is likely to go with."""
    strings = batch.text(name)
    column = Coded.of(strings) if keys is None else Coded.of_repeats(strings, keys)
    padded = pc.or_(pc.starts_with(column.values, " "), pc.ends_with(column.values, " "))
    suspects = pc.or_(padded, pc.invert(pc.ascii_is_printable(column.values)))
    if not pc.any(suspects).as_py():
        return column
    tidied = pa.array(map(tidy, column.values.filter(suspects).to_pylist()), pa.large_string())
    return column.respelled(pc.replace_with_mask(column.values, suspects, tidied))


def id_column(batch: Batch, name: str) -> Coded:
    """A column of ids, none of them empty or spoiled by a spreadsheet."""
    if (numbers := _serial_numbers(batch.text(name))) is not None:
        return Coded.of_numbers(numbers)
    column = tidy_column(batch, name)
    if pc.all(pc.ascii_is_alnum(column.values), min_count=0).as_py():
        return column
    if column.matching(_KEPT_AS_TEXT).any():
        column = column.respelled(pc.replace_substring_regex(column.values, _KEPT_AS_TEXT, r"\1"))
    if (unusable := column.matching(f"^$|{ROUNDED_ID}|{SPREADSHEET_ERROR}")).any():
        row, value = column.first_row(unusable)
        id_text(value, name, batch.place(row))
    if column.matching(r"^-?\d{1,15}[.,]0$").all():
        example = column.values[0].as_py()
        log.info("Every %s is written like %s, and is read like %s.", name, example, example[:-2])
        column = column.mapped(lambda id_: id_[:-2])
    return column


def text_column(batch: Batch, names: Sequence[str], keys: Coded | None = None) -> Coded:
    """Several columns as one text, without their empty parts. `keys` is as for `tidy_column`."""
    text, *others = (tidy_column(batch, name, keys) for name in names)
    for other in others:
        _, rows, codes = np.unique(text.paired_with(other), return_index=True, return_inverse=True)
        pairs = zip(text.strings(rows), other.strings(rows), strict=True)
        joined = Coded.of_strings(PART_SEPARATOR.join(filter(None, pair)) for pair in pairs)
        text = joined.take(codes)
    return text


def number_column(batch: Batch, name: str, fix: str) -> Array:
    """A column as floats, with NaN for a missing value. `fix` is advice for any other text."""
    if (plain := plain_numbers(batch, name)) is not None:
        return plain
    column = tidy_column(batch, name)
    values = column.values.to_pylist()
    numbers = np.array([parse_number(value) for value in values], float)
    if (unread := np.isnan(numbers) & ~missing(values)).any():
        row, value = column.first_row(unread)
        raise InputError(f"{batch.place(row)}: {name} is {shown(value)}, not a number. {fix}")
    spread: Array = numbers[column.codes]
    return spread


def plain_numbers(batch: Batch, name: str) -> Array | None:
    """A column as floats, if it holds only finite numbers in their usual spelling, or nothing."""
    column = batch.columns.get(name)
    if column is None or not (
        pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    ):
        column = batch.text(name)
        if pc.any(empty := pc.equal(column, "")).as_py():
            column = pc.if_else(empty, None, column)
    try:
        numbers: Array = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(numbers).any() else numbers


def missing(values: Sequence[str]) -> Array:
    """A mask of the values that stand for no number or no time."""
    return np.array([value.lower() in MISSING for value in values], bool)


def _serial_numbers(ids: Any) -> Array | None:
    """The ids as numbers, if that loses nothing, and they are small enough to index a table."""
    if ids.null_count or pc.max(pc.binary_length(ids)).as_py() not in _SERIAL_DIGITS:
        return None
    if not pc.all(pc.ascii_is_decimal(ids)).as_py():
        return None
    if pc.any(pc.not_equal(ids.filter(pc.starts_with(ids, "0")), "0")).as_py():
        return None
    numbers: Array = ids.cast(pa.int32()).to_numpy(zero_copy_only=False)
    return numbers if numbers.max() < _SERIALS_TO_A_ROW * len(numbers) else None
