"""The one model of a table, and its output formats, escaped so that every cell stays text.

The HTML report draws the same tables, with the macros of `html/templates/tables.html`.
"""

import csv
import html
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from rich import box
from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.measure import Measurement
from rich.table import Table as RichTable
from rich.text import Text

from gistbench.files.cells import escape_cell
from gistbench.text import one_line, printable
from gistbench.version import __version__

_NARROWEST_TEXT = 19
_UNBOUNDED = 10_000
_BREAKS = re.compile(r"(?<=[ |/])|(?<=,)(?=[^\d ])|(?=\[)")

Record = TypeVar("Record")

NOT_THE_PAPERS = (
    "an independent implementation of GISTBench whose scores do not compare with those in the "
    "GISTBench paper"
)
# A note ends with its advice, which is of no use to the reader of a paper.
_ADVICE = re.compile(r"(?<=\.) (Run |Give |Make |Merge |To judge |A run with |(score )?--).*")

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
class Column(Generic[Record]):
    """One column: the `value` that it takes from each record, and the `format` that writes it.

    LaTeX sets in bold the records with the highest `merit`, of those that have one.

    The rest is for the HTML report's rankings. They head a column with its `name` above its
    `detail`, or with its `short_name` on a narrow screen. They show the `interval` and `ties` of a
    `metric` in the cell of its `number`, and they have room for a column that is `html_only`.
    """

    heading: str
    value: Callable[[Record], Any]
    format: Callable[[Any], str] = str
    kind: Literal["number", "text", "interval", "ties"] = "number"
    metric: str | None = None
    name: str = ""
    detail: str = ""
    short_name: str = ""
    html_only: bool = False
    merit: Callable[[Record], float | None] = lambda _: None

    def cell(self, record: Record) -> str:
        return self.format(self.value(record))

    def best(self, records: Sequence[Record]) -> list[int]:
        """The positions of the records that lead as printed, unless all do."""
        merits = ((at, self.merit(record)) for at, record in enumerate(records))
        printed = {at: round(merit, 3) for at, merit in merits if merit is not None}
        leaders = [at for at, merit in printed.items() if merit == max(printed.values())]
        return leaders if len(leaders) < len(printed) else []


