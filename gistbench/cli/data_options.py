"""The options that say how to read someone's own log, and where to write a dataset."""

import functools
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.help import Decorator, bundled, option

if TYPE_CHECKING:
    from gistbench.data.layout import Layout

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
        split = pair.rpartition if parameter.name == "signals" else pair.partition
        left, equals, right = (part.strip() for part in split("="))
        if not (equals and right):
            raise click.BadParameter(f"{pair!r} is not of the form {parameter.metavar}.")
        if pairs.setdefault(left, right) != right:
            raise click.BadParameter(f"{left!r} is given as both {pairs[left]!r} and {right!r}.")
    return pairs


def _layout(**fields: Any) -> "Layout":
    from gistbench.data.layout import Layout

    return Layout(**fields)


layout_options = bundled(
    "layout",
    _layout,
    columns=_option(
        "--column",
        "columns",
        metavar="OURS=YOURS",
        multiple=True,
        callback=_pairs,
        help="Your name for a column, as in user_id=member. Repeatable.",
    ),
    constants=_option(
        "--set",
        "constants",
        metavar="COLUMN=VALUE",
        multiple=True,
        callback=_pairs,
        help="One value for every row, as in user_id=me or interaction_type=implicit_positive. "
        "Repeatable.",
    ),
    skip_incomplete=_option(
        "--skip-incomplete",
        is_flag=True,
        help="Leave out, and count, the rows that lack an id, an event or a text.",
    ),
    signals=_option(
        "--signal",
        "signals",
        metavar="EVENT=SIGNAL",
        multiple=True,
        callback=_pairs,
        help="What an event means, as in like=explicit_positive or login=drop. * is any other "
        "event. Repeatable.",
    ),
    rating_column=_option(
        "--rating-column", metavar="NAME", help="Take the signals from this column of ratings."
    ),
    liked_from=_option(
        "--liked-from",
        **_RATING,
        default=4.0,
        help="The lowest rating that is an explicit positive.",
    ),
    disliked_to=_option(
        "--disliked-to",
        **_RATING,
        default=2.0,
        help="The highest rating that is an explicit negative.",
    ),
    items=_option("--items", metavar="FILE", help="A table of objects, which holds their text."),
    item_key=_option(
        "--item-key", metavar="NAME", help="The id column of --items, if its name is not the log's."
    ),
    text_columns=_option(
        "--text-column",
        "text_columns",
        metavar="NAME",
        multiple=True,
        help="A column to make an object's text from. Repeatable.",
    ),
    object_name=_option(
        "--object-name", metavar="NOUN", help="What prompts call an object, such as recipe."
    ),
    day_first=_option(
        "--day-first/--month-first", default=None, help="How to read a date such as 01/02/2024."
    ),
    encoding=_option("--encoding", metavar="NAME", help="The text encoding, such as cp1251."),
    sheet=_option("--sheet", metavar="NAME", help="The sheet of a workbook."),
)
