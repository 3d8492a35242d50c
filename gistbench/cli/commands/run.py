"""`gistbench run`: evaluate models on a dataset."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.data_options import layout_options
from gistbench.cli.engine_options import (
    Endpoints,
    endpoint_options,
    engine_options,
    judge_sampling_options,
)
from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    POSITIVE_NUMBER,
    dry_run_option,
    judge_option,
    models_option,
    num_users_option,
    results_db_option,
)
from gistbench.cli.output_options import is_html, report_options, report_path
from gistbench.cli.outputs import write_user_scores
from gistbench.cli.protocol_options import board_setting_options, entry_options, oracle_options
from gistbench.cli.terminal import notice, show
from gistbench.errors import IncompleteError
from gistbench.files import check_writable, write_text
from gistbench.run.shards import Shard

if TYPE_CHECKING:
    from gistbench.cli.run_request import Prepared
    from gistbench.client.engine import EngineSettings
    from gistbench.data import Layout
    from gistbench.store.database import Database


def _shard(_: click.Context, __: click.Parameter, text: str | None) -> Shard | None:
    if text is None:
        return None
    number, _slash, shares = text.partition("/")
    if not (number.isdecimal() and shares.isdecimal() and 1 <= int(number) <= int(shares)):
        raise click.BadParameter(f"{text!r} is not I/N with I from 1 to N, such as 1/4.")
    return Shard(int(number), int(shares))


@click.command(
    "run",
    cls=Command,
    example="gistbench run -d log.csv -m gpt-5.4 -m gpt-5.4-mini -m gpt-5.4-nano \\\n"
    "    --judge gpt-5.5 -n 100 --results-db results.db",
)
@option(
    "-d",
    "--dataset",
    metavar="NAME|PATH",
    default="synthetic",
    help="A log's file or folder, hf:owner/name, or synthetic, demo or mock.",
)
@models_option(
    default=["gpt-4o-mini"],
    help="A model at the endpoint, baseline:keywords|clusters|categories or "
    "control:random|shuffled|popular. Repeatable.",
)
@judge_option(
    "With `self`, each model judges itself. By default the judge of this dataset's latest run, "
    "else the first model."
)
@results_db_option
@num_users_option()
@option("--predictions", metavar="FILE", help="Score these profiles, under the -m name.")
@dry_run_option
@option("--mock", is_flag=True, help="Use the bundled three-user dataset, whatever -d says.")
@endpoint_options
@option("-o", "--output", metavar="FILE", group="Output", help="Write each user's scores as JSON.")
@report_options
@engine_options
@option(
    "--precision",
    metavar="HALF_WIDTH",
    type=POSITIVE_NUMBER,
    group="Spending",
    help="Stop taking users once every interval is this narrow, such as 0.01.",
)
@option("--batch", is_flag=True, group="Spending", help="Use the Batch API: half price, but slow.")
@option(
    "--shard",
    metavar="I/N",
    callback=_shard,
    group="Beyond one process",
    help="Take share I of N (from 1) of the users; `merge` joins the stores.",
)
@option(
    "--ray",
    "ray_address",
    metavar="ADDRESS",
    group="Beyond one process",
    help="Evaluate users on this Ray cluster; `local` starts one.",
)
@oracle_options
@entry_options
@board_setting_options
@judge_sampling_options
@layout_options
def command(
    *,
    dataset: str,
    results_db: str,
    dry_run: bool,
    mock: bool,
    batch: bool,
    ray_address: str | None,
    output: str | None,
    report: str | None,
    report_dir: str | None,
    taxonomy_cache: str | None,
    endpoints: Endpoints,
    engine_settings: "EngineSettings",
    layout: "Layout",
    **wanted: Any,
) -> None:
    """Evaluate models on a dataset, and rank them.

    Users are scored once three models have finished them, or at once against an --oracle. The same
    command resumes a run that stopped, and pays for no call twice.
    """
    from gistbench.cli.run_request import RunRequest
    from gistbench.cli.running import execute
    from gistbench.client.tasks import run_sync
    from gistbench.download import open_dataset
    from gistbench.run.resuming import resuming_fresh
    from gistbench.store.database import Database, existing_store

    request, report_file = RunRequest(**wanted), report_path(report, report_dir, "gistbench")
    inputs = [results_db, dataset, layout.items, *request.files]
    for path, other in ((output, report_file), (report_file, output)):
        if path:
            check_writable(path, [*inputs, other])
    engine_settings = replace(engine_settings, batch=batch)
    if taxonomy_cache:
        notice("--taxonomy-cache has no effect: the store keeps every mapping.")

    with existing_store(results_db) as db:
        prepared = request.prepare(open_dataset("mock" if mock else dataset, layout), db, endpoints)
        engine_settings = resuming_fresh(db, prepared.plan, engine_settings, prepared.shard)
        if dry_run:
            show(prepared.estimate(db, endpoints, engine_settings))
            return
    shortfall = run_sync(execute(prepared, results_db, endpoints, engine_settings, ray_address))
    with Database(results_db) as db:
        _present(db, prepared, output, report_file)
    if shortfall:
        raise IncompleteError(shortfall)


def _present(db: "Database", prepared: "Prepared", output: str | None, report: Path | None) -> None:
    from gistbench.cli.running import leaderboard_of, show_standing
    from gistbench.report.leaderboard import leaderboard_markdown

    if leaderboard := leaderboard_of(db, prepared.plan):
        show_standing(leaderboard, prepared.user_ids)
    if not leaderboard or not leaderboard.scores.oracle:
        if output or report:
            notice("No user is scored yet, so no output file or report was written.")
        return
    if output:
        write_user_scores(output, leaderboard.scores.user_scores())
    if report:
        if is_html(report):
            from gistbench.report.html import write_report

            write_report(db, leaderboard, report)
        else:
            write_text(report, leaderboard_markdown(leaderboard))
        notice(f"Wrote {report}.")
