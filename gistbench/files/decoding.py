"""Read a file as text. chardet names its encoding, and a file that is in doubt is refused."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import filterfalse, islice
from typing import IO

from gistbench.errors import InputError
from gistbench.files.locations import StrPath
from gistbench.files.sources import Source
from gistbench.text import plural

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 16_000_000
MAX_DOCUMENT_BYTES = 1_000_000_000
"""The most that is read as one string."""

_LIKELY_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "koi8-r"),
    *("mac-roman", "cp932", "euc_jis_2004", "gb18030", "big5", "cp949"),
]
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_FIELD = re.compile(rb'[^,;\t"]+')
_SAMPLE_FIELDS = 1000
_NOT_DECODED = re.compile("[\udc80-\udcff]")
_FIX = "Save it as UTF-8, or name a log's encoding with --encoding."


class TextFile:
    """A file in the encoding that is named, or else detected. A byte-order mark beats a name."""

    def __init__(self, source: Source, encoding: str | None = None) -> None:
        self.source, self.name = source, source.name
        with source.open() as file:
            sample = _sample(file)
            file.seek(0, io.SEEK_END)  # too great an expansion is refused before any parsing
        if encoding and not sample.startswith(_BYTE_ORDER_MARKS):
            self.encoding = _known(encoding)
        else:
            self.encoding = self._detect(sample) if sample else "utf-8"

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[io.TextIOWrapper]:
        with self.source.open() as file:
            try:
                yield io.TextIOWrapper(file, self.encoding, newline=newline)
            except UnicodeError:
                place = self._where_not_utf8() if "utf-8" in self.encoding else self.name
                raise InputError(
                    f"{place} is not {self.encoding} text throughout. {_FIX}"
                ) from None

    def read(self) -> str:
        """The whole text, with `\\n` for every line end."""
        with self.source.open() as file:
            file.seek(MAX_DOCUMENT_BYTES)
            if file.read(1):
                raise InputError(
                    f"{self.name} is larger than {MAX_DOCUMENT_BYTES // 10**6:,} MB, which is the "
                    "limit for a file that is read whole. For a table, use JSON Lines, with each "
                    "record on its own line."
                )
        with self.open() as text:
            return text.read()

    def lines(self, newline: str | None = None) -> Iterator[str]:
        with self.open(newline) as file:
            yield from _bounded_lines(file, self.name)

    def blocks(self, size: int = 1 << 20) -> Iterator[str]:
        """The text, `size` bytes at a time. Much faster than reading it by line."""
        with self.open() as file:
            decoder = codecs.getincrementaldecoder(self.encoding)()
            while block := file.buffer.read(size):
                yield decoder.decode(block)
            yield decoder.decode(b"", final=True)

    def _detect(self, sample: bytes) -> str:
        import chardet

        guess = chardet.detect(sample, include_encodings=_LIKELY_ENCODINGS, compat_names=False)
        if not (encoding := guess["encoding"]):
            raise InputError(
                f"{self.name} is not a text file. Give CSV, JSON, Parquet or xlsx, and save an old "
                "or password-protected workbook as plain xlsx."
            )
        if encoding.startswith("utf"):
            return encoding
        place, text = self._where_not_utf8(), sample.decode(encoding, "replace")
        # Accents never give chardet much confidence, and other scripts do once there is a phrase.
        is_doubtful = guess["confidence"] < (0.04 if encoding == "mac-roman" else 0.15)
        if is_doubtful and text != sample.decode("cp1252", "replace"):
            raise InputError(f"{place} is not UTF-8, and its encoding cannot be told. {_FIX}")
        log.warning(
            "%s is not UTF-8. Read as %s, it has %r. If that is wrong, save it as UTF-8, or name a "
            "log's encoding with --encoding.",
            place,
            encoding,
            " ".join(filterfalse(str.isascii, text.split()))[:40],
        )
        return encoding

    def _where_not_utf8(self) -> str:
        """The first line that is not UTF-8. Refuses a file whose lines are in two encodings."""
        valid, invalid, place = 0, 0, self.name
        with self.source.open() as file:
            lines = _bounded_lines(io.TextIOWrapper(file, "utf-8", "surrogateescape"), self.name)
            for number, line in enumerate(lines, 1):
                if _NOT_DECODED.search(line):
                    place = place if invalid else f"{self.name}, line {number}"
                    invalid += 1
                elif not line.isascii():
                    valid += 1
        if valid > invalid / 9:  # a few lines in any encoding are valid UTF-8 by chance
            raise InputError(
                f"{place} is not UTF-8, though other lines are. Correct the "
                f"{plural(invalid, 'line')} in another encoding, or export the file again."
            )
        return place


def read_text(path: StrPath, encoding: str | None = None) -> str:
    """The whole text of a file, which may be compressed, with `\\n` for every line end."""
    return TextFile(Source.of(path), encoding).read()


def line_too_long(place: str) -> InputError:
    return InputError(
        f"{place} is longer than {MAX_LINE_CHARACTERS:,} characters, which is the limit. "
        "Put each row on its own line."
    )


def _bounded_lines(file: IO[str], name: str) -> Iterator[str]:
    """The lines of a file. An endless line is refused before it fills the memory."""
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise line_too_long(f"{name}, line {number}")
        yield line


def _sample(file: IO[bytes]) -> bytes:
    """A file's first fields that are not ASCII. Among ids and dates, chardet would miss them."""
    if 0 in (head := file.read(4096)).partition(b"\n")[0]:  # UTF-16 cannot be split as bytes
        return head
    file.seek(0)
    blocks = iter(lambda: file.read(1 << 20) + file.readline(MAX_LINE_CHARACTERS), b"")
    lines = (line for block in blocks if not block.isascii() for line in block.splitlines())
    fields = (field for line in lines if not line.isascii() for field in _FIELD.findall(line))
    first = islice(filterfalse(bytes.isascii, fields), _SAMPLE_FIELDS)
    return b"".join(field + b"\n" for field in first)


def _known(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or shift_jis.") from None
    return encoding
