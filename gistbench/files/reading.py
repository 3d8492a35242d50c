"""Decode text files, and never guess an encoding in silence."""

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

log = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_FIX = "Save it as UTF-8, or name a log's encoding with --encoding."
_FOREIGN_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*[\x80-\xff][\x40-\xff]*")
_ACCENTED = "À-ÏÑ-ÖØ-Üß-ïñ-öø-üÿŒœ"
# What Western European text does not hold, and other scripts do when they are read as it.
_NOT_WESTERN = re.compile(
    rf"[^\x00-\x7f{_ACCENTED}\xa0¡£§©ª«®°±²³´µ·º»¼½¾¿×–—‘’“”„•…€™]"
    rf"|[{_ACCENTED}]{{3}}|[a-z][À-ÖØ-ÜŒ]|\w[¡£§©±³¼½¾¿•„][^\W\d]|[^\x00-\x7f]{{5}}"
)
_OTHER_ENCODINGS = [
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "koi8_r"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949"),
]
_ENOUGH_EVIDENCE_BYTES = 100


def read_text(path: StrPath, encoding: str | None = None) -> str:
    """The whole text of a file, which may be compressed, with `\\n` for every line end."""
    source = Source.of(path)
    with open_text(source, find_encoding(source, encoding), newline=None) as file:
        return file.read()


@contextmanager
def open_text(source: Source, encoding: str, newline: str | None = "") -> Iterator[IO[str]]:
    """The text of a file, in an encoding that `find_encoding` gave."""
    with source.open() as file:
        try:
            yield io.TextIOWrapper(file, encoding, newline=newline)
        except UnicodeError:
            raise InputError(f"{source.name} is not {encoding} text throughout. {_FIX}") from None


def find_encoding(source: Source, named: str | None = None) -> str:
    """What a byte-order mark says, else `named`, else UTF-8 if it fits, else a guess aloud."""
    head = source.head(4096)
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if named:
        try:
            "".encode(named)
        except LookupError:
            raise InputError(f"There is no encoding {named!r}. Try cp1252 or shift_jis.") from None
        return codecs.lookup(named).name
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    if 0 in head.partition(b"\n")[0]:
        raise InputError(f"{source.name} is not a text file. Export the data as CSV or JSON.")

    decoder, offset, sound_so_far = codecs.getincrementaldecoder("utf-8")(), 0, True
    with source.open() as file:
        while sound_so_far and (block := file.read(_BLOCK_BYTES)):
            try:
                if decoder.getstate()[0] or not block.isascii():
                    decoder.decode(block, final=len(block) < _BLOCK_BYTES)
                offset += len(block)
            except UnicodeDecodeError:
                sound_so_far = False
    return "utf-8" if sound_so_far else _guess(source, offset)


def _guess(source: Source, offset: int) -> str:
    """The encoding of a file that stops being UTF-8 in the block at `offset`."""
    line, earlier_utf8 = 1, False
    with source.open() as file:
        for _ in range(offset // _BLOCK_BYTES):
            block = file.read(_BLOCK_BYTES)
            line += block.count(b"\n")
            earlier_utf8 = earlier_utf8 or not block.isascii()
        lines = (file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES)).split(b"\n")
    foreign = [(number, text) for number, text in enumerate(lines, line) if not text.isascii()]
    broken = [(number, text) for number, text in foreign if _decoded(text, "utf-8") is None]
    where = f"{source.name}, line {broken[0][0] if broken else line}"
    if earlier_utf8 or len(broken) < 0.9 * len(foreign) or not broken:
        raise InputError(f"{where} is not UTF-8, though other lines are. Mend that line.")

    words = b" ".join(_FOREIGN_WORD.findall(b"\n".join(text for _, text in broken))[:2000])
    encoding = _western(words) or _other(words)
    if not encoding:
        raise InputError(f"{where} is not UTF-8, and its encoding cannot be told. {_FIX}")
    example = words.decode(encoding, "replace")[:40]
    log.warning(
        "%s is not UTF-8. Read as %s, it has %r. If that is wrong: %s",
        *(where, encoding, example, _FIX.replace("Save", "save")),
    )
    return encoding


def _western(words: bytes) -> str | None:
    readings = ((name, _decoded(words, name)) for name in ("cp1252", "mac_roman"))
    return next((name for name, text in readings if text and not _NOT_WESTERN.search(text)), None)


def _other(words: bytes) -> str | None:
    from charset_normalizer import from_bytes

    if len(words) < _ENOUGH_EVIDENCE_BYTES:
        return None
    best = from_bytes(words, cp_isolation=_OTHER_ENCODINGS).best()
    return best.encoding if best else None


def _decoded(data: bytes, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return None
