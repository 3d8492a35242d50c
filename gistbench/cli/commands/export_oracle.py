"""`gistbench export-oracle`: write a board's oracle to a file."""

import click

from gistbench.cli.help import Command, option
from gistbench.cli.options import board_options, results_db_option
from gistbench.cli.terminal import notice, show
from gistbench.errors import InputError
from gistbench.files import check_writable
from gistbench.records.oracle import GivenOracle, Oracle, check_mergeable, need_models
from gistbench.text import listing, plural


@click.command(
    "export-oracle",
    cls=Command,
    example="gistbench export-oracle --results-db results.db -o oracle.json",
)
@results_db_option
@board_options
@option("-o", "--output", metavar="FILE", required=True, help="The oracle file to write.")
@option("--merge", metavar="FILE", help="Unite the store's oracle with this one.")
def command(
    results_db: str, dataset: str | None, board_id: int | None, output: str, merge: str | None
) -> None:
    """Write a board's oracle, so that one more model can be scored alone.

    It holds each user whom three models have finished, and each user of the --merge file.
    """
    from gistbench.scoring import load_profiles, require_evidence_test, score_profiles
    from gistbench.store.boards import board_taxonomy, find_board
    from gistbench.store.database import Database
    from gistbench.store.exporting import held_out_note

    check_writable(output, [results_db])
    other = Oracle.from_file(merge) if merge else Oracle()
    with Database(results_db) as db:
        stored = find_board(db, dataset, board_id)
        require_evidence_test(db, stored, "for an oracle")
        profiles, taxonomy = load_profiles(db, stored), board_taxonomy(db, stored.id)
    if merge:
        check_mergeable(other, merge, taxonomy or stored.board.taxonomy)
    scores = score_profiles(stored, profiles, GivenOracle(other, merge or ""))
    oracle = scores.own_oracle().merge(other)
    if not oracle.user_ids:
        have = max(scores.models_finished.values(), default=0)
        raise InputError(need_models(have))
    oracle.to_file(output)
    show(f"Wrote {output}: {plural(len(oracle.user_ids), 'user')}, from {listing(oracle.models)}.")
    if note := held_out_note(stored):
        notice(f"{note} The file does not say so, and a new run sees whole histories.")
