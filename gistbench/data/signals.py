"""Give each row a label: its signal, or the reason why it is dropped."""

import logging
from collections.abc import Mapping

import numpy as np

from gistbench.data.fields import number_column, tidy_column
from gistbench.data.layout import DROP, Layout
from gistbench.data.rows import Array, Coded
from gistbench.errors import InputError
from gistbench.files import cell_text, column_key, parse_number, shown
from gistbench.files.batches import Batch
from gistbench.records.engagement import (
    EXPLICIT_NEGATIVE,
    EXPLICIT_POSITIVE,
    IMPLICIT_POSITIVE,
    SIGNALS,
)
from gistbench.text import listing, name_key, plural

log = logging.getLogger(__name__)

_OURS = {column_key(signal): signal for signal in SIGNALS}
_USUAL_TOP_RATING = 5


def labelled(cases: Mapping[str, Array], otherwise: str) -> Coded:
    """For each row, the first label whose mask holds."""
    codes = np.select(list(cases.values()), list(range(len(cases))), len(cases))
    return Coded.of_strings([*cases, otherwise]).take(codes)


def rating_labels(ratings: Array, layout: Layout, shelved: Array | None = None) -> Coded:
    """Signals from ratings. No rating, or 0, is an implicit positive unless it is only `shelved`.

    0 is a real rating on a scale whose `disliked_to` is below 1.
    """
    unrated = np.isnan(ratings) | ((ratings == 0) & (layout.disliked_to >= 1))
    cases = {
        EXPLICIT_POSITIVE: ~unrated & (ratings >= layout.liked_from),
        EXPLICIT_NEGATIVE: ~unrated & (ratings <= layout.disliked_to),
    }
    if shelved is not None:
        cases["the book is only shelved"] = unrated & shelved
    return labelled(cases, IMPLICIT_POSITIVE)


def event_labels(batch: Batch, name: str, layout: Layout) -> Coded:
    """Signals from a column of event names: those of the layout, and ours in any spelling."""
    column = tidy_column(batch, name)
    events = column.values.to_pylist()
    given = _given_labels(events, name, layout)
    labels = {event: given.get(event) or _OURS.get(column_key(event), "") for event in events}
    if unknown := [event for event in events if not labels[event]]:
        row, value = column.first_row(np.array([not labels[event] for event in events]))
        others = f" Also unknown: {listing(map(shown, unknown[1:]))}." if unknown[1:] else ""
        fix = (
            f"For ratings, pass --rating-column {name}."
            if parse_number(value) is not None
            else f"Say what it means, as in --signal {shown(f'{value}={EXPLICIT_POSITIVE}')}, "
            f"or ={DROP} to leave such rows out."
        )
        raise InputError(
            f"{batch.place(row)}: {name} is {shown(value) if value else 'empty'}, which is "
            f"invalid. The signals are {listing(SIGNALS)}. {fix}{others}"
        )
    return column.mapped(labels.__getitem__)


def own_rating_labels(batch: Batch, name: str, layout: Layout) -> Coded:
    """Signals from a log's ratings. The layout's `signals` overrule the cut-offs."""
    column = tidy_column(batch, name)
    given = _given_labels(column.values.to_pylist(), name, layout)
    rest = column.mapped(lambda value: "" if value in given else value)
    fix = "Correct it, or say what it means with --signal."
    ratings = number_column(Batch({name: rest.decoded()}, [name], batch.place), name, fix)
    if layout.disliked_to >= 1 and (zeros := int((ratings == 0).sum())):
        log.warning(
            "%s of 0 count as unrated, which is an implicit positive. If 0 is your lowest rating, "
            "pass --signal 0=%s.",
            *(plural(zeros, "rating"), EXPLICIT_NEGATIVE),
        )
    if layout.liked_from == Layout.liked_from and (ratings > _USUAL_TOP_RATING).any():
        log.warning(
            "Ratings go up to %g, but the cut-offs suit a scale of 1 to 5. "
            "Set --liked-from and --disliked-to.",
            np.nanmax(ratings),
        )
    _, first_rows = np.unique(column.codes, return_index=True)
    rated = rating_labels(ratings[first_rows], layout).strings()
    labels = dict(zip(column.values.to_pylist(), rated, strict=True)) | given
    return column.mapped(labels.__getitem__)


def _given_labels(events: list[str], name: str, layout: Layout) -> dict[str, str]:
    """The labels of those events that the layout names."""
    meanings = {_event_key(event): signal for event, signal in layout.signals.items()}
    return {
        event: _OURS.get(column_key(signal), f"{name} is {shown(event)}")
        for event in (events if meanings else ())
        if (signal := meanings.get(_event_key(event)))
    }


def _event_key(event: str) -> str:
    number = parse_number(event)
    return name_key(event.replace("_", " ")) if number is None else cell_text(number)
