"""The fast way through a delimited file, for as long as nothing in it is irregular.

Arrow's parser is many times faster than Python's, but it lets an unclosed quote swallow rows. So a
block goes to Arrow only once it is shown to be strict CSV, where both parsers agree.
"""

from collections.abc import Iterator
from typing import Any

from gistbench.files.delimited import Delimited

BLOCK_BYTES = 8 << 20
_CUTS_TO_TRY = 8


def regular_blocks(file: Delimited) -> Iterator[dict[str, Any] | None]:
    """The wanted columns, a block at a time. A last None leaves the rest to `file.records`."""
    if not file.encoding.startswith("utf-8") or not file.preamble[-1].endswith("\n"):
        yield None
        return
    with file.source.open() as stream:
        stream.read(len("".join(file.preamble).encode(file.encoding)))
        rest = b""
        while data := rest + stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
            end = _strict_length(data, file.separator, final=len(data) - len(rest) < BLOCK_BYTES)
            columns = _parse(data[:end], file) if end else None
            yield columns
            if columns is None:
                return
            rest = data[end:]


def _strict_length(data: bytes, separator: str, final: bool) -> int:
    """How much of `data` is whole rows of strict CSV; 0 if that cannot be shown."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not (final or data.endswith(b"\n")):
        return 0
    if b'"' not in data:
        return len(data)
    mark = f"\\x{ord(separator):02x}"
    field = rf'("([^"]|"")*"| *([^" {mark}\r\n][^{mark}\r\n]*)?)'
    end = len(data)
    for _ in range(_CUTS_TO_TRY):
        block = pa.array([data[:end]], pa.large_binary())
        if pc.match_substring_regex(block, rf"\A({field}[{mark}\r\n])*{field}\z")[0].as_py():
            return end
        # The block may end inside a text of several lines: try without the line of the last quote.
        end = data.rfind(b"\n", 0, max(0, data.rfind(b'"', 0, end))) + 1
    return 0


def _parse(data: bytes, file: Delimited) -> dict[str, Any] | None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    names = [str(at) for at in range(len(file.header))]
    wanted = {names[at]: pa.large_string() for at in file.positions.values()}
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=file.separator, newlines_in_values=b'"' in data),
            pyarrow.csv.ConvertOptions(column_types=wanted, include_columns=list(wanted)),
        )
    except pa.ArrowInvalid:
        return None
    first = next(iter(file.positions.values()))
    starts = pc.unique(table[names[first]])
    fillers = pa.array(["", file.header[first].strip()], pa.large_string())
    if pc.any(pc.is_in(pc.utf8_trim(starts, " \t\xa0\ufeff"), fillers)).as_py():
        return None
    return {name: table[names[at]] for name, at in file.positions.items()}
