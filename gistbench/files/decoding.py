"""Read a file as text, in the encoding that it was saved in."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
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
# A few accents fit many encodings, so the commonest have this much added to chardet's confidence.
_WESTERN_PRIOR = {"cp1252": 0.05, "mac-roman": 0.04}
_SAMPLE_LINES = 1000
_ENOUGH_BYTES = 100  # that are not ASCII, to tell the encoding of more than a few accents
_ENCODING_FIX = "Save it as UTF-8, or name a log's encoding with --encoding."


def read_text(path: StrPath, encoding: str | None = None) -> str:
    """The whole text of a file, which may be compressed, with `\\n` for every line end."""
    source = Source.of(path)
    return whole_text(source, find_encoding(source, encoding))


def whole_text(source: Source, encoding: str) -> str:
    """`read_text` for a source. A file that is too large is refused before any of it is kept."""
    with source.open() as file:
        file.seek(MAX_DOCUMENT_BYTES)
        if file.read(1):
            raise InputError(
                f"{source.name} is larger than {MAX_DOCUMENT_BYTES // 10**6:,} MB, which is the "
                "limit for a file that is read whole. For a table, use JSON Lines, with each "
                "record on its own line."
            )
    with open_text(source, encoding, newline=None) as file:
        return file.read()


@contextmanager
def open_text(
    source: Source, encoding: str, newline: str | None = ""
) -> Iterator[io.TextIOWrapper]:
    """Open a file as text, in an encoding that `find_encoding` gave."""
    with source.open() as file:
        try:
            yield io.TextIOWrapper(file, encoding, newline=newline)
        except UnicodeError:
            raise InputError(
                f"{source.name} is not {encoding} text throughout. {_ENCODING_FIX}"
            ) from None


def text_blocks(source: Source, encoding: str, size: int = 1 << 20) -> Iterator[str]:
    """The text of a file, `size` bytes at a time. Much faster than reading it by line."""
    with open_text(source, encoding) as file:
        decoder = codecs.getincrementaldecoder(encoding)()
        while block := file.buffer.read(size):
            yield decoder.decode(block)
        yield decoder.decode(b"", final=True)


def bounded_lines(file: IO[str], name: str) -> Iterator[str]:
    """The lines of a file. An endless line is refused before it fills the memory."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise line_too_long(f"{name}, line {number}")
        yield line


def line_too_long(place: str) -> InputError:
    return InputError(
        f"{place} is longer than {MAX_LINE_CHARACTERS:,} characters, which is the limit. "
        "Put each row on its own line."
    )


def find_encoding(source: Source, named: str | None = None) -> str:
    """The encoding of a file: its byte-order mark's, `named`, UTF-8, or a guess with a warning.

    It passes over the file, so one that expands too far is refused before any of it is parsed.
    """
    head = source.head(4096)
    # Text has zero bytes in its first line only if it is UTF-16 or UTF-32.
    shows_encoding = head.startswith(_BYTE_ORDER_MARKS) or 0 in head.partition(b"\n")[0]
    if not (named or shows_encoding) and _is_utf8(source):
        return "utf-8"
    with source.open() as file:
        file.seek(0, io.SEEK_END)
    if named and not head.startswith(_BYTE_ORDER_MARKS):
        try:
            "".encode(named)
        except LookupError:
            raise InputError(f"There is no encoding {named!r}. Try cp1252 or shift_jis.") from None
        return named
    return _detect(head, source.name) if shows_encoding else _guess_with_warning(source)


def _is_utf8(source: Source) -> bool:
    """Whether a file is UTF-8, as far as its first overlong line. The readers deal with that."""
    line_length = 0
    with source.open() as file:
        try:
            for text in codecs.iterdecode(iter(lambda: file.read(1 << 20), b""), "utf-8"):
                line_length = 0 if "\n" in text or "\r" in text else line_length + len(text)
                if line_length >= MAX_LINE_CHARACTERS:
                    break
        except UnicodeDecodeError:
            return False
    return True


def _guess_with_warning(source: Source) -> str:
    """The likeliest encoding of the lines that are not UTF-8. Refuses a mix of encodings."""
    invalid: dict[int, bytes] = {}
    valid_count = invalid_count = 0
    with open_text(source, "latin-1") as file:  # in which each byte is a character
        for number, text in enumerate(bounded_lines(file, source.name), 1):
            if text.isascii():
                continue
            line = text.encode("latin-1")
            if line.decode(errors="ignore").encode() == line:
                valid_count += 1
            elif (invalid_count := invalid_count + 1) <= _SAMPLE_LINES:
                invalid[number] = line
    first, example = next(iter(invalid.items()))
    place = f"{source.name}, line {first}"
    if valid_count > invalid_count / 9:  # a few lines in any encoding are valid UTF-8 by chance
        raise InputError(
            f"{place} is not UTF-8, though other lines are. Correct the "
            f"{plural(invalid_count, 'line')} in another encoding, or export the file again."
        )
    sample = b"".join(invalid.values())
    encoding = _detect(sample, source.name)
    only_accents = encoding in _WESTERN_PRIOR and not re.search(rb"[\x80-\xff]{3}", sample)
    if not only_accents and sum(byte > 127 for byte in sample) < _ENOUGH_BYTES:
        raise InputError(f"{place} is not UTF-8, and its encoding cannot be told. {_ENCODING_FIX}")
    words = re.split(r"[\s,;|]", example.decode(encoding, "replace"))
    log.warning(
        "%s is not UTF-8. Read as %s, it has %r. If that is wrong, save it as UTF-8, or name a "
        "log's encoding with --encoding.",
        place,
        encoding,
        " ".join(word for word in words if not word.isascii())[:40],
    )
    return encoding


def _detect(sample: bytes, name: str) -> str:
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_LIKELY_ENCODINGS)
    scores = {codecs.lookup(g["encoding"]).name: g["confidence"] for g in guesses if g["encoding"]}
    if not scores:
        raise InputError(
            f"{name} is not a text file. Give CSV, JSON, Parquet or xlsx, and save an old or "
            "password-protected workbook as plain xlsx."
        )
    return max(scores, key=lambda encoding: scores[encoding] + _WESTERN_PRIOR.get(encoding, 0))
