"""The options that say how to read someone's own log."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Literal

from pydantic import BeforeValidator

from gistbench.options.base import Flag, InputFile, NumbersOnly, Options, Switch, Texts, as_texts

_flag = partial(Flag, group="Your own log")


def _pairs(value: object, *, ours_first: bool = True) -> dict[str, str]:
    """Our names hold no equals sign, and the log's may."""
    pairs: dict[str, str] = {}
    for pair in as_texts(value):
        parts = pair.partition("=") if ours_first else pair.rpartition("=")
        left, equals, right = (part.strip() for part in parts)
        if not (equals and right):
            raise ValueError(f"{pair!r} is not of the form NAME=VALUE.")
        if pairs.setdefault(left, right) != right:
            raise ValueError(f"{left!r} is given as both {pairs[left]!r} and {right!r}.")
    return pairs


def _pairs_with_ours_last(value: object) -> dict[str, str]:
    return _pairs(value, ours_first=False)


class LogOptions(Options):
    """`data.Layout` is these, checked against each other."""

    columns: Annotated[
        Mapping[str, str],
        BeforeValidator(_pairs),
        _flag(
            "OURS=YOURS",
            "Your name for a column, as in user_id=member.",
            repeats=True,
            name="column",
        ),
    ] = {}
    constants: Annotated[
        Mapping[str, str],
        BeforeValidator(_pairs),
        _flag(
            "COLUMN=VALUE",
            "One value for every row, as in user_id=me or interaction_type=implicit_positive.",
            repeats=True,
            name="set",
        ),
    ] = {}
    skip_incomplete: Annotated[
        Switch, _flag(None, "Leave out, and count, the rows that lack an id, an event or a text.")
    ] = False
    signals: Annotated[
        Mapping[str, str],
        BeforeValidator(_pairs_with_ours_last),
        _flag(
            "EVENT=SIGNAL",
            "What an event means, as in like=explicit_positive or login=drop. * is any other "
            "event.",
            repeats=True,
            name="signal",
        ),
    ] = {}
    rating_column: Annotated[
        str | None, _flag("NAME", "Take the signals from this column of ratings.")
    ] = None
    liked_from: Annotated[
        float | None,
        NumbersOnly,
        _flag("RATING", "The lowest rating that is an explicit positive. Of 5 stars, 4."),
    ] = None
    disliked_to: Annotated[
        float | None,
        NumbersOnly,
        _flag("RATING", "The highest rating that is an explicit negative. Of 5 stars, 2."),
    ] = None
    items: Annotated[InputFile, _flag("FILE", "A table of objects, which holds their text.")] = None
    item_key: Annotated[
        str | None, _flag("NAME", "The id column of --items, if its name is not the log's.")
    ] = None
    text_columns: Annotated[
        Texts,
        _flag("NAME", "A column to make an object's text from.", repeats=True, name="text_column"),
    ] = ()
    object_name: Annotated[
        str | None, _flag("NOUN", "What prompts call an object, such as recipe.")
    ] = None
    day_first: Annotated[
        Switch | None,
        _flag(None, "How to read a date such as 01/02/2024.", opposite="--month-first"),
    ] = None
    quotes: Annotated[
        Literal["stray", "paired"] | None,
        _flag("stray|paired", "Whether double quotes around several rows of a CSV are stray."),
    ] = None
    encoding: Annotated[str | None, _flag("NAME", "The text encoding, such as cp1251.")] = None
    sheet: Annotated[str | None, _flag("NAME", "The sheet of a workbook.")] = None
