"""Search training files for a log's texts: for each, its longest run of words in one document.

The files are streamed once. Memory holds the log's words and one block of the corpus.
"""

import codecs
import io
import json
import logging
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gistbench.contamination.matching import words
from gistbench.contamination.probes import FEWEST_WORDS
from gistbench.data import Dataset
from gistbench.data.layout import TEXT
from gistbench.data.rows import Array
from gistbench.errors import InputError
from gistbench.files.sources import Source, find_sources
from gistbench.files.tables import broken_parquet, format_of
from gistbench.records.contamination import INCONCLUSIVE, NONE_FOUND
from gistbench.serialising import json_shape
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

OVERLAP_FOUND = "overlap found"
MOST_WORDS = 256
EXAMPLES = 5
BLOCK_WORDS = 500_000
PIECE_CHARACTERS = 1 << 18

# Words are numbered from 2. These two match nothing, so no run can cross either.
_OTHER_WORD, _END_OF_TEXT = 0, 1
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NEW_DOCUMENT = None
_OBJECT_START = re.compile(r'\{\s*(?=")')
_JSON_KEY = re.compile(r'"[\w .-]{1,60}"\s*:')
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\[\\/"bfnrt])+')
_READABLE = "Give text, JSON or Parquet, plain or in gzip, bzip2, xz, zip or tar."


@dataclass(frozen=True)
class TextOverlap:
    """A text, and the longest run of its words that one document has."""

    text: str
    words: int
    longest_run: int


@json_shape(add=["verdict"])
@dataclass(frozen=True)
class CorpusOverlap:
    """What a corpus has of a log's distinct texts.

    Of the `testable` ones, some are `matched` by a run of 8 words or more, and some of those are
    `whole`. `mean_overlap` is the mean of that run over the text's length, or None with no text.
    """

    files: int
    unread_files: list[str]
    words: int
    testable: int
    untestable: int
    matched: int
    whole: int
    mean_overlap: float | None
    examples: list[TextOverlap]

    @property
    def verdict(self) -> str:
        """Nothing is "none found" unless every file was read, and some text could be tested."""
        if self.matched:
            return OVERLAP_FOUND
        return NONE_FOUND if self.testable and not self.unread_files else INCONCLUSIVE


def _find_files(paths: Sequence[str]) -> tuple[list[Source], list[str]]:
    """The files that can be read, and the names of the others. Each path must have one."""
    readable, unread = [], []
    for path in paths:
        sources = find_sources(path)
        if not (own := [source for source in sources if _is_readable(source)]):
            raise InputError(f"{path} holds nothing that can be searched. {_READABLE}")
        readable += own
        kept = {source.name for source in own}
        unread += [source.name for source in sources if source.name not in kept]
    if unread:
        count = plural(len(unread), "file")
        log.warning("%s cannot be searched: %s. %s", count, listing(unread, 3), _READABLE)
    return readable, unread


def search_corpus(dataset: Dataset, paths: Sequence[str]) -> CorpusOverlap:
    """`paths` are files, folders or archives."""
    sources, unread = _find_files(paths)
    log.info("Searching %s for the texts of %s.", plural(len(sources), "file"), dataset.name)
    every_text = sorted(dataset.rows[TEXT].cat.categories)
    search = RunSearch(every_text)
    for source in sources:
        log.debug("Searching %s", source.name)
        for piece in _pieces(source):
            search.read(piece)
        search.read(_NEW_DOCUMENT)
    runs, lengths = search.longest_runs(), search.lengths
    shares = runs / lengths
    best = np.lexsort((-runs, -shares))[: min(EXAMPLES, np.count_nonzero(runs))]
    return CorpusOverlap(
        files=len(sources),
        unread_files=unread,
        words=search.words_read,
        testable=len(search.texts),
        untestable=len(every_text) - len(search.texts),
        matched=int(np.count_nonzero(runs)),
        whole=int((runs == lengths).sum()),
        mean_overlap=float(shares.mean()) if search.texts else None,
        examples=[TextOverlap(search.texts[at], int(lengths[at]), int(runs[at])) for at in best],
    )


class RunSearch:
    """Finds the longest run of each text's words in a stream of documents.

    Each block's runs of 8 words are matched with the texts' by their hashes. The runs that match
    are then made a word longer on both sides, until none does. So a phrase that many texts and
    many documents share costs their sum, and not their product.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts: list[str] = []
        self.words_read = 0
        self._numbers: dict[str, int] = {}
        numbered = array("I")
        for text in texts:
            if len(own := words(text)[:MOST_WORDS]) >= FEWEST_WORDS:
                self.texts.append(text)
                numbered.extend(self._numbers.setdefault(w, len(self._numbers) + 2) for w in own)
                numbered.append(_END_OF_TEXT)
        self._words = np.array(numbered, np.uint32)
        self._ends = np.flatnonzero(self._words == _END_OF_TEXT)
        self.lengths = np.diff(self._ends, prepend=-1) - 1
        starts, hashes = _shortest_runs(self._words)
        order = hashes.argsort()
        self._starts, self._hashes = starts[order], hashes[order]
        self._longest = np.zeros(len(self.texts), np.int64)
        self._block = array("I")

    def read(self, piece: str | None) -> None:
        """Take in more of the current document. None starts another."""
        if piece is None:
            self._block.append(_OTHER_WORD)
        else:
            found = words(piece)
            self.words_read += len(found)
            self._block.extend(map(self._numbers.get, found, repeat(_OTHER_WORD)))
        if len(self._block) >= BLOCK_WORDS:
            self._search_block()

    def longest_runs(self) -> Array:
        """In words, for each of `texts`. It is 0 where the longest is under 8."""
        self._search_block()
        return self._longest

    def _search_block(self) -> None:
        block = np.append(self._block, np.uint32(_OTHER_WORD))
        del self._block[:-MOST_WORDS]  # a run may go on in the next block
        theirs, their_hashes = _shortest_runs(block)
        distinct = np.unique(their_hashes)
        first, last = (self._hashes.searchsorted(distinct, side) for side in ("left", "right"))
        counts = last - first
        found = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        ours, our_hashes = self._starts[found], self._hashes[found]
        length = FEWEST_WORDS
        while len(ours):
            owners = self._ends.searchsorted(ours)
            self._longest[owners] = np.maximum(self._longest[owners], length)
            kept = _among(their_hashes, our_hashes)
            theirs, their_hashes = _longer(block, theirs[kept], their_hashes[kept], length)
            ours, our_hashes = _longer(self._words, ours, our_hashes, length)
            kept = _among(our_hashes, their_hashes)
            ours, our_hashes, length = ours[kept], our_hashes[kept], length + 1


def _shortest_runs(numbers: Array) -> tuple[Array, Array]:
    """The start and the hash of each run of 8 words. `numbers` must end in something else."""
    starts = np.arange(len(numbers))
    hashes = np.zeros(len(numbers), np.uint64)
    for length in range(FEWEST_WORDS):
        starts, hashes = _longer(numbers, starts, hashes, length)
    return starts, hashes


def _longer(numbers: Array, starts: Array, hashes: Array, length: int) -> tuple[Array, Array]:
    """Those runs of `length` words that a word follows, with it added to their hashes."""
    following = numbers[starts + length]
    kept = following > _END_OF_TEXT
    mixed = (hashes[kept] + following[kept]) * _MULTIPLIER
    return starts[kept], mixed ^ (mixed >> np.uint64(32))


def _among(hashes: Array, others: Array) -> Array:
    return np.asarray(pc.is_in(hashes, pa.array(others)))


# Reading the files


def _is_readable(source: Source) -> bool:
    """Whether it is Parquet or text. Anything else would be searched in vain, and seem clean."""
    head = source.head(4096)
    if head.startswith((b"PAR1", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    undecodable = head.decode(errors="replace").count("\ufffd")
    return 0 not in head and undecodable <= len(head) / 10


def _pieces(source: Source) -> Iterator[str | None]:
    """A file's text. A document is a Parquet row, a JSON object, or else the whole file."""
    kind = format_of(source)
    if kind == "parquet":
        yield from _parquet_pieces(source)
    elif kind == "json":
        for piece in _text_pieces(source):
            first, *objects = _OBJECT_START.split(piece)
            yield _json_text(first)
            for text in objects:
                yield from (_NEW_DOCUMENT, _json_text(text))
    else:
        yield from _text_pieces(source)


def _text_pieces(source: Source) -> Iterator[str]:
    """Pieces that end at a line's end, or in a very long line at a space."""
    is_utf16 = source.head(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with source.open() as binary:
        file = io.TextIOWrapper(binary, "utf-16" if is_utf16 else "utf-8", errors="replace")
        rest = ""
        while piece := file.read(PIECE_CHARACTERS):
            text = rest + piece
            cut = text.rfind("\n") + 1 or text.rfind(" ") + 1 or len(text)
            yield text[:cut]
            rest = text[cut:]
        yield rest


def _json_text(text: str) -> str:
    """The values in a stretch of JSON. It is not parsed, since one value may fill a huge file."""
    values = _JSON_KEY.sub(" ", text)
    return _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), values)


def _parquet_pieces(source: Source) -> Iterator[str | None]:
    with source.open() as file:
        try:
            for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches(batch_size=256):
                for row in batch.to_pylist():
                    yield from (_NEW_DOCUMENT, *_strings(row))
        except pa.ArrowException as error:
            raise broken_parquet(source, error) from None


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)
