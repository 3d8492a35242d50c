"""Read a table in any format: CSV, JSON, Parquet or a workbook.

Arrow is imported only when a table is read, because `--help` loads this module.
"""

import codecs
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, TYPE_CHECKING, Any, Literal

from gistbench.errors import GistbenchError, InputError
from gistbench.files.cells import EXACT_DIGITS, MAX_FIELD_CHARACTERS, cell_text, tidy, too_long
from gistbench.files.columns import (
    HEADER_SEARCH_ROWS,
    SAMPLE_ROWS,
    Record,
    Request,
    empty_file,
    is_filler,
)
from gistbench.files.json_files import json_records
from gistbench.files.locations import StrPath
from gistbench.files.nesting import flattened, object_records
from gistbench.files.sources import Source, find_sources
from gistbench.text import listing, name_key

if TYPE_CHECKING:
    from gistbench.files.batches import Batch

Format = Literal["parquet", "workbook", "json", "html", "xml", "delimited"]

_XML_START = re.compile(rb"<(\?xml|!|[A-Za-z][^<>,;|]*><|\w+xmlns)")  # without its spaces
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", *_JSON_SUFFIXES)


def read_table(
    path: StrPath, required: Sequence[str], optional: Sequence[str] = ()
) -> list[Record]:
    """The rows of a small table in any format, with every value as tidy text.

    Each row has all the names asked for, as they were asked for. A missing value is empty.
    """
    rows = []
    for place, values, header in read_records(path, required, optional):
        texts = {name: tidy(cell_text(values.get(name))) for name in (*required, *optional)}
        if any(len(text) > MAX_FIELD_CHARACTERS for text in texts.values()):
            raise too_long(place)
        rows.append(Record(place, texts, header))
    return rows


def read_records(
    path: StrPath, required: Sequence[str], optional: Sequence[str] = ()
) -> list[Record]:
    """Like `read_table`, but JSON and Parquet values keep their types and their nesting.

    An optional name that a row lacks is not in its values.
    """
    if not (rows := list(stream_tables(path, Request(required, optional)))):
        raise empty_file(str(path))
    return rows


def find_tables(path: StrPath) -> list[Source]:
    """The file at `path`, or the tables in that folder or archive."""
    sources = find_sources(path)
    if len(sources) == 1:
        return sources
    if tables := [source for source in sources if _is_table(source.file_name)]:
        return tables
    raise InputError(f"{path} holds no table. Tables end in {listing(_TABLE_SUFFIXES, 10)}.")


def _is_table(name: str) -> bool:
    """Whether a name is a table's, or that of a rotated log such as `log.csv.1`."""
    return re.sub(r"\.\d+$", "", name).endswith(_TABLE_SUFFIXES)


def stream_tables(path: StrPath, request: Request) -> Iterator[Record]:
    """The rows of every table at `path`, read as they are needed."""
    for source in find_tables(path):
        yield from stream_records(source, request)


def stream_records(source: Source, request: Request) -> Iterator[Record]:
    """The rows of one table, one at a time."""
    match format_of(source):
        case "workbook":
            return _workbook_records(source, request)
        case "json":
            return json_records(source, request)
        case _:
            return (row for batch in read_batches(source, request) for row in batch.records())


def read_batches(source: Source, request: Request) -> Iterator["Batch"]:
    """The rows of one table, many at a time. Columns are strings, but Parquet's keep their type."""
    from gistbench.files.batches import batched
    from gistbench.files.delimited import DelimitedFile

    match format_of(source):
        case "delimited":
            return DelimitedFile(source, request).batches()
        case "parquet":
            return _parquet_batches(source, request)
        case "html":
            raise InputError(
                f"{source.name} is a web page. Export the data as CSV or JSON: Google Takeout "
                "offers JSON under 'Multiple formats'."
            )
        case "xml":
            raise InputError(f"{source.name} is XML, and XML is not read. Save it as CSV or JSON.")
        case _:
            return batched(stream_records(source, request))


def format_of(source: Source) -> Format:
    """The format of a file, by its first bytes. The suffix only settles a doubt."""
    head = source.head(256)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith(b"PK\x03\x04"):
        return "workbook"
    text = head.translate(None, b"\x00 \t\r\n").lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16)
    if text.lower().startswith((b"<html", b"<!doctypehtml")):
        return "html"
    if _XML_START.match(text):
        return "xml"
    marks = (b"{", b"[", b"//", b"```") if source.file_name.endswith(_JSON_SUFFIXES) else ()
    return "json" if text.startswith((b'{"', b"[{", *marks)) else "delimited"


