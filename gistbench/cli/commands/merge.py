"""`gistbench merge`: put several stores' results into one."""

import logging
from pathlib import Path

import click

from gistbench.cli.help import Command
from gistbench.cli.merge_options import keep_first_option
from gistbench.cli.options import json_option, results_db_option
from gistbench.cli.terminal import notice, show, show_json
from gistbench.errors import InputError

log = logging.getLogger(__name__)


@click.command("merge", cls=Command, example="gistbench merge shard-*.db --results-db all.db")
@click.argument("stores", metavar="STORE...", nargs=-1, required=True)
@results_db_option
@keep_first_option
@json_option
def command(stores: tuple[str, ...], results_db: str, keep_first: bool, as_json: bool) -> None:
    """Add the results of several stores, such as shards, to one.

    The STOREs are only read, and --results-db is made if it is new. Different boards stay apart.
    Merging again adds only what is new. A conflict is an error, and nothing is written.
    """
    from gistbench.report.merging import gap_warnings, merged_text
    from gistbench.store.merging import merge_stores

    target = Path(results_db)
    sources = {name: Path(name).expanduser() for name in stores}
    for name in [name for name, path in sources.items() if _is_same(path, target)]:
        if len(sources) == 1 or not target.exists():
            raise InputError(f"{name} cannot be merged into itself. Give another --results-db.")
        notice(f"Skipping {name}, which is the store to merge into.")
        del sources[name]
    merged = merge_stores(sources, results_db, keep_first=keep_first)
    if as_json:
        show_json(merged.to_json())
    else:
        show(merged_text(merged, results_db))
    for warning in gap_warnings(merged.gaps):
        log.warning("%s", warning)


def _is_same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()
