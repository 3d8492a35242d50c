"""Check and clean the columns of a log: ids, texts, numbers and signals."""

import logging
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gistbench.data.layout import DROP, OTHER_EVENTS, Layout
from gistbench.data.rows import Array, categorical, for_each_value, from_dictionary, map_values
from gistbench.errors import InputError
from gistbench.files import cell_text, column_key, id_text, parse_number, shown, tidy
from gistbench.files.batches import Batch
from gistbench.files.cells import FILL_IT_IN, MISSING, ROUNDED_ID, SPREADSHEET_ERROR
from gistbench.files.columns import SKIP_INCOMPLETE
from gistbench.records.engagement import (
    EXPLICIT_NEGATIVE,
    EXPLICIT_POSITIVE,
    IMPLICIT_NEGATIVE,
    IMPLICIT_POSITIVE,
    SIGNALS,
)
from gistbench.text import listing, name_key

log = logging.getLogger(__name__)

PART_SEPARATOR = " | "
_KEPT_AS_TEXT = re.compile(r'^="(.*)"$')  # stops a spreadsheet from reading an id as a number
_UNUSABLE_ID = re.compile(f"^$|{ROUNDED_ID}|{SPREADSHEET_ERROR}", re.ASCII)
_FLOAT_ID = re.compile(r"-?\d{1,15}[.,]0", re.ASCII)
_SIGNAL_BY_KEY = {column_key(signal): signal for signal in SIGNALS}
_WRITTEN_LIST = re.compile(r"\[.*\]", re.DOTALL)
_LINK = re.compile(r"https?://[!-~]+")


def tidy_column(batch: Batch, name: str) -> pd.Categorical:
    """A column as `tidy` text."""
    encoded = batch.encoded(name)
    values = encoded.dictionary
    is_plain = pc.all(pc.ascii_is_printable(values)).as_py()
    if is_plain and values.equals(pc.ascii_trim_whitespace(values)):
        return from_dictionary(encoded)
    return map_values(from_dictionary(encoded), tidy)


def empty_cells(batch: Batch, name: str) -> Array:
    """For each row, whether it has no value in this column."""
    return for_each_value(tidy_column(batch, name), ("", '=""').__contains__)


def id_column(batch: Batch, name: str, if_empty: str = FILL_IT_IN) -> pd.Categorical:
    """A column of ids. Refuses an id that is empty, or that a spreadsheet has spoiled."""
    column = tidy_column(batch, name)
    if all(map(str.isalnum, column.categories.tolist())):  # nothing to clean or to refuse
        return column
    column = map_values(column, lambda id_: _KEPT_AS_TEXT.sub(r"\1", id_))
    if (unusable := for_each_value(column, _UNUSABLE_ID.match)).any():
        row = int(unusable.argmax())
        id_text(column[row], name, batch.place(row), if_empty)  # raises the error that says why
    if (
        all(map(_WRITTEN_LIST.fullmatch, column.categories))
        and (several := for_each_value(column, lambda id_: "," in id_ or "' '" in id_)).any()
    ):
        row = int(several.argmax())
        raise InputError(
            f"{batch.place(row)}: {name} is {shown(column[row])}, a list written as text. Give "
            "each id a row of its own, or save the log as JSON Lines or Parquet, which keep lists."
        )
    if all(map(_FLOAT_ID.fullmatch, column.categories)):
        log.info(
            "Every %s is written like %s, and is read like %s.", name, column[0], column[0][:-2]
        )
        column = map_values(column, lambda id_: id_[:-2])
    return column


def text_column(batch: Batch, names: Sequence[str]) -> pd.Categorical:
    """Several columns joined into one text, without their empty parts."""
    columns = [tidy_column(batch, name) for name in names]
    if len(columns) == 1:
        return columns[0]
    rows = zip(*(column.to_numpy() for column in columns), strict=True)
    return categorical(PART_SEPARATOR.join(filter(None, parts)) for parts in rows)


def only_links(texts: pd.Categorical) -> Array:
    """For each row, whether a link stands where its title should, as in `Watched https://...`.

    Such a text has no other word than those that most of the texts without a link have too.
    """
    values = texts.categories.tolist()
    titles = [text for text in values if text and "://" not in text]
    if not titles or not any("://" in text for text in values):
        return np.zeros(len(texts), bool)
    counts = Counter(word for title in titles for word in set(title.split()))
    usual = {word for word, count in counts.items() if count > len(titles) / 2}
    return for_each_value(
        texts, lambda text: "://" in text and usual.issuperset(_LINK.sub(" ", text).split())
    )


def number_column(batch: Batch, name: str, fix: str) -> Array:
    """A column as floats, with NaN for a missing value. `fix` is the advice for any other text."""
    if (numbers := plain_numbers(batch, name)) is not None:
        return numbers
    return _parsed_numbers(tidy_column(batch, name), batch, name, fix)


def plain_numbers(batch: Batch, name: str) -> Array | None:
    """A column as floats if every value is empty or a finite number like `4.5`, else None."""
    column = batch.columns.get(name)
    if column is None or not (
        pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    ):
        column = batch.text(name)
        column = pc.if_else(pc.equal(column, ""), None, column)
    try:
        numbers: Array = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(numbers).any() else numbers


def is_missing(value: str) -> bool:
    """Whether a value stands for no number or no time."""
    return value.lower() in MISSING


