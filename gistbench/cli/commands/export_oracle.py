"""`gistbench export-oracle`: write a board's oracle to a file."""

from typing import TYPE_CHECKING

import click

from gistbench.cli.flags import scoring_options
from gistbench.cli.help import Command, option
from gistbench.cli.options import board_options, results_db_option
from gistbench.cli.terminal import notice, show
from gistbench.errors import InputError
from gistbench.records.oracle import Oracle, check_mergeable, need_models
from gistbench.text import listing, plural

if TYPE_CHECKING:
    from gistbench.analysis.oracle_choice import OracleChoice


@click.command(
    "export-oracle",
    cls=Command,
    example="gistbench export-oracle -o oracle.json",
)
@results_db_option
@board_options
@option("-o", "--output", metavar="FILE", required=True, help="The oracle file to write.")
@option("--merge", metavar="FILE", help="Unite the store's oracle with this one.")
@scoring_options
def command(
    *,
    results_db: str,
    dataset: str | None,
    board_id: int | None,
    output: str,
    merge: str | None,
    choice: "OracleChoice",
) -> None:
    """Write a board's oracle, so that one more model can be scored alone.

    It holds each scored user, as `score` scores them, and each user of the --merge file.
    """
    from gistbench.analysis.shortfall import shortfall_caveats
    from gistbench.scoring import require_evidence_test
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database
    from gistbench.store.outputs import check_output_of

    check_output_of(results_db, output, choice.files)
    other = Oracle.from_file(merge) if merge else Oracle()
    with Database(results_db) as db:
        stored = find_board(db, dataset, board_id)
        require_evidence_test(db, stored, "for an oracle")
        scores, categories = choice.score(db, stored), choice.taxonomy_of(db, stored)
    if merge:
        check_mergeable(other, merge, categories or stored.board.taxonomy)
        if not (other.taxonomy or choice.taxonomy):
            other.sizes = {user: other.count(user) for user in other.user_ids}
            notice(f"{merge} names no taxonomy, so only its sizes count. --taxonomy says which.")
    if choice.same_users:
        other.data_digest = None
    oracle = scores.as_oracle(other.user_ids).merge(other)
    if not oracle.user_ids:
        have = max(scores.models_finished.values(), default=0)
        raise InputError(need_models(have))
    oracle.to_file(output)
    show(f"Wrote {output}: {plural(len(oracle.user_ids), 'user')}, from {listing(oracle.models)}.")
    for caveat in shortfall_caveats(scores.shortfalls):
        notice(caveat)
