"""`gistbench cite`: rate the citations of RAG answers, or of stored profiles."""

from typing import Any

import click

from gistbench.cli.engine_options import endpoint_options, engine_options, judge_sampling_options
from gistbench.cli.help import Command, option
from gistbench.cli.options import board_options, json_option

_PROFILES, _PEOPLE = "Stored profiles", "Agreement with people"


@click.command(
    "cite",
    cls=Command,
    example="gistbench cite answers.json --judge gpt-4o -o statements.json\n"
    "gistbench cite old.json new.json --judge builtin:minilm\n"
    "gistbench cite --results-db results.db --judge gpt-4o -n 50",
)
@click.argument("files", metavar="[FILE]...", nargs=-1)
@option("--judge", metavar="NAME", help="A model, builtin:minilm or builtin:lexical.")
@option("--results-db", metavar="DB", help="Rate the profiles in this store, in place of files.")
@board_options
@option("--cited", is_flag=True, help="Rate only the statements that have citations.")
@json_option
@option("-o", "--output", metavar="FILE", help="Write each statement's edits and ratings as JSON.")
@option("--dry-run", is_flag=True, help="Estimate calls, tokens and cost, and call nothing.")
@option(
    "--call-cache",
    metavar="FILE",
    help="Where the judge's replies are kept. By default DB.cache for a store, and cite.cache in "
    "the cache folder for files.",
)
@option(
    "-m",
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    group=_PROFILES,
    help="Rate only this model's profiles. Repeatable.",
)
@option(
    "-n",
    "--num-users",
    metavar="N",
    type=click.IntRange(min=0),
    default=0,
    group=_PROFILES,
    help="How many users to sample; 0 is all.",
)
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
@endpoint_options
@engine_options
@judge_sampling_options
def command(**wanted: Any) -> None:
    """Rate whether the right evidence was cited, by CiteEval.

    Each FILE is a RAG system's output, and several are compared. With --results-db, each interest
    of the stored profiles is rated, which never changes the GISTBench score. The same command
    resumes one that stopped, and pays for no call twice.
    """
    from gistbench.cli.citing import CiteRequest

    CiteRequest(**wanted).carry_out()
