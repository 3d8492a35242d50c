"""The options that say how to read someone's own log, and where to write a dataset."""

import functools
from collections.abc import Callable
from typing import Any

import click

from gistbench.cli.help import Decorator, option, options

_option = functools.partial(option, group="Your own log")
_RATING: dict[str, Any] = {"metavar": "RATING", "type": float}

output_option: Decorator = option(
    "-o",
    "--output",
    metavar="FILE",
    required=True,
    help="The dataset to write: .parquet, .csv or .jsonl, the last two also with .gz.",
)


def _pairs(_: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in given:
        # Our names hold no equals sign, and the log's may.
        split = pair.partition if parameter.name == "columns" else pair.rpartition
        left, equals, right = (part.strip() for part in split("="))
        if not (equals and right):
            raise click.BadParameter(f"{pair!r} is not of the form {parameter.metavar}.")
        if pairs.setdefault(left, right) != right:
            raise click.BadParameter(f"{left!r} is given as both {pairs[left]!r} and {right!r}.")
    return pairs


_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "columns": _option(
        "--column",
        "columns",
        metavar="OURS=YOURS",
        multiple=True,
        callback=_pairs,
        help="Your name for a column, as in user_id=member. Repeatable.",
    ),
    "signals": _option(
        "--signal",
        "signals",
        metavar="EVENT=SIGNAL",
        multiple=True,
        callback=_pairs,
        help="What an event means, as in like=explicit_positive or login=drop. Repeatable.",
    ),
    "rating_column": _option(
        "--rating-column", metavar="NAME", help="Take the signals from this column of ratings."
    ),
    "liked_from": _option(
        "--liked-from",
        **_RATING,
        default=4.0,
        help="The lowest rating that is an explicit positive.",
    ),
    "disliked_to": _option(
        "--disliked-to",
        **_RATING,
        default=2.0,
        help="The highest rating that is an explicit negative.",
    ),
    "items": _option("--items", metavar="FILE", help="A table of objects, which holds their text."),
    "item_key": _option(
        "--item-key", metavar="NAME", help="The id column of --items, if its name is not the log's."
    ),
    "text_columns": _option(
        "--text-column",
        "text_columns",
        metavar="NAME",
        multiple=True,
        help="A column to make an object's text from. Repeatable.",
    ),
    "object_name": _option(
        "--object-name", metavar="NOUN", help="What prompts call an object, such as recipe."
    ),
    "day_first": _option(
        "--day-first/--month-first", default=None, help="How to read a date such as 01/02/2024."
    ),
    "encoding": _option("--encoding", metavar="NAME", help="The text encoding, such as cp1251."),
    "sheet": _option("--sheet", metavar="NAME", help="The sheet of a workbook."),
}


def layout_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the "Your own log" options, and pass them to `command` as one `Layout`, `layout`."""

    @functools.wraps(command)
    def with_layout(*args: Any, **kwargs: Any) -> Any:
        from gistbench.data.layout import Layout

        layout = Layout(**{name: kwargs.pop(name) for name in _OPTIONS})
        return command(*args, layout=layout, **kwargs)

    decorated: Callable[..., Any] = options(*_OPTIONS.values())(with_layout)
    return decorated
