"""`gistbench correlate`: agreement with an outside measure."""

from typing import TYPE_CHECKING

import click

from gistbench.cli.flags import scoring_options
from gistbench.cli.help import Command, option, path_argument
from gistbench.cli.options import board_options, format_options, models_option, results_db_option
from gistbench.cli.results import show_as
from gistbench.metrics import METRICS
from gistbench.serialising import as_json
from gistbench.text import listing

if TYPE_CHECKING:
    from gistbench.analysis.oracle_choice import OracleChoice


@click.command("correlate", cls=Command, example="gistbench correlate arena.csv")
@path_argument("file")
@results_db_option
@board_options
@option(
    "--measure",
    "column",
    metavar="NAME",
    help="The measure's column, where FILE has several numbers.",
)
@models_option(help="Use only this entry. Repeatable.")
@option(
    "--metric",
    metavar="KEY",
    type=click.Choice(list(METRICS), case_sensitive=False),
    help=f"Our figure: {listing(METRICS)}. By default the one that the board is ranked by.",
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
    choice: "OracleChoice",
) -> None:
    """Correlate the scores with an outside measure.

    FILE is a table with a column of numbers, and a `model` column (arena ratings), a `user_id`
    column (a survey) or both. The result is Spearman's rho, with a 95% interval. No call is made.
    """
    from gistbench.analysis.correlation import correlate, read_measure
    from gistbench.report.comparison import correlation_records, correlation_tables
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database

    measure = read_measure(file, column)
    with Database(results_db) as db:
        stored = find_board(db, dataset, board_id, models)
        labels = [stored.label_of(model) for model in models]
        scores = choice.score(db, stored)
    result = correlate(scores, measure, metric, labels)
    show_as(output_format, as_json(result), correlation_records(result), correlation_tables(result))
