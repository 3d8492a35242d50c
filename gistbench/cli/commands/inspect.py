"""`gistbench inspect`: what is in a dataset, and what will hurt a run."""

from typing import TYPE_CHECKING

import click

from gistbench.cli.flags import layout_options
from gistbench.cli.help import Command, path_argument
from gistbench.cli.options import json_option
from gistbench.cli.results import show_result

if TYPE_CHECKING:
    from gistbench.data import Layout


@click.command(
    "inspect",
    cls=Command,
    example="gistbench inspect log.csv --column user_id=member --signal like=explicit_positive",
)
@path_argument("file")
@json_option
@layout_options
def command(file: str, as_json: bool, layout: "Layout") -> None:
    """Describe a dataset, and find what will hurt a run.

    FILE is anything that `run -d` takes: a file, a folder, a name or hf:owner/name.
    """
    from gistbench.data.inspection import inspect_dataset
    from gistbench.download import open_dataset
    from gistbench.report.datasets import inspection_text

    inspection = inspect_dataset(open_dataset(file, layout))
    show_result(inspection, inspection_text(inspection), as_json)
