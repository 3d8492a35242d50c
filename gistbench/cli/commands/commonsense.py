"""`gistbench commonsense`: accuracy on the commonsense sets."""

from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.engine_options import engine_options, json_object, model_endpoint_options
from gistbench.cli.help import Command, option, path_argument
from gistbench.cli.options import (
    POSITIVE_INTEGER,
    check_dry_run,
    dry_run_option,
    json_option,
    models_option,
)
from gistbench.cli.terminal import show, show_json
from gistbench.errors import IncompleteError, InputError
from gistbench.files import cache_folder
from gistbench.records.board import Entry, Sampling, is_llm

if TYPE_CHECKING:
    from gistbench.client.engine import EngineSettings
    from gistbench.commonsense.accuracy import Answers, Sets
    from gistbench.run.connections import Endpoint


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
@option(
    "--max-tokens",
    metavar="N",
    type=POSITIVE_INTEGER,
    help="The output cap. By default 32, raised for a reply that needs more.",
)
@option("--reasoning-effort", metavar="LEVEL", help="Such as low, medium or high.")
@option("--extra-body", metavar="JSON", callback=json_object, help="More fields for each request.")
@model_endpoint_options
@engine_options
def command(
    folder: str,
    models: tuple[str, ...],
    num_questions: int | None,
    seed: int,
    as_json: bool,
    dry_run: bool,
    **options: Any,
) -> None:
    """Measure general ability, to see what tuning has cost.

    FOLDER holds LLM-Adapters' commonsense sets, each as SET/test.json, or is one set's folder.
    Several models are compared on the same questions. The same command resumes one that stopped.
    """
    from gistbench.client.tasks import run_sync
    from gistbench.commonsense.accuracy import estimate_questions, sample
    from gistbench.commonsense.questions import read_sets
    from gistbench.commonsense.rendering import commonsense_json, commonsense_tables
    from gistbench.report.tables import tables_terminal
    from gistbench.report.usage import estimate_table
    from gistbench.run.settings import engine_settings, model_endpoint, take_fields

    check_dry_run(dry_run, as_json)
    if built_in := [model for model in models if not is_llm(model)]:
        raise InputError(f"{built_in[0]} cannot answer questions. Give -m a language model.")
    sets = sample(read_sets(folder), num_questions, seed)
    endpoint, sampling = model_endpoint(options), Sampling(**take_fields(options, Sampling))
    entries = [Entry(model, sampling=sampling) for model in dict.fromkeys(models)]
    engine = engine_settings(options, endpoint)
    if dry_run:
        prices = {entry.model: engine.price(entry.model, endpoint.address) for entry in entries}
        show(estimate_table(estimate_questions(sets, prices)))
        return
    answers = run_sync(_ask(entries, sets, endpoint, engine))
    if as_json:
        show_json(commonsense_json(answers))
    else:
        show(tables_terminal(commonsense_tables(answers)))


async def _ask(
    entries: list[Entry], sets: "Sets", endpoint: "Endpoint", settings: "EngineSettings"
) -> list["Answers"]:
    from gistbench.cli.progress import showing_progress
    from gistbench.client.engine import Engine
    from gistbench.commonsense.accuracy import Answers, ask_all
    from gistbench.run.jobs import Progress

    progress = Progress("question", total=len(entries) * sum(map(len, sets.values())))
    async with Engine(settings, cache_folder() / "commonsense.cache") as engine:
        chats = [endpoint.connect(engine, entry.model, entry.sampling) for entry in entries]
        async with showing_progress(progress, engine.meter):
            replies = [await ask_all(engine, chat, sets, progress) for chat in chats]
    if why := progress.why_incomplete():
        raise IncompleteError(why)
    return [Answers.read(e.label, sets, said) for e, said in zip(entries, replies, strict=True)]
