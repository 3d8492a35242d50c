"""`gistbench demo`: the whole benchmark, with no key."""

import logging
import shlex
from pathlib import Path

import click

from gistbench.cli.help import Command, option
from gistbench.cli.terminal import notice, show
from gistbench.judges.registry import BUILT_IN_JUDGES
from gistbench.records.board import PROTOCOL_VERSION
from gistbench.records.outcome import EVIDENCE, TASTE
from gistbench.text import listing

CONTROL = "control:everything"
TASTE_USERS, EVIDENCE_USERS = 60, 20  # the evidence test takes longer, and needs fewer
NEXT = """
Open {report}, or try:
  gistbench explain --results-db {db} --board {board} -m {model} --user {user}
  gistbench run -d log.csv -m A -m B --judge JUDGE"""


@click.command("demo", cls=Command, example="gistbench demo")
@option(
    "--results-db",
    metavar="DB",
    default="gistbench-demo/results.db",
    help="The SQLite store of results. The report is written beside it.",
)
@option(
    "--judge",
    metavar="NAME",
    type=click.Choice(list(BUILT_IN_JUDGES)),
    help=f"One of {listing(BUILT_IN_JUDGES)}. By default MiniLM, if it can be downloaded "
    "(90 MB, once).",
)
def command(results_db: str, judge: str | None) -> None:
    """Rank three baselines and a control on a bundled log, with no key."""
    from gistbench.analysis.leaderboard import build_leaderboard
    from gistbench.cli.progress import showing_progress
    from gistbench.client.tasks import run_sync
    from gistbench.download import open_dataset
    from gistbench.options.runs import RunOptions
    from gistbench.profilers.baselines import BASELINES
    from gistbench.report.html import write_report
    from gistbench.report.leaderboard import brief_table
    from gistbench.run.judge_choice import available_embedded_judge
    from gistbench.run.prepare import prepare_run
    from gistbench.run.runner import execute_all
    from gistbench.run.settings import RunSettings, run_settings
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database, existing_store
    from gistbench.store.outputs import check_output_of

    report = Path(results_db).with_name("report.html")
    check_output_of(results_db, report)
    with existing_store(results_db) as db:
        options = RunOptions(judge=judge or available_embedded_judge(), protocol=PROTOCOL_VERSION)
        settings, dataset = run_settings([*BASELINES, CONTROL], options), open_dataset("demo")
        taste, evidence = (
            prepare_run(RunSettings.of(settings, only=test, num_users=users), dataset, db)
            for test, users in ((TASTE, TASTE_USERS), (EVIDENCE, EVIDENCE_USERS))
        )
    notice("Testing three baselines and a control on a bundled log.")
    announcements = logging.getLogger(execute_all.__module__)
    announcements.setLevel(logging.WARNING)
    try:
        _, outcome = run_sync(execute_all([taste, evidence], results_db, showing_progress))
    finally:
        announcements.setLevel(logging.NOTSET)
    with Database(results_db) as db:
        leaderboard = build_leaderboard(db, find_board(db, board_id=outcome.board_id))
        show(brief_table(leaderboard))
        write_report(db, leaderboard, report)
    best = leaderboard.verdict.best_by_lift or next(iter(BASELINES))
    user = min({*taste.taste_user_ids} & {*evidence.user_ids})
    store = {"db": shlex.quote(results_db), "board": outcome.board_id}
    show(NEXT.format(report=report.absolute(), **store, model=best, user=user))
