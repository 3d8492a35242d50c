"""`gistbench score`: the leaderboards of a store."""

import click

from gistbench.cli.help import Command, option
from gistbench.cli.options import board_options, json_option, results_db_option
from gistbench.cli.outputs import write_user_scores
from gistbench.cli.terminal import show, show_json
from gistbench.files import check_writable


@click.command("score", cls=Command, example="gistbench score --results-db results.db")
@results_db_option
@board_options
@json_option
@option("-o", "--output", metavar="FILE", help="Write each user's scores as JSON.")
def command(
    results_db: str, dataset: str | None, board_id: int | None, as_json: bool, output: str | None
) -> None:
    """Rank the models in a store, without making a call."""
    from gistbench.analysis.leaderboard import build_leaderboard
    from gistbench.report.leaderboard import leaderboard_terminal
    from gistbench.store.boards import find_boards
    from gistbench.store.database import Database

    if output:
        check_writable(output, [results_db])
    with Database(results_db) as db:
        boards = [build_leaderboard(db, stored) for stored in find_boards(db, dataset, board_id)]
    if as_json:
        show_json({"boards": [board.to_json() for board in boards]})
    else:
        for board in boards:
            show(leaderboard_terminal(board))
    if output:
        write_user_scores(output, [row for board in boards for row in board.scores.user_scores()])
