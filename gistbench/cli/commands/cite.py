"""`gistbench cite`: rate the citations of RAG answers, or of stored profiles."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from gistbench.cli.flags import flags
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
from gistbench.cli.results import show_result, write_rows
from gistbench.cli.terminal import show
from gistbench.errors import InputError
from gistbench.files import check_writable
from gistbench.files.locations import default_store
from gistbench.files.writing import is_same_file
from gistbench.options.calls import JudgeCallOptions
from gistbench.records.citation_rating import CITED, FULL

_PROFILES, _PEOPLE = "Stored profiles", "Agreement with people"


@click.command(
    "cite",
    cls=Command,
    example="gistbench cite answers.json --judge gpt-5.5 -o statements.json\n"
    "gistbench cite old.json new.json --judge builtin:minilm\n"
    "gistbench cite --judge gpt-5.5 -n 50",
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
    "cache_file",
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
@flags("asking", JudgeCallOptions)
def command(
    *,
    files: Sequence[str],
    results_db: str | None,
    dataset: str | None,
    board_id: int | None,
    cited: bool,
    as_json: bool,
    output: str | None,
    dry_run: bool,
    cache_file: str | None,
    models: Sequence[str],
    num_users: int,
    seed: int | None,
    labels: str | None,
    fit_weights: str | None,
    weights: str | None,
    asking: JudgeCallOptions,
) -> None:
    """Rate whether the right evidence was cited, by CiteEval.

    Each FILE is a RAG system's output, and several are compared. Without one, each interest
    of the store's profiles is rated, which never changes the GISTBench score. The same command
    resumes one that stopped, and pays for no call twice.
    """
    from gistbench.citations.judging import RatingSettings
    from gistbench.citations.outputs import SystemOutputs
    from gistbench.citations.profiles import StoredProfiles
    from gistbench.citations.ratings import PAPER
    from gistbench.citations.rendering import citation_tables, fit_table, statement_rows
    from gistbench.citations.weights import read_weights, refit_weights
    from gistbench.cli.progress import showing_progress
    from gistbench.client.tasks import run_sync
    from gistbench.report.usage import estimate_table
    from gistbench.run.engines import call_cache
    from gistbench.run.settings import engine_settings, judge_settings
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database
    from gistbench.store.outputs import check_output_of

    check_dry_run(dry_run, as_json)
    judge, engine = judge_settings(asking), engine_settings(asking)
    if fit_weights:
        if not labels or any((files, results_db, judge.name, weights, output, dry_run)):
            raise InputError(
                "--fit-weights takes --labels FILE and nothing else. Then rate with --weights, on "
                "other data than was fitted."
            )
        fit = refit_weights(labels, fit_weights)
        show_result(fit, [fit_table(fit)], as_json)
        return

    results_db = results_db or (None if files else default_store())
    chooses_profiles = any((dataset, board_id, models, num_users, seed is not None))
    _check_sources(files, results_db, labels, chooses_profiles)
    judge.require_one()
    inputs = [*files, results_db, labels, weights]
    cache = _own_cache(cache_file, inputs) if cache_file else call_cache("cite", results_db)
    if output and results_db:
        check_output_of(results_db, output, [*inputs, cache])
    elif output:
        check_writable(output, [*inputs, cache])
    edit_weights = read_weights(weights) if weights else PAPER
    settings = RatingSettings(judge, CITED if cited else FULL, edit_weights, engine, cache)

    with ExitStack() as stack:
        systems: StoredProfiles | SystemOutputs
        if results_db:
            db = stack.enter_context(Database(results_db))
            stored = find_board(db, dataset, board_id, models)
            systems = StoredProfiles(db, stored, models, num_users, seed, settings)
        else:
            systems = SystemOutputs(files, labels, settings)
        if dry_run:
            show(estimate_table(systems.estimate()))
            return
        run_sync(systems.rate(showing_progress))
        report = systems.report()
        if output:
            rated = ((name, one) for name in systems.names for one in systems.rated(name))
            write_rows(output, (row for name, one in rated for row in statement_rows(name, one)))
    show_result(report, citation_tables(report), as_json, report.why_incomplete)


def _check_sources(
    files: Sequence[str], results_db: str | None, labels: str | None, chooses_profiles: bool
) -> None:
    if files and results_db:
        raise InputError("Give either a FILE of a RAG system's output, or --results-db DB.")
    if files and chooses_profiles:
        raise InputError(
            "-d, --board, -m, -n and --seed choose among a store's profiles, not a FILE's."
        )
    if labels and len(files) != 1:
        raise InputError("--labels needs exactly one FILE: the output that was labelled.")
    if len({Path(file).resolve() for file in files}) < len(files):
        raise InputError("A FILE is given twice. Give each once.")


def _own_cache(path: str, inputs: Sequence[str | None]) -> Path:
    if not Path(path).exists():
        check_writable(path)
    elif any(one and is_same_file(one, path) for one in inputs):
        raise InputError(f"{path} is an input. Give --call-cache a file of its own.")
    return Path(path)
