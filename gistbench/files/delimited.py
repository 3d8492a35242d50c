"""Read CSV and TSV files with Arrow's parser.

Arrow accepts any use of quotes, so one stray quote could swallow the rows after it. A file is
therefore first matched against the ways that programs quote, and refused if it follows none.
"""

import csv
import logging
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gistbench.errors import InputError
from gistbench.files.batches import Batch, numbered
from gistbench.files.cells import shown
from gistbench.files.columns import (
    HEADER_SEARCH_ROWS,
    SKIP_INCOMPLETE,
    Request,
    empty_file,
    is_filler,
)
from gistbench.files.decoding import MAX_LINE_CHARACTERS, TextFile, line_too_long
from gistbench.files.sources import Source
from gistbench.text import plural

log = logging.getLogger(__name__)

BLOCK_BYTES = 4 << 20
_BLOCKS_AT_ONCE = 3
_SEPARATORS = ",\t;|"
_LINE_END = r"\r\n|\r|\n"
_LONE_RETURN = re.compile(r"\r(?!\n)")
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_QUOTED_ON_ONE_LINE = r'"[^"\r\n]*(?:""[^"\r\n]*)*"'


class _StrayQuoteError(InputError):
    """A row does not follow the way of quoting that it was read with."""


@dataclass(frozen=True)
class _Quoting:
    """A way to use quotes. `row` is the regular expression that each row must match."""

    row: str
    quotes_are_text: bool = False
    backslash_escapes: bool = False


