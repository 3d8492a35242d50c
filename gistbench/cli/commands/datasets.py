"""`gistbench datasets`: what there is, and where to get it."""

import click

from gistbench.cli.help import Command
from gistbench.cli.options import json_option
from gistbench.cli.results import show_result


@click.command("datasets", cls=Command, example="gistbench datasets")
@json_option
def command(as_json: bool) -> None:
    """List the datasets, and where to get each."""
    from gistbench.data.catalogue import CATALOGUE
    from gistbench.report.datasets import catalogue_text

    show_result({"datasets": list(CATALOGUE.values())}, catalogue_text(CATALOGUE.values()), as_json)
