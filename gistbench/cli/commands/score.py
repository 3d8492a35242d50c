"""`gistbench score`: the leaderboards of a store."""

from typing import TYPE_CHECKING

import click

from gistbench.cli.flags import scoring_options
from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    board_options,
    format_options,
    median_option,
    metric_option,
    models_option,
    results_db_option,
)
from gistbench.cli.results import show_as, write_user_scores
from gistbench.cli.run_commands import advise_on_self_judging
from gistbench.cli.terminal import notice
from gistbench.errors import InputError
from gistbench.serialising import as_json

if TYPE_CHECKING:
    from gistbench.analysis.leaderboard import Leaderboard
    from gistbench.analysis.oracle_choice import OracleChoice
    from gistbench.store.database import Database


@click.command("score", cls=Command, example="gistbench score --failures")
@results_db_option
@board_options
@format_options
@option(
    "--summary",
    is_flag=True,
    help="One table over all boards: models by datasets, averaged over seeds and repeats.",
)
@models_option(help="List only this entry. Repeatable. The oracle stays as it is.")
@option("--shared-users", is_flag=True, help="Use only the users that all listed entries have.")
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
    summary: bool,
    models: tuple[str, ...],
    shared_users: bool,
    failures: bool,
    metric: str | None,
    median: bool,
    output: str | None,
    choice: "OracleChoice",
) -> None:
    """Rank the models in a store, without making a call."""
    from gistbench.analysis.leaderboard import rank_entries
    from gistbench.analysis.selection import Selection
    from gistbench.store.database import Database
    from gistbench.store.outputs import check_output_of

    if summary and failures:
        raise InputError("--failures is shown board by board. Leave out --summary.")
    if output:
        check_output_of(results_db, output, choice.files)
    selection = Selection(metric, models, shared_users, repeats=summary)
    with Database(results_db) as db:
        leaderboards = [
            rank_entries(db, selection.apply(choice.score(db, stored)), median=median)
            for stored in selection.boards(choice.boards(db, dataset, board_id))
        ]
        if output:
            _write_users(output, leaderboards)
        if summary:
            _show_summary(db, leaderboards, output_format)
        else:
            _show_boards(db, leaderboards, output_format, failures, choice)
        for own in leaderboards:
            advise_on_self_judging(db, own.scores.stored)


def _write_users(output: str, leaderboards: list["Leaderboard"]) -> None:
    if rows := [row for own in leaderboards for row in own.scores.user_scores()]:
        write_user_scores(output, rows)
    else:
        notice(f"No user is scored yet, so {output} was not written.")


def _show_summary(db: "Database", leaderboards: list["Leaderboard"], output_format: str) -> None:
    from gistbench.analysis.summary import summarise
    from gistbench.report.summary import summary_json, summary_records, summary_tables

    summaries = summarise(db, leaderboards)
    document, records = summary_json(summaries), summary_records(summaries)
    if len(summaries) > 1:
        notice(
            f"The boards differ in more than data and seed, so there are {len(summaries)} "
            "summaries. Each says how the others differ."
        )
    if not records and output_format == "csv":
        notice("\n".join(document["caveats"]))
    show_as(output_format, document, records, summary_tables(summaries))


def _show_boards(
    db: "Database",
    leaderboards: list["Leaderboard"],
    output_format: str,
    failures: bool,
    choice: "OracleChoice",
) -> None:
    from gistbench.analysis.failures import failure_modes
    from gistbench.report.failures import failure_records, failure_tables
    from gistbench.report.leaderboard import leaderboard_records, leaderboard_tables

    documents, records, tables = [], [], []
    for leaderboard in leaderboards:
        scores = leaderboard.scores
        documents.append(as_json(leaderboard))
        tables += leaderboard_tables(leaderboard)
        if failures:
            by_label = failure_modes(db, scores, choice.taxonomy_of(db, scores.stored))
            modes = [by_label[entry.model] for entry in leaderboard.listed]
            documents[-1]["failure_modes"] = as_json(modes)
            tables += failure_tables(scores, modes)
            records += failure_records(scores, modes)
        else:
            records += leaderboard_records(leaderboard)
        if leaderboard.waiting and output_format == "csv":
            notice(f"Board {scores.stored.id}: {leaderboard.waiting}")
    show_as(output_format, {"boards": documents}, records, tables)
