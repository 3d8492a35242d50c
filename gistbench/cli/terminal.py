"""What commands print: results to stdout, and notices to stderr. Users' text stays text."""

import io
import json
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, TextIO

import click

from gistbench.errors import GistbenchError
from gistbench.text import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_UNBOUNDED_WIDTH = 200
_PADDING = re.compile(r"(?<! ) +$", re.MULTILINE)


def _write(text: str, stream: TextIO) -> None:
    """Write to stdout or stderr. If a reader such as `head` has left, the work goes on."""
    try:
        click.echo(text, file=stream, nl=False)
    except OSError as error:
        _discard(stream)
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise GistbenchError(
                f"Cannot write to stdout: {error.strerror}. Send it elsewhere."
            ) from None


def _discard(stream: IO[str]) -> None:
    """Send the rest of a stream nowhere, or Python would fail again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def console(*, stderr: bool = False) -> "Console":
    """A rich console that reads no markup. Pass users' text through `printable` first."""
    from rich.console import Console

    class LastingConsole(Console):
        def on_broken_pipe(self) -> None:  # rich would exit, before the files are written
            _discard(self.file)

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _UNBOUNDED_WIDTH
    return LastingConsole(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def show(result: "RenderableType") -> None:
    """Print a result."""
    if isinstance(result, str):
        _write(printable(result) + "\n", sys.stdout)
    elif sys.stdout.isatty():
        console().print(result)
    else:  # a file or a pipe has no use for the spaces that pad a table's last column
        piped = console()
        piped.file = text = io.StringIO()
        piped.print(result)
        _write(_PADDING.sub("", text.getvalue()), sys.stdout)


def show_json(document: object) -> None:
    """Print a result as JSON."""
    _write(json.dumps(document, indent=2, allow_nan=False) + "\n", sys.stdout)


def notice(message: str) -> None:
    """Tell the user something that is not the result."""
    # sys.stderr is looked up now, so that a live progress display can make room for the line.
    _write(printable(message) + "\n", sys.stderr)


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
