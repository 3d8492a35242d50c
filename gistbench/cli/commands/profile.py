"""`gistbench profile`: write every user's likes and dislikes."""

from pathlib import Path

import click

from gistbench.cli.flags import flags
from gistbench.cli.help import Command, option
from gistbench.cli.options import dry_run_option, log_option, only_one, results_db_option
from gistbench.cli.spending import confirm_spending, yes_option
from gistbench.cli.terminal import notice, show
from gistbench.options.runs import ProfileOptions
from gistbench.text import plural


@click.command(
    "profile",
    cls=Command,
    example="gistbench profile -d log.csv -m gpt-5.4-mini -o profiles.jsonl",
    common=[
        *("dataset", "model", "output", "interests", "num_users", "base_url", "api_key"),
        *("dry_run", "max_cost", "batch", "results_db"),
    ],
)
@log_option(required=True)
@option(
    "-m",
    "--model",
    metavar="NAME",
    multiple=True,
    callback=only_one,
    required=True,
    help="A model or a baseline. An entry's label brings that entry's settings.",
)
@option("-o", "--output", metavar="FILE", required=True, help="The JSON Lines file to write.")
@option("--interests", is_flag=True, help="Add the cited interests, at a call for each chunk.")
@results_db_option
@dry_run_option
@yes_option
@flags("options", ProfileOptions)
def command(
    *,
    dataset: str,
    model: str,
    output: str,
    interests: bool,
    results_db: str,
    dry_run: bool,
    yes: bool,
    options: ProfileOptions,
) -> None:
    """Write every user's likes and dislikes.

    It takes one call a user, with the prompt that the taste test measured, and no judge. Replies
    are kept beside the store, so the same command resumes, and on a log that has grown asks only
    for the users whose rows have changed.
    """
    from gistbench.cli.progress import showing_progress
    from gistbench.client.tasks import run_sync
    from gistbench.data import Layout
    from gistbench.report.usage import estimate_table
    from gistbench.run.inheriting import open_as_before
    from gistbench.run.profiling import Profiling
    from gistbench.store.database import existing_store
    from gistbench.store.outputs import check_output_of

    check_output_of(results_db, output, [dataset, *options.paths.values()])
    with existing_store(results_db) as db:
        log, _ = open_as_before(dataset, Layout.of(options), db)
        job = Profiling.prepare(model, options, log, db, with_interests=interests)
    estimate = job.estimate(results_db)
    if dry_run:
        show(estimate_table(estimate))
        return
    confirm_spending(estimate, job.engine, yes)
    written = run_sync(job.write(Path(output), results_db, showing_progress))
    notice(f"Wrote {output}: {plural(written.users, 'profile')} by {job.model.entry.label}.")
    if written.unusable:
        notice(f"{written.unusable:,} of them are empty, and have the reason under `failure`.")