@dataclass(frozen=True)
class Table:
    """A titled table with notes. Make one with `Table.of`, or from cells that are written already.

    The first `keys` columns name a row, and the columns in `text` hold no numbers. In a terminal a
    number is never cut or folded. Text folds instead, and a table that is still too wide is shown
    in halves, each with the keys. The paragraphs of its `lead` come first, but not in LaTeX.
    """

    title: str
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    signature: str = ""
    keys: int = 1
    text: Collection[int] = (0,)
    columns: Sequence[Column[Any]] = ()
    records: Sequence[Any] = ()
    lead: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        title: str,
        records: Sequence[Record],
        columns: Sequence[Column[Record]],
        notes: Sequence[str] = (),
        signature: str = "",
        keys: int = 1,
    ) -> "Table":
        """A row for each record."""
        shown = [column for column in columns if not column.html_only]
        headings = [column.heading for column in shown]
        rows = [[column.cell(record) for column in shown] for record in records]
        text = [at for at, column in enumerate(shown) if column.kind in ("text", "ties")]
        return cls(title, headings, rows, notes, signature, keys, text, columns, records)

    def column(self, kind: str, metric: str | None) -> Column[Any] | None:
        """The column of this kind that is about the metric, if there is one."""
        about = (column for column in self.columns if metric and column.metric == metric)
        return next((column for column in about if column.kind == kind), None)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for paragraph in self.lead:
            yield from (_Folding(paragraph), Text())
        if self.title:
            yield _Folding(self.title, "bold")
        others = range(self.keys, len(self.headings))
        for position, table in enumerate(self._fitting(others, console, options)):
            if position or self.title:
                yield Text()
            yield table
        notes = list(self.notes)
        if self.signature:
            notes.append(f"Signature: {self.signature}")
        if notes and self.rows:
            yield Text()
        yield from map(_Folding, notes)

    def _fitting(
        self, others: range, console: Console, options: ConsoleOptions
    ) -> Iterator[RichTable]:
        """The keys and these other columns. Left to itself, rich would cut what does not fit."""

        def fits(table: RichTable) -> bool:
            width = console.measure(table, options=options.update_width(_UNBOUNDED)).maximum
            return width <= options.max_width

        if not self.rows:
            return
        if fits(roomy := self._rich_table(others, padding=1)):
            yield roomy
        elif len(others) < 2 or fits(self._rich_table(others, text_width=_NARROWEST_TEXT)):
            yield self._rich_table(others)
        else:
            half = (len(others) + 1) // 2
            yield from self._fitting(others[:half], console, options)
            yield from self._fitting(others[half:], console, options)

    def _rich_table(
        self, others: range, padding: int = 0, text_width: int | None = None
    ) -> RichTable:
        table = RichTable(
            box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, padding), pad_edge=False
        )
        positions = [*range(self.keys), *others]
        for at in positions:
            if at in self.text:
                table.add_column(_Folding(self.headings[at]), max_width=text_width)
            else:
                table.add_column(_Folding(self.headings[at]), justify="right", no_wrap=True)
        for row in self.rows:
            table.add_row(*(_Folding(row[at]) for at in positions))
        return table

    def markdown(self) -> str:
        blocks = [markdown_text(paragraph) for paragraph in self.lead]
        blocks += [f"## {markdown_text(self.title)}"] if self.title else []
        if self.rows:
            head, *body = (map(markdown_text, row) for row in [self.headings, *self.rows])
            rule = ["---" if at in self.text else "---:" for at in range(len(self.headings))]
            blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *body]))
        blocks += map(markdown_text, self.notes)
        if self.signature:
            fence = "`" * (self.signature.count("`") + 1)
            blocks.append(f"Signature: {fence}{_line(self.signature)}{fence}")
        return "\n\n".join(blocks)

    def latex(self, label: str) -> str:
        """A float that needs the packages booktabs and adjustbox."""
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{latex_text(self.title)}}}"]
        lines.append(rf"\label{{tab:{label}}}")
        notes = [latex_text(_ADVICE.sub("", note)) for note in self.notes]
        cells = [list(map(latex_text, row)) for row in self.rows]
        shown = (column for column in self.columns if not column.html_only)
        best = [(row, at) for at, column in enumerate(shown) for row in column.best(self.records)]
        for row, at in best:
            cells[row][at] = rf"\textbf{{{cells[row][at]}}}"
        if best:
            notes.insert(0, "Bold: the best model, by however small a gap. No control is bold.")
        if self.rows:
            sides = "".join("l" if at in self.text else "r" for at in range(len(self.headings)))
            headings = list(map(latex_text, self.headings))
            head, *body = (" & ".join(row) + r" \\" for row in [headings, *cells])
            lines += [r"\begin{adjustbox}{max width=\linewidth}", rf"\begin{{tabular}}{{{sides}}}"]
            lines += [r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
            lines += [r"\end{tabular}", r"\end{adjustbox}"]
        if self.signature:
            notes.append(f"Made with gistbench {__version__}, {NOT_THE_PAPERS}.")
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
    """Each is labelled by its title up to any colon: `tab:demo-board-1`, `tab:demo-board-1-2`."""
    blocks, times_used = [r"% Needs \usepackage{booktabs,adjustbox}"], Counter[str]()
    for table in tables:
        label = "-".join(re.findall("[a-z0-9]+", table.title.partition(": ")[0].lower()))
        times_used[label] += 1
        blocks.append(table.latex(label + (f"-{n}" if (n := times_used[label]) > 1 else "")))
    return "\n\n".join(blocks)


def _line(text: str) -> str:
    return printable(one_line(text))


@dataclass(frozen=True)
class _Folding:
    """Text that folds between the parts of a label or a signature, where rich knows only spaces."""

    text: str
    style: str = ""

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(1, cell_len(_line(self.text)))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text("\n".join(fold(_line(self.text), options.max_width, _BREAKS)), self.style)


def fold(text: str, width: int, breaks: re.Pattern[str]) -> list[str]:
    """Break text into lines, at `breaks` where it can be. A wide character counts twice."""
    lines = [""]
    for part in breaks.split(text):
        for piece in [part] if cell_len(part.rstrip()) <= width else chop_cells(part, width):
            if lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(lambda match: f"\\{match[0]}", _line(text))


def latex_text(text: str) -> str:
    # Braces between two hyphens keep them from joining into a dash.
    return re.sub("-(?=-)", "-\0", _line(text)).translate(_LATEX).replace("\0", "{}")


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


def html_page(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A bare page that holds one table."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "".join(f"<{tag}>{html.escape(printable(cell))}</{tag}>" for cell in cells)

    body = "\n".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    head = f'<!doctype html>\n<meta charset="utf-8">\n{line("title", [title])}'
    return (
        f"{head}\n{line('h1', [title])}\n"
        f'<table cellpadding="4">\n<tr align="left">{line("th", headings)}</tr>\n{body}\n</table>\n'
    )
