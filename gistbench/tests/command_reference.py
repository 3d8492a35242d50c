"""Write docs/commands.md from the commands' own help.

python -m gistbench.tests.command_reference
"""

from pathlib import Path

import click

from gistbench.cli import main
from gistbench.cli.help import ALL_HELP

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "commands.md"

INTRODUCTION = """\
# Command reference

This page is made from each command's `--help`. Results go to stdout, and progress and notices to
stderr. A `.env` file is read.

For shell completion, add the line for your shell to its start-up file:

| Shell | Line |
|---|---|
| bash | `eval "$(_GISTBENCH_COMPLETE=bash_source gistbench)"` |
| zsh | `eval "$(_GISTBENCH_COMPLETE=zsh_source gistbench)"` |
| fish | `_GISTBENCH_COMPLETE=fish_source gistbench \\| source` |
"""


def contexts(command=main, name="gistbench", parent=None):
    """The context of every command, subcommands included, in the order of the help."""
    context = click.Context(
        command, parent, name, terminal_width=100, help_option_names=["-h", "--help"]
    )
    context.meta[ALL_HELP] = True
    yield context
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from contexts(command.get_command(context, child), child, context)


def render():
    sections = [f"## {c.command_path}\n\n```text\n{c.get_help()}\n```\n" for c in contexts()]
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