class DelimitedFile:
    """A CSV or TSV file, with its encoding, separator and header."""

    def __init__(self, source: Source, request: Request) -> None:
        self.file = TextFile(source, request.encoding)
        top = list(islice(self.file.lines(newline=""), HEADER_SEARCH_ROWS))
        if not "".join(top).strip():
            raise empty_file(source.name)

        def split_top(separator: str) -> list[list[str]]:
            return [_split(line, separator) for line in top]

        def header_fit(separator: str) -> tuple[int, int]:
            rows = split_top(separator)
            header = rows[request.header_row(rows)]
            return request.matches(header), len(header)

        self.separator = max(_SEPARATORS, key=header_fit)
        matches, width = header_fit(self.separator)
        too_narrow = width == 1 and len(request.required) > 1
        if not matches and (too_narrow or header_fit(" ")[0] > 1):
            self.separator = " "  # a last resort, since names and titles hold spaces too
        rows = split_top(self.separator)
        if not matches:
            _refuse_unknown_separator(rows, request, source.name)
        at, self.positions = request.find_header(rows, source.name)
        self.header = rows[at]
        self._lines_to_header = top[: at + 1]
        self._skip_short = request.skip_short
        self._quotes = request.quotes

    def batches(self) -> Iterator[Batch]:
        """The wanted columns of the rows below the header, as strings."""
        quoting = self._find_quoting()
        blocks = self._blocks(quoting)

        def batch(block: tuple[int, str]) -> Batch:
            table, lines, short_lines = self._parse(*block, quoting)
            # The parser leaves gaps in its buffers, and a copy frees them.
            columns = {name: table[at].combine_chunks() for name, at in self.positions.items()}
            place = numbered(f"{self.file.name}, line", lines)
            return Batch(columns, self.header, len(table), place, short_lines)

        with ThreadPoolExecutor(_BLOCKS_AT_ONCE) as pool:  # Arrow releases the GIL
            parsing = deque(pool.submit(batch, block) for block in islice(blocks, _BLOCKS_AT_ONCE))
            while parsing:
                if len(parsed := parsing.popleft().result()) or parsed.short_lines:
                    yield parsed
                if block := next(blocks, None):
                    parsing.append(pool.submit(batch, block))

    def _find_quoting(self) -> _Quoting:
        """The first way of quoting that every row follows."""
        standard = _Quoting(self._row_pattern(_QUOTED))
        quotes_to_header = "".join(self._lines_to_header).count('"')
        quotes = accumulate(block.count('"') for block in self.file.blocks() if '"' in block)
        if all(count <= quotes_to_header for count in quotes):
            return standard

        candidates = [standard, _Quoting(standard.row, backslash_escapes=True)]
        if '"' not in self._lines_to_header[-1] and self._quotes != "paired":
            unquoted = _Quoting(self._unquoted_row_pattern(), quotes_are_text=True)
            candidates.append(unquoted)
            if self.separator == "\t" or self._quotes == "stray":
                # TSV often quotes nothing, and two stray quotes would pass for one long text.
                one_line = self._row_pattern(_QUOTED_ON_ONE_LINE)
                escaped = _Quoting(one_line, backslash_escapes=True)
                candidates = [_Quoting(one_line), escaped, unquoted, *candidates[:2]]

        # If none fits, reading with the standard one raises the error that names the line.
        quoting = next(filter(self._follows, candidates), standard)
        if quoting.quotes_are_text:
            log.info(
                "%s has a double quote that is not closed where its field ends, so each line is "
                "read as one row, and every quote as part of its text.",
                self.file.name,
            )
        return quoting

    def _row_pattern(self, quoted: str) -> str:
        separator = self._separator_pattern
        field = rf' *(?:{quoted} *|[^" {separator}\r\n][^{separator}\r\n]*)?'
        return rf"{field}(?:{separator}{field})*[\r\n]"

    def _unquoted_row_pattern(self) -> str:
        """A blank line or one as wide as the header. Only TSV may have a whole field in quotes."""
        separator = self._separator_pattern
        text, not_quote = rf"[^{separator}\r\n]*", rf'[^" {separator}\r\n]'
        not_in_quotes = rf' *(?:{not_quote}{text}|"(?:{text}{not_quote})? *)?'
        field = text if self.separator == "\t" else not_in_quotes
        return rf"(?:{separator.join([field] * len(self.header))})?[ {separator}]*[\r\n]"

    @property
    def _separator_pattern(self) -> str:
        return f"\\x{ord(self.separator):02x}"

    def _follows(self, quoting: _Quoting) -> bool:
        try:
            for _ in self._blocks(quoting):
                pass
        except _StrayQuoteError:
            return False
        return True

    def _blocks(self, quoting: _Quoting) -> Iterator[tuple[int, str]]:
        """The text below the header in blocks of whole rows, each with its first line's number."""
        line, rest = 0, ""
        for first_line, text in self._whole_lines():
            if len(rest) > MAX_LINE_CHARACTERS:
                break
            line = line if rest else first_line
            text = rest + (text.replace('\\"', '""') if quoting.backslash_escapes else text)
            if '"' in text or quoting.quotes_are_text:
                text, rest = _split_after_rows(text, quoting.row)
            if text:
                yield line, text
            if rest:
                line += _count_lines(text)
        if rest:
            limit = f"within the limit of {MAX_LINE_CHARACTERS:,} characters"
            where = limit if len(rest) > MAX_LINE_CHARACTERS else "where its field ends"
            raise _StrayQuoteError(
                f"{self._place(line)} has a double quote that is not closed {where}: "
                f"{shown(rest[:100].splitlines()[0])}. Close it, and write a quote inside a text "
                'as two ("").'
            )

    def _whole_lines(self) -> Iterator[tuple[int, str]]:
        """Like `_blocks`, but a block ends where a line does, which may be inside quotes."""
        to_skip = sum(map(len, self._lines_to_header))
        line, rest = len(self._lines_to_header) + 1, ""
        for block in self.file.blocks(BLOCK_BYTES):
            text, to_skip = rest + block[to_skip:], max(0, to_skip - len(block))
            end = 1 + (text.rfind("\n") if "\n" in text else text.rfind("\r", 0, -1))
            text, rest = text[:end], text[end:]
            yield line, text
            line += _count_lines(text)
            if len(rest) >= MAX_LINE_CHARACTERS:
                raise line_too_long(self._place(line))
        if rest:
            yield line, rest + "\n"

    def _parse(self, first_line: int, text: str, quoting: _Quoting) -> tuple[Any, Any, int]:
        """Like `_read_rows`, but only the rows that hold data."""
        separator = self._separator_pattern
        quoted_field = rf"(?<![^{separator}\r\n]) *({_QUOTED})"
        quoted = '"' in text and not quoting.quotes_are_text
        # Arrow would take a quote after padding for text.
        if quoted and self.separator != " " and _has_padded_quote(text, separator):
            text = re.sub(quoted_field, r"\1", text)
        if self._has_return_inside_row(text, quoted):
            text = re.sub(
                f"{quoted_field}|{_LONE_RETURN.pattern}", lambda match: match[1] or " ", text
            )
        table, lines, short_lines = self._read_rows(text, first_line, quoted)
        if quoted and self._quotes != "paired":
            self._refuse_swallowed_rows(text, first_line, lines)
        return (*self._without_filler(table, lines), short_lines)

    def _has_return_inside_row(self, text: str, quoted: bool) -> bool:
        """Whether lone carriage returns cut rows short, in a file whose lines end in line feeds."""
        has_lone_return = "\r" in text and _LONE_RETURN.search(text)  # the first test is faster
        if not (has_lone_return and self._lines_to_header[-1].endswith("\n")):
            return False
        _, uneven = self._read_csv(text, quoted)
        return any(row.actual_columns < row.expected_columns and row.text.strip() for row in uneven)

    def _read_rows(self, text: str, first_line: int, quoted: bool) -> tuple[Any, Any, int]:
        """Every row of a block, as an Arrow table as wide as the header, and the line of each.

        The third value counts the rows that are too short, which are left blank.
        """
        table, uneven = self._read_csv(text, quoted)
        uneven_at = np.array([row.number - 1 for row in uneven], np.int64)
        even_at = np.delete(np.arange(len(table) + len(uneven)), uneven_at)

        heights = np.ones(len(table) + len(uneven), np.int64)
        if quoted and _count_lines(text) > len(heights):
            heights[uneven_at] += np.array([_count_lines(row.text) for row in uneven], np.int64)
            for column in table.columns:
                heights[even_at] += pc.count_substring_regex(column, _LINE_END).to_numpy()
        lines = first_line + heights.cumsum() - heights

        if uneven:
            evened = "".join(map(self._evened, uneven, lines[uneven_at]))
            table = pa.concat_tables([table, self._read_csv(evened, quoted)[0]])
            table = table.take(np.concatenate([even_at, uneven_at]).argsort())
        return table, lines, sum(map(self._is_short, uneven))

    def _read_csv(self, text: str, quoted: bool) -> tuple[Any, list[Any]]:
        """The rows that are as wide as the header, as an Arrow table, and the other rows."""
        uneven = []

        def set_aside(row: Any) -> str:
            uneven.append(row)
            return "skip"

        names, data = [str(at) for at in range(len(self.header))], text.encode()
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
        return table, uneven

    def _is_short(self, row: Any) -> bool:
        """Whether a row that is not blank ends before a wanted column."""
        ends_early = row.actual_columns <= max(self.positions.values(), default=0)
        return bool(ends_early and row.text.replace(self.separator, "").strip())

    def _evened(self, row: Any, line: int) -> str:
        """A row at the header's width, if it only has extra empty fields or lacks unwanted ones."""
        text: str = row.text
        lacking: int = row.expected_columns - row.actual_columns
        is_short = self._is_short(row)
        if not text.replace(self.separator, "").strip() or (is_short and self._skip_short):
            return "\n"
        if lacking > 0 and not is_short:
            return text + self.separator * lacking + "\n"
        kept, *extra = text.rsplit(self.separator, abs(lacking))
        if lacking < 0 and not "".join(extra).strip():
            return kept + "\n"
        skip = f" {SKIP_INCOMPLETE}" if is_short and self._skip_short is not None else ""
        raise InputError(
            f"{self._place(line)} has {plural(row.actual_columns, 'field')}, and the header has "
            f"{len(self.header)}: {shown(text)}. Put a text that holds {self.separator!r} or a "
            f"line break in double quotes, and remove any line that is not data.{skip}"
        )

    def _without_filler(self, table: Any, lines: Any) -> tuple[Any, Any]:
        """Leave out blank rows and repeats of the header."""
        at = next(iter(self.positions.values()), 0)
        cells = pc.utf8_trim_whitespace(pc.utf8_ltrim(table.column(at), "\ufeff"))
        filler_cells = pa.array(["", self.header[at].strip()], pa.large_string())
        suspects = np.flatnonzero(pc.is_in(cells, filler_cells).to_numpy())
        if not len(suspects):
            return table, lines
        rows = table.take(suspects).to_pylist()
        kept = np.ones(len(table), bool)
        kept[suspects] = [not is_filler(list(row.values()), self.header) for row in rows]
        return table.filter(kept), lines[kept]

    def _refuse_swallowed_rows(self, text: str, first_line: int, lines: Any) -> None:
        """Refuse a row of several lines that look like rows themselves."""
        starts = np.append(lines - first_line, _count_lines(text))
        tall_rows = np.flatnonzero(np.diff(starts) > 1)
        text_lines = re.split(_LINE_END, text) if len(tall_rows) else []
        for row in tall_rows:
            own_lines = text_lines[starts[row] : starts[row + 1]]
            if self._look_like_rows([line for line in own_lines if line.strip()]):
                fix = "Remove it, or if the lines are one text, save the table as JSON Lines."
                if self._skip_short is not None and not self._quotes:
                    fix = "Pass --quotes stray if they are rows, or --quotes paired if one text."
                raise InputError(
                    f"{self._place(lines[row])} has a double quote that may be stray: it encloses "
                    f"{len(own_lines)} lines that look like rows. {fix}"
                )

    def _look_like_rows(self, lines: list[str]) -> bool:
        """Whether most lines are as wide as the header, and not by the commas of prose."""
        separator, header = self.separator, self._lines_to_header[-1]
        if header.startswith('"') and lines[0].startswith('"'):  # a program that quotes everything
            return False
        as_wide = sum(line.count(separator) == len(self.header) - 1 for line in lines)
        texts = "".join(one for one in re.findall(_QUOTED, "\n".join(lines)) if "\n" in one)
        is_prose = not re.search(rf"{self._separator_pattern}(?!\s)", texts)
        return as_wide > max(1, len(lines) / 2) and (f"{separator} " in header or not is_prose)

    def _place(self, line: int) -> str:
        return f"{self.file.name}, line {line}"


