"""Markdown, LaTeX, CSV and bare HTML, escaped so that every cell stays text."""

import csv
import html
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from gistbench.files.spreadsheet_text import escape_cell
from gistbench.text import one_line, printable

Rows = Iterable[Sequence[str]]

# An underscore between letters is never emphasis, and `IG_P` reads better left alone.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_LATEX = str.maketrans(
    {
        **{special: f"\\{special}" for special in "{}$&#_%"},
        # After a row's `\\` or a rule, these would be read as its arguments.
        **{mark: f"{{{mark}}}" for mark in "[]*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "–": "--",
    }
)


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(lambda match: f"\\{match[0]}", printable(one_line(text)))


def markdown_table(headings: Sequence[str], rows: Rows, *, right: Collection[int] = ()) -> str:
    rule = ["---:" if position in right else "---" for position in range(len(headings))]
    head, *body = ([markdown_text(cell) for cell in row] for row in [headings, *rows])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *body])


def latex_text(text: str) -> str:
    # Braces between two hyphens keep them from joining into a dash.
    return re.sub("-(?=-)", "-\0", printable(one_line(text))).translate(_LATEX).replace("\0", "{}")


def latex_table(headings: Sequence[str], rows: Rows, *, right: Collection[int] = ()) -> str:
    """A `tabular` with the rules of the package booktabs."""
    columns = "".join("r" if position in right else "l" for position in range(len(headings)))
    head, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in [headings, *rows])
    lines = [r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}"])


def csv_table(records: Sequence[Mapping[str, object]]) -> str:
    """Records with the same keys, in full precision. None is empty, and `; ` joins a list."""

    def cell(value: object) -> object:
        if isinstance(value, list):
            value = "; ".join(value)
        if isinstance(value, bool):
            return str(value).lower()
        return escape_cell(printable(value)) if isinstance(value, str) else value

    text = io.StringIO()
    rows = [*map(list, records[:1]), *(record.values() for record in records)]
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue().removesuffix("\n")


def html_page(title: str, headings: Sequence[str], rows: Rows) -> str:
    """A bare page that holds one table."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "".join(f"<{tag}>{html.escape(printable(cell))}</{tag}>" for cell in cells)

    body = "\n".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    head = f'<!doctype html>\n<meta charset="utf-8">\n{line("title", [title])}'
    return (
        f"{head}\n{line('h1', [title])}\n"
        f'<table cellpadding="4">\n<tr align="left">{line("th", headings)}</tr>\n{body}\n</table>\n'
    )
