"""Print a command's result in the format that was asked for, or write it to a file."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from gistbench import serialising
from gistbench.cli.terminal import notice, show, show_json
from gistbench.errors import IncompleteError
from gistbench.files import write_text, writing_text

if TYPE_CHECKING:
    from gistbench.records.scores import UserScore
    from gistbench.report.tables import Table


def show_result(
    result: object,
    for_people: str | Iterable["Table"],
    as_json: bool,
    why_incomplete: str | None = None,
) -> None:
    """Print a result as JSON, or else its text or tables. An incomplete one then gives exit 3."""
    from gistbench.report.tables import tables_terminal

    if as_json:
        show_json(serialising.as_json(result))
    else:
        show(for_people if isinstance(for_people, str) else tables_terminal(for_people))
    if why_incomplete:
        raise IncompleteError(why_incomplete)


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
    with writing_text(path) as file:
        file.write("[")
        separator = "\n"
        for row in rows:
            file.write(separator + json.dumps(row))
            separator = ",\n"
        file.write("\n]\n")
    notice(f"Wrote {path}.")
