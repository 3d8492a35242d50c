"""`gistbench run`: evaluate models on a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gistbench import serialising
from gistbench.cli.flags import flags
from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    check_dry_run,
    dry_run_option,
    is_html,
    judge_option,
    log_option,
    models_option,
    report_options,
    report_path,
    results_db_option,
)
from gistbench.cli.results import write_user_scores
from gistbench.cli.run_commands import advise_what_next
from gistbench.cli.spending import confirm_spending, yes_option
from gistbench.cli.terminal import notice, show, show_json
from gistbench.errors import EndpointError, IncompleteError
from gistbench.files import write_text
from gistbench.options.runs import RunOptions

if TYPE_CHECKING:
    from gistbench.analysis.leaderboard import Leaderboard
    from gistbench.run.runner import RunOutcome
    from gistbench.store.database import Database

DEFAULT_MODEL = "gpt-4o-mini"


@click.command(
    "run",
    cls=Command,
    example="gistbench run -d log.csv -m gpt-5.4 -m gpt-5.4-mini --judge gpt-5.5 -n 100",
    common=[
        *("dataset", "models", "judge", "num_users", "only", "base_url", "api_key"),
        *("dry_run", "max_cost", "predictions", "results_db", "report"),
    ],
)
@log_option(default="synthetic")
@models_option(
    help="A model at the endpoint, baseline:keywords|clusters|categories or "
    "control:random|shuffled|popular|everything|opposite. Repeatable. "
    f"By default {DEFAULT_MODEL}, or the name of a --predictions file.",
)
@judge_option(
    "With `self`, each model judges itself. By default the judge of this dataset's latest run, "
    "else the only language model."
)
@results_db_option
@dry_run_option
@yes_option
@option(
    "--new-board",
    is_flag=True,
    help="Take the defaults for flags that are left out, and not those of the dataset's last run.",
)
@option("--mock", is_flag=True, help="Use the bundled three-user dataset, whatever -d says.")
@option("-o", "--output", metavar="FILE", group="Output", help="Write each user's scores as JSON.")
@option(
    "--json",
    "as_json",
    is_flag=True,
    group="Output",
    help="Print the board as `score --json` does.",
)
@report_options
@flags("options", RunOptions)
@option("--taxonomy-cache", metavar="FILE", help="No effect: the store keeps every mapping.")
def command(
    *,
    dataset: str,
    models: tuple[str, ...],
    results_db: str,
    dry_run: bool,
    yes: bool,
    new_board: bool,
    mock: bool,
    as_json: bool,
    output: str | None,
    report: str | None,
    report_dir: str | None,
    taxonomy_cache: str | None,
    options: RunOptions,
) -> None:
    """Evaluate models on a dataset, and rank them.

    One model gets its lift, IG_P and IS. The paper's score takes three models, or an --oracle. The
    same command resumes a run that stopped, and pays for no call twice.
    """
    from gistbench.cli.progress import showing_progress
    from gistbench.client.tasks import run_sync
    from gistbench.data import Layout
    from gistbench.report.usage import estimate_table
    from gistbench.run.estimate import estimate_run
    from gistbench.run.inheriting import announce_if_new, open_as_before, with_forgotten_flags
    from gistbench.run.prepare import prepare_run
    from gistbench.run.reproduction import data_options
    from gistbench.run.runner import execute
    from gistbench.run.settings import RunSettings, run_settings
    from gistbench.store.database import Database, cache_path_of, existing_store
    from gistbench.store.outputs import check_output_of

    check_dry_run(dry_run, as_json)
    dataset = "mock" if mock else dataset
    layout = Layout.of(options)
    default_name = Path(options.predictions).stem if options.predictions else DEFAULT_MODEL
    settings = run_settings(models or [default_name], options)
    report_file = report_path(report, report_dir, "gistbench")
    inputs = [dataset, *options.paths.values()]
    if output:
        check_output_of(results_db, output, [*inputs, report_file])
    if report_file:
        check_output_of(results_db, report_file, [*inputs, output])
    if taxonomy_cache:
        notice("--taxonomy-cache has no effect: the store keeps every mapping.")

    with existing_store(results_db) as db:  # only read, so that a refused run makes no store
        log, layout = open_as_before(dataset, layout, None if new_board else db)
        settings = RunSettings.of(settings, data=data_options(dataset, layout))
        if new_board:
            settings = RunSettings.of(settings, judge_from=set())
        else:
            settings = with_forgotten_flags(settings, log, db)
        run = prepare_run(settings, log, db)
        announce_if_new(run.plan.board, log, db)
        estimate = estimate_run(run, db, cache_path_of(results_db), with_savings=dry_run)
    if dry_run:
        show(estimate_table(estimate))
        return
    confirm_spending(estimate, settings.engine, yes)
    with _explaining_the_default_model(not models and not options.predictions):
        outcome = run_sync(execute(run, results_db, showing_progress))
    with Database(results_db) as db:
        leaderboard = _present(db, outcome, as_json, output, report_file)
        if leaderboard and not outcome.why_incomplete:
            advise_what_next(db, leaderboard, dataset, options)
    if outcome.why_incomplete:
        raise IncompleteError(outcome.why_incomplete)


@contextmanager
def _explaining_the_default_model(is_default: bool) -> Iterator[None]:
    """Without -m, say which model is meant, and what to give if the endpoint does not have it."""
    if not is_default:
        yield
        return
    notice(f"No -m was given, so the model is {DEFAULT_MODEL}, which OpenAI is retiring.")
    try:
        yield
    except EndpointError as error:
        raise EndpointError(
            f"{error} {DEFAULT_MODEL} is only the default: give -m a model that the endpoint "
            "serves, or -m baseline:keywords."
        ) from None


def _present(
    db: "Database", outcome: "RunOutcome", as_json: bool, output: str | None, report: Path | None
) -> "Leaderboard | None":
    """Print the ranking, or else the early figures, and write the files asked for."""
    from gistbench.analysis.leaderboard import build_leaderboard
    from gistbench.analysis.summary import summarise
    from gistbench.report.leaderboard import leaderboard_markdown, leaderboard_terminal
    from gistbench.report.summary import repeats_table
    from gistbench.store.boards import stored_board

    stored = stored_board(db, outcome.board_id)
    leaderboard = build_leaderboard(db, stored) if stored else None
    if as_json:
        boards = [serialising.as_json(leaderboard)] if leaderboard else []
        show_json({"boards": boards, "incomplete": outcome.why_incomplete})
    elif leaderboard and (leaderboard.rows or leaderboard.unranked):
        show(leaderboard_terminal(leaderboard))
        if spread := repeats_table(summarise(db, [leaderboard])[0]):
            show("")
            show(spread)
    user_scores = leaderboard.scores.user_scores() if leaderboard else []
    if not leaderboard or not user_scores:
        if output or report:
            notice("No user is scored yet, so no output file or report was written.")
        return leaderboard
    if output:
        write_user_scores(output, user_scores)
    if report:
        if is_html(report):
            from gistbench.report.html import write_report

            notice(f"Wrote {report}. {write_report(db, leaderboard, report).privacy}")
        else:
            write_text(report, leaderboard_markdown(leaderboard), private=False)
            notice(f"Wrote {report}.")
    return leaderboard
