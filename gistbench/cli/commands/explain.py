"""`gistbench explain`: the evidence behind one model's lift and score for one user."""

from typing import TYPE_CHECKING

import click

from gistbench import serialising
from gistbench.cli.flags import scoring_options
from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    board_options,
    json_option,
    model_option,
    results_db_option,
    user_option,
)
from gistbench.cli.terminal import show, show_json
from gistbench.errors import InputError
from gistbench.text import plural

if TYPE_CHECKING:
    from gistbench.analysis.oracle_choice import OracleChoice


@click.command(
    "explain",
    cls=Command,
    example="gistbench explain --results-db results.db -m gpt-5.4-mini --user 42",
)
@results_db_option
@model_option(required=True, help="The model, as `score` lists it.")
@user_option
@option("--brief", is_flag=True, help="Interests, likes, dislikes and figures, but no items.")
@option(
    "--interest",
    "numbers",
    metavar="N",
    type=click.IntRange(min=1),
    multiple=True,
    help="Show the items of this interest alone, by its number. Repeat it for more.",
)
@board_options
@json_option
@scoring_options
def command(
    *,
    results_db: str,
    model: str,
    user_id: str,
    brief: bool,
    numbers: tuple[int, ...],
    dataset: str | None,
    board_id: int | None,
    as_json: bool,
    choice: "OracleChoice",
) -> None:
    """Show the items, verdicts and arithmetic behind one user's lift and score."""
    from gistbench.analysis.caveats import board_caveats
    from gistbench.analysis.explanation import Explainer, require_users
    from gistbench.report.explanation import explanation_terminal
    from gistbench.store.boards import find_board
    from gistbench.store.citation_ratings import citation_note
    from gistbench.store.database import Database

    if as_json and (brief or numbers):
        raise InputError("--json always holds everything. Drop --brief and --interest.")
    with Database(results_db) as db:
        stored = find_board(db, dataset, board_id, [model])
        label = stored.label_of(model)
        require_users(db, stored.id, [user_id])
        scores = choice.score_user(db, stored, user_id)
        explanation = Explainer(db, scores, choice.taxonomy_of(db, stored)).explain(user_id)[label]
        rated = any(interest.citation_rating is not None for interest in explanation.interests)
        note = citation_note(db, stored.id) if rated else None
    if numbers and max(numbers) > len(explanation.interests):
        raise InputError(
            f"There is no interest {max(numbers)}: {label} has "
            f"{plural(len(explanation.interests), 'interest')} for this user. --brief lists them."
        )
    signature, caveats = stored.board.signature, [*board_caveats(scores), *filter(None, [note])]
    if as_json:
        board = {"board": stored.id, "dataset": stored.dataset, "signature": signature}
        show_json({**board, "caveats": caveats, **serialising.as_json(explanation)})
    else:
        show(explanation_terminal(explanation, caveats, signature, brief=brief, numbers=numbers))
