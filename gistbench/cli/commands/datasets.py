"""`gistbench datasets`: what there is, and where to get it."""

import click

from gistbench import serialising
from gistbench.cli.help import Command
from gistbench.cli.options import json_option
from gistbench.cli.terminal import show, show_json


@click.command("datasets", cls=Command, example="gistbench datasets")
@json_option
def command(as_json: bool) -> None:
    """List the datasets, and where to get each."""
    from gistbench.data.catalogue import CATALOGUE
    from gistbench.report.datasets import catalogue_text

    if as_json:
        show_json({"datasets": serialising.as_json(list(CATALOGUE.values()))})
    else:
        show(catalogue_text(CATALOGUE.values()))
