"""Read Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

from gistbench.errors import GistbenchError, InputError
from gistbench.files.cells import EXACT_DIGITS, cell_text
from gistbench.files.columns import HEADER_SEARCH_ROWS, Record, Request, empty_file, is_filler
from gistbench.files.sources import Source
from gistbench.text import listing, name_key


def workbook_records(source: Source, request: Request) -> Iterator[Record]:
    """The rows of the sheet that was asked for, else of the one that has the wanted columns."""
    import openpyxl

    with source.open() as file:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield from _records(book, source.name, request)
        except GistbenchError:
            raise
        except Exception as error:  # openpyxl raises whatever its zip and XML parsers do
            raise InputError(
                f"{source.name} cannot be read as an xlsx workbook ({error}). "
                "Save it again as .xlsx or CSV."
            ) from None


def _records(book: Any, name: str, request: Request) -> Iterator[Record]:
    sheet, top = _choose_sheet(book, name, request)
    table = f"{name}, sheet {sheet.title!r}"
    at, positions = request.find_header(top, table)
    header = top[at]
    for number, row in islice(enumerate(_rows(sheet), 1), at + 1, None):
        if not is_filler(row, header):
            row += [""] * (len(header) - len(row))
            values = {column: row[position] for column, position in positions.items()}
            yield Record(f"{table}, row {number}", values, header)


def _choose_sheet(book: Any, name: str, request: Request) -> tuple[Any, list[list[str]]]:
    sheets = book.worksheets
    if request.sheet:
        sheets = [sheet for sheet in sheets if name_key(sheet.title) == name_key(request.sheet)]
        if not sheets:
            raise InputError(
                f"{name} has no sheet {request.sheet!r}. It has: {listing(book.sheetnames)}."
            )
    tops = {sheet: list(islice(_rows(sheet), HEADER_SEARCH_ROWS)) for sheet in sheets}
    headers = {sheet: top[request.header_row(top)] for sheet, top in tops.items() if top}
    if not headers:
        raise empty_file(name)
    fitting = [sheet for sheet, header in headers.items() if not request.missing(header)]
    if len(fitting) > 1:
        raise InputError(
            f"{name} has the wanted columns on several sheets: "
            f"{listing(repr(sheet.title) for sheet in fitting)}. "
            "Keep one, or name a log's sheet with --sheet."
        )
    best = fitting[0] if fitting else max(headers, key=lambda one: request.matches(headers[one]))
    return best, tops[best]


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state a size that is too small
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    value = cell.value
    if type(value) is int:
        if abs(value) >= 10**EXACT_DIGITS:
            return cell_text(float(value))
        if re.fullmatch("0+", cell.number_format):  # 7 in the format 000 is shown as 007
            return str(value).zfill(len(cell.number_format))
    if isinstance(value, str) and "_x00" in value:  # how a workbook spells a control character
        return re.sub("_x(00[01][0-9A-F])_", lambda match: chr(int(match[1], 16)), value)
    return cell_text(value)
