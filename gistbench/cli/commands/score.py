"""`gistbench score`: the leaderboards of a store."""

from typing import TYPE_CHECKING

import click

from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    board_options,
    format_options,
    median_option,
    metric_option,
    results_db_option,
)
from gistbench.cli.protocol_options import scoring_options
from gistbench.cli.terminal import notice, show_as, write_user_scores
from gistbench.files import check_writable

if TYPE_CHECKING:
    from gistbench.analysis.oracle_choice import OracleChoice


@click.command("score", cls=Command, example="gistbench score --results-db results.db --failures")
@results_db_option
@board_options
@format_options
@option("--failures", is_flag=True, help="Also show why interests failed, and what was missed.")
@metric_option
@median_option
@option("-o", "--output", metavar="FILE", help="Write each user's scores as JSON.")
@scoring_options
def command(
    *,
    results_db: str,
    dataset: str | None,
    board_id: int | None,
    output_format: str,
    failures: bool,
    metric: str | None,
    median: bool,
    output: str | None,
    choice: "OracleChoice",
) -> None:
    """Rank the models in a store, without making a call."""
    from gistbench.analysis.failures import failure_modes
    from gistbench.analysis.leaderboard import boards_with, rank_entries
    from gistbench.report.leaderboard import (
        failure_records,
        failure_tables,
        leaderboard_records,
        leaderboard_tables,
    )
    from gistbench.store.boards import find_board, find_boards
    from gistbench.store.database import Database

    if output:
        check_writable(output, [results_db, *choice.files])
    documents, records, tables, user_scores = [], [], [], []
    with Database(results_db) as db:
        if choice.needs_one_board:
            boards = [find_board(db, dataset, board_id, choice.contributors)]
        else:
            boards = find_boards(db, dataset, board_id)
        for stored in boards_with(metric, boards):
            scores = choice.score(db, stored).ranked_by(metric)
            leaderboard = rank_entries(db, scores, median=median)
            documents.append(leaderboard.to_json())
            tables += leaderboard_tables(leaderboard)
            if failures:
                by_label = failure_modes(db, scores, choice.taxonomy_of(db, stored))
                modes = [by_label[entry.model] for entry in leaderboard.listed]
                documents[-1]["failure_modes"] = [model.to_json() for model in modes]
                tables += failure_tables(scores, modes)
                records += failure_records(scores, modes)
            else:
                records += leaderboard_records(leaderboard)
            if output:
                user_scores += scores.user_scores()
            if leaderboard.waiting and output_format == "csv":
                notice(f"Board {stored.id}: {leaderboard.waiting}")
    if user_scores and output:
        write_user_scores(output, user_scores)
    elif output:
        notice(f"No user is scored yet, so {output} was not written.")
    show_as(output_format, {"boards": documents}, records, tables)
