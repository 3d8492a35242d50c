"""`gistbench explain`: the evidence behind one model's lift and score for one user."""

from typing import TYPE_CHECKING

import click

from gistbench import serialising
from gistbench.cli.flags import scoring_options
from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    board_options,
    json_option,
    models_option,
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
    example="gistbench explain -m gpt-5.4-mini --user 42\n"
    "gistbench explain -m gpt-5.4 -m gpt-5.4-mini --user 42",
)
@results_db_option
@models_option(required=True, help="The model, as `score` lists it. Give two to compare them.")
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
    models: tuple[str, ...],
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
    from gistbench.report.side_by_side import side_by_side
    from gistbench.report.tables import Table, tables_terminal
    from gistbench.store.boards import find_board
    from gistbench.store.citation_ratings import citation_note
    from gistbench.store.database import Database

    if as_json and (brief or numbers):
        raise InputError("--json always holds everything. Drop --brief and --interest.")
    if len(models) > 2 or (numbers and len(models) > 1):
        raise InputError("Give one -m, or two without --interest.")
    with Database(results_db) as db:
        stored = find_board(db, dataset, board_id, models)
        labels = [stored.label_of(model) for model in models]
        require_users(db, stored.id, [user_id])
        scores = choice.score_user(db, stored, user_id)
        by_label = Explainer(db, scores, choice.taxonomy_of(db, stored)).explain(user_id)
        first, *other = (by_label[label] for label in labels)
        rated = any(interest.citation_rating is not None for interest in first.interests)
        note = citation_note(db, stored.id) if rated else None
    if numbers and max(numbers) > len(first.interests):
        raise InputError(
            f"There is no interest {max(numbers)}: {first.model} has "
            f"{plural(len(first.interests), 'interest')} for this user. --brief lists them."
        )
    signature, caveats = stored.board.signature, [*board_caveats(scores), *filter(None, [note])]
    if as_json:
        board = {"board": stored.id, "dataset": stored.dataset, "signature": signature}
        explained = serialising.as_json({"models": [first, *other]} if other else first)
        show_json({**board, "caveats": caveats, **explained})
    elif other:
        tables = side_by_side(scores, first, other[0], brief=brief)
        show(tables_terminal([*tables, Table("", notes=caveats, signature=signature)]))
    else:
        show(explanation_terminal(first, caveats, signature, brief=brief, numbers=numbers))
