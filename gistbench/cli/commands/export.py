"""`gistbench export`: write a board's verdicts as CSV, or a model's profiles as predictions."""

import shlex
from pathlib import Path

import click

from gistbench.cli.help import Command, option
from gistbench.cli.options import board_options, model_option, results_db_option
from gistbench.cli.terminal import notice, show
from gistbench.errors import InputError
from gistbench.files import check_writable
from gistbench.text import listing, plural


@click.command(
    "export",
    cls=Command,
    example="gistbench export --results-db results.db -o tables/\n"
    "gistbench export --results-db results.db -m gpt-5.4 --predictions gpt-5.4.jsonl",
)
@results_db_option
@board_options
@option("-o", "--output", metavar="DIR", help="Write metrics.csv and taxonomy.csv in this folder.")
@option("--predictions", metavar="FILE", help="Write one model's profiles, to be judged again.")
@model_option(help="Whose profiles, where the board has several.")
@option(
    "--verified-only",
    is_flag=True,
    help="With --predictions: only the verified interests, each with its category.",
)
def command(
    results_db: str,
    dataset: str | None,
    board_id: int | None,
    output: str | None,
    predictions: str | None,
    model: str | None,
    verified_only: bool,
) -> None:
    """Write a board's verdicts as CSV, or a model's profiles as predictions.

    The CSV files are those of the reference implementation, and `import` reads them back.
    `run --predictions` reads the profiles.
    """
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database
    from gistbench.store.exporting import export_predictions, export_tables
    from gistbench.store.reference import MAP_FILE, METRICS_FILE

    if not output and not predictions:
        raise InputError("Say what to write: -o DIR for the CSV files, or --predictions FILE.")
    if model and not predictions:
        raise InputError("-m goes with --predictions. The CSV files hold every model.")
    if verified_only and not predictions:
        raise InputError(
            "--verified-only goes with --predictions. The CSV files hold every verdict."
        )
    if output and Path(output).suffix.lower() == ".csv" and not Path(output).is_dir():
        raise InputError(f"-o takes a folder, for {METRICS_FILE} and {MAP_FILE}, not {output}.")
    tables = [Path(output, name) for name in (METRICS_FILE, MAP_FILE)] if output else []
    for table in tables:
        check_writable(table, [results_db, predictions])
    if predictions:
        check_writable(predictions, [results_db])
    with Database(results_db) as db:
        stored = find_board(db, dataset, board_id, [model] if model else [])
        if predictions:
            if not model and len(stored.entries) > 1:
                raise InputError(f"Say whose profiles with -m: {listing(stored.entries, 20)}.")
            label = stored.label_of(model or next(iter(stored.entries)))
            count = export_predictions(db, stored, label, predictions, verified_only=verified_only)
            show(f"Wrote {predictions}: {plural(count, 'profile')} by {label}.")
        if output:
            count = export_tables(db, stored, Path(output))
            show(f"Wrote {tables[0]} and {tables[1]}: {plural(count, 'profile')}.")
            notice(
                f"They do not name the judge ({stored.board.judge_label}) or the taxonomy. To read "
                f"them back: gistbench import {shlex.quote(output)} "
                f"{_taxonomy_option(stored.board.taxonomy)} --results-db NEW.db"
            )


def _taxonomy_option(signature: str) -> str:
    name = signature.partition("@")[0]
    return {"none": "--no-taxonomy", "custom": "--taxonomy FILE"}.get(name, f"--taxonomy {name}")
