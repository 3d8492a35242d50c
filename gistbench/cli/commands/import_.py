"""`gistbench import`: copy in the reference implementation's results."""

from pathlib import Path

import click

from gistbench.cli.help import Command, option, path_argument
from gistbench.cli.options import (
    json_option,
    keep_first_option,
    results_db_option,
    taxonomy_option,
)
from gistbench.cli.results import show_result
from gistbench.errors import InputError
from gistbench.files.writing import is_same_file


@click.command(
    "import",
    cls=Command,
    example="gistbench import old.db --results-db new.db\n"
    "gistbench import metrics.csv taxonomy.csv --results-db new.db",
)
@path_argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@results_db_option
@taxonomy_option(
    help="What the category ids mean. Without it they are the official ones, kept without names.",
)
@option("--no-taxonomy", is_flag=True, help="Use the interests' names as categories.")
@keep_first_option
@json_option
def command(
    sources: tuple[str, ...],
    results_db: str,
    taxonomy: str | None,
    no_taxonomy: bool,
    keep_first: bool,
    as_json: bool,
) -> None:
    """Copy in the results of the reference implementation.

    SOURCE is its store, which is only read; or its metrics.csv and then its taxonomy.csv; or a
    folder with those two. Each dataset gets a board of its own. Importing again changes nothing.
    """
    from gistbench.official import named_taxonomy
    from gistbench.report.merging import merged_text
    from gistbench.store.importing import import_results
    from gistbench.store.reference import read_reference

    if taxonomy and no_taxonomy:
        raise InputError("Give --taxonomy or --no-taxonomy, not both.")
    paths = [Path(source).expanduser() for source in sources]
    if any(is_same_file(results_db, path) for path in paths):
        raise InputError(f"{results_db} is what is being imported. Give a new --results-db.")
    results = read_reference(paths, with_map=not no_taxonomy)
    merged = import_results(
        results,
        results_db,
        named_taxonomy(taxonomy) if taxonomy else None,
        use_taxonomy=not no_taxonomy,
        keep_first=keep_first,
    )
    show_result(merged, merged_text(merged, results_db), as_json)
