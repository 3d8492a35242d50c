"""`gistbench correlate`: agreement with an outside measure."""

from typing import Any

import click

from gistbench.cli.formats import format_options, show_as
from gistbench.cli.help import Command, option
from gistbench.cli.options import board_options, results_db_option
from gistbench.cli.oracle_request import OracleRequest, scoring_options
from gistbench.metrics import METRICS


@click.command(
    "correlate", cls=Command, example="gistbench correlate arena.csv --results-db results.db"
)
@click.argument("file")
@results_db_option
@board_options
@option(
    "--measure",
    "column",
    metavar="NAME",
    help="The measure's column, where FILE has several numbers.",
)
@option(
    "-m",
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help="Use only this entry. Repeatable.",
)
@option(
    "--metric",
    type=click.Choice(list(METRICS), case_sensitive=False),
    help="Our figure. By default the one that the board is ranked by.",
)
@format_options
@scoring_options
def command(
    *,
    file: str,
    results_db: str,
    dataset: str | None,
    board_id: int | None,
    column: str | None,
    models: tuple[str, ...],
    metric: str | None,
    output_format: str,
    **wanted: Any,
) -> None:
    """Correlate the scores with an outside measure.

    FILE is a table with a column of numbers, and a `model` column (arena ratings), a `user_id`
    column (a survey) or both. The result is Spearman's rho, with a 95% interval. No call is made.
    """
    from gistbench.analysis.correlation import correlate
    from gistbench.analysis.measures import read_measure
    from gistbench.report.correlation import agreement_records, agreement_sheets
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database

    measure = read_measure(file, column)
    with Database(results_db) as db:
        stored = find_board(db, dataset, board_id, models)
        labels = [stored.label_of(model) for model in models]
        scores = OracleRequest(**wanted).score(db, stored)
    result = correlate(scores, measure, metric, labels)
    show_as(output_format, result.to_json(), agreement_records(result), agreement_sheets(result))
