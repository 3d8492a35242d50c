"""`gistbench compare`: whether the gap between entries is real."""

from typing import TYPE_CHECKING

import click

from gistbench.cli.flags import scoring_options
from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    COUNT,
    Finite,
    board_options,
    format_options,
    metric_option,
    results_db_option,
)
from gistbench.cli.results import show_as
from gistbench.cli.run_commands import advise_on_self_judging
from gistbench.cli.terminal import notice
from gistbench.errors import GateError, InputError
from gistbench.serialising import as_json

if TYPE_CHECKING:
    from gistbench.analysis.oracle_choice import OracleChoice


@click.command(
    "compare",
    cls=Command,
    example="gistbench compare gpt-5.4 gpt-5.4-mini",
)
@click.argument("models", metavar="A B [C ...]", nargs=-1)
@results_db_option
@board_options
@format_options
@metric_option
@option(
    "--no-worse-than",
    "margin",
    metavar="MARGIN",
    type=Finite(0, 1, max_open=True),
    help="A gate for CI: exit 4 unless the interval of A - B lies above -MARGIN, such as 0.02.",
)
@option(
    "--top",
    metavar="N",
    type=COUNT,
    default=5,
    help="How many users, and topics each way, to list.",
)
@scoring_options
def command(
    *,
    models: tuple[str, ...],
    results_db: str,
    dataset: str | None,
    board_id: int | None,
    output_format: str,
    metric: str | None,
    margin: float | None,
    top: int,
    choice: "OracleChoice",
) -> None:
    """Test whether the gap between models is real.

    Each pair is compared on the users that both have: the mean difference with its interval, a
    paired randomisation test, and wins, ties and losses. Then come the topics that A gains and
    loses most by. No call is made.
    """
    from gistbench.analysis.comparison import compare, shared_board
    from gistbench.report.comparison import comparison_records, comparison_tables, gate_verdict
    from gistbench.store.database import Database

    if len(models) < 2:
        raise InputError("Name at least two models to compare, as `gistbench score` lists them.")
    with Database(results_db) as db:
        stored = shared_board(db, dataset, board_id, models)
        labels = [stored.label_of(model) for model in models]
        scores = choice.score(db, stored).ranked_by(metric)
        taxonomy = choice.taxonomy_of(db, stored)
        advise_on_self_judging(db, stored)
    if margin is None and len(set(labels)) < len(labels):
        notice("An entry is named twice, so it is compared with itself.")
    result = compare(scores, labels, top, margin=margin, taxonomy=taxonomy)
    show_as(output_format, as_json(result), comparison_records(result), comparison_tables(result))
    if result.gate and not result.gate.passed:
        raise GateError(gate_verdict(result.gate, result))
