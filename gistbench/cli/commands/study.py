"""`gistbench study`: many models, datasets and seeds, from one file."""

from pathlib import Path

import click

from gistbench.cli.help import Command, option, path_argument
from gistbench.cli.options import Finite, dry_run_option
from gistbench.cli.spending import confirm_spending, yes_option
from gistbench.cli.terminal import notice, show
from gistbench.errors import IncompleteError, InputError


@click.command(
    "study",
    cls=Command,
    example="gistbench study study.toml --dry-run\n"
    "gistbench study study.toml --max-cost 500\n"
    "gistbench study --from-store results.db > study.toml",
)
@path_argument("file", required=False)
@dry_run_option
@option(
    "--max-cost",
    metavar="DOLLARS",
    type=Finite(min=0),
    help="Stop at this cost for the whole study, with exit 3.",
)
@yes_option
@option("--from-store", metavar="DB", help="Print the study file that makes this store's results.")
def command(
    file: str | None, dry_run: bool, max_cost: float | None, yes: bool, from_store: str | None
) -> None:
    """Run a whole study from one TOML file.

    Each model has its own endpoint, key and settings, and all are run on every dataset and seed.
    Everything is checked before the first call. The same command resumes a study that stopped.
    """
    from gistbench.analysis.leaderboard import build_leaderboard
    from gistbench.analysis.summary import summarise
    from gistbench.cli.progress import showing_progress
    from gistbench.client.tasks import run_sync
    from gistbench.report.summary import summary_tables
    from gistbench.report.tables import tables_terminal
    from gistbench.report.usage import estimate_table
    from gistbench.run.estimate import estimate_study
    from gistbench.run.reproduction import study_of_store
    from gistbench.run.study import execute_study, prepare_study
    from gistbench.run.study_file import read_study_file
    from gistbench.store.boards import stored_board
    from gistbench.store.database import Database, cache_path_of, existing_store

    if from_store and not (file or dry_run or max_cost is not None):
        with Database(from_store) as db:
            show(study_of_store(db).rstrip())
        return
    if from_store or not file:
        raise InputError("Give either a study's FILE, or --from-store DB and nothing else.")
    study = read_study_file(Path(file).expanduser())
    with existing_store(study.results_db) as db:
        runs = prepare_study(study, db, max_cost)
        estimate = estimate_study(runs, db, cache_path_of(study.results_db))
        if dry_run:
            show(estimate_table(estimate))
            if None in estimate.prices.values():
                notice("""A study file has no --price: put price = "IN,OUT" in a model's table.""")
            return
    confirm_spending(estimate, runs[0].settings.engine, yes)
    outcomes = run_sync(execute_study(runs, study.results_db, showing_progress))
    with Database(study.results_db) as db:
        boards = filter(None, (stored_board(db, outcome.board_id) for outcome in outcomes))
        if leaderboards := [build_leaderboard(db, stored) for stored in boards]:
            show(tables_terminal(summary_tables(summarise(db, leaderboards))))
    reasons = [
        f"{run.plan.dataset.name}, seed {run.plan.board.seed}: {outcome.why_incomplete}"
        for run, outcome in zip(runs, outcomes, strict=True)
        if outcome.why_incomplete
    ]
    if reasons:
        raise IncompleteError("\n".join(reasons))