def _refuse_unknown_separator(rows: list[list[str]], request: Request, name: str) -> None:
    """Refuse a line that holds several of the wanted names in its only field."""
    for number, row in enumerate(rows, 1):
        if len(row) == 1 and sum(wanted in row[0] for wanted in set(request.required)) > 1:
            raise InputError(
                f"{name}, line {number} has the header in one column: {shown(row[0])}. Separate "
                "columns by commas, tabs, semicolons, bars or spaces."
            )


def _split_after_rows(text: str, row_pattern: str) -> tuple[str, str]:
    """The whole rows that a text starts with, and the rest of it."""
    # Arrow's regular expressions take linear time, which Python's do not.
    block = pa.scalar(text, pa.large_string())
    rest = pc.replace_substring_regex(block, rf"\A(?:{row_pattern})*", "").as_py()
    return text[: len(text) - len(rest)], rest


def _has_padded_quote(text: str, separator: str) -> bool:
    block = pa.scalar(text, pa.large_string())
    return bool(pc.match_substring_regex(block, rf'(^|[{separator}\r\n]) +"').as_py())


def _count_lines(text: str) -> int:
    lone_returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return text.count("\n") + lone_returns


def _split(line: str, separator: str) -> list[str]:
    """The fields of one line that may be a title or the header."""
    start = line[:100_000].replace("\0", "")  # within what the csv module accepts
    return next(csv.reader([start], delimiter=separator, skipinitialspace=True), [])