def _parsed_numbers(column: pd.Categorical, batch: Batch, name: str, fix: str) -> Array:
    numbers = for_each_value(column, parse_number, float)
    if (unread := np.isnan(numbers) & ~for_each_value(column, is_missing)).any():
        row = int(unread.argmax())
        raise InputError(f"{batch.place(row)}: {name} is {shown(column[row])}, not a number. {fix}")
    return numbers


def first_label(cases: Mapping[str, Array], otherwise: str) -> pd.Categorical:
    """For each row, the first label whose mask is true.

    A label is a signal, or the reason to drop the row.
    """
    codes = np.select(list(cases.values()), list(range(len(cases))), len(cases))
    return categorical([*cases, otherwise]).take(codes)


def rating_labels(ratings: Array, layout: Layout, shelved: Array | None = None) -> pd.Categorical:
    """Labels from ratings. No rating is an implicit positive, unless it is only `shelved`."""
    cases = {
        EXPLICIT_POSITIVE: ratings >= layout.lowest_like,
        EXPLICIT_NEGATIVE: ratings <= layout.top_dislike,
    }
    if shelved is not None:
        cases["the book is only shelved"] = np.isnan(ratings) & shelved
    return first_label(cases, IMPLICIT_POSITIVE)


def beyond_five_stars(ratings: Array) -> bool:
    return bool((((ratings > 0) & (ratings < 0.5)) | (ratings > 5)).any())


def unknown_scale(ratings: Array, name: str) -> InputError:
    low, high = np.nanmin(ratings), np.nanmax(ratings)
    return InputError(
        f"{name} runs from {low:g} to {high:g}, and the default cut-offs are for 5 stars. Give "
        "both --liked-from and --disliked-to: such as 8 and 4 out of 10, or 4 and 2 out of 5. If "
        f"0 and 1 mean skipped and clicked, pass --signal 0={IMPLICIT_NEGATIVE} --signal "
        f"1={IMPLICIT_POSITIVE}."
    )


def labels_of_events(batch: Batch, name: str, layout: Layout) -> pd.Categorical:
    """Labels from a column of event names: those of `--signal`, and ours in any spelling."""
    column = tidy_column(batch, name)
    given = _given_labels(column, name, layout)
    labels = {
        event: given.get(event)
        or _SIGNAL_BY_KEY.get(column_key(event))
        or _label(layout.signals.get(OTHER_EVENTS, ""), name, event)
        for event in column.categories
    }
    if unknown := [event for event, label in labels.items() if not label]:
        value, *others = unknown
        place = batch.place(int((column == value).argmax()))
        also = f" Also unknown: {listing(map(shown, others))}." if others else ""
        meaning = f"Say what it means, as in --signal {shown(f'{value}={EXPLICIT_POSITIVE}')}"
        if parse_number(value) is not None:
            fix = f"For ratings, pass --rating-column {shlex.quote(name)}."
        elif value:
            fix = f"{meaning}, or ={DROP} to leave such rows out."
        else:
            fix = f"{meaning}. {SKIP_INCOMPLETE}"
        raise InputError(
            f"{place}: {name} is {shown(value) if value else 'empty'}, which is invalid. "
            f"The signals are {listing(SIGNALS)}. {fix}{also}"
        )
    return map_values(column, labels.__getitem__)


def labels_of_ratings(batch: Batch, name: str, layout: Layout) -> pd.Categorical:
    """Labels from a log's column of ratings. `--signal` overrules the cut-offs."""
    column = tidy_column(batch, name)
    given = _given_labels(column, name, layout)
    rest = map_values(column, lambda value: "" if value in given else value)
    ratings = _parsed_numbers(rest, batch, name, "Correct it, or say what it means with --signal.")
    distinct_ratings = np.array(list(map(parse_number, column.categories)), float)
    if layout.assumes_five_stars and not np.isnan(ratings).all():
        reaches_four = ((distinct_ratings >= 4) & (distinct_ratings <= 5)).any()
        if beyond_five_stars(ratings) or not reaches_four:
            raise unknown_scale(distinct_ratings, name)
    if layout.top_dislike >= 1 and (ratings <= 0).any():
        row = int((ratings <= 0).argmax())
        rating = cell_text(float(ratings[row]))
        raise InputError(
            f"{batch.place(row)}: {name} is {rating}, which could mean unrated or disliked. Pass "
            f"--signal {rating}={IMPLICIT_POSITIVE} for seen but unrated, --signal {rating}="
            f"{EXPLICIT_NEGATIVE} for disliked, or --signal {rating}={DROP} to leave such rows out."
        )
    labels = dict(zip(column.categories, rating_labels(distinct_ratings, layout), strict=True))
    return map_values(column, (labels | given).__getitem__)


def _given_labels(column: pd.Categorical, name: str, layout: Layout) -> dict[str, str]:
    """The labels of the column's values that `--signal` names."""
    meanings = {_event_key(event): signal for event, signal in layout.signals.items()}
    return {
        event: _label(signal, name, event)
        for event in (column.categories if meanings else ())
        if (signal := meanings.get(_event_key(event)))
    }


def _label(meaning: str, name: str, event: str) -> str:
    """The signal that `--signal` gives an event, or the reason to drop it. Empty for no meaning."""
    reason = f"{name} is {shown(event) if event else 'empty'}"
    return _SIGNAL_BY_KEY.get(column_key(meaning), reason) if meaning else ""


def _event_key(event: str) -> str:
    number = parse_number(event)
    return name_key(event.replace("_", " ")) if number is None else cell_text(number)
