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
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TextIO

import click

from gistbench.files import replacing, write_text
from gistbench.text import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_UNBOUNDED_WIDTH = 200
_PADDING = re.compile(r"(?<! ) +$", re.MULTILINE)


class GuardedStream:
    """stdout or stderr, where a failed write does not stop the command's work.

    What the encoding lacks is written as an escape. After a failure all output is discarded, and
    `failure` holds the cause, unless that was only a reader, such as `head`, having had enough.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self.failure: OSError | None = None
        self._stream = stream or io.StringIO()  # None where the shell closed it
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._guarding():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._guarding():
            self._stream.flush()

    @contextmanager
    def _guarding(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                self.failure = error
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Guard stdout and stderr. Lost results are reported at the end, and turn exit 0 into 1."""
    stdout: Any = GuardedStream(sys.stdout)
    stderr: Any = GuardedStream(sys.stderr)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            yield
        except SystemExit as ending:
            stdout.flush()
            if not stdout.failure:
                raise
            notice(f"Error: Cannot write to stdout: {stdout.failure.strerror}. Send it elsewhere.")
            sys.exit(ending.code or 1)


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
