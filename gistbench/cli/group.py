"""The `gistbench` command: finds its subcommands, and turns expected failures into exit codes."""

import importlib
import io
import os
import sys
from pathlib import Path
from typing import Any

import click

from gistbench.cli.terminal import notice, show_notices
from gistbench.errors import GistbenchError, IncompleteError, InputError
from gistbench.files import read_text
from gistbench.version import __version__

SECTIONS = {
    "Measure": ["demo", "run", "profile", "study", "smoke-test", "prompt", "cite"],
    "Read the results": ["score", "compare", "explain", "report", "audit", "correlate"],
    "Prepare data": ["datasets", "download", "convert", "inspect", "synthesize"],
    "Tune a local model": ["train", "commonsense"],
    "Manage results": ["store", "export-oracle", "export", "import", "merge"],
}


def _load(name: str) -> click.Command:
    module = {"import": "import_"}.get(name, name.replace("-", "_"))
    command: click.Command = importlib.import_module(f"gistbench.cli.commands.{module}").command
    return command


class Commands(click.Group):
    """Loads the command `some-name` from `cli/commands/some_name.py`, when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, _load(name).get_short_help_str(80)) for name in names])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            error: GistbenchError = IncompleteError("Interrupted. Run the same command to go on.")
        except GistbenchError as expected:
            error = expected
        label = "Incomplete" if isinstance(error, IncompleteError) else "Error"
        notice(f"{label}: {error}")
        raise click.exceptions.Exit(error.exit_code)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with `gistbench demo`, which needs no key.",
)
@click.version_option(__version__, prog_name="gistbench")
@click.option("-v", "--verbose", is_flag=True, help="Log each call and retry to stderr.")
@click.pass_context
def main(ctx: click.Context, verbose: bool) -> None:
    """Measure how well a language model understands a person from their engagement history.

    Exit codes: 0 done, 1 failed, 2 bad usage or input, 3 incomplete (run again to go on), 4 a gate
    was not met.
    """
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:  # it was closed, as by `>&-`
            setattr(sys, stream, Path(os.devnull).open("w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    ctx.with_resource(show_notices(verbose))
    _load_dotenv()


def _load_dotenv() -> None:
    """Set the variables of the nearest `.env`. A guess at its encoding would quote its keys."""
    from dotenv import find_dotenv, load_dotenv

    if path := find_dotenv(usecwd=True):
        try:
            load_dotenv(stream=io.StringIO(read_text(path, "utf-8")))
        except ValueError:  # the cause is not shown, since it may quote a key
            raise InputError(
                f"Cannot read {path}. Check its permissions, and save it as UTF-8."
            ) from None
