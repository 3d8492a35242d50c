"""A titled table with notes, and its output formats, escaped so that every cell stays text."""

import csv
import html
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, JustifyMethod, RenderResult
from rich.table import Table as RichTable
from rich.text import Text

from gistbench.files.cells import escape_cell
from gistbench.text import one_line, printable

_NARROWEST_TEXT = 19
_BREAKS = re.compile(r"(?<=[ |/])|(?<=,)(?=[^\d ])|(?=\[)")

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
        "±": r"$\pm$",
    }
)


@dataclass(frozen=True)
class Table:
    """The first `keys` columns name a row, and the columns in `text` hold no numbers.

    In a terminal a number is never cut or folded. Text columns fold instead, and what still does
    not fit goes into a further table that repeats the keys.
    """

    title: str
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    signature: str = ""
    keys: int = 1
    text: Collection[int] = (0,)

    @property
    def numbers(self) -> list[int]:
        return [at for at in range(len(self.headings)) if at not in self.text]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = options.max_width
        if self.title:
            yield Text(_wrapped(self.title, width), style="bold")
        for position, table in enumerate(self._rich_tables(width) if self.rows else ()):
            if position or self.title:
                yield Text()
            yield table
        notes = list(self.notes)
        if self.signature:
            notes.append(f"Signature: {self.signature}")
        if notes and self.rows:
            yield Text()
        yield from (Text(_wrapped(note, width)) for note in notes)

    def _rich_tables(self, width: int) -> Iterator[RichTable]:
        """Lay out the table to fit `width`, with two spaces between columns, or one if need be."""
        cells = [[_line(cell) for cell in row] for row in [self.headings, *self.rows]]
        full = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        least = [min(w, _NARROWEST_TEXT) if at in self.text else w for at, w in enumerate(full)]
        for columns in self._parts(least, width):
            widths = {at: full[at] for at in columns}
            gap = 2 if _span(widths.values(), 2) <= width else 1
            wrappable = [at for at in columns if at in self.text]
            while wrappable and _span(widths.values(), gap) > width:
                if widths[widest := max(wrappable, key=widths.__getitem__)] == 1:
                    break
                widths[widest] -= 1
            yield self._rich_table(cells, widths, gap)

    def _parts(self, widths: Sequence[int], width: int) -> Iterator[list[int]]:
        columns = list(range(self.keys))
        for at in range(self.keys, len(widths)):
            if len(columns) > self.keys and _span([widths[c] for c in (*columns, at)], 1) > width:
                yield columns
                columns = columns[: self.keys]
            columns.append(at)
        yield columns

    def _rich_table(self, cells: list[list[str]], widths: dict[int, int], gap: int) -> RichTable:
        table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
        spaces = {at: " " * (gap - 1) if n > 0 else "" for n, at in enumerate(widths)}
        head, *body = (
            [Text(indent(_wrapped(row[at], width), spaces[at])) for at, width in widths.items()]
            for row in cells
        )
        for at, heading in zip(widths, head, strict=True):
            justify: JustifyMethod = "left" if at in self.text else "right"
            size = widths[at] + len(spaces[at])
            table.add_column(heading, justify=justify, width=size, overflow="fold")
        for row in body:
            table.add_row(*row)
        return table

    def markdown(self) -> str:
        blocks = [f"## {markdown_text(self.title)}"] if self.title else []
        if self.rows:
            blocks.append(markdown_table(self.headings, self.rows, right=self.numbers))
        blocks += map(markdown_text, self.notes)
        if self.signature:
            fence = "`" * (self.signature.count("`") + 1)
            blocks.append(f"Signature: {fence}{_line(self.signature)}{fence}")
        return "\n\n".join(blocks)

    def latex(self) -> str:
        """A float that needs the packages booktabs and adjustbox."""
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{latex_text(self.title)}}}"]
        if self.rows:
            table = latex_table(self.headings, self.rows, right=self.numbers)
            lines += [r"\begin{adjustbox}{max width=\linewidth}", table, r"\end{adjustbox}"]
        notes = [latex_text(note) for note in self.notes]
        if self.signature:
            parts = map(latex_text, re.split(r"(?<=\|)", self.signature))
            notes.append(r"Signature: \texttt{" + r"\allowbreak{}".join(parts) + "}")
        if notes:
            lines.append(r"\par\smallskip{\footnotesize\raggedright")
            lines += [*(rf"{note}\par" for note in notes), "}"]
        return "\n".join([*lines, r"\end{table}"])


def tables_terminal(tables: Iterable[Table]) -> Group:
    return Group(*[part for table in tables for part in (Text(), table)][1:])


def tables_markdown(tables: Iterable[Table]) -> str:
    return "\n\n".join(table.markdown() for table in tables)


def tables_latex(tables: Iterable[Table]) -> str:
    needs = r"% Needs \usepackage{booktabs,adjustbox}"
    return "\n\n".join([needs, *(table.latex() for table in tables)])


def _line(text: str) -> str:
    return printable(one_line(text))


def _span(widths: Collection[int], gap: int) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def _wrapped(text: str, width: int) -> str:
    """Break lines at spaces, and between the parts of a label or a signature."""
    lines = [""]
    for piece in _BREAKS.split(_line(text)):
        if lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(lambda match: f"\\{match[0]}", _line(text))


def markdown_table(headings: Sequence[str], rows: Rows, *, right: Collection[int] = ()) -> str:
    rule = ["---:" if position in right else "---" for position in range(len(headings))]
    head, *body = ([markdown_text(cell) for cell in row] for row in [headings, *rows])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *body])


def latex_text(text: str) -> str:
    # Braces between two hyphens keep them from joining into a dash.
    return re.sub("-(?=-)", "-\0", _line(text)).translate(_LATEX).replace("\0", "{}")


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
