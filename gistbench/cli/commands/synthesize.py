"""`gistbench synthesize`: a shareable dataset from a private log."""

from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.flags import layout_options
from gistbench.cli.help import Command, option, path_argument
from gistbench.cli.options import (
    POSITIVE_INTEGER,
    Finite,
    dataset_output_option,
    json_option,
    num_users_option,
    seed_option,
)
from gistbench.cli.results import show_result
from gistbench.cli.terminal import notice

if TYPE_CHECKING:
    from gistbench.data import Layout


@click.command(
    "synthesize", cls=Command, example="gistbench synthesize private.csv -o shareable.parquet"
)
@path_argument("file", required=False)
@option("-d", "--dataset", metavar="NAME|PATH", help="The log, in place of FILE.")
@dataset_output_option
@num_users_option(help="How many users to make; 0 is one for each real user.")
@seed_option(help="For the cohorts and the samples.")
@json_option
@option(
    "--min-cohort",
    metavar="N",
    type=int,
    default=10,
    group="Aggregation",
    help="The fewest real users that a history is drawn from. 10 or more.",
)
@option(
    "--max-share",
    metavar="SHARE",
    type=Finite(min=0, max=1),
    default=0.25,
    group="Aggregation",
    help="The most of a history that one real user may give.",
)
@option(
    "--min-object-users",
    metavar="N",
    type=POSITIVE_INTEGER,
    default=1,
    group="Aggregation",
    help="Leave out objects that fewer real users engaged with.",
)
@layout_options
def command(
    file: str | None,
    dataset: str | None,
    output: str,
    as_json: bool,
    num_users: int,
    layout: "Layout",
    **settings: Any,
) -> None:
    """Make a shareable dataset from a private log.

    Each history is sampled from a cohort of similar users in FILE, with new ids and no times.
    This is aggregation, not a formal privacy guarantee.
    """
    from gistbench.data.conversion import check_output, save_rows
    from gistbench.data.synthesis import SynthesisSettings, synthesize
    from gistbench.download import open_dataset
    from gistbench.report.datasets import synthesis_text

    source = file or dataset
    if not source or (file and dataset):
        raise click.UsageError("Name the log once: as FILE, or with -d.")
    recipe = SynthesisSettings(num_users, **settings)
    check_output(output, [source, layout.items])
    real = open_dataset(source, layout)
    made = synthesize(real, recipe)
    save_rows([made.rows], output, real.config, timed=False)
    show_result(made, synthesis_text(made, output), as_json)
    notice(
        "This is aggregation, not a formal privacy guarantee. Texts are copied as they are: "
        "read them before you share the file."
    )
