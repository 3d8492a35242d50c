"""`gistbench demo`: the whole benchmark, with no key."""

import shlex
from pathlib import Path

import click

from gistbench.cli.help import Command, option
from gistbench.cli.terminal import show
from gistbench.files import check_writable

NEXT = """
Next:
  Open the report in a browser:
    {report}
  See the evidence behind one score:
    gistbench explain --results-db {db} -m {model} --user {user}
  Rank language models on your own log:
    gistbench run -d log.csv -m A -m B -m C --judge JUDGE --results-db results.db"""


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
    type=click.Choice(["builtin:minilm", "builtin:lexical"]),
    help="builtin:minilm or builtin:lexical. By default MiniLM, if it can be downloaded "
    "(90 MB, once).",
)
def command(results_db: str, judge: str | None) -> None:
    """Rank three baselines on a bundled dataset, with no key."""
    from gistbench.cli.engine_options import Endpoints
    from gistbench.cli.run_request import RunRequest
    from gistbench.cli.running import execute, leaderboard_of, show_standing
    from gistbench.client.engine import EngineSettings
    from gistbench.client.tasks import run_sync
    from gistbench.download import open_dataset
    from gistbench.profilers.baselines import BASELINES
    from gistbench.report.html import write_report
    from gistbench.run.defaults import available_embedded_judge
    from gistbench.store.database import Database, existing_store

    report = Path(results_db).with_name("report.html")
    check_writable(report, [results_db])
    with existing_store(results_db) as db:
        request = RunRequest(list(BASELINES), judge or available_embedded_judge())
        prepared = request.prepare(open_dataset("demo"), db, Endpoints())
    run_sync(execute(prepared, results_db, Endpoints(), EngineSettings()))
    with Database(results_db) as db:
        leaderboard = leaderboard_of(db, prepared.plan)
        assert leaderboard  # embedded judges leave no user unfinished
        show_standing(leaderboard, prepared.user_ids)
        write_report(db, leaderboard, report)
    best, user = leaderboard.rows[0].model, prepared.user_ids[0]
    show(NEXT.format(report=report.absolute(), db=shlex.quote(results_db), model=best, user=user))
