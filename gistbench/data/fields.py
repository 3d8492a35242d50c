"""Normalise columns of ids, texts and numbers. The work is done once for each distinct value."""

import logging
from collections.abc import Sequence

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


def tidy_column(batch: Batch, name: str) -> Coded:
    """A column as `tidy` text."""
    column = Coded.of(batch.text(name))
    padded = pc.or_(pc.starts_with(column.values, " "), pc.ends_with(column.values, " "))
    suspects = pc.or_(padded, pc.invert(pc.ascii_is_printable(column.values)))
    if not pc.any(suspects).as_py():
        return column
    tidied = pa.array(map(tidy, column.values.filter(suspects).to_pylist()), pa.large_string())
    return column.respelled(pc.replace_with_mask(column.values, suspects, tidied))


def id_column(batch: Batch, name: str) -> Coded:
    """A column of ids, none of them empty or spoiled by a spreadsheet."""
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


def text_column(batch: Batch, names: Sequence[str]) -> Coded:
    """Several columns as one text, without their empty parts."""
    text, *others = (tidy_column(batch, name) for name in names)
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
