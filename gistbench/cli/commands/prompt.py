"""`gistbench prompt`: the default instructions for extraction, to edit."""

import click

from gistbench.cli.help import Command, option
from gistbench.cli.options import protocol_option
from gistbench.cli.terminal import show


@click.command("prompt", cls=Command, example="gistbench prompt > mine.txt")
@option("--taste", is_flag=True, help="The taste test's prompt, to edit for `run --taste-prompt`.")
@protocol_option()
def command(taste: bool) -> None:
    """Print the default prompt, to edit for `run --prompt`.

    A run fills in {object_name}, {signals}, {rule}, {minimums} (the rule without its limits on
    negatives) and {most_cited} (five more than the rule needs), and puts what follows {items}
    after them.
    """
    from gistbench.prompts.extraction import TASTE_TEMPLATE, TEMPLATE

    show(TASTE_TEMPLATE if taste else TEMPLATE)
