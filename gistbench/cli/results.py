"""Print the result of a command that has `--json`, and no other format."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gistbench import serialising
from gistbench.cli.terminal import show, show_json
from gistbench.errors import IncompleteError

if TYPE_CHECKING:
    from gistbench.report.tables import Table


def show_result(
    result: object, tables: Iterable["Table"], as_json: bool, why_incomplete: str | None = None
) -> None:
    """Print a result, or its tables. One that is incomplete is printed too, before exit 3."""
    from gistbench.report.tables import tables_terminal

    if as_json:
        show_json(serialising.as_json(result))
    else:
        show(tables_terminal(tables))
    if why_incomplete:
        raise IncompleteError(why_incomplete)
