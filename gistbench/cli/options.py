"""Options that several commands share, so that a flag means the same thing everywhere."""

import math
from typing import Any

import click

from gistbench.cli.help import Decorator, option, options


class Finite(click.FloatRange):
    """A range of floats that also refuses `nan` and `inf`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number.", param, ctx)
        return number


POSITIVE_INTEGER = click.IntRange(min=1)
POSITIVE_NUMBER = Finite(min=0, min_open=True)

results_db_option: Decorator = option(
    "--results-db", metavar="DB", required=True, help="The SQLite store of results."
)
board_options: Decorator = options(
    option(
        "-d",
        "--dataset",
        metavar="NAME|PATH",
        help="The dataset, as `run` took it. Not needed where the store has only one.",
    ),
    option(
        "--board",
        "board_id",
        metavar="N",
        type=int,
        help="The board's number, as `score` shows it, where a dataset has several.",
    ),
)
json_option: Decorator = option("--json", "as_json", is_flag=True, help="Print JSON.")
