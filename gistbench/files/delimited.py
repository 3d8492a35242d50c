"""CSV and its kin, read a row at a time with every irregularity either understood or refused."""

import csv
import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import IO

from gistbench.errors import InputError
from gistbench.files.cells import MAX_FIELD_CHARACTERS, shown, too_long
from gistbench.files.columns import (
    HEADER_SEARCH_ROWS,
    Record,
    Request,
    empty_file,
    is_filler,
    note_skipped,
)
from gistbench.files.reading import find_encoding, open_text
from gistbench.files.sources import Source
from gistbench.text import plural

MAX_LINE_CHARACTERS = 16_000_000
_MENDS_TO_A_ROW = 100
_SEPARATORS = ",\t;|"
_SPACE_AFTER_QUOTE = re.compile(r'" +(?=[,\t;|\r\n]|$)')


def bounded_lines(file: IO[str], name: str) -> Iterator[str]:
    """The lines of a file, refusing an endless one before it fills the memory."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}, line {number} is longer than {MAX_LINE_CHARACTERS:,} characters, which "
                "is the limit. Put each row on its own line."
            )
        yield line


class Delimited:
    """A delimited file whose encoding, separator and header have been found."""

    def __init__(self, source: Source, request: Request) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
        self.source = source
        self.encoding = find_encoding(source, request.encoding)
        with open_text(source, self.encoding) as file:
            top = list(islice(bounded_lines(file, source.name), HEADER_SEARCH_ROWS))
        if not "".join(top).strip():
            raise empty_file(source.name)

        def reading(separator: str) -> tuple[tuple[int, int], str, list[list[str]]]:
            rows = [_split(line[:100_000], separator) for line in top]
            header = rows[request.header_row(rows)]
            return (request.matches(header), len(header)), separator, rows

        _, self.separator, rows = max(map(reading, _SEPARATORS), key=lambda found: found[0])
        at = request.header_row(rows)
        self.header = rows[at]
        self.preamble = top[: at + 1]
        request.check(self.header, source.name)
        self.positions = request.positions(self.header, source.name)
        note_skipped(source.name, rows[:at])

    def records(self, skip: int = 0) -> Iterator[Record]:
        """The rows below the header, after the first `skip`."""
        header, width = self.header, len(self.header)
        needed = max(self.positions.values(), default=-1) + 1
        with closing(self._rows()) as rows:
            for number, row in islice(rows, skip, None):
                place = f"{self.source.name}, line {number}"
                if len(row) < needed or (len(row) > width and "".join(row[width:]).strip()):
                    raise InputError(
                        f"{place} has {plural(len(row), 'field')}, and the header has {width}: "
                        f"{shown(self.separator.join(row))}. Put a text that holds "
                        f"{self.separator!r} or a line break in double quotes, and remove any "
                        "line that is not data."
                    )
                yield Record(place, {name: row[at] for name, at in self.positions.items()}, header)

    def _rows(self) -> Generator[tuple[int, list[str]], None, None]:
        with open_text(self.source, self.encoding) as file:
            start = len(self.preamble)
            lines = _Lines(islice(bounded_lines(file, self.source.name), start, None), start)
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            while True:
                number = lines.begin_row()
                try:
                    row = next(reader)
                except StopIteration:
                    return
                except csv.Error:
                    row = self._with_stray_quote(lines.keep_first(), number)
                if len(row) < len(self.header) and self._is_cut(row, lines) and lines.mend():
                    continue
                if not is_filler(row, self.header):
                    yield number, row

    def _is_cut(self, row: list[str], lines: "_Lines") -> bool:
        """Whether a carriage return inside a text ended the row, in a file of line feeds."""
        return bool(row) and lines.row[-1].endswith("\r") and self.preamble[-1].endswith("\n")

    def _with_stray_quote(self, line: str, number: int) -> list[str]:
        """A line that is not valid CSV. Many exports quote nothing, so a quote may be just text."""
        place = f"{self.source.name}, line {number}"
        literal = line.rstrip("\r\n").split(self.separator)
        if max(map(len, literal)) > MAX_FIELD_CHARACTERS or len(line) > 2 * MAX_FIELD_CHARACTERS:
            raise too_long(place)
        # Spaces after a closing quote are a typist's, and backslashes are Spark's and MySQL's.
        mended = (_SPACE_AFTER_QUOTE.sub('"', line), line.replace('\\"', '""'))
        readings = [_split(text, self.separator, strict=True) for text in mended]
        if sum(field.lstrip().startswith('"') for field in literal) == 1:
            readings.append(literal)
        for row in readings:
            if len(row) == len(self.header):
                return row
        if len(line) > MAX_FIELD_CHARACTERS:
            raise too_long(place)
        raise InputError(
            f"{place} has a double quote that is not closed where its field ends: {shown(line)}. "
            'Close it, and write a quote inside a text as two ("").'
        )


class _Lines:
    """Lines for a CSV reader, which can be handed back when a row has to be read again."""

    def __init__(self, lines: Iterable[str], number: int) -> None:
        self._lines = iter(lines)
        self._returned: deque[str] = deque()
        self._number = number
        self._mends = 0
        self.row: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self.row.append(self._returned.popleft() if self._returned else next(self._lines))
        return self.row[-1]

    def begin_row(self) -> int:
        """Forget the last row, and give the number of the next line."""
        if self.row:
            self._number, self._mends = self._number + len(self.row), 0
        self.row = []
        return self._number + 1

    def keep_first(self) -> str:
        """Hand back all but the first line of this row."""
        self._returned.extendleft(reversed(self.row[1:]))
        del self.row[1:]
        return self.row[0]

    def mend(self) -> bool:
        """Hand back this row, joined by a space to the line after it, if there is one."""
        self._mends += 1
        if self._mends > _MENDS_TO_A_ROW or next(self, None) is None:
            return False
        *whole, cut, rest = self.row
        self._returned.extendleft(reversed([*whole, f"{cut[:-1]} {rest}"]))
        self.row = []
        return True


def _split(line: str, separator: str, strict: bool = False) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=strict))
    except csv.Error:
        return []
