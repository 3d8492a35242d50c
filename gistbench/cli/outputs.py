"""Print or write a result in the form that was asked for."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from gistbench.cli.terminal import notice, show, show_json
from gistbench.files import replacing, write_text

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
        file.writelines(f"{',' * bool(n)}\n{json.dumps(row)}" for n, row in enumerate(rows))
        file.write("\n]\n")
    notice(f"Wrote {path}.")
