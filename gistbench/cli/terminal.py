"""What commands print and write: results to stdout or a file, and notices to stderr.

Users' text stays text.
"""

import io
import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import IO, TYPE_CHECKING, TextIO

import click

from gistbench.errors import GistbenchError
from gistbench.files import replacing, write_text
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


if TYPE_CHECKING:
    from gistbench.records.scores import UserScore
    from gistbench.report.tables import Table


def show_as(
    output_format: str,
    document: object,
    records: Sequence[Mapping[str, object]],
    tables: Sequence["Table"],
) -> None:
    """Print a result's JSON document, its CSV records or its tables."""
    from gistbench.report.tables import csv_table, tables_latex, tables_markdown, tables_terminal

    if output_format == "json":
        show_json(document)
    elif output_format == "csv":
        if records:
            show(csv_table(records))
    elif output_format == "terminal":
        show(tables_terminal(tables))
    else:
        show(tables_latex(tables) if output_format == "latex" else tables_markdown(tables))


def write_user_scores(path: str, scores: Iterable["UserScore"]) -> None:
    """The JSON of `-o`: a row per model and user."""
    write_text(path, json.dumps([asdict(score) for score in scores], indent=2) + "\n")
    notice(f"Wrote {path}.")


def write_rows(path: str, rows: Iterable[Mapping[str, object]]) -> None:
    """A JSON array with a row on each line, written as the rows come."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.write("[")
        separator = "\n"
        for row in rows:
            file.write(separator + json.dumps(row))
            separator = ",\n"
        file.write("\n]\n")
    notice(f"Wrote {path}.")
