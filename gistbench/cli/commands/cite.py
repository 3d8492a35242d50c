"""`gistbench cite`: rate the citations of RAG answers, or of stored profiles."""

from typing import Any

import click

from gistbench.cli.engine_options import asking_options
from gistbench.cli.help import Command, option, path_argument
from gistbench.cli.options import (
    board_options,
    check_dry_run,
    dry_run_option,
    json_option,
    judge_option,
    models_option,
    sample_options,
)

_PROFILES, _PEOPLE = "Stored profiles", "Agreement with people"


@click.command(
    "cite",
    cls=Command,
    example="gistbench cite answers.json --judge gpt-5.5 -o statements.json\n"
    "gistbench cite old.json new.json --judge builtin:minilm\n"
    "gistbench cite --results-db results.db --judge gpt-5.5 -n 50",
)
@path_argument("files", metavar="[FILE]...", nargs=-1)
@judge_option()
@option("--results-db", metavar="DB", help="Rate the profiles in this store, in place of files.")
@board_options
@option("--cited", is_flag=True, help="Rate only the statements that have citations.")
@json_option
@option("-o", "--output", metavar="FILE", help="Write each statement's edits and ratings as JSON.")
@dry_run_option
@option(
    "--call-cache",
    metavar="FILE",
    help="Where the judge's replies are kept. By default DB.cache for a store, and cite.cache in "
    "the cache folder for files.",
)
@models_option(group=_PROFILES, help="Rate only this model's profiles. Repeatable.")
@sample_options(group=_PROFILES)
@option(
    "--labels",
    metavar="FILE",
    group=_PEOPLE,
    help="People's labels of FILE, in CiteBench's format or ExpertQA's.",
)
@option(
    "--fit-weights",
    metavar="FILE",
    group=_PEOPLE,
    help="Refit EditDist's weights to the edits in --labels, and write them here. Needs no judge.",
)
@option("--weights", metavar="FILE", group=_PEOPLE, help="Use these weights, not the paper's.")
@asking_options
def command(**options: Any) -> None:
    """Rate whether the right evidence was cited, by CiteEval.

    Each FILE is a RAG system's output, and several are compared. With --results-db, each interest
    of the stored profiles is rated, which never changes the GISTBench score. The same command
    resumes one that stopped, and pays for no call twice.
    """
    from gistbench.cli.citing import CiteRequest
    from gistbench.run.settings import asking_settings

    check_dry_run(options["dry_run"], options["as_json"])
    judge, engine = asking_settings(options)
    CiteRequest(judge=judge, engine=engine, **options).execute()
