"""`--format`: one result, for a terminal, a script, a spreadsheet or a paper."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click

from gistbench.cli.engine_options import bundled
from gistbench.cli.help import Decorator, option
from gistbench.cli.options import json_option
from gistbench.cli.terminal import show, show_json
from gistbench.errors import InputError

if TYPE_CHECKING:
    from gistbench.report.sheets import Sheet


def _chosen(named: str | None, as_json: bool) -> str:
    if as_json and named not in (None, "json"):
        raise InputError(f"Give --json or --format {named}, not both.")
    return "json" if as_json else named or "terminal"


format_options: Decorator = bundled(
    "output_format",
    _chosen,
    named=option(
        "--format",
        "named",
        type=click.Choice(["terminal", "json", "csv", "markdown", "latex"], case_sensitive=False),
        help="How to print the result. By default, for a terminal.",
    ),
    as_json=json_option,
)


def show_as(
    output_format: str,
    document: object,
    records: Sequence[Mapping[str, object]],
    sheets: Sequence["Sheet"],
) -> None:
    """Print a result's JSON document, its CSV records or its sheets."""
    from gistbench.report.sheets import sheets_latex, sheets_markdown, sheets_terminal
    from gistbench.report.tables import csv_table

    if output_format == "json":
        show_json(document)
    elif output_format == "csv":
        if records:
            show(csv_table(records))
    elif output_format == "terminal":
        show(sheets_terminal(sheets))
    else:
        show(sheets_latex(sheets) if output_format == "latex" else sheets_markdown(sheets))