def _parquet_batches(source: Source, request: Request) -> Iterator["Batch"]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from gistbench.files.batches import Batch, batched, holds_lists, numbered, table_objects

    with source.open() as file:
        try:
            parquet, rows = pq.ParquetFile(file), range(1, 1)
            schema = parquet.schema_arrow.empty_table().flatten().schema
            header, is_nested = schema.names, holds_lists(schema, request)
            if not is_nested:
                request.check(header, source.name)
            stored = {n: header[at] for n, at in request.positions(header, source.name).items()}
            wanted = sorted({*stored.values(), *filter(request.looks_inside, header)})
            _check_parquet_size(source, file, parquet.metadata, wanted)
            request.check_sample(header, _parquet_sample(parquet), source.name)
            parts = parquet.iter_batches(columns=wanted)
            tables = (pa.Table.from_batches([part]).flatten() for part in parts)
            if is_nested:
                objects = table_objects(tables, source.name)
                yield from batched(object_records(objects, request, source.name, source.expansion))
                return
            for table in tables:
                columns = {name: table[column] for name, column in stored.items()}
                rows = range(rows.stop, rows.stop + len(table))
                yield Batch(columns, header, len(rows), numbered(f"{source.name}, row", rows))
        except pa.ArrowException as error:
            raise broken_parquet(source, error) from None


def _parquet_sample(parquet: Any) -> Iterator[dict[str, Any]]:
    """The first rows, without the lists and the long texts, whose size has not been checked."""
    if not parquet.metadata.num_rows:
        return
    group = parquet.metadata.row_group(0)
    short = [
        chunk.path_in_schema
        for chunk in map(group.column, range(group.num_columns))
        if chunk.total_uncompressed_size < 1000 + 100 * group.num_rows
        and chunk.num_values == group.num_rows
    ]
    for part in islice(parquet.iter_batches(SAMPLE_ROWS, columns=short), 1):
        yield from map(flattened, part.to_pylist())


def broken_parquet(source: Source, error: Exception) -> InputError:
    return InputError(
        f"{source.name} is not a whole Parquet file ({error}). Write or fetch it again."
    )


def _check_parquet_size(source: Source, file: IO[bytes], metadata: Any, wanted: list[str]) -> None:
    """Refuse columns that expand too far, by compression or by repeating their values."""
    import pyarrow.parquet as pq

    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    prefixes = tuple(f"{name}." for name in wanted)
    chunks = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]
    source.count_bytes(sum(chunk.total_uncompressed_size for chunk in chunks))

    size = 8 * sum(chunk.num_values for chunk in chunks)  # a number, or a string's offset
    source.expansion.check_values(size)
    repeating = [c for c in chunks if c.physical_type == "BYTE_ARRAY" and c.has_dictionary_page]
    if texts := sorted({chunk.path_in_schema for chunk in repeating}):
        # Read as dictionaries, the texts are measured without being written out.
        parquet = pq.ParquetFile(file, metadata=metadata, read_dictionary=texts)
        for batch in parquet.iter_batches(columns=texts):
            size += sum(map(_written_out_bytes, batch.columns))
            source.expansion.check_values(size)


def _written_out_bytes(column: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_struct(column.type):
        return sum(map(_written_out_bytes, column.flatten()))
    if pa.types.is_nested(column.type):
        return _written_out_bytes(column.values)
    if pa.types.is_dictionary(column.type):
        return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
    return int(column.nbytes)


def _workbook_records(source: Source, request: Request) -> Iterator[Record]:
    """The rows of the sheet that was asked for, else of the one that has the wanted columns."""
    import openpyxl

    with source.open() as file:
        try:
            source.count_bytes(sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield from _sheet_records(book, source, request)
        except GistbenchError:
            raise
        except Exception as error:  # openpyxl raises whatever its zip and XML parsers do
            raise InputError(
                f"{source.name} cannot be read as an xlsx workbook ({error}). "
                "Save it again as .xlsx or CSV."
            ) from None


def _sheet_records(book: Any, source: Source, request: Request) -> Iterator[Record]:
    sheet, top = _choose_sheet(book, source.name, request)
    table = f"{source.name}, sheet {sheet.title!r}"
    at, positions = request.find_header(top, table)
    header, size = top[at], 0
    for number, row in islice(enumerate(_sheet_rows(sheet), 1), at + 1, None):
        if not is_filler(row, header):
            row += [""] * (len(header) - len(row))
            values = {column: row[position] for column, position in positions.items()}
            size += sum(map(len, values.values()))
            source.expansion.check_values(size)
            yield Record(f"{table}, row {number}", values, header)


def _choose_sheet(book: Any, name: str, request: Request) -> tuple[Any, list[list[str]]]:
    sheets = book.worksheets
    if request.sheet:
        sheets = [sheet for sheet in sheets if name_key(sheet.title) == name_key(request.sheet)]
        if not sheets:
            raise InputError(
                f"{name} has no sheet {request.sheet!r}. It has: {listing(book.sheetnames)}."
            )
    tops = {sheet: list(islice(_sheet_rows(sheet), HEADER_SEARCH_ROWS)) for sheet in sheets}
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


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state a size that is too small
    return ([_workbook_text(cell) for cell in row] for row in sheet.iter_rows())


def _workbook_text(cell: Any) -> str:
    value = cell.value
    if type(value) is int:
        if abs(value) >= 10**EXACT_DIGITS:
            return cell_text(float(value))
        if re.fullmatch("0+", cell.number_format):  # 7 in the format 000 is shown as 007
            return str(value).zfill(len(cell.number_format))
    if isinstance(value, str) and "_x00" in value:  # how a workbook spells a control character
        return re.sub("_x(00[01][0-9A-F])_", lambda match: chr(int(match[1], 16)), value)
    return cell_text(value)
