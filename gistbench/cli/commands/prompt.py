"""`gistbench prompt`: the default instructions for extraction, to edit."""

import click

from gistbench.cli.help import Command
from gistbench.cli.options import protocol_option
from gistbench.cli.terminal import show
from gistbench.records.board import PROTOCOL_VERSION


@click.command("prompt", cls=Command, example="gistbench prompt > mine.txt")
@protocol_option(default=PROTOCOL_VERSION, help="Whose prompt to print.")
def command(protocol: int) -> None:
    """Print the default prompt, to edit for `run --prompt`.

    A run fills in {object_name}, {signals} and {rule}. Under protocol 2 it also fills in
    {minimums} (the rule without its limits on negatives) and {most_cited} (five more than the rule
    needs), and puts what follows {items} after them.
    """
    from gistbench.prompts import prompts_of

    show(prompts_of(protocol).TEMPLATE)
