"""Results go to stdout and notices to stderr, with users' text kept as text."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from gistbench.text import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_UNBOUNDED_WIDTH = 200
_PADDING = re.compile(r"(?<! ) +$", re.MULTILINE)


def console(*, stderr: bool = False) -> "Console":
    """A rich console that reads no markup. Pass users' text through `printable` first."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _UNBOUNDED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def show(result: "RenderableType") -> None:
    """Print a result."""
    if isinstance(result, str):
        click.echo(printable(result))
    elif sys.stdout.isatty():
        console().print(result)
    else:  # a file or a pipe has no use for the spaces that pad a table's last column
        with (piped := console()).capture() as captured:
            piped.print(result)
        click.echo(_PADDING.sub("", captured.get()), nl=False)


def show_json(document: object) -> None:
    """Print a result as JSON."""
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def notice(message: str) -> None:
    """Tell the user something that is not the result."""
    # sys.stderr is looked up now, so that a live progress display can make room for the line.
    click.echo(printable(message), file=sys.stderr)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        notice(prefix + record.getMessage())


@contextmanager
def show_notices(verbose: bool) -> Iterator[None]:
    """Show the library's log, but not other libraries', whose debug lines can hold keys."""
    logger, handler = logging.getLogger("gistbench"), _Notices()
    level = logger.level
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
