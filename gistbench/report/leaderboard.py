"""A leaderboard as a table."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from gistbench.analysis.leaderboard import Leaderboard, Row
from gistbench.text import printable

_HEADINGS = ("Model", "IG_P", "IG_R", "IG_F1", "IS", "Score", "n")


def _cells(row: Row) -> list[str]:
    figures = (row.ig_precision, row.ig_recall, row.ig_f1, row.specificity, row.score)
    name = printable(row.model) + (" (partial)" if row.partial else "")
    return [name, *("n/a" if f is None else f"{f:.3f}" for f in figures), str(row.users)]


def leaderboard_terminal(leaderboard: Leaderboard) -> RenderableType:
    table = Table(*_HEADINGS)
    for row in leaderboard.rows:
        table.add_row(*map(Text, _cells(row)))
    board = leaderboard.scores.stored.board
    return Group(table, *(Text(printable(line)) for line in [board.signature, *board.caveats]))


def leaderboard_markdown(leaderboard: Leaderboard) -> str:
    rows = [_HEADINGS, ["---"] * len(_HEADINGS), *map(_cells, leaderboard.rows)]
    board = leaderboard.scores.stored.board
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([table, f"`{board.signature}`", *board.caveats]) + "\n"
