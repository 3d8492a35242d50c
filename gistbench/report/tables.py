"""A table of text, in each medium, with every cell kept as text."""

import html
import re
from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import JustifyMethod
from rich.table import Table
from rich.text import Text

from gistbench.text import one_line, printable

Rows = Iterable[Sequence[str]]

# An underscore between letters is never emphasis, and `IG_P` reads better left alone.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def terminal_table(
    headings: Sequence[str], rows: Rows, *, right: Collection[int] = (), title: str = ""
) -> Table:
    """`right` holds the positions of the right-aligned columns."""
    caption = Text(printable(title), style="bold") if title else None
    table = Table(title=caption, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for position, heading in enumerate(headings):
        justify: JustifyMethod = "right" if position in right else "left"
        table.add_column(Text(printable(heading)), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(lambda match: f"\\{match[0]}", printable(one_line(text)))


def markdown_table(headings: Sequence[str], rows: Rows, *, right: Collection[int] = ()) -> str:
    rule = ["---:" if position in right else "---" for position in range(len(headings))]
    head, *body = ([markdown_text(cell) for cell in row] for row in [headings, *rows])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *body])


def html_page(title: str, headings: Sequence[str], rows: Rows) -> str:
    """A bare page that holds one table."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "".join(f"<{tag}>{html.escape(printable(cell))}</{tag}>" for cell in cells)

    body = "\n".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return (
        f'<!doctype html>\n<meta charset="utf-8">\n{line("title", [title])}\n{line("h1", [title])}\n'
        f'<table cellpadding="4">\n<tr align="left">{line("th", headings)}</tr>\n{body}\n</table>\n'
    )
