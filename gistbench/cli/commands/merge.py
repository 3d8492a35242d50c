"""`gistbench merge`: put several stores' results into one."""

import logging

import click

from gistbench.cli.help import Command, path_argument
from gistbench.cli.options import json_option, keep_first_option, results_db_option
from gistbench.cli.results import show_result

log = logging.getLogger(__name__)


@click.command("merge", cls=Command, example="gistbench merge shard-*.db --results-db all.db")
@path_argument("stores", metavar="STORE...", nargs=-1, required=True)
@results_db_option
@keep_first_option
@json_option
def command(stores: tuple[str, ...], results_db: str, keep_first: bool, as_json: bool) -> None:
    """Add the results of several stores, such as shards, to one.

    The STOREs are only read, and --results-db is made if it is new. Different boards stay apart.
    Merging again adds only what is new. A conflict is an error, and nothing is written.
    """
    from gistbench.report.merging import gap_warnings, merged_text
    from gistbench.store.merging import merge_stores, other_stores

    merged = merge_stores(other_stores(stores, results_db), results_db, keep_first=keep_first)
    show_result(merged, merged_text(merged, results_db), as_json)
    for warning in gap_warnings(merged):
        log.warning("%s", warning)
