"""`gistbench commonsense`: accuracy on the commonsense sets."""

import click

from gistbench.cli.flags import flags
from gistbench.cli.help import Command, option, path_argument
from gistbench.cli.options import (
    POSITIVE_INTEGER,
    check_dry_run,
    dry_run_option,
    json_option,
    models_option,
)
from gistbench.cli.results import show_result
from gistbench.cli.terminal import show
from gistbench.errors import InputError
from gistbench.options.calls import ModelCallOptions
from gistbench.records.board import Entry, is_llm


@click.command(
    "commonsense",
    cls=Command,
    example="gistbench commonsense LLM-Adapters/dataset -m local:base -m local:tuned -n 200",
)
@path_argument("folder", metavar="FOLDER")
@models_option(required=True, help="A model at the endpoint, or local:ID_OR_FOLDER. Repeatable.")
@option(
    "-n",
    "num_questions",
    metavar="N",
    type=POSITIVE_INTEGER,
    help="Ask a sample of this many from each set.",
)
@option("--seed", metavar="N", type=int, default=42, help="For the sample.")
@json_option
@dry_run_option
@flags("options", ModelCallOptions)
def command(
    folder: str,
    models: tuple[str, ...],
    num_questions: int | None,
    seed: int,
    as_json: bool,
    dry_run: bool,
    options: ModelCallOptions,
) -> None:
    """Measure general ability, to see what tuning has cost.

    FOLDER holds LLM-Adapters' commonsense sets, each as SET/test.json, or is one set's folder.
    Several models are compared on the same questions. The same command resumes one that stopped.
    """
    from gistbench.cli.progress import showing_progress
    from gistbench.client.tasks import run_sync
    from gistbench.commonsense.asking import ask_questions, estimate_questions
    from gistbench.commonsense.questions import read_sets, sample
    from gistbench.commonsense.rendering import commonsense_tables
    from gistbench.report.usage import estimate_table
    from gistbench.run.settings import engine_settings, model_endpoint, sampling_of

    check_dry_run(dry_run, as_json)
    if built_in := [model for model in models if not is_llm(model)]:
        raise InputError(f"{built_in[0]} cannot answer questions. Give -m a language model.")
    sets = sample(read_sets(folder), num_questions, seed)
    endpoint, sampling = model_endpoint(options), sampling_of(options)
    entries = [Entry(model, sampling=sampling) for model in dict.fromkeys(models)]
    engine = engine_settings(options, endpoint)
    if dry_run:
        show(estimate_table(estimate_questions(sets, entries, endpoint, engine)))
        return
    accuracies = run_sync(ask_questions(sets, entries, endpoint, engine, showing_progress))
    show_result(accuracies, commonsense_tables(accuracies), as_json)
