"""The fast way through a delimited file, for as long as nothing in it is irregular.

Arrow's parser is many times faster than Python's, but it lets an unclosed quote swallow rows. So a
block goes to Arrow only once it is shown to be strict CSV, where both parsers agree.
"""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from gistbench.files.delimited import Delimited
from gistbench.files.parallel import in_parallel

BLOCK_BYTES = 4 << 20
_CUTS_TO_TRY = 8
# A byte-order mark and all that `str.strip` removes, as in `is_filler`.
_BLANKS = "\ufeff" + "".join(filter(str.isspace, map(chr, range(0x3001))))


def regular_blocks(file: Delimited) -> Iterator[dict[str, Any] | None]:
    """The wanted columns, a block at a time. A last None leaves the rest to `file.records`."""
    if not file.encoding.startswith("utf-8") or not file.preamble[-1].endswith("\n"):
        yield None
        return
    with closing(_strict_blocks(file)) as blocks:
        for columns in in_parallel(partial(_parse, file), blocks):
            yield columns
            if columns is None:
                return


def _strict_blocks(file: Delimited) -> Generator[bytes, None, None]:
    """The rows below the header, in blocks of strict CSV. An empty one is where that ends."""
    with file.source.open() as stream:
        stream.read(len("".join(file.preamble).encode(file.encoding)))
        rest = b""
        while data := b"".join((rest, stream.read(BLOCK_BYTES), stream.readline(BLOCK_BYTES))):
            end = _strict_length(data, file.separator, final=len(data) - len(rest) < BLOCK_BYTES)
            yield data[:end]
            if not end:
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


def _parse(file: Delimited, data: bytes) -> dict[str, Any] | None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    names = [str(at) for at in range(len(file.header))]
    wanted = {names[at]: pa.large_string() for at in file.positions.values()}
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=file.separator, newlines_in_values=b'"' in data),
            pyarrow.csv.ConvertOptions(
                column_types=wanted, include_columns=list(wanted), check_utf8=not data.isascii()
            ),
        )
    except pa.ArrowInvalid:
        return None
    first = next(iter(file.positions.values()))
    starts = pc.unique(table[names[first]])
    fillers = pa.array(["", file.header[first].strip()], pa.large_string())
    if pc.any(pc.is_in(pc.utf8_trim(starts, _BLANKS), fillers)).as_py():
        return None
    # The parser leaves its buffers full of gaps, which a copy gives back.
    return {name: pa.concat_arrays(table[names[at]].chunks) for name, at in file.positions.items()}
